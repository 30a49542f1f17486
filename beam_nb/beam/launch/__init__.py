"""Runs the pipelines on a runner, checks what they left and publishes it."""

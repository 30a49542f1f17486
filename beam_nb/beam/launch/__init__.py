"""Runs the commands' pipelines on a runner, and reads the results that they leave in the run folder."""

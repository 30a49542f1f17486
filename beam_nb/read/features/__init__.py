"""Frames of cells to batches of numbers and token ids."""

"""Frames of cells to batches of numbers and term ids."""

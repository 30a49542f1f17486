"""Predictions against true labels, as sums that merge."""

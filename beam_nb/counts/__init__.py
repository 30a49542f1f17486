"""The things that add up: moments, counts and evaluations."""

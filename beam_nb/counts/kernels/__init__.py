"""The compiled loops that count and sum."""

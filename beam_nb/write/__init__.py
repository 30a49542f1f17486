"""Predictions as CSV, JSON Lines and Parquet."""

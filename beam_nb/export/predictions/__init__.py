"""Predictions as CSV, JSON Lines, Parquet and workbooks."""

"""Writes predictions as CSV, JSON Lines, Parquet and Excel workbooks.

`output` says what was asked for, `answering` scores a batch, `predictions` lays out the columns, and `sinks` writes
them to a file.
"""

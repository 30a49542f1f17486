"""Columns of cells in memory, as every source hands them on."""

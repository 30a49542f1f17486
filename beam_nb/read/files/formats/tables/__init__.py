"""Detection for delimited text: its quote, separator, header and decimal mark, and the rows that are not data.

`layout.table_layout` is the entry point. The guesses are the rules in `quote`, `separator` and `header_rules`.
"""

"""Detection for delimited text: the separator, the header, the decimal mark, and the rows that are not data.

`layout.table_layout` is the entry point. The guesses are the lists of rules in `separator` and `header_rules`.
"""

"""Textbook Naive Bayes, compiled from the counts alone.

    score(row, c) = log P(c) + the sum over the columns of log P(value | c)

A column's family says how P(value | c) is estimated. `counting`, `gaussian` and `binned` hold the families' formulas,
and `compiling` puts them together.
"""

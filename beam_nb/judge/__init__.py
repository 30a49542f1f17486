"""Measures how well a model does, and whether its input has drifted.

It is given arrays and an additive model, never a model's counts. Every measurement is kept as sums, so that threads and
workers can merge their parts in any order.

    judging.py     Judge, which compares scores with true labels. Start here.
    evaluation.py  What it returns; single_label.py and multilabel.py implement that.
    comparing.py   Whether a new model is worse than an old one
    goals.py       The threshold that reaches a given recall or precision
    segments.py    Metrics for each value of a column, or for each fold
    headline.py    An evaluation in words, for the terminal and the report
    drift/         The tests of new rows against the training distribution
    report/        `inspect` and the HTML reports
"""

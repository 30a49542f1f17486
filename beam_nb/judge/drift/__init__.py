"""Drift: whether each feature of some new rows is distributed as it was in training, and whether that matters.

A feature has *moved* if a two-sample likelihood-ratio test rejects that its distribution is unchanged. It has *drifted*
if the move also changes the model's log odds enough to matter. The modules, in the order to read them:

    distributions.py  A feature's training distribution, as the shares of a few cells
    influence.py      What each value of a feature contributes to the model's log odds
    baseline.py       Both of these for all the features: what new rows are compared with
    sums.py           What is counted of the new rows
    comparison.py     The statistics, with their formulas, and the rule
    columns.py        The result for each column, as `drift --json` gives it
"""

"""Drift: whether new rows lie where a model has had none, so that it may be wrong about them.

A feature has *moved* if its distribution has changed beyond chance. Real days are no random samples, so that happens
all the time, and the model stays right. A feature has *drifted* if it matters to the model, and a good share of its
values are *novel*. The modules, in the order to read them:

    distributions.py  A feature's training distribution, as the shares of some cells
    embeddings.py     The test of an embedding as a whole
    influence.py      What each value of a feature contributes to the model's log odds
    calendar.py       Which features follow the calendar, and so stand still or move on without any fault
    baseline.py       All these for every feature: what new rows are compared with
    layout.py         Numbers the cells of all the features
    sums.py           What is counted of the new rows' cells
    counter.py        Counts them, for `drift`, the warnings of other commands, and the metrics
    comparison.py     How far a feature has moved
    novelty.py        Whether it has drifted
    labels.py         What the model expects of the new rows, and whether their labels bear that out
    columns.py        The result for each column, as `drift --json` gives it
    warning.py        The same findings as sentences
"""

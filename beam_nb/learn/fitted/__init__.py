"""The fitted model: Naive Bayes terms from the counts, each with a weight that is fitted on a sample of the rows.

basis.py puts the counts in shape, and bins.py, token_counts.py, label_counts.py and pairs.py make terms of them.
A design works those terms out for each sampled row as if it had not been counted. fitting.py then finds the weights
that minimise a loss, and compiling.py multiplies them into the tables of an AdditiveModel.
"""

"""Ridge logistic regression on the values of embeddings.

regression.py  fits the coefficients for one penalty
learner.py     chooses the penalty, and proposes scores to the blend
part.py        what is stored, and how it follows update, merge and forget
"""

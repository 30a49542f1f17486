"""Textbook Naive Bayes: each family's formula, from the counts alone."""

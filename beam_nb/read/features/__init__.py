"""Encodes frames of cells as batches of numbers and token ids.

A *token* is anything that is counted: a word, a category value or a LIBSVM id. A *feature* is a position in
Schema.features, and a *slot* is the position of a number feature among the number features.
"""

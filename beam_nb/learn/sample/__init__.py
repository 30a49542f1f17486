"""The sample: the training rows on which the learners are fitted, drawn in the same pass that counts all rows.

selection.py  which rows a sample holds, and how those merge and subtract
sample.py     the selected rows with their values
sampler.py    draws one thread's sample from its batches
outline.py    takes a sample apart, so that it can cross a user's pipeline in small elements
id_sketch.py  sums the ids of all rows, to tell whether the same entities return in an update
"""

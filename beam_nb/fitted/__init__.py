"""The fitted model: Naive Bayes terms from the counts of all rows, under weights that are fitted on a sample."""

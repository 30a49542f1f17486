"""The learner for text: a linear large-margin classifier on the words, word pairs and character grams."""

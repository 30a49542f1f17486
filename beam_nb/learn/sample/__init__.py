"""The sample: the training rows, chosen by their hashes, on which the learners are fitted."""

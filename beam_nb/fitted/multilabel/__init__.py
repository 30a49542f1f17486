"""The fitted model of rows that have several labels: each label against the rows that lack it."""

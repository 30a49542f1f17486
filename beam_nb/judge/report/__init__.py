"""What a model has learnt, for people to read: rankings, and the HTML report."""

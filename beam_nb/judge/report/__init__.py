"""What a model has learnt and how it did, for people to read: the rankings of `inspect`, and the HTML reports."""

"""Statistics and settings as a classifier, and the file that holds them."""

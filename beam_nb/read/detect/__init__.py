"""What a sample of rows says about the kinds of their columns."""

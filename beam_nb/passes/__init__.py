"""What is done with each batch of rows, and what is made of the sums. Nothing here knows Beam."""

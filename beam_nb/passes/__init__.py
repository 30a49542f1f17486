"""The passes over the rows: what is done with each batch, and what is made of the sums. Nothing here imports Beam."""

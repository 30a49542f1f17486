"""A model's life: it is trained from counts, and then updated, merged and made to forget, by one set of rules."""

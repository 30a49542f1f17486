"""The public Model: classifying rows with it, describing it, and opening and saving it."""

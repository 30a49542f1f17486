"""The compiled loops of the fitted model."""

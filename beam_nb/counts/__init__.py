"""The sufficient statistics of a model: moments, token counts and histograms, and how they add and subtract."""

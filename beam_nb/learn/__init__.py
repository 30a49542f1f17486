"""The learners. Each turns counts, and perhaps a sample, into an additive model."""

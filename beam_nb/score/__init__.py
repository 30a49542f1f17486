"""The one form of a model that scores: an intercept, terms that add to it, and a link. It knows no learner."""

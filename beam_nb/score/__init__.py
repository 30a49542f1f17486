"""The additive model that every learner compiles to: an intercept, terms that add to it, and a link.

Start with model.py and term.py. Nothing here knows how a model was learnt.
"""

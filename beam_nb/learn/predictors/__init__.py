"""The predictors: Naive Bayes statistics that are computed from the counts, and that each get a fitted weight.

Each comes in two forms. For scoring, it is a table by class and cell. For fitting, it is evaluated on the sampled rows
with leave-one-out counts: a row's own group is first subtracted, so that its label cannot leak into its predictors.

A model file stores the counts and the weights, but not the predictors, so these formulas are part of the model format.
"""

# With more classes than this, all classes share each weight and no pairs of columns are fitted, which bounds the size
# of the fit. Part of the model format: it also decides how a model of several labels is compiled.
MAX_CLASSES_WITH_OWN_WEIGHTS = 32

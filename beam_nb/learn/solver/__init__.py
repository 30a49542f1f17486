"""Penalised logistic regression, which fits both the predictors' weights and the factors of the blend.

Arrays have the same layout throughout:

    predictors  (n_outputs, n_predictors, n_examples)
    scores      (n_outputs, n_examples)

Usually an output is a class and an example is a row. Unlike scikit-learn's features, a predictor has a different value
for each class. Among many labels there is one output, and an example is one row with one of its possible labels.
"""

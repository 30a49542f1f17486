"""Cross-validation, which reads the rows twice however many folds and candidates there are.

1. `count_pass` sums the rows by class and fold. A fold is trained on the sum of the others (`fold_totals`).
2. `score_pass` scores each row under every candidate, by the model that has not seen its fold, and picks the best.
3. `predict_pass`, if asked for, writes the winner's out-of-fold predictions.

A candidate is one combination of settings (`candidates`), and a trial is its results (`trials`). Every model of a fold
comes from `models.FoldCompiler.compile`.
"""

"""Finds the columns that nearly every training row had. They follow from the counts, so every stored model has them."""

from beam_nb.learn.sums import token_sums
from beam_nb.lifecycle.state import ModelState
from beam_nb.lifecycle.training_distribution import count_rows_once
from beam_nb.read.misspelt_keys import ModelKeys

_MIN_USUAL_SHARE = 0.9  # of the training rows


def model_keys(model: ModelState) -> ModelKeys:
    """Return the names by which the keys of rows to be scored are checked."""
    schema = model.schema
    usual_names: set[str] = set()
    for feature, n_rows in _rows_by_feature(model).items():
        if n_rows >= _MIN_USUAL_SHARE * model.row_count:
            column = schema.features[feature].column
            usual_names.update((column.input_name, column.since))
    return ModelKeys(
        known=tuple(column.name for column in schema.inputs),
        features=tuple(column.name for column in schema.feature_inputs),
        usual=tuple(
            column.name for column in schema.feature_inputs if column.name in usual_names and not column.in_path
        ),
    )


def _rows_by_feature(model: ModelState) -> dict[int, float]:
    """Return how many training rows had each feature. For a text or a sparse vector, this may be an upper bound."""
    schema = model.schema
    class_counts = model.totals.moments.count  # (n_classes, n_numbers)
    number_counts = class_counts[0] if schema.several_labels else class_counts.sum(axis=0)
    n_rows = dict(zip(schema.numbers, number_counts.tolist(), strict=True))
    for feature, sums, entry_counts in token_sums(model.totals, schema.features_of("category", "text", "sparse")):
        n_rows[feature] = float(count_rows_once(schema, sums.classes, entry_counts).sum())
        column = schema.features[feature].column
        if column.kind != "category" and column.gaps and len(schema.feature_inputs) > 1:
            # Counts of tokens do not show how many rows lacked the key. Only a fitted model may know.
            missing_share = model.drift_baseline.missing_share(feature) if model.fit else None
            n_rows[feature] = 0 if missing_share is None else (1 - missing_share) * model.row_count
    return n_rows

"""Measures how much each input of a model moves its log odds, for the estimator's `feature_importances_`."""

from collections import defaultdict

import numpy as np

from beam_nb.lifecycle.state import ModelState


def variances_by_column(model: ModelState) -> dict[str, float]:
    """Sum the variances of the features' contributions over the training rows, by the input column of each."""
    baseline = model.drift_baseline
    by_feature = baseline.influence.variances(baseline.distributions)
    variances = defaultdict[str, float](float)
    for feature, variance in zip(model.schema.features, by_feature, strict=True):
        column = feature.column
        if column.since:  # The days between two dates are shared equally by both.
            variances[column.input_name] += variance / 2
            variances[column.since] += variance / 2
        else:
            variances[column.input_name] += variance
    return variances


def variances_by_id(model: ModelState) -> np.ndarray:
    """For a model of one sparse vector, return the variance of each id's contribution, in the order of `id_range`."""
    baseline = model.drift_baseline
    return baseline.influence.id_variances(baseline.distributions[0])

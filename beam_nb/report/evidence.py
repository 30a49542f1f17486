"""Gathers the evidence of a model's factors."""

from collections.abc import Iterable, Iterator

import numpy as np

from beam_nb.families.evidence import Evidence
from beam_nb.families.factor import Factor
from beam_nb.model.model import Model


def _gathered(model: Model, factors: Iterable[Factor], curves: np.ndarray) -> Iterator[Evidence]:
    rows_per_weight = float(model.totals.rows.count.sum() / model.totals.rows.weight.sum())
    for factor in factors:
        yield from factor.evidence(model.schema, rows_per_weight, curves)


def number_evidence(model: Model, curves: np.ndarray) -> Iterator[Evidence]:
    """Describe the number columns; of the Gaussian ones, only the slots marked in `curves`."""
    return _gathered(model, model.number_factors, curves)


def evidence_of(model: Model) -> Iterator[Evidence]:
    """Describe every column that the model uses."""
    return _gathered(model, model.factors, np.ones(len(model.schema.numbers), bool))

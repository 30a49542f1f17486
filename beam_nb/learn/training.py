"""A first fit: the weights of the counts' terms, blended in log odds with margins for text and with any trees.

Those two are fitted without the counts' scores. The blend's factors are fitted on groups that they were not shown.
"""

from collections.abc import Callable
from dataclasses import replace
from operator import call
from typing import Any, NamedTuple

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.fit import Fit
from beam_nb.learn.fitted.fitting import Fitted, Fitting
from beam_nb.learn.fitted.kernels._heap import release_free_memory
from beam_nb.learn.fitted.losses import Weights
from beam_nb.learn.fitted.margins import Margins
from beam_nb.learn.fitted.regression import Limits, fitted_weights
from beam_nb.learn.sample.encoded import Observations
from beam_nb.learn.sample.sample import Sample, row_keys
from beam_nb.learn.trees.boosting import Booster
from beam_nb.threads import each

_LARGE_SAMPLE_BYTES = 16 << 20
_MANY_ROWS = 20_000  # from which a seventh of the groups is held out, and not a quarter
_FEWEST_ROWS = 100  # independent ones; with fewer, the blend would be fitted to chance


class Prior(NamedTuple):
    """Where the blend's factors are drawn to, and how hard."""

    counts_factor: float
    penalty: float
    offset_penalty: float


_WITH_MARGINS = Prior(0.5, 3.0, 1.0)
# A table's many weights were fitted on the held-out rows too, which on few rows would flatter them beside the trees.
_WITH_TREES = Prior(0.4, 30.0, 30.0)


class Part(NamedTuple):
    """What one learner adds for the held-out rows of the weights' sample."""

    rows: np.ndarray  # rising
    scores: np.ndarray  # row by class
    usual_factor: float


def _blend(first: Fitted, parts: list[Part], prior: Prior) -> tuple[Fit, np.ndarray]:
    """Return the first fit as it is in the blend, and the factor of each part."""
    fit, design, weights, _ = first
    assert design is not None
    rows, classes = design.cells()
    held = np.flatnonzero(np.isin(rows, min((part.rows for part in parts), key=len)))
    if not len(held):
        return fit, np.zeros(len(parts))
    loss, rows, classes = design.loss.at(held), rows[held], np.broadcast_to(classes, design.terms[:, 0].shape)[:, held]
    counts_part = loss.scores(design.terms[:, :, held], weights) - loss.scores(
        design.terms[:, :, held], Weights(0 * weights.terms, 0 * weights.offsets)
    )
    terms = np.stack([counts_part, *(part.scores[part.rows.searchsorted(rows), classes] for part in parts)], axis=1)
    centre = Weights(
        np.array([[prior.counts_factor], *([part.usual_factor] for part in parts)]).repeat(len(terms), 1),
        0 * weights.offsets,
    )
    factors, offsets = fitted_weights(
        terms, loss, centre, Limits.of(len(parts) + 1, prior.penalty), centre, prior.offset_penalty
    )
    fit = fit.scaled(float(factors[0, 0]))
    fit.offsets[design.classes] += offsets
    return fit, factors[1:, 0]


def _spread(scores: np.ndarray, basis: CountTables) -> float:
    """Return the standard deviation over the rows of a label's log odds, or of those between two classes."""
    if basis.schema.several_labels:
        return float(np.sqrt(scores[:, 1:].var(axis=0).mean()))
    return float(np.sqrt(2 * (scores - scores.mean(axis=0)).var(axis=1, ddof=1).mean()))


def first_fits(basis: CountTables, drawn: Sample) -> tuple[list[Fit], Observations]:
    """Return the default fit and then, if the schema asks for them, one with trees; and the weights' sample."""
    if drawn.nbytes > _LARGE_SAMPLE_BYTES:  # then the pass has freed some hundreds of megabytes
        release_free_memory()
    sample = Observations(basis, drawn.usual_part())
    fitting, held_share = Fitting(sample), 1 / 4 if len(sample.labels) <= _MANY_ROWS else 1 / 7
    has_margins = fitting.texts and sample.weights.sum() / sample.unit >= _FEWEST_ROWS
    jobs: list[Callable[[], Any]] = [
        fitting.result,
        lambda: Margins(sample, fitting.texts, sample.lots < held_share) if has_margins else None,
    ]
    first, margins = each(call, jobs, work=100 * len(drawn.bag.ids) if has_margins else 0)
    fits = [first.fit] * (1 + basis.schema.boosted)
    if first.design is None or first.design.n_rows < _FEWEST_ROWS:
        return fits, sample
    parts = [Part(margins.held_rows, margins.scores, 1.5)] if margins else []
    if margins:
        fit, [factor] = _blend(first, parts, _WITH_MARGINS)
        fits = [margins.added_to(fit, factor)] * len(fits)
    if not (basis.schema.boosted and sample.cells):
        return fits, sample
    large = sample if len(drawn.hashes) == len(sample.labels) else Observations(basis, drawn)
    booster = Booster(large, large.lots < held_share)
    if booster.trees:
        _, rows, positions = np.intersect1d(
            row_keys(sample.drawn), row_keys(large.drawn)[booster.held_rows], return_indices=True
        )
        order = np.argsort(rows)
        fit, factors = _blend(first, [*parts, Part(rows[order], booster.scores[positions[order]], 0.65)], _WITH_TREES)
        if factors[-1] > 0:
            trees = booster.trees._replace(values=booster.trees.values * np.float32(factors[-1]))
            size = factors[-1] * _spread(booster.scores, basis)
            fits[1] = replace(
                margins.added_to(fit, factors[0]) if margins else fit, trees=trees, trees_size=float(size)
            )
    return fits, sample

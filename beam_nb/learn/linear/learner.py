"""Fits the regression for a few penalties, and keeps the one that does best on rows that it has not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.fit import Fit
from beam_nb.learn.learner import BlendPrior, Learner, Proposal, StoredArrays, TrainingData
from beam_nb.learn.linear.part import LinearPart, examples_of, rows_to_fit
from beam_nb.learn.linear.regression import Examples, Regression, Scaling, fit_regression
from beam_nb.learn.solver.lbfgs import minimise

_PENALTIES = (10.0, 1.0, 0.1, 0.01)  # They are tried in turn, for as long as the validation loss falls.
_SCALE_PENALTY = 1.0  # on the logarithm of the scale
_FACTOR_BESIDE_TEXT = 0.8  # the usual factor in the blend, if a text column may say the same as the embedding
_BLEND_PRIOR = BlendPrior(base_factor=0.2, factor_penalty=6.0, offset_penalty=10.0, earlier_share=0.0)


class _Split(NamedTuple):
    """The positions of some examples to fit on, and of those that are held out from them."""

    training: np.ndarray | slice
    held_out: np.ndarray | slice


class _ValidationPlan(NamedTuple):
    """Which rows become examples, and how they are split."""

    rows: np.ndarray  # (n_examples,): each example's position in the sample
    splits: list[_Split]
    held_out: np.ndarray  # the positions of all the splits' held-out examples, split by split
    can_blend: bool  # whether the other learners hold out the same rows, as the blend requires


class _Candidate(NamedTuple):
    """The outcome of one penalty."""

    penalty: float
    regressions: list[Regression]  # one for each split
    scores: np.ndarray  # (n_labels, n_held_out_rows), times the scale
    scale: float  # undoes the shrinkage of a strong penalty, which finds good directions but is underconfident
    loss: float


def _plan_validation(data: TrainingData) -> _ValidationPlan:
    """Cross-validate a small sample, and hold out the validation rows of any other."""
    sample = data.sample
    folds = data.folds
    if folds is not None and folds.min() < folds.max():
        splits = [_Split(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
        return _ValidationPlan(sample.all_rows, splits, np.argsort(folds, kind="stable"), can_blend=True)

    is_validation = data.is_validation(sample)
    is_two_sided = bool(is_validation.any() and not is_validation.all())
    if not is_two_sided:  # A few large groups can all fall on one side.
        is_validation = _every_fourth_group(sample)
    chosen = rows_to_fit(sample)
    training_rows = chosen[~is_validation[chosen]]
    # The validation rows go last, so that neither part needs a copy.
    rows = np.concatenate([training_rows, np.flatnonzero(is_validation)])
    n_training = len(training_rows)
    split = _Split(slice(n_training), slice(n_training, None))
    return _ValidationPlan(rows, [split], np.arange(n_training, len(rows)), can_blend=is_two_sided)


def _every_fourth_group(sample: EncodedSample) -> np.ndarray:
    """Mark the rows of every fourth group, or every fourth row if there is only one group."""
    return (sample.groups if sample.groups.any() else sample.all_rows) % 4 == 0


def _best_scale(held_out: Examples, scores: np.ndarray) -> tuple[float, float]:
    """Return the factor on the scores that gives the least loss, and that loss."""

    def objective(log_scale: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = np.exp(min(log_scale[0], 20)) * scores
        loss, gradients = held_out.loss(scaled + held_out.prior)
        return loss + _SCALE_PENALTY * log_scale[0] ** 2 / 2, np.vdot(gradients, scaled) + _SCALE_PENALTY * log_scale

    curvature = np.array([held_out.row_weights.sum() + _SCALE_PENALTY])
    log_scale = minimise(objective, np.zeros(1), curvature, np.zeros(0, np.intp))
    return float(np.exp(log_scale[0])), objective(log_scale)[0]


def _best_candidate(examples: Examples, splits: Sequence[_Split], held_out: Examples) -> _Candidate:
    zeros = Regression.zeros(examples)
    best = None
    regressions = [zeros] * len(splits)
    for penalty in _PENALTIES:
        regressions = [
            fit_regression(examples.take(split.training), penalty, start, zeros)
            for split, start in zip(splits, regressions, strict=True)
        ]
        by_split = zip(regressions, splits, strict=True)
        scores = np.hstack([fitted.scores(examples.inputs[split.held_out]) for fitted, split in by_split], dtype=float)
        scale, loss = _best_scale(held_out, scores)
        if best and loss >= best.loss:
            break
        best = _Candidate(penalty, regressions, scale * scores, scale, loss)
    assert best is not None
    return best


class LinearLearner(Learner):
    """Learns from the embedded values, which the base learner leaves alone."""

    has_own_columns = True

    def applies_to(self, tables: CountTables) -> bool:
        return tables.n_classes > 1 and bool(tables.schema.embedded_slots)

    def propose(self, data: TrainingData) -> Proposal:
        tables = data.tables
        rows, splits, held_out, can_blend = _plan_validation(data)
        scaling = Scaling.of(tables)
        examples = examples_of(data.sample, scaling, rows)
        held_out_examples = examples.take(held_out)
        best = _best_candidate(examples, splits, held_out_examples)
        regression = fit_regression(examples, best.penalty, best.regressions[0], Regression.zeros(examples))
        part = LinearPart.of(regression, scaling, best.penalty, best.scale, held_out_examples, best.scores)

        def add_to(fit: Fit, factor: float) -> Fit:
            return fit.plus(part.scaled(factor))

        order = np.argsort(rows[held_out]) if can_blend else np.zeros(0, np.intp)
        scores = np.pad(best.scores.T[order], ((0, 0), (tables.first_label, 0)))
        usual_factor = _FACTOR_BESIDE_TEXT if tables.texts else 1.0
        return Proposal(rows[held_out][order], scores, usual_factor, _BLEND_PRIOR, add_to, unblended_factor=1.0)

    def read(self, arrays: StoredArrays, tables: CountTables) -> LinearPart | None:
        return LinearPart.read(arrays, tables) if "linear_weights" in arrays else None

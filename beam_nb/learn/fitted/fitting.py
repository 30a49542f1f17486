"""Fits a model's weights on a sample.

A first fit has a `share` of 1, and starts from the plain weights. An update has less, and starts from the model's.
First come the weights that all classes share, then any pairs of columns and each class's departures from the shared
weights, and last a correction for each common word and id of a vector.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from beam_nb.learn.count_tables import MOST_CLASSES_APART
from beam_nb.learn.fit import FEW_ROWS, Fit, Pair
from beam_nb.learn.fitted.class_design import ClassDesign
from beam_nb.learn.fitted.corrections import corrected, with_corrections_fixed
from beam_nb.learn.fitted.design import TABLE_PENALTY, AnyLoss, Design
from beam_nb.learn.fitted.label_design import LabelDesign
from beam_nb.learn.fitted.losses import Weights
from beam_nb.learn.fitted.pair_search import MOST_PAIRS, chosen_pairs, strongest
from beam_nb.learn.fitted.pairs import PairCounts, axis_of
from beam_nb.learn.fitted.regression import (
    CLASS_PENALTY,
    Limits,
    fitted_weights,
    inverse_temperature,
    likeliest_penalty,
)
from beam_nb.learn.fitted.text import TextCounts
from beam_nb.learn.sample.encoded import Observations

# The earlier rows of an update are gone, so rows like the new ones stand in for them, labelled as the earlier weights
# expect. Odd new rows make poor stand-ins, which hold some weights not at all. So a small update is fitted as if it
# were a larger one, and the weights then go only its share of the way.
_LEAST_SHARE = 0.2
_EARLIER_TRUST = 0.5  # earlier weights were fitted to poorer counts, so their rows count for less
_CAUTIOUS_ROWS = 10


def _padded(weights: Weights, n_terms: int) -> Weights:
    return weights._replace(terms=np.pad(weights.terms, ((0, n_terms - len(weights.terms)), (0, 0))))


class _Fitter:
    """Fits the weights of a design whose sample is of `share` of the model's rows, and shrinks them to `centre`."""

    def __init__(self, design: Design[AnyLoss], centre: Weights, share: float) -> None:
        self._design = design
        self._centre = centre
        self._share = share

    def fitted(self, start: Weights, limits: Limits, per_class: bool) -> Weights:
        n_terms = len(limits.penalties)
        terms, loss, centre = self._design.terms[:, :n_terms], self._design.loss, _padded(self._centre, n_terms)
        if self._share == 1:  # with few rows for each weight, some would be fitted to chance
            caution = 1 + n_terms * (_CAUTIOUS_ROWS / self._design.n_rows) ** 2
            limits = Limits(limits.penalties * caution, limits.class_penalties * caution, limits.signed)
        if not per_class:
            limits = limits._replace(class_penalties=np.zeros(n_terms))
        if self._share < 1:
            n_earlier = (1 / max(self._share, _LEAST_SHARE) - 1) * _EARLIER_TRUST
            loss = loss.with_earlier_rows(loss.scores(terms, centre), n_earlier)
        return fitted_weights(terms, loss, centre, limits, _padded(start, n_terms))

    def shared(self) -> Weights:
        """An update has earlier weights to start from instead."""
        return self._centre if self._share < 1 else self.fitted(self._centre, self._design.limits, per_class=False)

    def damped(self, weights: Weights) -> Weights:
        step, centre = min(1, self._share / _LEAST_SHARE), _padded(self._centre, len(weights.terms))
        return Weights(*(old + step * (new - old) for old, new in zip(centre, weights, strict=True)))


def _cooled(design: Design[AnyLoss], plain: Fit) -> Fit:
    """Scale the plain weights by one fitted factor, which gives the others something sensible to shrink to."""
    return plain.scaled(inverse_temperature(design.terms, design.loss, design.weights_of(plain)))


class Fitted(NamedTuple):
    fit: Fit
    design: Design[Any] | None  # None if the sample could teach nothing
    weights: Weights  # the fit's, as the design lays them out
    texts: Mapping[int, TextCounts]


_NO_WEIGHTS = Weights(np.zeros((0, 1)), np.zeros(0))


def _fit_labels(sample: Observations, before: Fit, texts: Mapping[int, TextCounts], share: float) -> Fitted:
    design = LabelDesign(sample, before, texts)
    if not design.loss.n_free_scores:
        return Fitted(before if share < 1 else before.cautious(sample.basis), None, _NO_WEIGHTS, texts)
    design.loss = with_corrections_fixed(design, sample, before, texts)
    before = before if share < 1 else _cooled(design, before)
    fitter = _Fitter(design, design.weights_of(before), share)
    weights = fitter.shared()
    if share < 1 or (design.loss.n_free_scores > 1 and design.limits.class_penalties.any()):
        weights = fitter.fitted(weights, design.limits, per_class=True)
    weights = fitter.damped(weights)
    return Fitted(design.with_weights(before, weights), design, weights, texts)


def _free_lines(design: ClassDesign, weights: Weights, is_update: bool) -> bool:
    """Let each class have its own slope for each number, if the rows call for that or it has had one."""
    if not design.lines:
        return False
    others = weights.terms.copy()
    if not is_update:  # the lines may take the Gaussians' place
        others[design.gaussians] = 0
    scores = design.loss.scores(design.terms, Weights(others, weights.offsets))
    penalty = likeliest_penalty(design.terms[:, design.lines], design.loss, scores)
    had_slopes = np.ptp(weights.terms[design.lines], axis=1).any()
    design.limits.class_penalties[design.lines] = penalty or (CLASS_PENALTY if had_slopes else 0)
    return bool(penalty)


def _place_pairs(design: ClassDesign, sample: Observations, pairs: list[PairCounts], first: int) -> Limits:
    """Work out the terms of pairs[first:], and return the limits of all the terms so far."""
    for term, pair in enumerate(pairs[first:], design.n_terms + first):
        first_cells, second_cells = (axis.cells[sample.cells[axis.feature][design.rows]] for axis in pair.axes)
        design.terms[:, term] = pair.left_out(design.classes, first_cells, second_cells, design.left_out)
    of_pairs = Limits.of(len(pairs), TABLE_PENALTY, CLASS_PENALTY if sample.basis.n_classes > 2 else 0.0)
    return Limits(*map(np.append, design.limits, of_pairs))


def _fit_classes(sample: Observations, before: Fit, texts: Mapping[int, TextCounts], share: float) -> Fitted:
    basis, pairs = sample.basis, []
    for features, counts, _ in before.pairs:
        axes = axis_of(basis, features[0]), axis_of(basis, features[1])
        pairs.append(PairCounts(axes, counts + sample.pair_counts(*axes), before.unit))
    n_columns = len(sample.cells) if basis.n_classes <= MOST_CLASSES_APART else 0
    room_for_pairs = min(MOST_PAIRS, n_columns * (n_columns - 1) // 2)
    design = ClassDesign(sample, before, texts, len(pairs) + room_for_pairs)
    if design.loss.n_free_scores < 1 or not design.n_terms:  # such as an update with one class
        counted = tuple(pair._replace(counts=both.counts) for pair, both in zip(before.pairs, pairs, strict=True))
        return Fitted(replace(before, pairs=counted) if share < 1 else before.cautious(basis), None, _NO_WEIGHTS, texts)
    design.loss = with_corrections_fixed(design, sample, before, texts)
    before = before if share < 1 else _cooled(design, before)
    singles = design.weights_of(before)
    centre = singles._replace(
        terms=np.vstack([singles.terms, *(pair.weights[design.classes] for pair in before.pairs)])
    )
    fitter = _Fitter(design, centre, share)

    weights = fitter.shared()
    has_slopes, limits = _free_lines(design, weights, is_update=share < 1), _place_pairs(design, sample, pairs, 0)
    if has_slopes or share < 1:
        weights = fitter.fitted(weights, limits, per_class=True)
    if room_for_pairs:
        pairs += chosen_pairs(sample, design, weights, centre, taken=[pair.features for pair in before.pairs])
    if len(pairs) > len(before.pairs) or (design.loss.n_free_scores > 1 and design.limits.class_penalties.any()):
        limits = _place_pairs(design, sample, pairs, len(before.pairs))
        weights = fitter.fitted(weights, limits, per_class=True)
    weights = fitter.damped(weights)
    if design.correctable:
        before, weights = corrected(design, before, weights, texts, share)

    pair_weights = design.by_class(weights.terms[design.n_terms :], basis.n_classes) + np.zeros(basis.n_classes)
    weighted = [Pair(pair.features, pair.counts, by_class) for pair, by_class in zip(pairs, pair_weights, strict=True)]
    return Fitted(replace(design.with_weights(before, weights), pairs=strongest(weighted)), design, weights, texts)


class Fitting:
    """Fits on a sample of all the rows, or moves the weights from `before` by a sample of that `share` of them."""

    def __init__(self, sample: Observations, before: Fit | None = None, share: float = 1.0) -> None:
        self._sample, self._share = sample, share
        before = before or Fit.plain(sample.basis)
        unit = sample.unit + (1 - share) * (before.unit - sample.unit)
        before, self.texts = sample.with_word_pairs(replace(before, unit=unit))
        copies = np.bincount(sample.labels, sample.drawn.copies)
        self._before = replace(before, taught_rows=before.taught_rows + int(copies.sum() - copies.max()))

    def result(self) -> Fitted:
        basis = self._sample.basis
        if self._share == 1 and basis.totals.row_count < FEW_ROWS:
            return Fitted(self._before.cautious(basis), None, _NO_WEIGHTS, self.texts)
        fit = _fit_labels if basis.schema.several_labels else _fit_classes
        return fit(self._sample, self._before, self.texts, self._share)

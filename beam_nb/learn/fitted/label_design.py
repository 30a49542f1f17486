"""The design of rows that may have several labels. A cell is one sampled row with one label, which it has or lacks."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from beam_nb.learn.count_tables import MOST_CLASSES_APART
from beam_nb.learn.fit import Fit
from beam_nb.learn.fitted.bins import BINS
from beam_nb.learn.fitted.design import TABLE_PENALTY, TOKENS_PENALTY, Design, precision_for
from beam_nb.learn.fitted.kernels._label_terms import left_out
from beam_nb.learn.fitted.label_counts import (
    FUNCTIONS,
    SMOOTHINGS,
    TOKENS,
    LabelCounts,
    label_shares,
    prior_log_odds,
    term_names,
)
from beam_nb.learn.fitted.losses import SigmoidLoss, Weights
from beam_nb.learn.fitted.regression import CLASS_PENALTY, Limits
from beam_nb.learn.fitted.text import TextCounts
from beam_nb.learn.sample.encoded import Observations
from beam_nb.score.views import TextViews, TokenRows

_MOST_TERMS = 400  # past this, the columns of a kind share their weights
_MOST_VALUES = 10_000_000  # cells times terms
_MOST_SCORES = 4_000_000  # rows times classes
_MOST_PRODUCTS = 100_000_000  # entries of the counts that all the rows meet
_FEWEST_ROWS = 300
_CHUNK = 1 << 21  # rows times classes times terms, worked out at once
_LEAST_CHANCE = 0.02  # of keeping a cell whose row lacks the label, where nothing speaks for the label
_STRENGTH = FUNCTIONS.index("sure_lift")  # the term that says how much does
_PRIOR, _CONSTANT = -2, -1  # the last two terms: the label's prior log odds, and 1


class _View(NamedTuple):
    feature: int
    names: list[str]  # of the terms that are used
    counts: LabelCounts
    rows: TokenRows
    text: TextViews | None = None


def _views(sample: Observations, rows: np.ndarray, before: Fit, texts: Mapping[int, TextCounts]) -> Iterator[_View]:
    basis, one_each = sample.basis, np.arange(len(rows) + 1)
    for feature, number in basis.numbers.items():
        for view in (BINS, *SMOOTHINGS):
            names, cells = term_names(view)[:1], TokenRows(one_each, sample.cells[feature][rows])
            if view == BINS or number.has_a_shape or before.has(names[0], feature):
                yield _View(feature, names, LabelCounts.of_number(number, view, before.unit), cells)
    for feature in (*basis.categories, *basis.vectors):
        names, counts = term_names(TOKENS), LabelCounts.of_tokens(basis.counts(feature, before.unit))
        if feature not in sample.cells:
            yield _View(feature, names, counts, sample.vectors(feature, rows))
            continue
        needs_all = basis.n_classes > MOST_CLASSES_APART or any(before.has(name, feature) for name in names[1:])
        yield _View(
            feature, names if needs_all else names[:1], counts, TokenRows(one_each, sample.cells[feature][rows])
        )
    for feature, text in texts.items():
        for view, tokens, _ in text.views.of(sample.sequences(feature, rows)):
            yield _View(feature, term_names(view), LabelCounts.of_tokens(text.counts[view]), tokens, text.views)


class LabelDesign(Design[SigmoidLoss]):
    """Among many labels it has the cells whose row has the label and a weighted sample of the others, in one line."""

    def __init__(self, sample: Observations, before: Fit, texts: Mapping[int, TextCounts]) -> None:
        basis = sample.basis
        self._sample = sample
        self._unit, self.n_rows = before.unit, sample.weights.sum() / sample.unit
        self._rows = sample.everyone[: max(_FEWEST_ROWS, _MOST_SCORES // basis.n_classes)]
        self._views = list(_views(sample, self._rows, before, texts))
        self._is_sampled = basis.n_classes > MOST_CLASSES_APART
        self._prior_log_odds = prior_log_odds(basis.class_weights, before.unit)
        self.classes = np.arange(1, basis.n_classes)
        is_pooled = sum(len(view.names) for view in self._views) > _MOST_TERMS
        keys = {
            (view.feature, name): (basis.schema.features[view.feature].column.kind if is_pooled else view.feature, name)
            for view in self._views
            for name in view.names
        }
        super().__init__(len(basis.schema.features), keys)
        self.limits = limits = Limits.of(self.n_terms + 2, TABLE_PENALTY)
        limits.penalties[_CONSTANT], limits.signed[_PRIOR:] = 0.1, True
        for view in self._views:
            terms = [self.term_of[name][view.feature] for name in view.names]
            if view.feature not in sample.cells:
                limits.penalties[terms], limits.signed[terms[1:]] = TOKENS_PENALTY, True
            limits.class_penalties[terms] = (
                CLASS_PENALTY if view.counts.is_dense and not (is_pooled or self._is_sampled) else 0
            )
        self._fill()

    def _fill(self) -> None:
        """Go through the rows in the order of their hashes, until time or memory is used up."""
        n_classes, n_terms = len(self.classes) + 1, self.n_terms + 2
        products = sum(int(np.diff(view.counts.offsets)[view.rows.ids].sum()) for view in self._views)
        n_rows = min(len(self._rows), max(_FEWEST_ROWS, len(self._rows) * _MOST_PRODUCTS // max(products, 1)))
        step = max(1, _CHUNK // (n_classes * max(n_terms, len(FUNCTIONS))))
        random, chunks, n_values = np.random.default_rng(0), [], 0
        offsets = self._sample.group_offsets(self._rows[:n_rows])
        for first, end in pairwise(np.unique(offsets[offsets.searchsorted([*range(0, n_rows, step), n_rows])])):
            chunks.append(self._cells(first, end, random))
            if (n_values := n_values + chunks[-1][0].size) >= _MOST_VALUES:
                break
        terms, labels, truths, weights, rows = zip(*chunks, strict=True)
        self._row_of_cells = np.concatenate(rows)
        self.terms = np.concatenate(terms, axis=2, dtype=precision_for(n_values), casting="same_kind")
        self.loss = SigmoidLoss(
            np.hstack(labels), np.hstack(truths).astype(float), np.hstack(weights), self._prior_log_odds
        )

    def _cells(self, first: int, end: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return the terms, labels, truths and sample weights of some rows' cells as the loss takes them; and rows."""
        sample, rows = self._sample, self._rows[first:end]
        class_weights, truths = sample.basis.class_weights, sample.truths(rows) > 0  # row by class, as are those below
        left_out_weights = truths * sample.left_out_weights[rows, None]
        offsets = sample.group_offsets(rows)
        leaving = (
            np.repeat(np.add.reduceat(left_out_weights, offsets[:-1]), np.diff(offsets), axis=0)
            if sample.is_grouped
            else left_out_weights
        )
        shares = label_shares(np.maximum(class_weights - leaving, 0), self._unit)
        terms, strengths = np.zeros((*truths.shape, self.n_terms + 2)), np.zeros(truths.shape)
        terms[:, 1:, _PRIOR], terms[:, :, _CONSTANT] = self._prior_log_odds, 1
        for view in self._views:
            tokens = view.rows._replace(offsets=view.rows.offsets[first : end + 1])
            sums, n_known = left_out(view.counts, tokens, left_out_weights, shares, offsets)
            sums *= view.text.scales(n_known)[:, None, None] if view.text else 1
            strengths += sums[:, :, _STRENGTH]
            term = self.term_of[view.names[0]][view.feature]
            terms[:, :, term : term + len(view.names)] += sums[:, :, : len(view.names)]
        # A label whose only row is left out has no counts, and would teach that nothing speaks for a label.
        is_usable = (sample.basis.totals.rows.count > 1) & (class_weights > leaving * (1 + 1e-9))
        is_usable[:, 0] = False
        weights = is_usable * (sample.weights[rows, None] / sample.unit)
        labels = np.broadcast_to(np.arange(-1, len(self.classes)), truths.shape)
        if not self._is_sampled:
            return np.moveaxis(terms[:, 1:], 0, 2), labels[:, 1:].T, truths[:, 1:].T, weights[:, 1:].T, rows
        usual_strength = strengths[truths & is_usable].sum() / max(np.count_nonzero(truths & is_usable), 1) + 1e-100
        chances = np.where(truths, 1, np.minimum(1, _LEAST_CHANCE + (strengths / usual_strength) ** 2))
        is_kept = is_usable & (random.random(truths.shape) < chances)
        return (
            terms[is_kept].T[None],
            labels[is_kept][None],
            truths[is_kept][None],
            (weights / chances)[is_kept][None],
            rows[np.nonzero(is_kept)[0]],
        )

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        return self._row_of_cells, self.loss.labels + 1

    def weights_of(self, fit: Fit) -> Weights:
        """The loss adds the prior once by itself, and a fit has the constant as an offset against class 0."""
        weights = super().weights_of(fit)
        weights.terms[_PRIOR], weights.terms[_CONSTANT] = fit.prior_weight - 1, -fit.offsets[0]
        return weights

    def with_weights(self, fit: Fit, weights: Weights) -> Fit:
        fit = super().with_weights(fit, weights)
        offsets = np.append(-weights.terms[_CONSTANT, 0], fit.offsets[1:])
        return replace(fit, offsets=offsets, prior_weight=1 + float(weights.terms[_PRIOR, 0]))

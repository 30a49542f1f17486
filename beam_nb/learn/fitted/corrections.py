"""Corrections are what single tokens add on top of the weighted terms. Ridge regression fits them, or margins.py."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_nb.learn.fit import Fit
from beam_nb.learn.fitted.class_design import ClassDesign, Correctable
from beam_nb.learn.fitted.design import AnyLoss, Design
from beam_nb.learn.fitted.kernels._left_out import multiply
from beam_nb.learn.fitted.losses import SoftmaxLoss, Weights, softmax
from beam_nb.learn.fitted.optimiser import minimised
from beam_nb.learn.fitted.sparse import EMPTY, Sparse
from beam_nb.learn.fitted.text import TextCounts
from beam_nb.learn.fitted.token_counts import RATIO
from beam_nb.learn.fitted.word_pairs import WordPairs
from beam_nb.learn.sample.encoded import Observations
from beam_nb.read.features.batch import Bag, offsets_of, ranges
from beam_nb.score.views import GRAMS, WORD_PAIRS

CURVATURE = 0.05  # about what one row adds to the Hessian of a correction
_MOST_ENTRIES = 400_000
_MOST_PRODUCTS = 16_000_000  # in one pass over the rows


def ridge_penalty(n_classes: int) -> float:
    """With few classes, a token's corrections for the others all but repeat that for one."""
    return max(6, 40 / n_classes)


class _Block(NamedTuple):
    """The corrected tokens of one view, numbered from 0, each with an entry for each fitted class that has met it."""

    rows: Bag
    offsets: np.ndarray
    positions: np.ndarray  # of each entry's class among those that are fitted
    tokens: np.ndarray  # the model's numbers, by entry
    penalties: np.ndarray

    @classmethod
    def of(cls, view: Correctable, positions: np.ndarray, n_views: int, earlier_rows: float, is_text: bool) -> "_Block":
        """`earlier_rows` is how many rows the earlier corrections were fitted on, for each unit of a token's count."""
        counts, rows = view.counts, view.rows
        assert rows.values is not None
        n_rows = np.bincount(rows.ids, minlength=len(counts))
        tokens = np.argsort(-n_rows, kind="stable")[: np.count_nonzero(n_rows)]
        n_entries = np.diff(counts.offsets)[tokens]
        # The commonest tokens would use up the products, and their counts need correcting least.
        is_affordable = np.cumsum(n_entries) <= _MOST_ENTRIES // n_views
        products = np.where(is_affordable, n_entries * n_rows[tokens], 0)
        tokens = np.sort(tokens[is_affordable & (np.cumsum(products[::-1])[::-1] <= _MOST_PRODUCTS // n_views)])
        numbers = np.full(len(counts), -1, np.int32)
        numbers[tokens] = np.arange(len(tokens))
        offsets, entries = ranges(counts.offsets, tokens)
        classes = Bag(offsets, positions[counts.classes[entries]])
        classes = classes.where(classes.ids >= 0)
        tokens = tokens[classes.row_of_entries()]
        # A vector's penalties go by its values' mean square, so that their unit does not matter.
        squares = 1 if is_text else np.bincount(rows.ids, rows.values**2, len(counts))[tokens] / n_rows[tokens] + 1e-200
        earlier_curvatures = CURVATURE * earlier_rows * counts.totals[tokens] / np.sqrt(squares)
        penalties = (ridge_penalty(counts.n_classes) + earlier_curvatures) * squares
        rows = rows._replace(ids=numbers[rows.ids])
        return cls(rows.where(rows.ids >= 0), classes.offsets, classes.ids, tokens, penalties)

    def multiply(self, entries: np.ndarray, scores: np.ndarray, backward: bool, squared: bool = False) -> None:
        assert self.rows.values is not None
        values = self.rows.values**2 if squared else self.rows.values
        multiply(self.rows.offsets, self.rows.ids, values, self.offsets, self.positions, entries, scores, backward)


def _minimised(
    loss: SoftmaxLoss, start: np.ndarray, hessians: np.ndarray, blocks: Sequence[_Block], offset_penalty: float
) -> list[np.ndarray]:
    """Return the offsets and each block's entries that are best added to the scores. Both arrays are row by class."""
    n_classes = start.shape[1]
    ends = n_classes + offsets_of(np.array([len(block.tokens) for block in blocks]))[:-1]
    penalties = np.concatenate([np.full(n_classes, offset_penalty), *(block.penalties for block in blocks)])

    def by_parameter(by_row: np.ndarray, squared: bool) -> np.ndarray:
        sums = np.zeros(len(penalties))
        sums[:n_classes] = by_row.sum(axis=0)
        for block, entries in zip(blocks, np.split(sums, ends)[1:], strict=True):
            block.multiply(entries, by_row, backward=True, squared=squared)
        return sums

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        scores = start + point[:n_classes]
        for block, entries in zip(blocks, np.split(point, ends)[1:], strict=True):
            block.multiply(entries, scores, backward=False)
        value, gradients = loss(np.ascontiguousarray(scores.T))
        pull = penalties * point
        return value + pull @ point / 2, by_parameter(np.ascontiguousarray(gradients.T), squared=False) + pull

    curvatures = by_parameter(hessians, squared=True) + penalties
    return np.split(minimised(objective, np.zeros(len(penalties)), curvatures, np.arange(0), 1e-4, 30), ends)


def corrections_of(fit: Fit, feature: int, view: str, text: TextCounts | None) -> Sparse:
    """Return those of a vector or of one view of a text, by the numbers of its tokens."""
    if text and view == WORD_PAIRS:
        corrections = text.by_pair_number(fit.word_pairs.get(feature, WordPairs()).corrections)
        return corrections.where(corrections.keys >= 0)
    corrections = (fit.gram_corrections if view == GRAMS else fit.corrections).get(feature, EMPTY)
    return corrections.where(corrections.keys < len(text.counts[view])) if text else corrections


def with_corrections(fit: Fit, feature: int, view: str, text: TextCounts | None, more: Sparse) -> Fit:
    both = corrections_of(fit, feature, view, text) + more
    if text and view == WORD_PAIRS:
        return replace(
            fit,
            word_pairs={
                **fit.word_pairs,
                feature: fit.word_pairs[feature]._replace(corrections=text.by_pair_key(both)),
            },
        )
    if view == GRAMS:
        return replace(fit, gram_corrections={**fit.gram_corrections, feature: both})
    return replace(fit, corrections={**fit.corrections, feature: both})


def with_corrections_fixed(
    design: Design[AnyLoss], sample: Observations, fit: Fit, texts: Mapping[int, TextCounts]
) -> AnyLoss:
    """Return a design's loss with what a fit's corrections add to the scores."""
    if not fit.corrections:
        return design.loss
    row_of_cells, classes = design.cells()
    rows, positions = np.unique(row_of_cells, return_inverse=True)
    views = [(feature, RATIO, Bag(*sample.vectors(feature, rows)[:3])) for feature in sample.basis.vectors]
    for feature, text in texts.items():
        for view, tokens, _ in text.views.of(sample.sequences(feature, rows)):
            lengths = np.diff(tokens.offsets)
            views.append(
                (feature, view, Bag(tokens.offsets, tokens.ids, np.repeat(text.views.scales(lengths), lengths)))
            )
    fitted_classes, columns = np.unique(classes, return_inverse=True)
    scores = np.zeros((len(rows), len(fitted_classes)))
    for feature, view, bag in views:
        known = corrections_of(fit, feature, view, texts.get(feature))
        known = known.where(np.isin(known.classes, fitted_classes))
        offsets = offsets_of(np.bincount(known.keys, minlength=bag.ids.max(initial=0) + 1))
        multiply(
            *bag,
            offsets,
            fitted_classes.searchsorted(known.classes).astype(np.int32),
            known.values.copy(),
            scores,
            False,
        )
    return replace(design.loss, fixed=scores[positions, columns.reshape(classes.shape)])


def corrected(
    design: ClassDesign,
    fit: Fit,
    weights: Weights,
    texts: Mapping[int, TextCounts],
    share: float,
) -> tuple[Fit, Weights]:
    """Add to the fit's corrections, and to the weights' offsets. The design's sample is of `share` of the rows."""
    scores = design.loss.scores(design.terms, weights)
    probabilities, earlier_rows = softmax(scores), (1 - share) / fit.unit
    hessians = np.ascontiguousarray((probabilities * (1 - probabilities) * design.loss.sample_weights).T)
    views = design.correctable
    blocks = [_Block.of(view, design.positions, len(views), earlier_rows, view.feature in texts) for view in views]
    offsets, *steps = _minimised(
        design.loss, np.ascontiguousarray(scores.T), hessians, blocks, 1 + CURVATURE * earlier_rows
    )
    for (feature, name, _, _), block, step in zip(views, blocks, steps, strict=True):
        more = Sparse(block.tokens.astype(np.int64), design.classes[block.positions].astype(np.int32), step)
        if share == 1 and feature in texts:  # margins will tell part of the same
            more *= 0.5
        fit = with_corrections(fit, feature, name, texts.get(feature), more)
    return fit, weights._replace(offsets=weights.offsets + offsets * share)

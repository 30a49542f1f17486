"""A ridge correction for each common word, pair of words and id of a vector, on top of the weighted terms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_nb.additive.views import WORD_PAIRS
from beam_nb.features.batch import Bag, ranges, starts_of
from beam_nb.learn.fitted.class_design import ClassDesign, Correctable
from beam_nb.learn.fitted.fit import Fit
from beam_nb.learn.fitted.kernels._left_out import multiply
from beam_nb.learn.fitted.losses import SoftmaxLoss, Weights, softmax
from beam_nb.learn.fitted.optimiser import minimised
from beam_nb.learn.fitted.sparse import EMPTY, Sparse
from beam_nb.learn.fitted.text import TextCounts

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
        return cls(rows.where(rows.ids >= 0), classes.starts, classes.ids, tokens, penalties)

    def multiply(self, entries: np.ndarray, scores: np.ndarray, backward: bool, squared: bool = False) -> None:
        assert self.rows.values is not None
        values = self.rows.values**2 if squared else self.rows.values
        multiply(self.rows.starts, self.rows.ids, values, self.offsets, self.positions, entries, scores, backward)


def _minimised(
    loss: SoftmaxLoss, start: np.ndarray, hessians: np.ndarray, blocks: Sequence[_Block], offset_penalty: float
) -> list[np.ndarray]:
    """Return the offsets and each block's entries that are best added to the scores. Both arrays are row by class."""
    n_classes = start.shape[1]
    ends = n_classes + starts_of(np.array([len(block.tokens) for block in blocks]))[:-1]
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


def corrected(
    design: ClassDesign, fit: Fit, weights: Weights, texts: Mapping[int, TextCounts], share: float
) -> tuple[Fit, Weights]:
    """Add to the fit's corrections, and to the weights' offsets. The design's sample is of `share` of the rows."""
    scores = design.loss.scores(design.terms, weights)
    probabilities, start = softmax(scores), np.ascontiguousarray(scores.T)
    hessians = np.ascontiguousarray((probabilities * (1 - probabilities) * design.loss.sample_weights).T)
    earlier_rows, of_tokens, word_pairs = (1 - share) / fit.unit, dict(fit.corrections), dict(fit.word_pairs)
    blocks, earlier = [], []
    for view in design.correctable:
        known = of_tokens.get(view.feature, EMPTY)
        if view.name == WORD_PAIRS:
            known = texts[view.feature].by_pair_number(word_pairs[view.feature].corrections)
        earlier.append(known.where(known.keys >= 0))
        used = earlier[-1].where(design.positions[earlier[-1].classes] >= 0)
        offsets = starts_of(np.bincount(used.keys, minlength=len(view.counts)))
        multiply(*view.rows, offsets, design.positions[used.classes], used.values.copy(), start, False)
        blocks.append(_Block.of(view, design.positions, len(design.correctable), earlier_rows, view.feature in texts))
    offsets, *steps = _minimised(design.loss, start, hessians, blocks, 1 + CURVATURE * earlier_rows)
    for (feature, name, _, _), block, old, step in zip(design.correctable, blocks, earlier, steps, strict=True):
        both = old + Sparse(block.tokens.astype(np.int64), design.classes[block.positions].astype(np.int32), step)
        if name == WORD_PAIRS:
            word_pairs[feature] = word_pairs[feature]._replace(corrections=texts[feature].by_pair_key(both))
        else:
            of_tokens[feature] = both
    return replace(fit, corrections=of_tokens, word_pairs=word_pairs), weights._replace(
        offsets=weights.offsets + offsets * share
    )

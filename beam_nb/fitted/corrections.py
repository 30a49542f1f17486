"""A ridge correction for each common word, pair of words and id of a vector, on top of the weighted terms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beam_nb.features.batch import Bag, ranges, starts_of
from beam_nb.fitted.design import Correctable, Design
from beam_nb.fitted.kernels._left_out import multiply
from beam_nb.fitted.optimiser import minimised
from beam_nb.fitted.regression import probabilities_of
from beam_nb.fitted.sparse import Sparse

CURVATURE = 0.05  # about what one row adds to the Hessian of a correction
_MOST_ENTRIES = 400_000
_MOST_PRODUCTS = 16_000_000  # in one pass over the rows


def penalty(classes: int) -> float:
    """With few classes, a term's corrections for the others all but repeat that for one."""
    return max(6, 40 / classes)


class _Block(NamedTuple):
    """The corrected terms of one view, numbered from 0, each with an entry for each fitted class that has met it."""

    rows: Bag
    starts: np.ndarray
    places: np.ndarray
    terms: np.ndarray  # the model's numbers, by entry
    penalties: np.ndarray

    def multiply(self, entries: np.ndarray, scores: np.ndarray, backward: bool, squared: bool = False) -> None:
        assert self.rows.values is not None
        values = self.rows.values**2 if squared else self.rows.values
        multiply(self.rows.starts, self.rows.ids, values, self.starts, self.places, entries, scores, backward)


def _block(view: Correctable, places: np.ndarray, views: int, earlier_rows: float, is_text: bool) -> _Block:
    counts, rows = view.counts, view.rows
    assert rows.values is not None
    met = np.bincount(rows.ids, minlength=len(counts))
    terms = np.argsort(-met, kind="stable")[: np.count_nonzero(met)]
    listed = np.diff(counts.starts)[terms]
    # The commonest terms would use up the products, and their counts need correcting least.
    affordable = np.cumsum(listed) <= _MOST_ENTRIES // views
    affordable &= np.cumsum((listed * met[terms] * affordable)[::-1])[::-1] <= _MOST_PRODUCTS // views
    terms = np.sort(terms[affordable])
    numbers = np.full(len(counts), -1, np.int32)
    numbers[terms] = np.arange(len(terms))
    starts, entries = ranges(counts.starts, terms)
    fitted = Bag(starts, places[counts.classes[entries]])
    fitted = fitted.where(fitted.ids >= 0)
    owners = terms[fitted.owners()]
    squares = 1 if is_text else (np.bincount(rows.ids, rows.values**2, len(counts))[owners] / met[owners] + 1e-200)
    penalties = (
        penalty(counts.class_count) + CURVATURE * earlier_rows * counts.totals[owners] / np.sqrt(squares)
    ) * squares
    own = rows._replace(ids=numbers[rows.ids])
    return _Block(own.where(own.ids >= 0), fitted.starts, fitted.ids, owners, penalties)


def fitted_corrections(
    design: Design, scores: np.ndarray, earlier: Sequence[Sparse], earlier_rows: float, texts: Sequence[int]
) -> tuple[list[Sparse], np.ndarray]:
    """Return what to add to the `earlier` corrections of each of the design's correctable views, and to the offsets.

    `earlier_rows` is how many rows those were fitted on, for each unit of a term's count.
    """
    views, classes = design.correctable, len(design.classes)
    start = np.ascontiguousarray(scores.T)
    for view, own in zip(views, earlier, strict=True):
        own = own.where((own.keys >= 0) & (design.places[own.classes] >= 0))
        starts = starts_of(np.bincount(own.keys, minlength=len(view.counts)))
        multiply(*view.rows, starts, design.places[own.classes], own.values.copy(), start, False)
    blocks = [_block(view, design.places, len(views), earlier_rows, view.feature in texts) for view in views]
    ends = classes + starts_of(np.array([len(block.terms) for block in blocks]))[:-1]
    penalties = np.concatenate([np.full(classes, 1 + CURVATURE * earlier_rows), *(own.penalties for own in blocks)])

    def gathered(by_row: np.ndarray, squared: bool) -> np.ndarray:
        sums = np.zeros(len(penalties))
        sums[:classes] = by_row.sum(axis=0)
        for block, entries in zip(blocks, np.split(sums, ends)[1:], strict=True):
            block.multiply(entries, by_row, backward=True, squared=squared)
        return sums

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        corrected = start + point[:classes]
        for block, entries in zip(blocks, np.split(point, ends)[1:], strict=True):
            block.multiply(entries, corrected, backward=False)
        value, residuals = design.targets.loss(np.ascontiguousarray(corrected.T))
        pull = penalties * point
        return value + pull @ point / 2, gathered(np.ascontiguousarray(residuals.T), squared=False) + pull

    chances = probabilities_of(scores)
    spread = np.ascontiguousarray((chances * (1 - chances) * design.targets.masses).T)
    best = minimised(loss, np.zeros(len(penalties)), gathered(spread, squared=True) + penalties, np.arange(0), 1e-4, 30)
    offsets, *values = np.split(best, ends)
    return [
        Sparse(block.terms.astype(np.int64), design.classes[block.places].astype(np.int32), own)
        for block, own in zip(blocks, values, strict=True)
    ], offsets

"""Puts each column's cells in an order that a tree can cut."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beam_nb.learn.sample.encoded import Observations
from beam_nb.score.axes import equal_bins

_FEW_VALUES = 32
_BINS = 128
_PSEUDO_ROWS = 8
_FOLDS = 5
_RATIOS = 3  # of a category of many values: for so many of the largest classes


class Input(NamedTuple):
    feature: int
    of_cells: np.ndarray  # the bin of each of the column's own cells
    of_rows: np.ndarray  # the bin of each sampled row


def _binned(feature: int, of_cells: np.ndarray, of_rows: np.ndarray) -> Input:
    values, counts = np.unique(of_rows[:: 1 + len(of_rows) // 50_000], return_counts=True)
    firsts = np.flatnonzero(np.diff(equal_bins(counts.astype(float), _BINS))) + 1
    cuts = (values[firsts - 1] + values[firsts]) / 2
    return Input(feature, *(cuts.searchsorted(part).astype(np.uint8) for part in (of_cells, of_rows)))


def _category(sample: Observations, feature: int) -> Iterator[Input]:
    """A few values are ranked by the largest class's share. Many give their log ratios, and how common they are.

    With only its own count left out, a row's ratio would give its label away. So its whole fold is left out.
    """
    basis, cells, table = sample.basis, sample.cells[feature], sample.basis.table(feature)
    first = int(basis.schema.several_labels)
    largest = first + np.argsort(-basis.class_weights[first:], kind="stable")[: 1 if basis.n_classes == 2 else _RATIOS]
    totals = np.append(table.first_class() if first else table.totals, 0)  # the last is for values never seen
    folds = (sample.lots * 1000 * _FOLDS).astype(int) % _FOLDS  # which have nothing to do with the held-out rows
    in_folds, size, pseudo = folds * len(totals) + cells, _FOLDS * len(totals), _PSEUDO_ROWS * sample.unit
    other_totals = np.maximum(totals[cells] - np.bincount(in_folds, sample.weights, size)[in_folds], 0)
    for label in largest.tolist():
        is_label, prior = table.classes == label, basis.class_weights[label] / basis.weight
        counts = np.bincount(table.cell_of_entries()[is_label], table.values[is_label], len(totals))
        ratios = (counts / prior + pseudo) / (totals + pseudo)
        if len(table) <= _FEW_VALUES:
            ranks = np.argsort(np.argsort(np.round(ratios, 9), kind="stable")).astype(np.uint8)
            yield Input(feature, ranks, ranks[cells])
            return
        has_label = np.bincount(sample.classes_of.row_of_entries(), sample.classes_of.ids == label, len(cells))
        others = np.maximum(counts[cells] - np.bincount(in_folds, sample.weights * has_label, size)[in_folds], 0)
        yield _binned(feature, np.round(ratios, 9), np.round((others / prior + pseudo) / (other_totals + pseudo), 9))
    rows = np.round(totals / sample.unit, 6)
    yield _binned(feature, rows, rows[cells])


def inputs_of(sample: Observations) -> Iterator[Input]:
    for feature, number in sample.basis.numbers.items():
        bins = np.roll(np.arange(len(number.bins), dtype=np.uint8), -1)  # a gap comes first
        if feature in sample.basis.years:  # which are kept out of the pairs too
            bins[:] = 0
        yield Input(feature, bins, bins[sample.cells[feature]])
    for feature in sample.basis.categories:
        yield from _category(sample, feature)

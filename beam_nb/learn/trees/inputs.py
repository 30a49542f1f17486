"""Turns each number and category into one or more inputs: ordered bins that a tree can split."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.score.axes import equal_bins

_MAX_RANKED_VALUES = 32  # a category of higher cardinality is target-encoded out of fold
_MAX_BINS = 128
_MAX_QUANTILE_ROWS = 50_000  # from which the bins of an encoding are found
_PSEUDO_ROWS = 8  # smoothing of the target encoding
_N_FOLDS = 5
_MAX_ENCODED_CLASSES = 3  # the largest classes each give a high-cardinality category one input


class TreeInput(NamedTuple):
    feature: int
    bin_of_cell: np.ndarray  # for scoring: the bin of each of the column's cells
    bin_of_row: np.ndarray  # for fitting: the bin of each sampled row


def _quantile_input(feature: int, value_of_cell: np.ndarray, value_of_row: np.ndarray) -> TreeInput:
    """Cut an encoding of a category into bins of about equal numbers of rows."""
    values, counts = np.unique(value_of_row[:: 1 + len(value_of_row) // _MAX_QUANTILE_ROWS], return_counts=True)
    after_cuts = np.flatnonzero(np.diff(equal_bins(counts.astype(float), _MAX_BINS))) + 1
    cuts = (values[after_cuts - 1] + values[after_cuts]) / 2
    return TreeInput(
        feature, cuts.searchsorted(value_of_cell).astype(np.uint8), cuts.searchsorted(value_of_row).astype(np.uint8)
    )


def _category_inputs(sample: EncodedSample, feature: int) -> Iterator[TreeInput]:
    """Encode a category by the target, as P(class | value) / P(class) for the largest classes.

    A few values are simply ranked by the largest class's ratio. Many values give an input for each of those classes,
    and one for their frequency. A tree could tell a row's label from its leave-one-out ratio, so the sampled rows get
    out-of-fold ratios. Values are rounded so that their order does not depend on the order of summation.
    """
    tables = sample.tables
    cells = sample.cells[feature]
    table = tables.token_counts(feature)
    first = tables.first_label
    totals = np.append(table.first_class() if first else table.totals, 0)  # the last cell is for unseen values
    pseudo_count = _PSEUDO_ROWS * sample.unit
    folds = (sample.uniform_hash * 1000 * _N_FOLDS).astype(int) % _N_FOLDS  # later digits than choose validation rows
    fold_cells = folds * len(totals) + cells

    def out_of_fold(counts: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
        return np.maximum(counts[cells] - np.bincount(fold_cells, row_weights, _N_FOLDS * len(totals))[fold_cells], 0)

    def ratios(label: int, class_counts: np.ndarray, all_counts: np.ndarray) -> np.ndarray:
        prior = tables.class_sizes[label] / tables.total_size
        return np.round((class_counts / prior + pseudo_count) / (all_counts + pseudo_count), 9)

    other_totals = out_of_fold(totals, sample.row_weights)
    largest_first = first + np.argsort(-tables.class_sizes[first:], kind="stable")
    for label in largest_first[: 1 if tables.n_classes == 2 else _MAX_ENCODED_CLASSES].tolist():
        is_of_label = table.classes == label
        counts = np.bincount(table.cell_of_entries()[is_of_label], table.values[is_of_label], len(totals))
        if len(table) <= _MAX_RANKED_VALUES:
            ranks = np.argsort(np.argsort(ratios(label, counts, totals), kind="stable")).astype(np.uint8)
            yield TreeInput(feature, ranks, ranks[cells])
            return
        has_label = np.bincount(sample.counted_in.row_of_entries(), sample.counted_in.ids == label, sample.n_rows)
        other_counts = out_of_fold(counts, sample.row_weights * has_label)
        yield _quantile_input(feature, ratios(label, counts, totals), ratios(label, other_counts, other_totals))
    frequencies = np.round(totals / sample.unit, 6)
    of_rows = frequencies[cells]
    if sample.is_grouped or sample.has_made_copies:  # a value's frequency would show how often its own rows repeat
        share_out_of_fold = 1 - sample.row_weights.sum() / _N_FOLDS / totals.sum()
        of_rows = np.round(other_totals / share_out_of_fold / sample.unit, 6)
    yield _quantile_input(feature, frequencies, of_rows)


def tree_inputs(sample: EncodedSample) -> Iterator[TreeInput]:
    for feature, number in sample.tables.numbers.items():
        bins = np.roll(np.arange(len(number.bins), dtype=np.uint8), -1)  # the last cell, of the gaps, becomes bin 0
        if feature in sample.tables.years:  # one bin cannot be split
            bins[:] = 0
        yield TreeInput(feature, bins, bins[sample.cells[feature]])
    for feature in sample.tables.categories:
        yield from _category_inputs(sample, feature)

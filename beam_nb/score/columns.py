"""Reads the cells of some number and category columns for scoring, and writes their values for explanations."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from beam_nb.read.features.batch import offsets_of
from beam_nb.score.axes import Bins, CellFinder
from beam_nb.score.index import TokenIndex, Tokens
from beam_nb.score.term import MISSING, BatchRows

UNSEEN = "(unseen)"


class ColumnReader:
    def __init__(self, columns: Iterable[Bins | Tokens], index: TokenIndex) -> None:
        distinct = {column.feature: column for column in columns}.values()
        self._bins = [column for column in distinct if isinstance(column, Bins)]
        self._categories = [column for column in distinct if isinstance(column, Tokens)]
        self._finder = CellFinder(self._bins, self._categories, index)
        self.position_of = {feature: position for position, feature in enumerate(self._finder.features)}

    def cells(self, rows: BatchRows) -> np.ndarray:
        """Return each column's own cell, as column by row."""
        return self._finder.cells(rows.batch.numbers, rows.batch.bags, rows.known, rows.positions)

    @cached_property
    def _spellings(self) -> tuple[Any, np.ndarray]:
        """A gap, then each category's values and one that is unseen; and where those of each column start."""
        import pyarrow as pa

        lists = [[*column.names(), UNSEEN] for column in self._categories]
        texts = [MISSING, *(text or MISSING for names in lists for text in names)]
        return pa.array(texts, pa.string()), 1 + offsets_of(np.array([0] * len(self._bins) + list(map(len, lists))))

    def values(self, rows: BatchRows, cells: np.ndarray, row: np.ndarray, column: np.ndarray) -> Any:
        """Write the value of row[i] in column[i], for each i."""
        from beam_nb.read.frames.texts import where, written

        spellings, offsets = self._spellings
        is_number, slots = column < len(self._bins), np.array([bins.slot for bins in self._bins], int)
        numbers = np.zeros(len(row))
        numbers[is_number] = rows.batch.numbers.table(rows.positions)[row[is_number], slots[column[is_number]]]
        named = spellings.take(np.where(is_number, 0, offsets[column] + cells[column, row]))
        return where(is_number & ~np.isnan(numbers), written(numbers), named)

"""Reads number and category columns for the terms that are tables or trees."""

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
    """Gives the cells of some columns for scoring, and their values as text for explanations.

    `position_of[feature]` is a column's position in the array of cells. The number columns come first.
    """

    def __init__(self, columns: Iterable[Bins | Tokens], index: TokenIndex) -> None:
        distinct = {column.feature: column for column in columns}.values()
        self._bins = [column for column in distinct if isinstance(column, Bins)]
        self._categories = [column for column in distinct if isinstance(column, Tokens)]
        self._finder = CellFinder(self._bins, self._categories, index)
        self.position_of = {feature: position for position, feature in enumerate(self._finder.features)}

    def cells(self, rows: BatchRows) -> np.ndarray:
        """Return the cells, with shape (n_columns, n_rows)."""
        return self._finder.cells(rows.batch.numbers, rows.batch.bags, rows.known, rows.positions)

    @cached_property
    def _category_names(self) -> tuple[Any, np.ndarray]:
        """An Arrow array that has MISSING and then the name of every category cell, and each column's start in it."""
        import pyarrow as pa

        names_by_column = [[*column.names(), UNSEEN] for column in self._categories]
        texts = [MISSING, *(name or MISSING for names in names_by_column for name in names)]
        sizes = [0] * len(self._bins) + [len(names) for names in names_by_column]
        return pa.array(texts, pa.string()), 1 + offsets_of(np.array(sizes))

    def values(self, rows: BatchRows, cells: np.ndarray, row: np.ndarray, column: np.ndarray) -> Any:
        """Return an Arrow array with the value of row[i] in column[i] as text, for each i."""
        from beam_nb.read.frames.texts import format_numbers, where

        is_number = column < len(self._bins)
        slots = np.array([bins.slot for bins in self._bins], int)
        numbers = np.zeros(len(row))
        numbers[is_number] = rows.batch.numbers.at(rows.positions[row[is_number]], slots[column[is_number]])
        all_names, offsets = self._category_names
        names = all_names.take(np.where(is_number, 0, offsets[column] + cells[column, row]))
        return where(is_number & ~np.isnan(numbers), format_numbers(numbers), names)

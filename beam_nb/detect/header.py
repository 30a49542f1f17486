"""Finds a table's header, and the title above it."""

import re
from collections.abc import Collection

import numpy as np

from beam_nb.detect.grid import Grid
from beam_nb.schema import name_key

TARGET_NAMES = ("label", "class", "target", "y")
LEADING_ROWS = 30
_NUMBERS = re.compile(r"[-+.,\de\s\[\]]*\d[\s\]]*|[-+]?inf(inity)?", re.IGNORECASE)


class HeaderSearch:
    def __init__(self, grid: Grid, width: int) -> None:
        self.grid, self.width = grid, width
        self._missing = {"", *map(str.lower, grid.missing)}
        full = np.flatnonzero(grid.rows.fields >= width)
        self.first = int(full[0]) if len(full) else 0  # the first row that is wide enough
        body = full[len(full) // 2 :] if len(full) <= 2 * LEADING_ROWS else full[LEADING_ROWS:]
        filled, numbers = grid.filled[body, :width].sum(axis=0), grid.is_number[body, :width].sum(axis=0)
        self._busy = np.flatnonzero(2 * filled >= max(len(body), 1))
        self._numeric = np.flatnonzero((numbers > 0) & (2 * numbers > filled))

    def _is_word(self, row: int, index: int, text: str) -> bool:
        return not (self.grid.is_number[row, index] or text.lower() in self._missing or _NUMBERS.fullmatch(text))

    def _is_header(self, row: int, named: Collection[str], wary: bool) -> bool:
        grid, texts = self.grid, self.grid.texts(row)[: self.width]
        words = [index for index, text in enumerate(texts) if self._is_word(row, index, text)]
        keys = {name_key(texts[index]) for index in words}
        if not keys.isdisjoint(named):
            return True
        if len(self._numeric):
            above = len(set(words).intersection(self._numeric.tolist()))
            values = grid.with_point[row, self._numeric[grid.is_number[row, self._numeric]]]
            if len(values) > 1 and (np.diff(values) == 1).all() and not keys.isdisjoint(TARGET_NAMES):
                return not any(grid.recurs(row, index) for index in words)  # 0,1,2,label
            return above > len(values) and (above > 1 or not any(grid.recurs(row, index) for index in words))
        if not words or any(text and index not in words for index, text in enumerate(texts)):
            return False
        if any(grid.recurs(row, index) for index in words):
            return False
        # A few rows to predict are all different too, so then some column must show that its values do recur.
        return not wary or any(5 * len(grid.ids(index)[1]) <= grid.cells.rows for index in words)

    def header(self, named: Collection[str], wary: bool) -> int | None:
        """The fullest row, among the first, that reads as names. `named` are names that it is known to hold."""
        best, most = None, -1
        for row in range(self.first, min(self.first + LEADING_ROWS, self.grid.cells.rows)):
            filled = int(self.grid.filled[row, self._busy].sum())
            if self._is_header(row, named, wary):
                if filled > most:
                    best, most = row, filled
            elif filled > max(2, len(self._busy) // 2) or self._is_data(row):
                break
            if filled == len(self._busy):
                break
        return best

    def _is_data(self, row: int) -> bool:
        filled = self.grid.filled[row]
        return bool(filled[0] and (self.grid.is_number[row, filled].all() or self.grid.recurs(row, 0)))

    def first_data_row(self) -> int:
        """In a table without a header. A short row that starts as the others do is bad data, not a title."""
        return next((row for row in range(self.first) if self._is_data(row)), self.first)


def names_of(cells: list[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The columns' names, and which of them stand for an empty header cell."""
    names, unnamed, taken = [], [], {name_key(cell) for cell in cells}
    used: set[str] = set()
    for position, cell in enumerate(cells, 1):
        name = " ".join(cell.split())
        if not name or name_key(name) in used:
            name = f"c{position}"
            while name in taken:
                name += "_"
            unnamed += [name] * (not cell)
        names.append(name)
        used.add(name_key(name))
    return tuple(names), tuple(unnamed)

"""Finds a table's header, and the title above it."""

import difflib
import re
from collections.abc import Collection
from itertools import islice

import numpy as np

from beam_nb.detect.grid import Grid
from beam_nb.schema import Schema, name_key

TARGET_NAMES = ("label", "class", "target", "y")
_COMMON_NAMES = ("id", "label", "class", "target")
LEADING_ROWS = 30
_NUMBERS = re.compile(r"[-+.,\de\s\[\]]*\d[\s\]]*|[-+]?inf(inity)?", re.IGNORECASE)


def has_names(texts: Collection[str], known: Collection[str]) -> bool:
    """Whether some cell is a name that headers commonly have, or is much like a known one."""
    keys, names = [name_key(text) for text in islice(texts, 20) if len(text) < 40], list(islice(known, 200))
    return any(
        key in _COMMON_NAMES or (len(key) > 3 and difflib.get_close_matches(key, names, 1, 0.85)) for key in keys
    )


class HeaderSearch:
    """`known` are names that the header would hold, and `schema` is the model's, if there is one."""

    def __init__(self, grid: Grid, width: int, known: Collection[str], schema: Schema | None) -> None:
        self.grid, self.width, self._known, self._schema = grid, width, known, schema
        self._missing = {"", *map(str.lower, grid.missing)}
        full = np.flatnonzero(grid.rows.fields >= width)
        self.first = int(full[0]) if len(full) else 0  # the first row that is wide enough
        body = full[len(full) // 2 :] if len(full) <= 2 * LEADING_ROWS else full[LEADING_ROWS:]
        filled, numbers = grid.filled[body, :width].sum(axis=0), grid.is_number[body, :width].sum(axis=0)
        self._busy = np.flatnonzero(2 * filled >= max(len(body), 1))
        self._numeric = np.flatnonzero((numbers > 0) & (2 * numbers > filled))

    def _words(self, row: int) -> dict[int, str]:
        """The cells that are neither numbers nor missing."""
        texts, is_number = self.grid.texts(row)[: self.width], self.grid.is_number[row].tolist()
        return {
            index: text
            for index, text in enumerate(texts)
            if not (is_number[index] or text.lower() in self._missing or _NUMBERS.fullmatch(text))
        }

    def _stands_out(self, row: int, words: Collection[int]) -> bool:
        """Whether the words occur nowhere else, in a column whose other values occur again and again."""
        grid = self.grid
        return not any(grid.recurs(row, i) for i in words) and any(
            5 * len(grid.ids(i)[1]) <= grid.cells.rows for i in words
        )

    def _is_header(self, row: int) -> bool:
        grid, words = self.grid, self._words(row)
        keys = {name_key(text) for text in words.values()}
        named = [index for index, text in words.items() if name_key(text) in self._known]
        if len(named) > 1 or (named and not grid.recurs(row, named[0])):
            return True
        if len(words) > 1 and has_names(words.values(), self._known) and not grid.recurs_in_other_rows(row, words):
            return True  # even if it comes again, where files were joined
        if len(self._numeric):
            above = len(words.keys() & set(self._numeric.tolist()))
            values = grid.with_point[row, self._numeric[grid.is_number[row, self._numeric]]]
            if above > len(values):
                return above > 1 or not any(grid.recurs(row, index) for index in words)
            # Columns may be named by numbers: label,2019,2020 or species,400,410,420.
            if len(values) < 2 or not (np.diff(values) > 0).all() or (values % 1).any():
                return False
            if not keys.isdisjoint(TARGET_NAMES) and "y" not in keys:
                return not any(grid.recurs(row, index) for index in words)
            return (
                len(values) > 2 and len(set(np.diff(values))) == 1 and not self._schema and self._stands_out(row, words)
            )
        if len(words) < grid.filled[row, : self.width].sum() or not words:
            return False
        if self._schema:
            # Rows to predict may all differ too. Where the model's file had no header, nor has this one.
            return self._schema.dialect.header is not False and self._stands_out(row, words)
        sentences = any(len(text.split()) > 8 for text in words.values()) and keys.isdisjoint(TARGET_NAMES)
        return not (sentences and self.width == 2) and not any(grid.recurs(row, index) for index in words)

    def header(self) -> int | None:
        """The fullest row, among the first, that reads as names."""
        best, most = None, -1
        for row in range(self.first, min(self.first + LEADING_ROWS, self.grid.cells.rows)):
            filled = int(self.grid.filled[row, self._busy].sum())
            if self._is_header(row):
                if filled > most:
                    best, most = row, filled
            elif filled > max(2, len(self._busy) // 2) or self._is_data(row):
                break
            if filled == len(self._busy):
                break
        above = self.first - 1
        if best is None and above >= 0 and 2 <= len(self._words(above)) == self.width - 1 and not self._is_data(above):
            return above if len(self.grid.ids(0)[1]) == self.grid.cells.rows else None  # as R writes row names
        return best

    def has_units(self, header: int) -> bool:
        """Whether the next row has a few letters, and no number, in each of several number columns."""
        row, grid = header + 1, self.grid
        if row + 2 >= grid.cells.rows or len(self._numeric) < 2 or grid.is_number[row].any():
            return False
        words = self._words(row)
        if any(grid.recurs(row, index) for index in words):
            return False
        return not words.keys().isdisjoint(self._numeric.tolist()) and not any(
            len(word) > 15 for word in words.values()
        )

    def cells_of(self, header: int) -> list[str]:
        texts = self.grid.texts(header)[: self.width]
        return ["", *texts[:-1]] if header < self.first else texts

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

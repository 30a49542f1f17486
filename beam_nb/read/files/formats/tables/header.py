"""Finds a table's header, and the title above it."""

import difflib
import re
from collections import defaultdict
from collections.abc import Collection
from itertools import islice

import numpy as np

from beam_nb.errors import quoted, warn
from beam_nb.read.detect.target import TARGET_NAMES
from beam_nb.read.files.formats.tables.grid import Grid
from beam_nb.schema import Schema, exact_name, name_key

_COMMON_NAMES = ("id", "label", "class", "target")
LEADING_ROWS = 30
_NUMBERS = re.compile(r"[-+.,\de\s\[\]]*\d[\s\]]*|[-+]?inf(inity)?", re.IGNORECASE)
_RULER = re.compile(r"[-=+|:,;\s]*(---|===)[-=+|:,;\s]*")
_NO_UNIT = re.compile(r"[(\[]?[-–—]{1,2}[)\]]?")
_MORE_HEADERS = 3  # the most rows that may stand between a header and the data


def has_names(texts: Collection[str], known: Collection[str]) -> bool:
    """Tell whether some cell is a name that headers commonly have, or is much like a known one."""
    keys, names = [name_key(text) for text in islice(texts, 20) if len(text) < 40], list(islice(known, 200))
    return any(
        key in _COMMON_NAMES or (len(key) > 3 and difflib.get_close_matches(key, names, 1, 0.85)) for key in keys
    )


class HeaderSearch:
    """Looks for a header. `known` are names that it would hold, and `schema` is the model's, if there is one."""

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
        """Return the cells that are neither numbers nor missing."""
        texts, is_number = self.grid.texts(row)[: self.width], self.grid.is_number[row].tolist()
        return {
            index: text
            for index, text in enumerate(texts)
            if not (is_number[index] or text.lower() in self._missing or _NUMBERS.fullmatch(text))
        }

    def _stands_out(self, row: int, words: Collection[int]) -> bool:
        """Tell whether the words occur nowhere else, in a column whose other values occur again and again."""
        grid = self.grid
        return not any(grid.recurs(row, i) for i in words) and any(
            5 * len(grid.ids(i)[1]) <= grid.cells.rows for i in words
        )

    def _numbering(self, row: int) -> list[int]:
        """Return the columns that the row numbers 0, 1, 2 or 1, 2, 3, if it holds no other number."""
        texts = self.grid.texts(row)[: self.width]
        columns = np.flatnonzero(self.grid.is_number[row, : self.width]).tolist()
        numbers = [texts[index] for index in columns]
        first = 0 if numbers[:1] == ["0"] else 1
        counts_up = numbers == [str(first + n) for n in range(len(numbers))]
        return columns if counts_up and len(numbers) >= 2 + first and len(numbers) > self.width // 2 else []

    def _is_unlike_its_column(self, row: int, index: int, by_value: bool) -> bool:
        """Tell whether a whole number stands above words, above decimals or, `by_value`, above a few other values."""
        grid = self.grid
        below = row + 1 + np.flatnonzero(grid.filled[row + 1 :, index])
        own = grid.cells.get(row, index)
        cells = [(other, cell) for other in below[:200].tolist() if (cell := grid.cells.get(other, index)) != own]
        unlike = all(not grid.is_number[other, index] or b"." in cell or b"," in cell for other, cell in cells)
        if len(cells) > 1 and unlike:
            return not grid.recurs(row, index)
        return by_value and grid.is_new_among_few(row, index, 4)

    def is_numbered(self, row: int) -> bool:
        """Tell whether the row is the header that pandas writes for columns without names."""
        if not (columns := self._numbering(row)):
            return False
        texts = self.grid.texts(row)
        if any(self.grid.recurs(row, index) for index in self._words(row)):
            return False
        if self._schema and self._schema.dialect.header and all(texts[index] in self._known for index in columns):
            return True
        from_zero = len(columns) > 2 and texts[columns[0]] == "0"
        return any(self._is_unlike_its_column(row, index, from_zero) for index in {*columns[:20], columns[-1]})

    def warn_if_numbered(self, row: int) -> None:
        """Warn of a first row of data that could as well be a numbered header."""
        texts = self.grid.texts(row)[: self.width]
        if self.width > 2 and texts == [str(n) for n in range(self.width)]:
            warn(f"The first row, {quoted(','.join(texts), 20)}, is read as data. Settle it with --header yes or no.")

    def _is_header(self, row: int) -> bool:
        if row == self.first and self.is_numbered(row):
            return True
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
        """Return the fullest row, among the first, that reads as names."""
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

    def _continues_header(self, row: int) -> bool:
        """Tell whether a row below the header holds further names, units, types or a ruler, and no data."""
        grid = self.grid
        if _RULER.fullmatch(grid.rows.text(row)) and (grid.rows.fields[row] == 1 or not grid.recurs(row, 0)):
            return self.width > 1
        if row + 2 >= grid.cells.rows or grid.is_number[row].any():
            return False
        cells = {index: text for index, text in enumerate(grid.texts(row)[: self.width]) if text}
        if cells and self.width > 1 and all(map(_NO_UNIT.fullmatch, cells.values())):
            return not all(grid.recurs(row, index) for index in islice(cells, 50))
        words = self._words(row)
        if any(grid.recurs(row, index) for index in words):
            return False
        if any(name_key(word) in self._known or name_key(word) in _COMMON_NAMES for word in words.values()):
            named = [name_key(text) for text in grid.texts(row - 1)[: self.width]]
            if len(set(named)) < len(named) or set(named).isdisjoint([*self._known, *TARGET_NAMES]):
                return len(words) == self.width and any(grid.is_new_among_few(row, i, 2) for i in islice(words, 50))
        if words.keys().isdisjoint(self._numeric.tolist()):
            return False
        if len(self._numeric) > 1 and all(len(word) <= 15 for word in words.values()):
            return True
        # One word above numbers may be a bad cell, so the columns of few values must disown the row too.
        repetitive = [i for i in range(min(self.width, 50)) if 2 * len(grid.ids(i)[1]) <= grid.cells.rows + 2]
        disowned = sum(index in words for index in repetitive)
        return disowned > 0 or (bool(repetitive) and not self._schema and not grid.filled[row, repetitive].any())

    def header_rows(self, header: int) -> range:
        """Return the header with the rows below it that are no data either."""
        end = header + 1
        while end < min(header + 1 + _MORE_HEADERS, self.grid.cells.rows) and self._continues_header(end):
            end += 1
        return range(header, end)

    def naming_row(self, rows: range) -> int:
        """Return the one of several header rows that names the columns best, or the first of equals."""

        def merit(row: int) -> tuple[int, int, bool]:
            keys = {name_key(text) for text in self.grid.texts(row)[: self.width] if text.strip("-=")}
            return sum(key in self._known for key in keys), len(keys), not keys.isdisjoint(_COMMON_NAMES)

        return max(rows, key=merit)

    def cells_of(self, header: int) -> list[str]:
        texts = self.grid.texts(header)[: self.width]
        return ["", *texts[:-1]] if header < self.first else texts

    def _is_data(self, row: int) -> bool:
        filled = self.grid.filled[row]
        return bool(filled[0] and (self.grid.is_number[row, filled].all() or self.grid.recurs(row, 0)))

    def first_data_row(self) -> int:
        """Find where data starts without a header. A short row that starts like the rest is bad data, not a title."""
        return next((row for row in range(self.first) if self._is_data(row)), self.first)


def names_of(cells: list[str], schema: Schema | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the columns' names, and which of them stand for an empty header cell. A repeat goes by its position."""
    names, unnamed, taken = [], [], {name_key(cell) for cell in cells}
    known = {column.name for column in schema.columns} if schema else set()
    used: dict[str, set[str]] = defaultdict(set)
    for position, cell in enumerate(cells, 1):
        name = " ".join(cell.split())
        alike = used[name_key(name)]
        # A model of format 2 knows the T beside a t by its position too.
        if not name or exact_name(name) in alike or (alike and name not in known and f"c{position}" in known):
            name = f"c{position}"
            while name in taken:
                name += "_"
            if not cell:
                unnamed.append(name)
        names.append(name)
        used[name_key(name)].add(exact_name(name))
    return tuple(names), tuple(unnamed)

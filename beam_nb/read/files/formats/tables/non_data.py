"""Finds the rows of a table that are not data: repeated headers, totals and row counts."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from beam_nb.read.files._split import find_rows_by_checksum
from beam_nb.read.files.rows import SplitRows
from beam_nb.read.frames.frame import NumberStyle, TextColumns
from beam_nb.schema import name_key

_TOTAL = re.compile(r"\b((grand |sub)?totals?|sum|summe|gesamt|totaal|итого|合计|合計)\b:?", re.IGNORECASE)
_NOT_A_WORD = re.compile(r"[\W\d]*(\de[-+]?\d+)?", re.IGNORECASE)
_WORD_FOR_ROWS = (
    r"(rows?|records?|row\(s\)|record\(s\)|zeilen?|lignes?|filas?|linhas?|rig(a|he)|rader|строк[аи]?|行(记录)?)"
)
# psql, sqlcmd, Oracle, Db2 and MySQL end their output with such lines.
_ROW_COUNT = re.compile(
    rf"\(\d+ ?{_WORD_FOR_ROWS}( affected)?\)"
    rf"|\d+ {_WORD_FOR_ROWS} (selected|returned|fetched|affected|in set)\.?( \(.*\))?",
    re.IGNORECASE,
)
_TIMING = re.compile(r"(time|completion time|elapsed): \d.*", re.IGNORECASE)


def may_be_footer(line: str) -> bool:
    """Tell whether a file's last line could be totals, a row count or nothing but separators."""
    content = line.strip(' \t\r,;|"')
    if not content or _ROW_COUNT.match(content):
        return True
    # These tests rule out most lines far faster than the regular expression does.
    lower = line.lower()
    may_match = "tota" in lower or "sum" in lower or "gesamt" in lower or not line.isascii()
    return may_match and bool(_TOTAL.search(line))


def header_keys(texts: Iterable[str]) -> list[str]:
    """Normalise a row's cells, so that copies of a header are equal despite case, quotes and empty last cells."""
    keys = [name_key(text.strip(" \t\ufeff\"'")) for text in texts]
    while keys and not keys[-1]:
        keys.pop()
    return keys


class HeaderMatcher:
    """Finds the rows that repeat a header, as in files that were concatenated.

    A checksum of a row's bytes, which ignores case, order, quotes and blanks, rules out nearly all rows of data. Only
    the remaining rows are compared cell by cell.
    """

    def __init__(self, cells: Sequence[str], separator: str, quote: str) -> None:
        self._cells = list(cells)
        self._keys = header_keys(cells)
        self._sorted_keys = sorted(self._keys)
        self._byte_values = np.full(256, -1, np.int64)  # A byte that the header lacks keeps -1.
        self._is_initial = np.zeros(256, np.uint8)  # This marks the bytes with which a name can start.
        ignored = " \t\r\n\"'" + separator + quote
        names = [cell.lstrip(ignored) for cell in cells]
        for recase in (str, str.lower, str.upper):
            for byte in set(recase("".join(cells)).encode()):
                self._byte_values[byte] = ord(chr(byte).lower()) ** 3 % 10_007 + 1 if byte < 0x80 else 1
            self._is_initial[[recase(name).encode()[0] for name in names if name]] = 1
        self._byte_values[list(ignored.encode())] = 0
        self._checksum = int(self._byte_values[list("".join(cells).encode())].sum())

    def find_repeats(self, rows: SplitRows) -> Iterator[tuple[int, bool]]:
        """Yield each row that holds the header's names, and whether they are in the same order."""
        candidates = find_rows_by_checksum(
            rows.cells.buffer, rows.starts, self._is_initial, self._byte_values, self._checksum
        )
        for row in candidates.tolist():
            texts = rows.texts(row)
            keys = header_keys(texts)
            if len(self._cells) == 1 and texts != self._cells:
                continue  # A single word in another case may well be data.
            if keys == self._keys:
                yield row, True
            elif sorted(keys) == self._sorted_keys and max(map(len, keys)) > 2:  # Very short names may be data too.
                yield row, False


def find_client_footers(rows: SplitRows, has_header: bool) -> list[int]:
    """Return the rows in which a database client says how many rows it wrote, or how long that took."""
    has_several_columns = rows.cells.width > 1
    one_field_rows = np.flatnonzero(rows.n_fields == 1).tolist() if has_several_columns else []
    footers = [row for row in one_field_rows if _TIMING.fullmatch(rows.text(row))]
    last_row = [rows.cells.rows - 1] if rows.last and (has_several_columns or has_header) else []
    for row in (*one_field_rows, *last_row):
        first_cell, *other_cells = rows.texts(row)
        if _ROW_COUNT.fullmatch(first_cell) and not any(other_cells):
            footers.append(row)
    return footers


def ends_with_totals(rows: SplitRows, decimal_mark: str) -> bool:
    """Tell whether the last row has the word Total, which no row above has, beside numbers that could be sums."""
    cells = rows.cells
    last = cells.rows - 1
    texts = rows.texts(last)
    word_columns = [column for column, text in enumerate(texts) if not _NOT_A_WORD.fullmatch(text)]
    if cells.width == 1 or last == 0 or len(word_columns) != 1:
        return False
    (word_column,) = word_columns
    if not _TOTAL.fullmatch(texts[word_column]):
        return False
    if any(cells.get(row, word_column) == cells.get(last, word_column) for row in range(last)):
        return False

    values = np.empty((cells.rows, cells.width))
    columns = np.arange(cells.width, dtype=np.int32)
    list(TextColumns(cells).numbers(columns, columns, values, NumberStyle(decimal_mark, ())))  # This fills `values`.
    totals = values[last]
    values_above = np.nan_to_num(values[:last])
    # These rows may be only the end of the table, so a number that exceeds all those above it counts as a sum too.
    exceeds_all = np.abs(totals) > np.abs(values_above).max(axis=0)
    equals_sum = np.isclose(totals, values_above.sum(axis=0)) & (last > 1)
    return 2 * (exceeds_all | equals_sum).sum() >= (~np.isnan(totals)).sum()

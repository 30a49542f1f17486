"""Finds the rows of a table that are no data: repeated headers, totals and counts of rows."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from beam_nb.read.files._split import rows_of_bytes
from beam_nb.read.files.rows import SplitRows
from beam_nb.read.frames.frame import NumberStyle, TextColumns
from beam_nb.schema import name_key

_TOTAL = re.compile(r"\b((grand |sub)?totals?|sum|summe|gesamt|totaal|итого|合计|合計)\b:?", re.IGNORECASE)
_NO_WORD = re.compile(r"[\W\d]*(\de[-+]?\d+)?", re.IGNORECASE)
_ROWS = r"(rows?|records?|row\(s\)|record\(s\)|zeilen?|lignes?|filas?|linhas?|rig(a|he)|rader|строк[аи]?|行(记录)?)"
# As psql, sqlcmd, Oracle, Db2 and MySQL end their output.
_ROW_COUNT = re.compile(
    rf"\(\d+ ?{_ROWS}( affected)?\)|\d+ {_ROWS} (selected|returned|fetched|affected|in set)\.?( \(.*\))?",
    re.IGNORECASE,
)
_TIMING = re.compile(r"(time|completion time|elapsed): \d.*", re.IGNORECASE)


def may_be_footer(line: str) -> bool:
    """Tell whether a file's last line could be totals, a count of rows or separators alone."""
    lower, bare = line.lower(), line.strip(' \t\r,;|"')
    if not bare or _ROW_COUNT.match(bare):
        return True
    # On most lines these tests are far quicker than the search.
    return ("tota" in lower or "sum" in lower or "gesamt" in lower or not line.isascii()) and bool(_TOTAL.search(line))


def header_keys(texts: Iterable[str]) -> list[str]:
    """Return a row's cells without what differs between spellings of one header."""
    keys = [name_key(text.strip(" \t\ufeff\"'")) for text in texts]
    while keys and not keys[-1]:
        keys.pop()
    return keys


class HeaderMatcher:
    """Finds the rows that repeat a header, as where files were joined end to end."""

    def __init__(self, cells: Sequence[str], separator: str) -> None:
        self._cells = list(cells)
        self.keys = header_keys(cells)
        self._sorted_keys = sorted(self.keys)
        # A sum over a row's bytes that ignores case, order, quotes and blanks rules out nearly all rows of data.
        self._weights = np.full(256, -1, np.int64)
        self._initials = np.zeros(256, np.uint8)
        ignored = " \t\r\n\"'" + separator
        for change in (str, str.lower, str.upper):
            for byte in set(change("".join(cells)).encode()):
                self._weights[byte] = ord(chr(byte).lower()) ** 3 % 10_007 + 1 if byte < 0x80 else 1
            self._initials[[change(name).encode()[0] for cell in cells if (name := cell.lstrip(ignored))]] = 1
        self._weights[list(ignored.encode())] = 0
        self._total = int(self._weights[list("".join(cells).encode())].sum())

    def matches(self, rows: SplitRows) -> Iterator[tuple[int, bool]]:
        """Yield each row that holds the header's names, and whether they are in the same order."""
        for row in rows_of_bytes(rows.cells.buffer, rows.starts, self._initials, self._weights, self._total).tolist():
            texts = rows.texts(row)
            keys = header_keys(texts)
            if len(self._cells) == 1 and texts != self._cells:
                continue  # one word in another case may well be data
            if keys == self.keys:
                yield row, True
            elif sorted(keys) == self._sorted_keys and max(map(len, keys)) > 2:  # lone letters may be data too
                yield row, False


def row_counts(rows: SplitRows, has_header: bool) -> list[int]:
    """Return the rows in which a database client tells how many rows it wrote, or how long that took."""
    wide = rows.cells.width > 1
    lone = np.flatnonzero(rows.fields == 1).tolist() if wide else []
    footers = [row for row in lone if _TIMING.fullmatch(rows.text(row))]
    closing = [rows.cells.rows - 1] if rows.last and (wide or has_header) else []
    for row in (*lone, *closing):
        first, *others = rows.texts(row)
        if _ROW_COUNT.fullmatch(first) and not any(others):
            footers.append(row)
    return footers


def closes_with_totals(rows: SplitRows, decimal: str) -> bool:
    """Tell whether the last row is the word Total, which no row above has, and figures that could be sums."""
    cells, last = rows.cells, rows.cells.rows - 1
    texts = rows.texts(last)
    words = [index for index, text in enumerate(texts) if not _NO_WORD.fullmatch(text)]
    if cells.width == 1 or not last or len(words) != 1 or not _TOTAL.fullmatch(texts[words[0]]):
        return False
    if any(cells.get(row, words[0]) == cells.get(last, words[0]) for row in range(last)):
        return False
    values, every = np.empty((cells.rows, cells.width)), np.arange(cells.width, dtype=np.int32)
    list(TextColumns(cells).numbers(every, every, values, NumberStyle(decimal, ())))
    above, given = np.nan_to_num(values[:last]), ~np.isnan(values[last])
    sums = (np.abs(values[last]) > np.abs(above).max(axis=0)) | (
        np.isclose(values[last], above.sum(axis=0)) & (last > 1)
    )
    return 2 * sums.sum() >= given.sum()

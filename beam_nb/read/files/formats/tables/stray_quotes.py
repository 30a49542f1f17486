"""Tells a quoted cell of several lines from rows that lie between two stray quotes."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from beam_nb.read.files.rows import SplitRows

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_DOUBLED_QUOTE = re.compile(r'\w""|""\w')
_COMPARED = 200  # the most rows, lines and columns that are looked at


def _is_column(cells: Sequence[str], usual: Collection[str], numbers_count: bool) -> bool:
    """Tell whether cells from successive lines are values of one column. The first or last is one in either reading."""
    filled = [cell for cell in cells if cell]
    if len(filled) < 2:
        return False
    if sum(cell in usual for cell in filled) >= 0.9 * len(filled):
        return True
    if numbers_count and len(filled) > 2 and sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) >= 0.9 * len(filled):
        return True
    return len(filled) > 5 and 3 * len(set(filled)) <= len(filled) and cells[0] in cells[1:] and cells[-1] in cells[:-1]


def swallowed_lines(rows: SplitRows, separator: str) -> Iterator[tuple[int, int]]:
    """Yield each row whose quoted lines go on with the table's columns, and how many lines it has."""
    if not len(rows.row_like):
        return
    width = rows.cells.width
    others = np.setdiff1d(np.arange(min(rows.cells.rows, _COMPARED)), rows.row_like).tolist()
    usual = [set(column) for column in zip(*(rows.texts(row)[:_COMPARED] for row in others), strict=True)]
    for row in rows.row_like.tolist():
        text = rows.text(row)
        lines = text.splitlines()
        if len(lines) < 2 or _DOUBLED_QUOTE.search(text):  # whatever doubles its quotes leaves none astray
            continue
        some = [*lines[: min(len(lines) - 1, _COMPARED)], lines[-1]]
        first, *middle, last = [line.split(separator.strip(" ") or None) for line in some]
        table = [first, *(fields for fields in middle if len(fields) == width), last]
        for index in range(min(width, len(first), len(last), _COMPARED)):
            cells = [fields[index].strip() for fields in table]
            if _is_column(cells, usual[index] if usual else (), len(first) == len(last) == width):
                yield row, len(lines)
                break

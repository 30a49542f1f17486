"""Tells a quoted cell of several lines from rows of the table that lie between two stray quotes."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from beam_nb.read.files.rows import SplitRows

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_MAX_COMPARED = 200  # This bounds the rows, the lines and the columns that are looked at.
_MIN_AGREEMENT = 0.9  # the share of cells that must look like values of their column


def find_swallowed_rows(rows: SplitRows, separator: str, quote: str) -> Iterator[tuple[int, int]]:
    """Yield each row whose quoted lines continue one of the table's columns, and its number of lines."""
    suspects = rows.stray_quote_suspects
    if not len(suspects):
        return
    doubled = re.escape(2 * quote)
    doubled_quote = re.compile(rf"\w{doubled}|{doubled}\w")
    normal_rows = np.setdiff1d(np.arange(min(rows.cells.rows, _MAX_COMPARED)), suspects).tolist()
    normal_texts = [rows.texts(row)[:_MAX_COMPARED] for row in normal_rows]
    values_by_column = [set(cells) for cells in zip(*normal_texts, strict=True)]
    for row in suspects.tolist():
        text = rows.text(row)
        lines = text.splitlines()
        # A writer that doubles its quotes leaves no stray ones.
        if len(lines) < 2 or doubled_quote.search(text):
            continue
        if _continues_table(lines, separator, rows.cells.width, values_by_column):
            yield row, len(lines)


def _continues_table(lines: list[str], separator: str, width: int, values_by_column: list[set[str]]) -> bool:
    """Tell whether the lines, split without regard to quotes, have a column that looks like one of the table's."""
    compared_lines = [*lines[:-1][:_MAX_COMPARED], lines[-1]]
    first, *middle, last = [line.split(separator.strip(" ") or None) for line in compared_lines]
    table = [first, *(fields for fields in middle if len(fields) == width), last]
    ends_are_full = len(first) == len(last) == width
    for column in range(min(width, len(first), len(last), _MAX_COMPARED)):
        cells = [fields[column].strip() for fields in table]
        known_values = values_by_column[column] if values_by_column else ()
        if _looks_like_column(cells, known_values, accept_numbers=ends_are_full):
            return True
    return False


def _looks_like_column(cells: Sequence[str], known_values: Collection[str], accept_numbers: bool) -> bool:
    """Tell whether cells from successive lines are known values, or numbers, or a few values that repeat.

    The first or the last cell belongs to the column however the quotes are read, so one cell is no evidence.
    """
    filled = [cell for cell in cells if cell]
    if len(filled) < 2:
        return False
    min_count = _MIN_AGREEMENT * len(filled)
    if sum(cell in known_values for cell in filled) >= min_count:
        return True
    if accept_numbers and len(filled) > 2 and sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) >= min_count:
        return True
    has_low_cardinality = len(filled) > 5 and 3 * len(set(filled)) <= len(filled)
    return has_low_cardinality and cells[0] in cells[1:] and cells[-1] in cells[:-1]

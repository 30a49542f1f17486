"""Chooses the mark that quotes a table's cells, by the rules in QUOTE_RULES.

The double quote is the standard. Another mark needs evidence, because apostrophes are common in unquoted text.
"""

import re
from collections.abc import Callable
from functools import cached_property

from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.rules import first_verdict
from beam_nb.read.files.formats.tables.grid import Grid
from beam_nb.read.files.formats.tables.separator import TrialSplit, choose_separator
from beam_nb.read.files.formats.tables.stray_quotes import find_swallowed_rows

_OPENING_SINGLE_QUOTE = re.compile(rb"'(?<![\w\x80-\xff]')")  # The literal comes first, which makes the search fast.
_MIN_ENCLOSED_CELLS = 3  # Fewer may be quotations that are part of the text.
_MAX_CHECKED_COLUMNS = 50  # This bounds the time that a very wide table takes.


class QuoteTrials:
    """What the rules go by: how the preview splits with the double quote, and with its rival.

    The rival is the mark of the model's training file, if that is known, and otherwise the single quote.
    """

    def __init__(self, text: bytes, head: list[bytes], separator: str | None, expected: Expected) -> None:
        self.text = text
        self.head = head
        self.separator = separator
        self.expected = expected
        self.trained = expected.schema.dialect.quote if expected.schema else None
        self.rival = "'" if self.trained is None else self.trained
        self._n_bad_lines: dict[str, int] = {}

    @cached_property
    def shape(self) -> TrialSplit:
        """The separator and the width that the table has if the rival is its mark."""
        return choose_separator(self.head, self.separator, self.rival, self.expected)

    def n_bad_lines(self, mark: str) -> int:
        """Count the lines below any title that this mark leaves in rows of the wrong width, or in stray quotes."""
        if mark not in self._n_bad_lines:
            rows = Grid(self.text, self.shape.separator, self.shape.width, (), mark).rows
            n_title_rows = int(((rows.n_fields >= self.shape.width) | (rows.n_fields < 0)).argmax())
            n_misfits = int((rows.n_fields[n_title_rows:] != self.shape.width).sum())
            swallowed = find_swallowed_rows(rows, self.shape.separator, mark)
            self._n_bad_lines[mark] = n_misfits + sum(n_lines for _, n_lines in swallowed)
        return self._n_bad_lines[mark]

    @cached_property
    def raw_columns(self) -> list[list[str]]:
        """The filled cells of each column of the first lines, with any quotes still on them."""
        trial = TrialSplit(self.head, self.shape.separator, "")
        rows = [row for row in range(trial.n_rows) if trial.rows.n_fields[row] == self.shape.width]
        columns = range(min(self.shape.width, _MAX_CHECKED_COLUMNS))
        cells = ([trial.rows.cells.get(row, column).strip() for row in rows] for column in columns)
        return [[cell.decode(errors="replace") for cell in column if cell] for column in cells]

    def encloses_a_cell(self, mark: str) -> bool:
        return any(_is_enclosed(cell, mark) for column in self.raw_columns for cell in column)


def _is_enclosed(cell: str, mark: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == mark


def _is_quoted_consistently(cells: list[str]) -> bool:
    """Tell whether single quotes enclose all the cells, or else just those that have a space, as Weka writes them."""
    enclosed = [cell for cell in cells if _is_enclosed(cell, "'")]
    bare = [cell for cell in cells if not _is_enclosed(cell, "'")]
    if len(enclosed) < _MIN_ENCLOSED_CELLS:
        return False
    return not any(" " in cell or "'" in cell for cell in bare) and (
        2 * len(enclosed) > len(cells) or all(" " in cell for cell in enclosed)
    )


def _same_as_in_training(trials: QuoteTrials) -> str | None:
    """The model's mark holds, unless the file has evidently been saved again with double quotes."""
    trained = trials.trained
    if trained in (None, '"'):
        return trained
    if trials.n_bad_lines('"') != trials.n_bad_lines(trials.rival):
        return min('"', trials.rival, key=trials.n_bad_lines)
    is_saved_again = trained and trials.encloses_a_cell('"') and not trials.encloses_a_cell(trained)
    return '"' if is_saved_again else trained


def _no_opening_single_quote(trials: QuoteTrials) -> str | None:
    """An apostrophe inside a word or at its end opens no cell. This spares most files the trials."""
    if trials.separator == "'" or not _OPENING_SINGLE_QUOTE.search(trials.text):
        return '"'
    return None


def _single_quotes_mend_rows(trials: QuoteTrials) -> str | None:
    """Single quotes are the mark if they mend most of the bad rows, and not merely by hiding a stray double quote."""
    if 2 * trials.n_bad_lines("'") < min(trials.n_bad_lines('"'), trials.n_bad_lines("")):
        return "'"
    return None


def _single_quotes_enclose_column(trials: QuoteTrials) -> str | None:
    """Some writers quote cells that hold no separator. They do so throughout a column, whose header may be bare."""
    if trials.n_bad_lines("'") > trials.n_bad_lines('"') or trials.encloses_a_cell('"'):
        return None
    return "'" if any(_is_quoted_consistently(cells[1:]) for cells in trials.raw_columns) else None


QUOTE_RULES: list[Callable[[QuoteTrials], str | None]] = [
    _same_as_in_training,
    _no_opening_single_quote,
    _single_quotes_mend_rows,
    _single_quotes_enclose_column,
]


def choose_quote(text: bytes, head: list[bytes], separator: str | None, expected: Expected) -> str | None:
    """Return the value of `Dialect.quote`: the mark that the rules choose, or None for the standard double quote."""
    mark = first_verdict(QUOTE_RULES, QuoteTrials(text, head, separator, expected), default='"')
    is_set_by_model = expected.schema and expected.schema.dialect.quote == '"'
    return None if mark == '"' and not is_set_by_model else mark

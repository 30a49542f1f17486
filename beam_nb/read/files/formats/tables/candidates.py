"""The facts that the header rules go by: those of the whole table, and those of one row that may be a header."""

import difflib
import re
from collections.abc import Collection
from functools import cached_property
from itertools import islice

import numpy as np

from beam_nb.read.files.formats.tables.grid import Grid
from beam_nb.schema import Schema, name_key

COMMON_NAMES = ("id", "label", "class", "target")
LEADING_ROWS = 30  # A header is looked for among this many rows. The rows after them are taken to be data.
_NUMBER_LIKE = re.compile(r"[-+.,\de\s\[\]]*\d[\s\]]*|[-+]?inf(inity)?", re.IGNORECASE)  # also lists and infinity
_MIN_NAME_SIMILARITY = 0.85  # difflib's ratio
_MIN_SENTENCE_WORDS = 3
_MIN_CELLS_WITHOUT_SHORT_TEXT = 20  # Among fewer texts, the absence of a short one means little.
_MAX_CELLS_BELOW = 200  # A cell is compared with this many of those below it.


def has_familiar_name(texts: Collection[str], known_names: Collection[str]) -> bool:
    """Tell whether some cell is a name that headers commonly have, or is spelt much like one of `known_names`."""
    # Fuzzy matching is slow, so it is limited to the first cells and names.
    keys = [name_key(text) for text in islice(texts, 20) if len(text) < 40]
    names = list(islice(known_names, 200))
    return any(
        key in COMMON_NAMES or (len(key) > 3 and difflib.get_close_matches(key, names, 1, _MIN_NAME_SIMILARITY))
        for key in keys
    )


class PreviewTable:
    """A grid without its empty last columns, and what its body shows about each column.

    `known_names` are the keys of the column names that the model or the flags mention. `schema` is the model's, if
    there is one.
    """

    def __init__(self, grid: Grid, known_names: Collection[str], schema: Schema | None) -> None:
        self.grid = grid
        self.known_names = known_names
        self.schema = schema
        self.missing_words = {"", *map(str.lower, grid.missing_words)}
        self.width = int(np.flatnonzero(grid.is_filled.any(axis=0)).max(initial=0)) + 1

        full_rows = np.flatnonzero(grid.rows.n_fields >= self.width)
        self.first_full_row = int(full_rows[0]) if len(full_rows) else 0

        body = full_rows[min(len(full_rows) // 2, LEADING_ROWS) :]  # These rows lie safely below any header.
        n_filled = grid.is_filled[body, : self.width].sum(axis=0)
        n_numbers = grid.is_number[body, : self.width].sum(axis=0)
        self.dense_columns = np.flatnonzero(2 * n_filled >= max(len(body), 1))  # at least half filled
        self.number_columns = np.flatnonzero((n_numbers > 0) & (2 * n_numbers > n_filled))  # mostly numbers

    def texts(self, row: int) -> list[str]:
        return self.grid.texts(row)[: self.width]


class CandidateRow:
    """One row that may belong to the header. Each fact is computed when a rule first asks for it."""

    def __init__(self, table: PreviewTable, index: int) -> None:
        self.table = table
        self.grid = table.grid
        self.index = index

    @cached_property
    def texts(self) -> list[str]:
        return self.table.texts(self.index)

    @cached_property
    def words(self) -> dict[int, str]:
        """The cells that are neither numbers nor missing, by column."""
        is_number = self.grid.is_number[self.index].tolist()
        return {
            column: text
            for column, text in enumerate(self.texts)
            if not (is_number[column] or text.lower() in self.table.missing_words or _NUMBER_LIKE.fullmatch(text))
        }

    @cached_property
    def word_keys(self) -> set[str]:
        return set(map(name_key, self.words.values()))

    def recurs(self, column: int) -> bool:
        """Tell whether the row's cell in this column occurs again further down."""
        return self.grid.recurs(self.index, column)

    @cached_property
    def has_recurring_word(self) -> bool:
        return any(map(self.recurs, self.words))

    @cached_property
    def is_names_but_for_one_value(self) -> bool:
        """Whether the row has words in all the dense columns, and just one of several recurs, as in `text,spam`."""
        if len(self.words) < 2 or not self.words.keys() >= set(self.table.dense_columns.tolist()):
            return False
        return len(list(islice(filter(self.recurs, self.words), 2))) == 1

    @cached_property
    def is_above_ids(self) -> bool:
        """Whether the first column has a value of its own in nearly every row below."""
        return self.index + 2 < self.grid.n_rows and self.grid.is_unique_below(self.index, 0)

    def texts_below(self, column: int) -> list[str]:
        """Return the first filled cells below the row's cell in this column."""
        rows = self.index + 1 + np.flatnonzero(self.grid.is_filled[self.index + 1 :, column])[:_MAX_CELLS_BELOW]
        return [self.grid.cells.get(row, column).decode(errors="replace") for row in rows.tolist()]

    def typical_length(self, column: int) -> float:
        """Return the median number of space-separated words in the cells below."""
        return float(np.median([len(text.split()) for text in self.texts_below(column)] or [0]))

    def is_above_sentences(self, column: int) -> bool:
        return self.typical_length(column) >= _MIN_SENTENCE_WORDS

    def is_lone_word_above_sentences(self, column: int) -> bool:
        """Tell whether the cell is one word, above nothing but sentences, none of which uses that word."""
        word = self.texts[column].lower()
        if not word.isidentifier():
            return False
        sentences = [text.lower().split() for text in self.texts_below(column)]
        are_all_long = all(len(words) >= _MIN_SENTENCE_WORDS and word not in words for words in sentences)
        return are_all_long and len(sentences) >= _MIN_CELLS_WITHOUT_SHORT_TEXT

    @cached_property
    def stands_out(self) -> bool:
        """Whether no word recurs, although one of them lies in a column of low cardinality."""
        if self.has_recurring_word:
            return False
        return any(5 * self.grid.cardinality(column) <= self.grid.n_rows for column in self.words)

    @cached_property
    def n_words_above_numbers(self) -> int:
        """How many of the number columns have a word in this row."""
        return len(self.words.keys() & set(self.table.number_columns.tolist()))

    @cached_property
    def numbers(self) -> np.ndarray:
        """The row's numbers in the number columns, from left to right."""
        columns = self.table.number_columns
        return self.grid.point_values[self.index, columns[self.grid.is_number[self.index, columns]]]

    @cached_property
    def has_ascending_integers(self) -> bool:
        """Whether `numbers` are two or more integers in strictly ascending order."""
        return len(self.numbers) >= 2 and bool((np.diff(self.numbers) > 0).all()) and not (self.numbers % 1).any()

    @cached_property
    def is_numbered_header(self) -> bool:
        """Whether the row is the header 0,1,2 that pandas writes for columns without names, or the like from 1."""
        columns = self._numbered_columns()
        if not columns or self.has_recurring_word:
            return False
        schema = self.table.schema
        if schema and schema.dialect.header and all(self.texts[column] in self.table.known_names for column in columns):
            return True
        counts_from_zero = len(columns) > 2 and self.texts[columns[0]] == "0"
        return any(self._is_unlike_column(column, counts_from_zero) for column in {*columns[:20], columns[-1]})

    def _numbered_columns(self) -> list[int]:
        """Return the columns with numbers, if they are most of the row and count 0, 1, ... or 1, 2, 3, ..."""
        columns = np.flatnonzero(self.grid.is_number[self.index, : self.table.width]).tolist()
        texts = [self.texts[column] for column in columns]
        start = 0 if texts[:1] == ["0"] else 1
        counts_up = texts == [str(start + position) for position in range(len(texts))]
        is_long_enough = len(texts) >= 2 + start and len(texts) > self.table.width // 2
        return columns if counts_up and is_long_enough else []

    def _is_unlike_column(self, column: int, compare_values: bool) -> bool:
        """Tell whether the row's integer stands above nothing but words and decimals.

        With `compare_values`, it is enough that the column has a few other values, which repeat.
        """
        grid = self.grid
        integer = grid.cells.get(self.index, column)
        rows_below = self.index + 1 + np.flatnonzero(grid.is_filled[self.index + 1 :, column])
        cells_below = {row: grid.cells.get(row, column) for row in rows_below[:200].tolist()}
        is_integer = [
            grid.is_number[row, column] and b"." not in cell and b"," not in cell
            for row, cell in cells_below.items()
            if cell != integer
        ]
        if len(is_integer) > 1 and not any(is_integer):
            return not self.recurs(column)
        return compare_values and grid.is_unique_above_repeats(self.index, column, min_repeats=4)

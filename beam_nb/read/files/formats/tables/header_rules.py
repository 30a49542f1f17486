"""The rules that decide whether a row is a table's header, and whether a row below the header continues it.

A rule returns True or False to decide, or None to leave the row to the rules after it. If no rule decides, the
answer is False. To add a rule, write its function, put it in its list, and give it a case in
tests/read/test_header_rules.py.

A "word" is any cell that is neither a number nor missing. A cell "recurs" if its value comes again further down its
column, as data often does and a column's name does not.
"""

import re
from collections.abc import Callable
from itertools import islice

import numpy as np

from beam_nb.read.detect.target import TARGET_NAMES
from beam_nb.read.files.formats.tables.candidates import COMMON_NAMES, CandidateRow, has_familiar_name
from beam_nb.read.files.formats.tables.subheadings import Subheadings
from beam_nb.schema import name_key

HeaderRule = Callable[[CandidateRow], bool | None]

_RULER = re.compile(r"[-=+|:,;\s]*(---|===)[-=+|:,;\s]*")
_NO_UNIT = re.compile(r"[(\[]?[-–—]{1,2}[)\]]?")
_TEXT_NOUN = (
    r"(text|message|msg|sms|e-?mail|mail|body|subject|content|review|comment|tweet|post|sentence|document|title"
    r"|headline|description|summary|abstract|article|question|feedback|utterance)s?"
)
# Such as `text`, `Email Body` or `clean_text`, but not `text me`.
_TEXT_COLUMN_NAME = re.compile(rf"([a-z]+_)*{_TEXT_NOUN}([ .]?{_TEXT_NOUN})?(_[a-z]+)*\d?", re.IGNORECASE)
_MAX_WORDS_IN_NAME = 8  # A longer cell is taken for a sentence.
_MAX_UNIT_LENGTH = 15  # in characters
_MAX_CHECKED_COLUMNS = 50  # Each one costs a pass over the preview.


def column_numbers(row: CandidateRow) -> bool | None:
    """A first row of 0,1,2 that is unlike the data is a header: pandas writes it for columns without names."""
    if row.index == row.table.first_full_row and row.is_numbered_header:
        return True
    return None


def known_names(row: CandidateRow) -> bool | None:
    """Names that the model or a flag mentions make a header. A single one must not recur, or it may be a value."""
    columns = [column for column, word in row.words.items() if name_key(word) in row.table.known_names]
    if len(columns) > 1 or (columns and not row.recurs(columns[0])):
        return True
    return None


def flagged_name_that_is_a_value(row: CandidateRow) -> bool | None:
    """A name that a flag asks for may also be a class, as in `text,spam`, if the other cells are short and never recur.

    For a model this is no evidence, because its columns can also be matched by position.
    """
    flagged = [column for column, word in row.words.items() if name_key(word) in row.table.known_names]
    if row.table.schema or not flagged or not row.is_names_but_for_one_value:
        return None
    for column in islice(row.words.keys() - flagged, _MAX_CHECKED_COLUMNS):
        n_words = len(row.words[column].split())
        if n_words > _MAX_WORDS_IN_NAME or (n_words > 2 and row.is_above_sentences(column)):
            return None
    return True


def names_beside_a_value(row: CandidateRow) -> bool | None:
    """One name may also be a class if the others are clearly names.

    That takes a name such as `text` above sentences, or several words that are all foreign to repetitive columns.
    """
    schema = row.table.schema
    if (schema and not schema.dialect.header) or not row.is_names_but_for_one_value:
        return None
    columns = [column for column in islice(row.words, _MAX_CHECKED_COLUMNS) if not row.recurs(column)]
    if any(len(row.words[column].split()) > 2 for column in columns):
        return None
    if any(_TEXT_COLUMN_NAME.fullmatch(row.words[column]) and row.is_above_sentences(column) for column in columns):
        return True
    are_foreign = (row.grid.is_unique_above_repeats(row.index, column, min_repeats=10) for column in columns)
    return True if not schema and len(columns) > 2 and all(are_foreign) else None


def headings_merged_downwards(row: CandidateRow) -> bool | None:
    """A workbook repeats a heading that is merged over two rows, so its words may recur among the subheadings."""
    if row.n_words_above_numbers > len(row.numbers) and row.index + 1 < row.grid.n_rows:
        below = CandidateRow(row.table, row.index + 1)
        return (below.texts[0] == row.texts[0] and Subheadings(below).are_evident()) or None
    return None


def familiar_names(row: CandidateRow) -> bool | None:
    """Several words with a name such as `label` or `id` are a header, even where concatenated files repeat the row."""
    has_name = len(row.words) > 1 and has_familiar_name(row.words.values(), row.table.known_names)
    if has_name and not row.grid.recurs_in_different_rows(row.index, row.words):
        return True
    return None


def words_above_numbers(row: CandidateRow) -> bool | None:
    """More words than numbers in the number columns make a header. One alone may be a bad cell, so none may recur."""
    if row.n_words_above_numbers > len(row.numbers):
        return row.n_words_above_numbers > 1 or not row.has_recurring_word
    return None


def ascending_integers_beside_target(row: CandidateRow) -> bool | None:
    """Years may name columns, as in `label,2019,2020`. The target name `y` is no evidence, since it also means yes."""
    if row.has_ascending_integers and not row.word_keys.isdisjoint(TARGET_NAMES) and "y" not in row.word_keys:
        return not row.has_recurring_word
    return None


def evenly_spaced_integers(row: CandidateRow) -> bool | None:
    """Wavelengths and the like may name columns, as in `kind,400,410,420`. A model would have known such names."""
    if row.has_ascending_integers and len(row.numbers) > 2 and len(set(np.diff(row.numbers))) == 1:
        return not row.table.schema and row.stands_out
    return None


def names_beside_unnamed_index(row: CandidateRow) -> bool | None:
    """pandas leaves the cell above its index empty, so a table of words has no name above its only numbers."""
    table = row.table
    if table.schema or row.texts[0] or len(row.words) < max(table.width - 1, 2):
        return None
    return (row.is_above_ids and not row.has_recurring_word) or None


def other_row_of_number_table(row: CandidateRow) -> bool | None:
    """In a table with number columns, any other row is data. The rules after this one are for tables of words."""
    if len(row.table.number_columns):
        return False
    return None


def not_only_words(row: CandidateRow) -> bool | None:
    """A row is no header if it is empty, or if it has a number or a word for a missing value."""
    if not row.words or len(row.words) < row.grid.is_filled[row.index, : row.table.width].sum():
        return False
    return None


def model_trained_without_header(row: CandidateRow) -> bool | None:
    """If the model's training file had no header, this file is taken to have none either."""
    if row.table.schema and row.table.schema.dialect.header is False:
        return False
    return None


def unknown_words_for_model(row: CandidateRow) -> bool | None:
    """Rows to predict may all differ from one another, so names that the model does not know must stand out."""
    if row.table.schema:
        return row.stands_out
    return None


def sentence_beside_label(row: CandidateRow) -> bool | None:
    """In two columns, a sentence without a target's name beside it is a labelled text, even if its label is rare."""
    has_sentence = any(len(word.split()) > _MAX_WORDS_IN_NAME for word in row.words.values())
    if row.table.width == 2 and has_sentence and row.word_keys.isdisjoint(TARGET_NAMES):
        return False
    return None


def words_that_never_recur(row: CandidateRow) -> bool | None:
    """A row of words is a header if none of them recurs. In a row of data, at least the label would."""
    return not row.has_recurring_word


# Is this row the header?
HEADER_RULES: list[HeaderRule] = [
    column_numbers,
    known_names,
    flagged_name_that_is_a_value,
    names_beside_a_value,
    headings_merged_downwards,
    familiar_names,
    words_above_numbers,
    ascending_integers_beside_target,
    evenly_spaced_integers,
    names_beside_unnamed_index,
    other_row_of_number_table,
    not_only_words,
    model_trained_without_header,
    unknown_words_for_model,
    sentence_beside_label,
    words_that_never_recur,
]


def ruler(row: CandidateRow) -> bool | None:
    """Database clients and Markdown draw a line such as `---+---` below the header. In one column it may be a value."""
    rows = row.grid.rows
    if _RULER.fullmatch(rows.text(row.index)) and (rows.n_fields[row.index] == 1 or not row.recurs(0)):
        return row.table.width > 1
    return None


def subheadings(row: CandidateRow) -> bool | None:
    """Survey tools write a second row, with `Response` below a plain question and the parts of any other."""
    return Subheadings(row).are_evident() or None


def too_few_rows_below(row: CandidateRow) -> bool | None:
    """With fewer than two rows below it, nothing shows that a row is unlike the data."""
    if row.index + 2 >= row.grid.n_rows:
        return False
    return None


def any_number(row: CandidateRow) -> bool | None:
    """A row with a number is data, because rows of names, units and types hold only words."""
    if row.grid.is_number[row.index].any():
        return False
    return None


def dashes_for_units(row: CandidateRow) -> bool | None:
    """A row of `-` or `[-]` says that the columns have no units. If every dash recurs, they are missing values."""
    cells = {column: text for column, text in enumerate(row.texts) if text}
    if cells and row.table.width > 1 and all(map(_NO_UNIT.fullmatch, cells.values())):
        return not all(map(row.recurs, islice(cells, _MAX_CHECKED_COLUMNS)))
    return None


def recurring_word(row: CandidateRow) -> bool | None:
    """A word that recurs is a value, so its row is data."""
    if row.has_recurring_word:
        return False
    return None


def names_below_headings(row: CandidateRow) -> bool | None:
    """The real names may stand below headings that repeat or name nothing known, such as `in,in,out`.

    The row must then be all words, and one of them must be foreign to a column whose values repeat.
    """
    table = row.table
    if not any(key in table.known_names or key in COMMON_NAMES for key in row.word_keys):
        return None
    keys_above = [name_key(text) for text in table.texts(row.index - 1)]
    above_has_repeats = len(set(keys_above)) < len(keys_above)
    if above_has_repeats or set(keys_above).isdisjoint([*table.known_names, *TARGET_NAMES]):
        columns = islice(row.words, _MAX_CHECKED_COLUMNS)
        is_foreign = (row.grid.is_unique_above_repeats(row.index, column, min_repeats=2) for column in columns)
        return len(row.words) == table.width and any(is_foreign)
    return None


def no_word_above_numbers(row: CandidateRow) -> bool | None:
    """Unless a word stands in a number column, a row cannot be told from data with rare values."""
    if not row.n_words_above_numbers:
        return False
    return None


def units_above_numbers(row: CandidateRow) -> bool | None:
    """Short words and no numbers, in a table with several number columns, are units or types."""
    if len(row.table.number_columns) > 1 and all(len(word) <= _MAX_UNIT_LENGTH for word in row.words.values()):
        return True
    return None


def unusual_in_low_cardinality_columns(row: CandidateRow) -> bool | None:
    """One word above numbers may be a bad cell, so the row must also be unusual in the low-cardinality columns.

    It is unusual if it has a word of its own there or, when there is no model, if it leaves them all empty.
    """
    grid = row.grid
    checked = range(min(row.table.width, _MAX_CHECKED_COLUMNS))
    columns = [column for column in checked if 2 * grid.cardinality(column) <= grid.n_rows + 2]
    if any(column in row.words for column in columns):
        return True
    return bool(columns) and not row.table.schema and not grid.is_filled[row.index, columns].any()


# Does this row, directly below the header, hold further names, units, types or a ruler rather than data?
CONTINUATION_RULES: list[HeaderRule] = [
    ruler,
    subheadings,
    too_few_rows_below,
    any_number,
    dashes_for_units,
    recurring_word,
    names_below_headings,
    no_word_above_numbers,
    units_above_numbers,
    unusual_in_low_cardinality_columns,
]

"""Chooses a table's separator, by the rules in SEPARATOR_RULES."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property

from beam_nb import limits
from beam_nb.read.features.spelling import tidy
from beam_nb.read.files._split import Splitter
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.rules import first_verdict
from beam_nb.read.files.formats.tables.candidates import LEADING_ROWS, has_familiar_name
from beam_nb.read.files.rows import split_text
from beam_nb.schema import Schema, name_key

_USUAL_SEPARATORS = ",\t;|"
_NO_SEPARATOR = ""  # Each line is one cell.
_ID = re.compile(rb"\S*\d\S*")
_MAX_SEARCHED_CELLS = 10_000  # This bounds the search for known names in a very wide table.


class TrialSplit:
    """The first lines of a file, split by one separator, and how well the separator fits them."""

    def __init__(self, head: list[bytes], separator: str, quote: str) -> None:
        self.separator = separator
        marks = [b" ", b"\t"] if separator == " " else [mark.encode() for mark in separator]
        max_separators = max(sum(map(line.count, marks)) for line in head)
        max_width = min(limits.MAX_COLUMNS, max_separators) + 1
        self.rows = split_text(b"".join(head), Splitter(max_width, separator, quote, max_rows=len(head)))
        self.n_rows: int = self.rows.cells.rows

        row_widths = self.rows.n_fields.tolist()
        frequencies = Counter(width for width in row_widths if width > 1)
        self.width = max(frequencies, key=lambda width: (frequencies[width], width), default=1)  # the commonest
        self.n_matching = row_widths.count(self.width)
        n_title_rows = row_widths.index(self.width) if self.n_matching > 1 else 0
        self.matching_share = self.n_matching / max(len(row_widths) - n_title_rows, 1)

    def texts(self, row: int) -> list[str]:
        cells = self.rows.cells
        n_cells = min(cells.width, self.rows.n_fields[row])
        return [cells.get(row, column).decode(errors="replace") for column in range(n_cells)]

    def count_names(self, names: set[str]) -> int:
        """Return the largest number of these name keys that stand together in one of the leading rows."""
        rows = range(min(LEADING_ROWS, self.n_rows, 1 + _MAX_SEARCHED_CELLS // self.width))
        return max((len(names.intersection(map(name_key, self.texts(row)))) for row in rows), default=0)

    def splits_at_punctuation(self) -> bool:
        """Tell whether the first separator mostly stands as in a sentence: before a space, and not after an id."""
        cells = self.rows.cells
        n_sentences = sum(
            cells.get(row, 1).startswith(b" ") and not _ID.fullmatch(cells.get(row, 0)) for row in range(self.n_rows)
        )
        return self.separator != "\t" and 2 * n_sentences > self.n_rows


class SeparatorTrials:
    """What the rules choose among: a trial of each usual separator that occurs, and of the model's own."""

    def __init__(self, head: list[bytes], quote: str, expected: Expected) -> None:
        self.head = head
        self.quote = quote
        self.expected = expected
        self.usual = [
            TrialSplit(head, separator, quote)
            for separator in _USUAL_SEPARATORS
            if separator != quote and any(separator.encode() in line for line in head)
        ]

    @cached_property
    def as_trained(self) -> TrialSplit:
        """The trial of the separator that the model's training file had."""
        assert self.expected.schema
        return TrialSplit(self.head, self.expected.schema.dialect.separator or _NO_SEPARATOR, self.quote)


def _is_bare_text(trial: TrialSplit, schema: Schema, labels: frozenset[str]) -> bool:
    """Tell whether, for a model of one text column, the lines are whole texts that happen to hold the separator."""
    if trial.width == 1:
        return True
    if trial.matching_share == 1 and has_familiar_name(trial.texts(0), ()):
        return False
    kinds = [column.kind for column in schema.inputs if not column.name.startswith("@")]
    is_ragged = trial.matching_share < 0.9
    if "target" in kinds and trial.width == len(kinds):
        is_regular_tsv = trial.separator == "\t" and not is_ragged
        return not is_regular_tsv and not _has_labels(trial, kinds.index("target"), labels)
    unlabelled_width = len(kinds) - ("target" in kinds)
    return trial.width != unlabelled_width or is_ragged or trial.splits_at_punctuation()


def _has_labels(trial: TrialSplit, column: int, labels: frozenset[str]) -> bool:
    """Tell whether at least half of the rows have one of the model's labels, or a missing one, in this column."""
    cells = [texts[column] for texts in map(trial.texts, range(trial.n_rows)) if len(texts) == trial.width]
    accepted = {label.lower() for label in labels} | {"", "?"}
    return 2 * sum(tidy(cell).lower() in accepted for cell in cells) >= trial.n_rows


def _reveals_model_names(trials: SeparatorTrials) -> TrialSplit | None:
    """The right separator shows the model's column names. One name is enough only if all rows are equally wide."""
    if not trials.expected.schema:
        return None
    names = trials.expected.known_names()
    best = max([trials.as_trained, *trials.usual], key=lambda trial: trial.count_names(names))
    n_names = best.count_names(names)
    if n_names > 1 or (n_names == 1 and best.matching_share == 1):
        return best
    return None


def _bare_texts_to_predict(trials: SeparatorTrials) -> TrialSplit | None:
    """A model of one text column may be given one text a line, whose commas are only punctuation."""
    expected = trials.expected
    schema = expected.schema
    if not schema or expected.labelled or [feature.column.kind for feature in schema.features] != ["text"]:
        return None
    if all(_is_bare_text(trial, schema, expected.labels) for trial in trials.usual):
        return TrialSplit(trials.head, _NO_SEPARATOR, trials.quote)
    return None


def _same_as_in_training(trials: SeparatorTrials) -> TrialSplit | None:
    """The training file's separator is right if it gives the model's columns. Rows to predict may lack the target."""
    schema = trials.expected.schema
    if not schema:
        return None
    trial = trials.as_trained
    n_absent = len(schema.inputs) - trial.width
    if trial.matching_share > 0.5 and (n_absent == 0 or (n_absent == 1 and not trials.expected.labelled)):
        return trial
    return None


def _most_regular(trials: SeparatorTrials) -> TrialSplit | None:
    """The separator that gives the most rows of one width wins, if those are at least half of the rows.

    Where tabs or semicolons fit as well as commas do, the commas are part of the text or the numbers.
    """
    regular = [trial for trial in trials.usual if trial.width > 1 and trial.matching_share >= 0.5]
    return max(regular, key=lambda trial: (trial.n_matching, trial.separator in "\t;", trial.width), default=None)


def _runs_of_spaces(trials: SeparatorTrials) -> TrialSplit | None:
    """Spaces separate columns if they give regular rows. A model of one column and a target predicts whole lines."""
    schema = trials.expected.schema
    if schema and len(schema.inputs) == 2 and not trials.expected.labelled:
        return None
    trial = TrialSplit(trials.head, " ", trials.quote)
    return trial if trial.matching_share > 0.6 else None


def _least_irregular(trials: SeparatorTrials) -> TrialSplit | None:
    """Labelled rows need at least two columns, so a separator that fits badly is better than none."""
    if trials.expected.labelled:
        return max(trials.usual, key=lambda trial: trial.n_matching, default=None)
    return None


SEPARATOR_RULES: list[Callable[[SeparatorTrials], TrialSplit | None]] = [
    _reveals_model_names,
    _bare_texts_to_predict,
    _same_as_in_training,
    _most_regular,
    _runs_of_spaces,
    _least_irregular,
]


def choose_separator(head: list[bytes], given: str | None, quote: str, expected: Expected) -> TrialSplit:
    """Return the trial of the `given` separator, or else of the rules' choice. Without one, each line is one cell."""
    if given is not None:
        return TrialSplit(head, given, quote)
    chosen = first_verdict(SEPARATOR_RULES, SeparatorTrials(head, quote, expected), default=None)
    return chosen or TrialSplit(head, _NO_SEPARATOR, quote)

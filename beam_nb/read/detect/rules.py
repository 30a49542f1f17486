"""The rules that decide each column's kind.

`COLUMN_RULES`, at the end of this file, is tried from top to bottom, and the first rule that applies decides. A rule
takes the facts about one column, and returns a `Column`, or None if it does not apply. So a rule may assume that no
rule above it applied. The two `TABLE_RULES` then revise a table that would otherwise have too little to learn from.

To add a rule, write a function whose docstring gives its reason, and add a line to the list. Its test case goes in
tests/read/test_detection_rules.py.

Where `train` prints "left out: REASON", look for REASON in the comments of `COLUMN_RULES`. If several rules give it,
`--debug` names the one that applied. These reasons come from elsewhere:

    dates               also `dates.with_parts`, if no weekday, hour or month of a date column can be used
    as asked            `declared.py`, for a column that a program declares as "ignore"
    the key             `beam/detect_schema.py`, for the column that keys a pipeline's models
    constant or empty   `lifecycle/state.py`, for a number column with one value; a constant category is kept
"""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.families import FOR_CATEGORIES, FOR_COUNTS
from beam_nb.read.detect import by_labels, dates, ids
from beam_nb.read.detect.facts import ColumnFacts, averages_words, has_typed_lists, numeric_shape
from beam_nb.read.detect.family_choice import assign_family
from beam_nb.schema import DURATIONS, EMPTY, FEATURE_KINDS, INTERVAL, LIKE_A_CODE, SPLITTING_NOTES, Column

ColumnRule = Callable[[ColumnFacts], Column | None]
TableRule = Callable[[Sequence[ColumnFacts], Sequence[Column]], dict[int, Column]]  # returns its changes, by index

_LOGGER = logging.getLogger(__name__)
_NEGATIVE_ITEM = re.compile(r"(?<![\w.])-[0.]*[1-9]")
_MAX_CODES = 100  # with more distinct values, a number column is not pointed out as a possible category


def decide_column(facts: ColumnFacts) -> Column:
    """Return the column as the first rule that applies makes it, with its family if it is a feature."""
    rule, column = _first_rule_that_applies(facts)
    _LOGGER.info("Column %r is decided by the rule %s.", facts.name, rule.__name__)
    return column


def apply_table_rules(table: Sequence[ColumnFacts], columns: Sequence[Column]) -> list[Column]:
    """Return the columns after each of the `TABLE_RULES` in turn has revised them."""
    revised = list(columns)
    for rule in TABLE_RULES:
        for index, column in rule(table, revised).items():
            _LOGGER.info("Column %r is decided by the rule %s.", column.name, rule.__name__)
            revised[index] = column
    return revised


def has_features(columns: Sequence[Column]) -> bool:
    """Tell whether any column is a feature, or is a date that gives features."""
    return any(column.kind in FEATURE_KINDS or column.kind == "date" for column in columns)


def _first_rule_that_applies(facts: ColumnFacts) -> tuple[ColumnRule, Column]:
    for rule in COLUMN_RULES:
        if column := rule(facts):
            return rule, assign_family(column, facts) if column.kind in FEATURE_KINDS else column
    raise AssertionError("The last rule applies to every column.")


def _kind_by_cells(facts: ColumnFacts) -> str:
    """Return the kind that the column would have without its role, and without the rules that serve a model."""
    _, column = _first_rule_that_applies(replace(facts, role=None, for_model=False))
    return column.kind


def _decided_as_if_flagged(facts: ColumnFacts, flag: str) -> Column:
    _, column = _first_rule_that_applies(replace(facts, flag=flag))
    return column


def unless_flagged(rule: ColumnRule) -> ColumnRule:
    """Mark a rule as one that the user can overrule: it is skipped for a column that --column names."""

    @wraps(rule)
    def skipping_flagged(facts: ColumnFacts) -> Column | None:
        return rule(facts) if facts.flag is None else None

    return skipping_flagged


def _left_out(facts: ColumnFacts, reason: str) -> Column:
    return Column(facts.name, "ignored", note=reason)


def _left_out_as_id(facts: ColumnFacts) -> Column:
    """Leave a column out as an id. Unlike other left-out columns, an id is copied to the predictions."""
    return Column(facts.name, "id", note="an id")


# What the user said


def target_weight_or_fold(facts: ColumnFacts) -> Column | None:
    """The labels, the row weights and the folds are not features. `target.assign_roles` finds these columns."""
    if facts.role is None or facts.role in SPLITTING_NOTES:
        return None
    return Column(facts.name, facts.role)


def named_group(facts: ColumnFacts) -> Column | None:
    """The column of --group is not a feature. An id stays an id, so that predictions carry it."""
    if facts.role != "--group":
        return None
    kind = "id" if _kind_by_cells(facts) == "id" else "ignored"
    return Column(facts.name, kind, note=facts.role)


def flagged_ignore(facts: ColumnFacts) -> Column | None:
    """The user gave --column NAME=ignore."""
    return _left_out(facts, "--column") if facts.flag == "ignore" else None


def flagged_date(facts: ColumnFacts) -> Column | None:
    """The user gave --column NAME=date."""
    return Column(facts.name, "date") if facts.flag == "date" else None


def flagged_text(facts: ColumnFacts) -> Column | None:
    """The user gave --column NAME=text."""
    return Column(facts.name, "text") if facts.flag == "text" else None


# Dates that a model can use


@unless_flagged
def readable_dates(facts: ColumnFacts) -> Column | None:
    """A date never comes again, but its weekday, hour and month do. Only a fitted model takes those unasked."""
    if facts.for_model and not facts.options.asks_for_plain and dates.holds_dates(facts.raw_profile):
        return Column(facts.name, "date")
    return None


# What the file format declares, and cells that hold several features


@unless_flagged
def declared_dates(facts: ColumnFacts) -> Column | None:
    """Typed dates that `readable_dates` did not take would only be memorised."""
    return _left_out(facts, "dates") if facts.declared_kind == "dates" else None


def declared_durations(facts: ColumnFacts) -> Column | None:
    """A typed duration is a count of its type's unit, which may differ in the rows to be scored."""
    if facts.declared_kind != "durations":
        return None
    if facts.flag is not None:
        raise InputError(
            f"column {quoted(facts.name)} holds durations, whose unit differs between files, so it cannot be "
            f"{facts.flag}. Convert it to numbers, such as seconds."
        )
    return _left_out(facts, DURATIONS)


@unless_flagged
def declared_bytes(facts: ColumnFacts) -> Column | None:
    """Binary data has no numbers, categories or words to count."""
    return _left_out(facts, "bytes") if facts.declared_kind == "bytes" else None


@unless_flagged
def declared_map_union_or_interval(facts: ColumnFacts) -> Column | None:
    """A map has no fixed keys, a union has no one type, and an interval of months and days has no one length."""
    reasons = {"map": "a map", "union": "a union", "interval": INTERVAL}
    return _left_out(facts, reasons[facts.declared_kind]) if facts.declared_kind in reasons else None


@unless_flagged
def declared_id(facts: ColumnFacts) -> Column | None:
    """The format says that the column is no feature, as with a document's path or a column that Orange ignores."""
    return _left_out_as_id(facts) if facts.declared_kind == "id" else None


def declared_text(facts: ColumnFacts) -> Column | None:
    """The format says that the column is text, as fastText does, however short or empty its cells are."""
    return Column(facts.name, "text") if facts.declared_kind == "text" else None


def sparse_measurements(facts: ColumnFacts) -> Column | None:
    """LIBSVM pairs with a negative value cannot be counts, so each id is a number feature."""
    if facts.declared_kind != "sparse" or facts.family != "auto":
        return None
    has_negative = any((pairs.values < 0).any() for pairs in facts.profile.pairs_by_frame)
    return Column(facts.name, "number", pairs=True) if has_negative else None


def sparse_counts(facts: ColumnFacts) -> Column | None:
    """Other LIBSVM pairs are the counts of tokens."""
    return Column(facts.name, "sparse", FOR_COUNTS, pairs=True) if facts.declared_kind == "sparse" else None


def lists_of_numbers(facts: ColumnFacts) -> Column | None:
    """Lists of one length have a feature at each position. They are counts unless an item is negative."""
    if not facts.list_width:
        return None
    has_negative = any("-" in cell and _NEGATIVE_ITEM.search(cell) for cell in facts.profile.words)
    return Column(facts.name, "number", "auto" if has_negative else FOR_COUNTS, facts.list_width)


# Columns with nothing to learn from


@unless_flagged
def unnamed_and_nearly_empty(facts: ColumnFacts) -> Column | None:
    """A column without a name and with a value in at most 5% of the rows holds stray notes beside the table."""
    profile = facts.profile
    if profile.is_unnamed and profile.n_filled <= 0.05 * profile.n_rows:
        return _left_out(facts, "unnamed and nearly empty")
    return None


@unless_flagged
def empty(facts: ColumnFacts) -> Column | None:
    """A column has no values. That is certain only if the preview holds the whole input."""
    return _left_out(facts, EMPTY) if facts.preview_is_whole and not facts.profile.n_filled else None


@unless_flagged
def spreadsheet_day_numbers(facts: ColumnFacts) -> Column | None:
    """Dates that a spreadsheet wrote as days since 1900 only grow, so later rows would lie outside their range."""
    if facts.holds_numbers and dates.holds_spreadsheet_days(facts.profile):
        return _left_out(facts, "dates")
    return None


@unless_flagged
def unused_dates(facts: ColumnFacts) -> Column | None:
    """Cells that look like dates, and that `readable_dates` did not take, would be categories that never recur."""
    if not facts.holds_numbers and dates.share_written_like_dates(facts.profile) > 0.9:
        return _left_out(facts, "dates")
    return None


# Features that are never taken for ids


def declared_category(facts: ColumnFacts) -> Column | None:
    """The format says that the column is a category, as ARFF does, even if its values are numbers or all differ."""
    return Column(facts.name, "category") if facts.declared_kind == "category" else None


def lists_of_tokens(facts: ColumnFacts) -> Column | None:
    """Lists that are not vectors, such as the items of a basket, are counted as the words of a text are."""
    return Column(facts.name, "text") if not facts.holds_numbers and has_typed_lists(facts.profile) else None


def sentences(facts: ColumnFacts) -> Column | None:
    """Cells of three words or more that mostly differ are text.

    Cells that repeat need seven words. Messages from a few templates, as in logs, repeat too, but no category has so
    long a name.
    """
    profile = facts.profile
    min_words = 3 if 2 * profile.n_distinct > profile.n_filled else 7
    return Column(facts.name, "text") if not facts.holds_numbers and averages_words(profile, min_words) else None


def numbers_for_a_family(facts: ColumnFacts) -> Column | None:
    """With --family the user asks for every number column, unless its name is that of an id."""
    if facts.holds_numbers and facts.family != "auto" and not ids.has_id_name(facts.profile):
        return Column(facts.name, "number")
    return None


@unless_flagged
def id_with_many_rows_per_value(facts: ColumnFacts) -> Column | None:
    """An id whose values each have hundreds of rows, as a merchant's does, is a category worth learning from."""
    profile = facts.profile
    if not facts.for_model or facts.declared_kind or not ids.has_id_word(facts.name) or _kind_by_cells(facts) != "id":
        return None
    if not ids.may_have_many_rows_per_value(profile) or profile.rows_per_value < ids.MIN_ROWS_TO_LEARN_FROM:
        return None
    _, list_width = numeric_shape(profile, FOR_CATEGORIES, allow_bare_lists=True)
    return Column(facts.name, "category", width=list_width)


@unless_flagged
def names_that_predict_the_label(facts: ColumnFacts) -> Column | None:
    """Names, URLs and file names seldom recur, but are text if their character n-grams predict the label."""
    if not (facts.for_model and facts.target) or facts.declared_kind or facts.options.asks_for_plain:
        return None
    if by_labels.holds_predictive_names(facts.profile, facts.target) and _kind_by_cells(facts) in ("id", "category"):
        return Column(facts.name, "text")
    return None


# Ids, which a model would only memorise


@unless_flagged
def id_name_and_many_values(facts: ColumnFacts) -> Column | None:
    """A name such as order_id or customer marks an id, unless the values are as few as a chain's stores.

    Very long numbers are ids however few they seem, since they run together as doubles.
    """
    profile = facts.profile
    if not (ids.could_be_id(profile) and ids.has_id_word(profile.name)):
        return None
    return _left_out_as_id(facts) if ids.has_inexact_numbers(profile) or ids.has_many_values(profile) else None


@unless_flagged
def id_name_and_unique_values(facts: ColumnFacts) -> Column | None:
    """Under the name of an id or a row number, a different value in each row is an id, even in a tiny table."""
    profile = facts.profile
    if not (ids.could_be_id(profile) and ids.has_id_name(profile)):
        return None
    is_unique = profile.n_distinct == profile.n_filled and profile.n_filled >= 0.95 * profile.n_rows
    return _left_out_as_id(facts) if is_unique and ids.has_no_phrases(profile) else None


@unless_flagged
def dataframe_index(facts: ColumnFacts) -> Column | None:
    """The index that pandas writes is an id even if it repeats, as it does after a concat or a resampling."""
    if facts.holds_numbers and ids.could_be_id(facts.profile) and ids.is_named_as_dataframe_index(facts.profile):
        return _left_out_as_id(facts)
    return None


@unless_flagged
def id_name_and_counting_up(facts: ColumnFacts) -> Column | None:
    """Under the name of an id or a row number, numbers that mostly rise by one count rows, even if they restart."""
    profile = facts.profile
    if not (facts.holds_numbers and ids.could_be_id(profile) and ids.has_id_name(profile)):
        return None
    counts_up = profile.n_distinct > 2 and np.mean(np.diff(profile.numbers) == 1) > 0.5
    return _left_out_as_id(facts) if counts_up else None


@unless_flagged
def running_numbers(facts: ColumnFacts) -> Column | None:
    """Whole numbers that count the rows, or groups of rows as in 1, 1, 2, 2, 3, are an id under any name."""
    if facts.holds_numbers and ids.could_be_id(facts.profile) and ids.holds_running_numbers(facts.profile):
        return _left_out_as_id(facts)
    return None


@unless_flagged
def email_addresses(facts: ColumnFacts) -> Column | None:
    """E-mail addresses identify people, even if each address has several rows."""
    profile = facts.profile
    if facts.holds_numbers or not (ids.could_be_id(profile) and ids.has_many_values(profile)):
        return None
    n_addresses = sum(map(ids.is_email_address, profile.words))
    return _left_out_as_id(facts) if 2 * n_addresses > profile.n_distinct else None


@unless_flagged
def nearly_unique_words(facts: ColumnFacts) -> Column | None:
    """Single words that hardly ever repeat are ids. Postcodes are exempt, since a small table has few twice.

    A partial preview must show more, because even a category of some thousand values seldom repeats in it.
    """
    profile = facts.profile
    if facts.holds_numbers or not ids.could_be_id(profile) or profile.n_filled < ids.MIN_ROWS_TO_JUDGE:
        return None
    if len(profile.numbers) > profile.words.total() and ids.has_code_name(profile.name):
        return None
    min_distinct_share = 0.9 if facts.preview_is_whole else 0.98
    is_nearly_unique = profile.n_distinct >= min_distinct_share * profile.n_filled
    return _left_out_as_id(facts) if is_nearly_unique and ids.has_no_phrases(profile) else None


# Ordinary features


@unless_flagged
def version_numbers(facts: ColumnFacts) -> Column | None:
    """Numbers are categories if the labels show that spellings such as 1.1 and 1.10 are different things."""
    if not (facts.for_model and facts.target and facts.holds_numbers) or facts.declared_kind or facts.family != "auto":
        return None
    return Column(facts.name, "category") if by_labels.holds_versions(facts.profile, facts.target) else None


@unless_flagged
def numbers_named_like_codes(facts: ColumnFacts) -> Column | None:
    """A few whole numbers under a name such as area_code stay numbers, but `train` says that they may be categories."""
    profile = facts.profile
    if not (facts.for_model and facts.holds_numbers) or facts.family != "auto" or profile.has_fractions:
        return None
    if 2 < profile.n_distinct <= _MAX_CODES and ids.has_code_name(profile.name):
        return Column(facts.name, "number", note=LIKE_A_CODE)
    return None


def numbers(facts: ColumnFacts) -> Column | None:
    """The cells are numbers. `measures.holds_numbers` says how many words may stand among them."""
    return Column(facts.name, "number") if facts.holds_numbers else None


def no_values_in_the_preview(facts: ColumnFacts) -> Column | None:
    """A column may have values outside the preview. With nothing to go by, they are expected to be numbers."""
    return Column(facts.name, "number") if not facts.profile.n_filled else None


def categories(facts: ColumnFacts) -> Column | None:
    """Anything else is a category."""
    return Column(facts.name, "category")


# Rules about the whole table


def ids_if_nothing_else(table: Sequence[ColumnFacts], columns: Sequence[Column]) -> dict[int, Column]:
    """If ids are all that a table has besides its labels, the user must mean them to be features."""
    if has_features(columns):
        return {}
    return {
        index: _decided_as_if_flagged(facts, facts.options.family)
        for index, facts in enumerate(table)
        if columns[index].kind == "id" and not facts.role
    }


def short_phrases_as_text(table: Sequence[ColumnFacts], columns: Sequence[Column]) -> dict[int, Column]:
    """In a table without text, short phrases are text if they are the only feature or an option is about text.

    If both are so, even single words are text.
    """
    if any(column.kind == "text" for column in columns):
        return {}
    is_only_feature = sum(column.kind in FEATURE_KINDS for column in columns) == 1
    changes = {}
    for index, facts in enumerate(table):
        if columns[index].kind != "category" or facts.flag or facts.family == FOR_CATEGORIES:
            continue
        asks_for_text = facts.options.words is not None
        if not (is_only_feature or asks_for_text):
            continue
        if (is_only_feature and asks_for_text) or averages_words(facts.profile, 1.5):
            changes[index] = _decided_as_if_flagged(facts, "text")
    return changes


# The first rule that applies decides. Beside each rule that leaves a column out is the reason that `train` prints.
COLUMN_RULES: tuple[ColumnRule, ...] = (
    # What the user said
    target_weight_or_fold,
    named_group,  # left out: --group
    flagged_ignore,  # left out: --column
    flagged_date,
    flagged_text,
    # Dates that a model can use
    readable_dates,
    # What the file format declares, and cells that hold several features
    declared_dates,  # left out: dates
    declared_durations,  # left out: durations
    declared_bytes,  # left out: bytes
    declared_map_union_or_interval,  # left out: a map, a union, an interval
    declared_id,  # left out: an id
    declared_text,
    sparse_measurements,
    sparse_counts,
    lists_of_numbers,
    # Columns with nothing to learn from
    unnamed_and_nearly_empty,  # left out: unnamed and nearly empty
    empty,  # left out: empty
    spreadsheet_day_numbers,  # left out: dates
    unused_dates,  # left out: dates
    # Features that are never taken for ids
    declared_category,
    lists_of_tokens,
    sentences,
    numbers_for_a_family,
    id_with_many_rows_per_value,
    names_that_predict_the_label,
    # Ids, which a model would only memorise
    id_name_and_many_values,  # left out: an id
    id_name_and_unique_values,  # left out: an id
    dataframe_index,  # left out: an id
    id_name_and_counting_up,  # left out: an id
    running_numbers,  # left out: an id
    email_addresses,  # left out: an id
    nearly_unique_words,  # left out: an id
    # Ordinary features
    version_numbers,
    numbers_named_like_codes,
    numbers,
    no_values_in_the_preview,
    categories,
)

# Each of these is applied, in this order.
TABLE_RULES: tuple[TableRule, ...] = (
    ids_if_nothing_else,
    short_phrases_as_text,
)

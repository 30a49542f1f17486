"""Tests for columns that identify rows or entities."""

import re
import shlex

import numpy as np

from beam_nb.errors import printable, quoted, warn
from beam_nb.read.detect.profile import UNSPACED_SCRIPT, Profile
from beam_nb.schema import words_of_name

_ROW_NUMBER_NAME = re.compile(r"index|row|rowid|#|no\.?", re.IGNORECASE)
_PANDAS_INDEX_NAME = re.compile(r"unnamed: 0(\.\d+)*", re.IGNORECASE)
_EMAIL_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_ID_WORDS = ("id", "uuid", "guid")
_CODE_WORDS = ("code", "cd", "id", "zip", "zipcode", "postcode", "postal", "plz", "sku", "mcc", "naics", "icd")
# Entities that are likely to come again in later rows.
_ENTITY_WORDS = {"account", "client", "customer", "employee", "member", "patient", "subscriber", "user"}
_ENTITY_NAME = re.compile(rf"({'|'.join(sorted(_ENTITY_WORDS))})[ _.-]?(number|no|nr|key)?", re.IGNORECASE)
# These are entities too, but a column with just such a name is more often a category or a text than an id.
_OTHER_ENTITY_WORDS = {"author", "company", "device", "household", "machine", "person", "player", "student", "subject"}

MIN_ROWS_TO_JUDGE = 20  # with fewer rows, values that all differ are no sign of an id
MIN_ROWS_TO_LEARN_FROM = 200  # for each value; from here on an id is used as a category
_MAX_ROWS_OF_A_CLEAR_ID = 30  # for each value; between this and the limit above, an id is left out with a warning
_HIGH_CARDINALITY = 100  # this many distinct values are "many" in a table of any size


def has_id_word(name: str) -> bool:
    """Tell whether a name is like order_id, account_number or customer."""
    return not words_of_name(name).isdisjoint(_ID_WORDS) or bool(_ENTITY_NAME.fullmatch(name))


def has_code_name(name: str) -> bool:
    """Tell whether a name is like area_code, zip or sku."""
    return not words_of_name(name).isdisjoint(_CODE_WORDS)


def has_entity_name(name: str) -> bool:
    """Tell whether a name is that of an entity which is likely to come again, such as customer_id."""
    return not words_of_name(name).isdisjoint(_ENTITY_WORDS | _OTHER_ENTITY_WORDS)


def has_row_number_name(profile: Profile) -> bool:
    name = profile.name
    return bool(profile.is_unnamed or _ROW_NUMBER_NAME.fullmatch(name) or _PANDAS_INDEX_NAME.match(name))


def has_id_name(profile: Profile) -> bool:
    """Tell whether a column is named like an id or a row number, or has no name."""
    return has_id_word(profile.name) or has_row_number_name(profile)


def is_named_as_dataframe_index(profile: Profile) -> bool:
    """Tell whether a column is the first and has no name, or has the name that pandas gives to such a column."""
    is_unnamed_first = profile.is_unnamed and profile.name.rstrip("_") == "c1"
    return is_unnamed_first or bool(_PANDAS_INDEX_NAME.fullmatch(profile.name))


def is_email_address(text: str) -> bool:
    return bool(_EMAIL_ADDRESS.fullmatch(text))


def could_be_id(profile: Profile) -> bool:
    """Tell whether a column has what every id needs: at least two filled cells, and no fractional numbers."""
    return not profile.has_fractions and profile.n_filled >= 2


def has_inexact_numbers(profile: Profile) -> bool:
    """Tell whether a number is so large that a double cannot tell it from its neighbours."""
    return bool(np.abs(profile.numbers).max(initial=0) >= 2**53)


def has_no_phrases(profile: Profile) -> bool:
    """Tell whether at most 1 in 20 of the distinct non-numeric cells may have several words."""
    n_phrases = sum(" " in cell or bool(UNSPACED_SCRIPT.search(cell)) for cell in profile.words)
    return 20 * n_phrases <= len(profile.words)


def has_many_values(profile: Profile) -> bool:
    """Tell whether the cardinality is too high, for the number of rows, for a category such as a chain's stores."""
    return profile.n_distinct >= min(_HIGH_CARDINALITY, max(MIN_ROWS_TO_JUDGE, profile.n_filled / 10))


def holds_running_numbers(profile: Profile) -> bool:
    """Tell whether whole numbers count the rows, in any order, or count groups of rows as in 1, 1, 2, 2, 3."""
    n_numbers = len(profile.numbers)
    n_distinct = len(profile.distinct_numbers)
    if n_distinct < MIN_ROWS_TO_JUDGE or n_numbers < 0.95 * profile.n_rows:
        return False
    steps = np.diff(profile.numbers)
    values_repeat = n_distinct < 0.9 * n_numbers
    if values_repeat:
        has_many_groups = n_distinct >= max(_HIGH_CARDINALITY, n_numbers / 10)
        return has_many_groups and bool(np.mean((steps == 0) | (steps == 1)) > 0.98)
    # By the birthday problem, n measurements within a span would have about n² / (2 span) repeats: here 8 or more.
    span = np.ptp(profile.numbers)
    would_have_repeated = span < n_numbers or (n_numbers >= 100 and n_numbers * n_numbers >= 16 * span)
    is_shuffled_counter = n_distinct == n_numbers and would_have_repeated
    return bool(is_shuffled_counter or np.mean(steps == 1) > 0.5)


def may_have_many_rows_per_value(profile: Profile) -> bool:
    """Tell whether a column named like an id may have more rows per value than a clear id has.

    This uses an upper bound, which is much cheaper than the estimate `Profile.rows_per_value`.
    """
    if not has_id_word(profile.name) or has_inexact_numbers(profile):
        return False
    n_filled_in_input = profile.n_filled / profile.preview_share
    return n_filled_in_input > _MAX_ROWS_OF_A_CLEAR_ID * profile.n_distinct


def warn_if_id_may_be_useful(profile: Profile) -> None:
    """Warn of a left-out id that has too many rows per value to be a clear id, and too few to be a clear category."""
    if not may_have_many_rows_per_value(profile):
        return
    if _MAX_ROWS_OF_A_CLEAR_ID < profile.rows_per_value < MIN_ROWS_TO_LEARN_FROM:
        name = printable(shlex.quote(profile.name))
        warn(
            f"Column {quoted(profile.name)} has about {profile.rows_per_value:.0f} rows for each value, and is left "
            f"out as an id. If the same values will come again, learn from it with --column {name}=categorical. "
            f"If not, test on new ones with --group {name}.",
            profile.name,
        )

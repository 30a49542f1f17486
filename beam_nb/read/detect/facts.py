"""The facts about a column that the rules in `rules.py` decide from: its profile, its flags and its cells' shape."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.families import family_named
from beam_nb.options import Options
from beam_nb.read.detect.measures import holds_numbers, parse_measures
from beam_nb.read.detect.profile import UNSPACED_SCRIPT, Profile
from beam_nb.read.frames.frame import ITEM

_LIST_ITEM = re.compile(r"[^\x00- ,\[\]]+")
_NUMBER_ITEM = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|\?|nan", re.IGNORECASE)
_FRACTION = re.compile(r"\.0*[1-9]")
# These two bound the time that a column of long lists takes to detect.
_MAX_LISTS_EXAMINED = 200
_MAX_ITEMS_EXAMINED = 20  # of each list


@dataclass(frozen=True)
class ColumnFacts:
    """Everything that a rule may know about one column."""

    profile: Profile  # with measures such as `12 kg` and `<35` counted as numbers, if that makes a number column
    raw_profile: Profile  # with the cells as they are written
    options: Options
    flag: str | None  # what --column says of it: a family, "text", "date" or "ignore"
    preview_is_whole: bool  # the preview holds every row of the input
    holds_numbers: bool  # each cell is one number, but for missing values and a few slips
    list_width: int  # the usual length of its lists of numbers, or 0 if its cells are no such lists
    # The rest is filled in once the roles are known, which takes the facts above of every column.
    role: str | None = None  # "target", "weight", "fold", "--group" or "--time"
    target: Profile | None = None  # the labels of the same rows
    for_model: bool = False  # a model is to be trained on the schema; otherwise the rows are only read

    @property
    def name(self) -> str:
        return self.profile.name

    @property
    def declared_kind(self) -> str | None:
        return self.profile.declared_kind

    @property
    def family(self) -> str:
        """The family that the user asks for: by --column, or else by --family. It may be "auto"."""
        return _requested_family(self.flag, self.options)

    @property
    def has_fractional_lists(self) -> bool:
        """Whether its lists of numbers have fractions, and the user has not said what they are."""
        cells = islice(self.profile.words, _MAX_LISTS_EXAMINED) if self.list_width and not self.flag else ()
        return any(map(_FRACTION.search, cells))

    @property
    def holds_vectors(self) -> bool:
        """Whether each cell holds several features, as a list of numbers or as LIBSVM pairs."""
        return bool(self.list_width) or self.declared_kind == "sparse"


def gather_facts(
    raw_profile: Profile, options: Options, flag: str | None, n_columns: int, preview_is_whole: bool
) -> ColumnFacts:
    """Work out the facts about a column that do not depend on its role. The table has `n_columns` columns."""
    profile = parse_measures(raw_profile)
    if flag in ("ignore", "date"):  # its cells are not examined, so they cannot be refused
        return ColumnFacts(profile, raw_profile, options, flag, preview_is_whole, holds_numbers=False, list_width=0)
    family = _requested_family(flag, options)
    is_numeric, list_width = numeric_shape(profile, family, allow_bare_lists=n_columns <= 2)
    family_named(family)  # refuses an unknown family
    return ColumnFacts(profile, raw_profile, options, flag, preview_is_whole, is_numeric, list_width)


def _requested_family(flag: str | None, options: Options) -> str:
    return options.family if flag is None or flag == "text" else flag


def numeric_shape(profile: Profile, family: str, allow_bare_lists: bool) -> tuple[bool, int]:
    """Return whether each cell is one number and, if not, the usual length of the cells' lists of numbers or 0.

    A bare list is one without brackets, such as `1 2 3`. It is normally allowed only where the table has nothing else
    but a label.
    """
    if profile.declared_kind in ("number", "category", "text", "sparse"):
        return profile.declared_kind == "number", 0
    if profile.declared_kind != "list" and holds_numbers(profile, family):
        return True, 0
    return False, _list_width(profile, allow_bare_lists)


def _list_width(profile: Profile, allow_bare_lists: bool) -> int:
    """Return the usual length of a column's lists of numbers, or 0 if its cells are no such lists."""
    is_declared_list = profile.declared_kind == "list"
    rows_by_length = Counter({1: len(profile.numbers)})
    n_items = 0
    n_numeric_items = 0
    for cell, count in islice(profile.words.items(), _MAX_LISTS_EXAMINED):
        if not (is_declared_list or allow_bare_lists or cell.startswith(("[", ITEM))):
            return 0
        items = [match[0] for match in islice(_LIST_ITEM.finditer(cell), limits.MAX_COLUMNS + 1)]
        rows_by_length[len(items)] += count
        examined = items[:_MAX_ITEMS_EXAMINED]
        n_items += len(examined)
        n_numeric_items += sum(bool(_NUMBER_ITEM.fullmatch(item)) for item in examined)
    width = max(rows_by_length, key=lambda length: (rows_by_length[length], length))
    if width > limits.MAX_COLUMNS and n_numeric_items == n_items:
        raise InputError(
            f"column {profile.name} has more than {limits.MAX_COLUMNS:,} values in a row, which is the limit."
        )
    lengths_vary = rows_by_length[width] < 0.95 * rows_by_length.total()
    if lengths_vary and has_typed_lists(profile):
        return 0  # lists of varying length hold tokens, such as the ids of what was bought
    is_mostly_numeric = width > 1 and n_numeric_items > 0.7 * n_items
    return width if is_declared_list or is_mostly_numeric else 0


def has_typed_lists(profile: Profile) -> bool:
    """Tell whether any cell was a real list in its source, as in JSON, Parquet or Python."""
    return any(cell.startswith(ITEM) for cell in profile.words)


def averages_words(profile: Profile, min_words: float) -> bool:
    """Tell whether most cells are not numbers, and those cells have at least `min_words` words on average.

    In a script that is written without spaces, each character counts as a word.
    """
    cells = profile.spread_of_words(500)
    if not cells or profile.words.total() <= len(profile.numbers):
        return False
    n_cells = sum(count for _, count in cells)
    n_words = sum(count * len(UNSPACED_SCRIPT.sub(" x ", text[:1000]).split()) for text, count in cells)
    return n_words >= min_words * n_cells

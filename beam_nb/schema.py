"""What a model knows of its input: the columns, their kinds, and how cells become labels and features."""

import contextlib
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

FEATURE_KINDS = ("number", "category", "text", "sparse")
SPLITTING_NOTES = ("--group", "--time")  # the notes of columns that are left out because they split the rows

# The category columns that a date gives, with their values.
DATE_PARTS = {
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(f"{hour:02}" for hour in range(24)),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
}

DAYS = "days"  # the part that is a number: the days since another date

ALWAYS_MISSING = ("", "?", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
NA_WORDS = ("NA", "N/A", "NaN", "null")  # missing among categories too, in a file whose numbers use them
MISSING_NUMBERS = (*NA_WORDS, "\\N", "None", "<NA>", "-", ".")
TRUE_WORDS = ("true", "yes", "t", "y", "1")
FALSE_WORDS = ("false", "no", "f", "n", "0")

EMPTY = "empty"  # the note of a column that is left out because it has no values
LIKE_A_CODE = "like a code"  # the note of a number column whose name says that it may be a category

_NAME_WORD = re.compile(r"(?:UU|GU)?IDs?(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_BIRTH_WORDS = {"birth", "birthday", "birthdate", "dob", "born", "dateofbirth"}
_ORIGIN_WORDS = _BIRTH_WORDS | {"model", "built", "build", "made", "manufacture", "release", "vintage", "founded"}


def words_of_name(name: str) -> set[str]:
    """Split a name such as merchantID or created_at into lower-case words."""
    return {word.lower() for word in _NAME_WORD.findall(name)}


def exact_name(name: str) -> str:
    """Return a column's name without the differences that nobody can see."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def name_key(name: str) -> str:
    """Return what two names must share to be the same column, unless one table has both."""
    return exact_name(name).casefold()


class NameKeys:
    """Gives names the keys that columns are matched by. Case counts only where one of the `tables` has both t and T."""

    def __init__(self, *tables: Iterable[str]) -> None:
        spellings = (Counter(name.casefold() for name in set(map(exact_name, names))) for names in tables)
        self.twins = {key for counts in spellings for key, count in counts.items() if count > 1}

    def __call__(self, name: str) -> str:
        key = name_key(name)
        return exact_name(name) if key in self.twins else key


@dataclass(frozen=True)
class Words:
    """How text becomes terms."""

    tokens: str = "words"  # or symbols, whitespace or chars
    ngrams: int = 1
    binary: bool = False  # a term counts once in a row
    hash_bits: int = 0  # 0 keeps the terms themselves
    plain_quotes: bool = False  # curly quotes and apostrophes count as straight ones


@dataclass(frozen=True)
class Repeats(Words):
    """Counts a term each time but the first in a row. Its column follows one that counts the same terms once."""


@dataclass(frozen=True)
class Column:
    """One column of the input.

    `kind` decides what is summed: one of FEATURE_KINDS, or date, target, weight, fold, id or ignored. A column with a
    `width` holds that many features in each cell: as a list, or with `pairs` as LIBSVM's id:value pairs. A date column
    is followed by a category column for each of its parts, which no input holds. Nor does one hold the number columns
    of days between dates, which come last.
    """

    name: str
    kind: str
    family: str = "auto"
    width: int = 0
    pairs: bool = False
    last_id: int = 0  # of pairs: the vector reaches at least this far
    words: Words | None = None  # of a text column
    gaps: bool = False  # of a JSON key: some training rows lacked it, so a whole file may
    in_path: bool = False  # folders such as day=3 gave it, so a file to score may lack it
    note: str = ""  # why it is left out, or LIKE_A_CODE
    date_order: str = ""  # of a date column: dmy, mdy or ymd, if it is known how to read 01/02/03
    timed: bool = False  # of a date column: training had times of day, so a date alone has no hour
    zone: str = ""  # of a date column: the named zone that times are converted to
    offsets: tuple[int, ...] = ()  # without one: the minutes from UTC that training had in each month of the year
    epoch_units: int = 0  # of a date column that training had as numbers since 1970: how many make a second
    source: str = ""  # of a part of a date: the date column's name
    part: str = ""  # which of DATE_PARTS that is, or DAYS
    since: str = ""  # of DAYS: the date column that they are counted from, or else 1970

    @property
    def is_birth_date(self) -> bool:
        return self.kind == "date" and bool(words_of_name(self.name) & _BIRTH_WORDS)

    def holds_years(self, lowest: float, highest: float) -> bool:
        """Tell whether a number with this range is the year of each row, so that later rows will lie beyond it."""
        are_whole = all(abs(end - round(end, 0)) < 1e-3 for end in (lowest, highest))  # a histogram's ends are rounded
        are_years = are_whole and lowest > 1989.5 and highest < min(lowest + 20, 2100) + 0.5
        return bool(are_years) and not words_of_name(self.name) & _ORIGIN_WORDS

    @property
    def input_name(self) -> str:
        """The name of the input's column that it is read from."""
        return self.source or self.name

    @property
    def counts_ids(self) -> bool:
        """Whether its terms are numbers: LIBSVM ids, or the hashes of words."""
        return self.kind == "sparse" or bool(self.words and self.words.hash_bits)


@dataclass(frozen=True)
class Feature:
    """A column, or one position of a column that has a width."""

    name: str
    column: Column


@dataclass(frozen=True)
class Dialect:
    """How a file is written. None stands for whatever detection finds."""

    format: str | None = None
    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    dialect: Dialect = Dialect()  # of the first training file
    case: str | None = None  # fold or keep; with None, labels that differ only in case are an error
    relabel: tuple[tuple[str, str], ...] = ()
    missing_numbers: tuple[str, ...] = ALWAYS_MISSING + MISSING_NUMBERS
    missing_categories: tuple[str, ...] = ALWAYS_MISSING
    units: tuple[str, ...] = ()  # what may stand beside a number, as in "12 kg" and "R$ 12"
    missing_labels: tuple[str, ...] = ()  # besides ALWAYS_MISSING
    boolean_labels: tuple[str, ...] = ()  # how the classes true and false are spelt
    binary_columns: tuple[str, ...] = ()  # number columns whose sample held only 0 and 1
    thousands: bool | None = None  # whether the sample had thousands separators; None if that is not known
    fold_forms: bool = True  # whether a full-width category counts with the plain one, and true with yes
    fitted: bool = False  # whether the model has fitted weights, or is the textbook one
    boosted: bool = False  # whether a fitted model is to have trees too
    label_separator: str | None = None  # between a row's labels; None if it has only one
    group: str = ""  # the column whose every value is one piece of evidence, however many rows it has
    empty_lists: bool = True  # whether an empty list is a row with none of the labels, rather than an unlabelled one

    @cached_property
    def key(self) -> NameKeys:
        """Gives a name the key that it has among these columns."""
        return NameKeys(column.name for column in self.columns)

    @property
    def several_labels(self) -> bool:
        return self.label_separator is not None

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """A term carries the position of its feature in this tuple."""
        features = []
        for column in self.columns:
            if column.kind in FEATURE_KINDS:
                first = 0 if column.pairs else 1
                names = [f"{column.name}.{first + i}" for i in range(column.width)] or [column.name]
                features += [Feature(name, column) for name in names]
        return tuple(features)

    @cached_property
    def inputs(self) -> tuple[Column, ...]:
        """The columns of the input, which are all but the parts of dates."""
        return tuple(column for column in self.columns if not column.part)

    @cached_property
    def feature_inputs(self) -> tuple[Column, ...]:
        """The columns of the input that the features are read from."""
        return tuple(column for column in self.inputs if column.kind in (*FEATURE_KINDS, "date"))

    def uses_day_of(self, column: Column) -> bool:
        """Tell whether this is a date column whose day matters."""
        return column.kind == "date" and any(
            column.name in (part.source, part.since) and part.part != "hour" for part in self.columns
        )

    def counts_hours(self, days: Column) -> bool:
        """Tell whether a number of days goes by whole hours, as it does if both its dates have times of day."""
        return sum(column.timed for column in self.inputs if column.name in (days.source, days.since)) == 2

    def with_date_order(self, order: str) -> "Schema":
        """Return the schema whose date columns all have this order."""
        columns = (replace(column, date_order=order) if column.kind == "date" else column for column in self.columns)
        return replace(self, columns=tuple(columns))

    @cached_property
    def numbers(self) -> tuple[int, ...]:
        """The number features. A batch's matrix and a class's moments have a slot for each, in this order."""
        return self.features_of("number")

    def features_of(self, *kinds: str) -> tuple[int, ...]:
        return tuple(i for i, feature in enumerate(self.features) if feature.column.kind in kinds)

    @cached_property
    def missing_values(self) -> list[float]:
        """The numbers, such as -999, that stand for a missing one however they are written."""
        values = set()
        for word in self.missing_numbers:
            with contextlib.suppress(ValueError):
                values.add(float(word))
        return sorted(value for value in values if not math.isnan(value))

    def with_missing(self, words: tuple[str, ...]) -> "Schema":
        """Apply --missing. A number such as 0 or -1 marks gaps among features only, since it is a common label."""
        labels = tuple(word for word in words if not any(map(str.isdigit, word)))
        return replace(self, missing_numbers=words, missing_categories=words, missing_labels=labels)

    def for_fitting(self, tokens: str | None) -> "Schema":
        """Return the schema of the fitted model, whose text keeps its symbols and counts a term once in a row."""
        columns = [
            replace(column, words=replace(column.words, tokens=tokens or "symbols", binary=True, plain_quotes=True))
            if column.words
            else column
            for column in self.columns
        ]
        return replace(self, columns=tuple(columns), fitted=True)

    def named(self, kind: str) -> str | None:
        """Return the name of the target, weight or fold column."""
        return next((column.name for column in self.columns if column.kind == kind), None)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Schema":
        def column(own: dict[str, Any]) -> Column:
            words = own["words"] and Words(**own["words"])
            return replace(Column(**own), words=words, offsets=tuple(own.get("offsets", ())))

        return cls(
            columns=tuple(map(column, fields["columns"])),
            dialect=Dialect(**fields["dialect"]),
            case=fields["case"],
            relabel=tuple((old, new) for old, new in fields["relabel"]),
            missing_numbers=tuple(fields["missing_numbers"]),
            missing_categories=tuple(fields["missing_categories"]),
            units=tuple(fields["units"]),
            missing_labels=tuple(fields.get("missing_labels", ())),
            boolean_labels=tuple(fields.get("boolean_labels", ())),
            binary_columns=tuple(fields.get("binary_columns", ())),
            thousands=fields.get("thousands"),
            fold_forms=fields.get("fold_forms", False),
            fitted=fields.get("fitted", False),
            boosted=fields.get("boosted", False),
            label_separator=fields.get("label_separator"),
            group=fields.get("group", ""),
            empty_lists=fields.get("empty_lists", False),
        )

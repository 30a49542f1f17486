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

# Values of `Column.note` that other code looks for.
SPLITTING_NOTES = ("--group", "--time")  # the column is left out because this flag splits the rows by it
EMPTY = "empty"  # the column is left out because it has no values
DURATIONS = "durations"  # the column is left out because its type is a length of time
INTERVAL = "an interval"  # likewise, if that length is in months, days and parts of a day
LIKE_A_CODE = "like a code"  # the column is used as numbers, but its name says that it may be a category

EMBEDDING = "embedding"  # as `Column.family`: the fitted model takes these numbers together, in one linear term

# Part of the model format: changing these would change the scores of stored models.
# The category columns that a date gives, with their values.
DATE_PARTS = {
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(f"{hour:02}" for hour in range(24)),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
}
DAYS = "days"  # the one part of a date that is a number: the days since another date
ALWAYS_MISSING = ("", "?", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
TRUE_WORDS = ("true", "yes", "t", "y", "1")
FALSE_WORDS = ("false", "no", "f", "n", "0")
CURRENCY_SIGNS = "$€£¥₹₩₽"  # A number may carry any of these.
_WORD_IN_NAME = re.compile(r"(?:UU|GU)?IDs?(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_BIRTH_WORDS = {"birth", "birthday", "birthdate", "dob", "born", "dateofbirth"}
# In a column's name, these words mean that a year is when something originated, and not the time of the row.
_ORIGIN_WORDS = _BIRTH_WORDS | {"model", "built", "build", "made", "manufacture", "release", "vintage", "founded"}

# The default markers of missing values, besides ALWAYS_MISSING. A schema stores the markers that it uses.
NA_WORDS = ("NA", "N/A", "NaN", "null")  # missing among categories too, in a file whose number columns use them
MISSING_NUMBERS = (*NA_WORDS, "\\N", "None", "<NA>", "-", ".")


def words_of_name(name: str) -> set[str]:
    """Split a name such as merchantID or created_at into lower-case words."""
    return {word.lower() for word in _WORD_IN_NAME.findall(name)}


def exact_name(name: str) -> str:
    """Return a column's name with its whitespace and its Unicode form normalised."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def name_key(name: str) -> str:
    """Return the case-insensitive key by which column names are matched. See also `NameKeys`."""
    return exact_name(name).casefold()


class NameKeys:
    """A function from a column's name to the key by which it is matched.

    Case is ignored, except for names that differ only in case, such as t and T, within one of the `tables`.
    """

    def __init__(self, *tables: Iterable[str]) -> None:
        self.twins: set[str] = set()  # the case-insensitive keys that several columns of one table share
        for names in tables:
            n_spellings = Counter(name.casefold() for name in set(map(exact_name, names)))
            self.twins.update(key for key, count in n_spellings.items() if count > 1)

    def __call__(self, name: str) -> str:
        key = name_key(name)
        return exact_name(name) if key in self.twins else key


@dataclass(frozen=True)
class Words:
    """How a text column is tokenised and counted."""

    tokens: str = "words"  # the tokeniser: words, symbols, whitespace or chars
    ngrams: int = 1  # runs of up to this many tokens are tokens too
    binary: bool = False  # a token counts at most once in a row
    hash_bits: int = 0  # tokens are hashed into 2^hash_bits buckets; 0 keeps the tokens themselves
    plain_quotes: bool = False  # curly quotes and apostrophes count as straight ones
    hangul_syllables: bool = False  # the tokens of a text are followed by each of its Hangul syllables


@dataclass(frozen=True)
class RepeatedTokens(Words):
    """Counts each occurrence of a token in a row except the first.

    Such a column follows a `binary` one of the same text, and the two add up to the full counts.
    """


@dataclass(frozen=True)
class Column:
    """One column of the input, or one that is derived from a date.

    `kind` is one of FEATURE_KINDS, or date, target, weight, fold, id or ignored. A column with a `width` holds that
    many features in each cell: as a list or, with `pairs`, as LIBSVM's id:value pairs.

    Derived columns have a `part`, and are in no input. Each date column is followed by a category column for each of
    its parts, and the number columns of days between dates come last in the schema.

    The names of the fields are keys in the model file.
    """

    name: str
    kind: str
    family: str = "auto"
    width: int = 0
    pairs: bool = False
    last_id: int = 0  # for pairs: the vector reaches at least to this id
    words: Words | None = None  # for text
    gaps: bool = False  # some training rows lacked this JSON key, so a whole file may lack it
    in_path: bool = False  # it came from folders such as day=3, so a file to score may lack it
    note: str = ""  # why it is left out, or LIKE_A_CODE

    # For a date column:
    date_order: str = ""  # dmy, mdy or ymd, if it is known how to read 01/02/03
    timed: bool = False  # training had times of day, so the hour of a date without a time is missing
    zone: str = ""  # the named time zone that times are converted to
    offsets: tuple[int, ...] = ()  # without a zone: the UTC offset in minutes that training had in each month
    epoch_units: int = 0  # if training had counts since 1970: how many of their units make a second

    # For a derived column:
    source: str = ""  # the name of its date column
    part: str = ""  # one of DATE_PARTS, or DAYS
    since: str = ""  # for DAYS: the date column that they are counted from, or "" for 1970

    @property
    def is_embedded(self) -> bool:
        return self.kind == "number" and self.family == EMBEDDING

    @property
    def is_birth_date(self) -> bool:
        return self.kind == "date" and bool(words_of_name(self.name) & _BIRTH_WORDS)

    # Part of the model format: changing this would change the scores of stored models.
    def holds_years(self, lowest: float, highest: float) -> bool:
        """Tell whether a number column with this range is each row's year, so that later rows will lie beyond it."""
        are_whole = all(abs(end - round(end, 0)) < 1e-3 for end in (lowest, highest))  # a histogram's ends are rounded
        are_recent_years = are_whole and lowest > 1989.5 and highest < min(lowest + 20, 2100) + 0.5
        return bool(are_recent_years) and not words_of_name(self.name) & _ORIGIN_WORDS

    @property
    def input_name(self) -> str:
        """The name of the input column that this column is read or derived from."""
        return self.source or self.name

    @property
    def counts_ids(self) -> bool:
        """Whether its tokens are integers: LIBSVM ids, or the hashes of words."""
        return self.kind == "sparse" or bool(self.words and self.words.hash_bits)


@dataclass(frozen=True)
class Feature:
    """One input of the model: a feature column, or one position of a column that has a width."""

    name: str
    column: Column


@dataclass(frozen=True)
class Dialect:
    """How a file is written. None leaves a choice to detection."""

    format: str | None = None
    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    quote: str | None = None  # "" if there is none. Detection leaves None unless it finds a mark other than `"`.

    @property
    def quote_mark(self) -> str:
        """The mark by which to split the rows."""
        return '"' if self.quote is None else self.quote


@dataclass(frozen=True)
class Schema:
    """The columns of a model's input, and the conventions by which their cells are read.

    The names of the fields are keys in the model file.
    """

    columns: tuple[Column, ...]
    dialect: Dialect = Dialect()  # of the first training file
    case: str | None = None  # fold or keep; with None, labels that differ only in case are an error
    relabel: tuple[tuple[str, str], ...] = ()  # each old label with its new name
    missing_numbers: tuple[str, ...] = ALWAYS_MISSING + MISSING_NUMBERS
    missing_categories: tuple[str, ...] = ALWAYS_MISSING
    units: tuple[str, ...] = ()  # what may stand beside a number, as in "12 kg" and "R$ 12"
    missing_labels: tuple[str, ...] = ()  # besides ALWAYS_MISSING
    boolean_labels: tuple[str, ...] = ()  # how the classes true and false are spelt
    binary_columns: tuple[str, ...] = ()  # number columns whose preview held only 0 and 1
    thousands: bool | None = None  # whether the preview had thousands separators; None if that is not known
    fold_forms: bool = True  # whether a full-width category equals its ASCII form, and true equals yes
    fitted: bool = False  # whether the model has fitted weights, or is textbook Naive Bayes
    boosted: bool = False  # whether a fitted model is to have trees too
    label_separator: str | None = None  # between a row's labels; None if it has only one
    group: str = ""  # the column that identifies groups, each of which is one piece of evidence whatever its rows
    placeholders: tuple[int, ...] = ()  # short hashes of the values of `entity_ids` that are no entities, such as 0
    watched_ids: tuple[str, ...] = ()  # without a group column: the ids that may turn out to be groups in an update
    independent_rows: bool = False  # under --no-group: not even the copies of a row are a group
    empty_lists: bool = True  # whether an empty list is a row with none of the labels, rather than an unlabelled one
    words_as_gaps: bool = False  # whether a cell such as "about 50" in a number column is missing, rather than bad
    smooths_by_minority: bool = False  # whether a fitted category is smoothed more, the rarer the other classes are

    @cached_property
    def key(self) -> NameKeys:
        """The function that gives a name its key among these columns."""
        return NameKeys(column.name for column in self.columns)

    @property
    def several_labels(self) -> bool:
        return self.label_separator is not None

    @property
    def entity_ids(self) -> tuple[str, ...]:
        """The columns that training reads although they are no features, to see which rows belong together."""
        return (self.group,) if self.group else self.watched_ids

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """All features in order. Elsewhere, a feature is referred to by its index in this tuple."""
        features = []
        for column in self.columns:
            if column.kind not in FEATURE_KINDS:
                continue
            if column.width:
                first = 0 if column.pairs else 1  # pairs are named by their ids, and list items from 1
                features += [Feature(f"{column.name}.{first + i}", column) for i in range(column.width)]
            else:
                features.append(Feature(column.name, column))
        return tuple(features)

    @cached_property
    def inputs(self) -> tuple[Column, ...]:
        """The columns of the input, which are all but those derived from dates."""
        return tuple(column for column in self.columns if not column.part)

    @cached_property
    def feature_inputs(self) -> tuple[Column, ...]:
        """The columns of the input that the features are read from."""
        return tuple(column for column in self.inputs if column.kind in (*FEATURE_KINDS, "date"))

    def uses_day_of(self, column: Column) -> bool:
        """Tell whether this is a date column from whose day, and not only its hour, a feature is derived."""
        return column.kind == "date" and any(
            column.name in (derived.source, derived.since) and derived.part != "hour" for derived in self.columns
        )

    def counts_hours(self, days: Column) -> bool:
        """Tell whether a column of days is measured in whole hours, as it is if both its dates have times of day."""
        return sum(column.timed for column in self.inputs if column.name in (days.source, days.since)) == 2

    def with_date_order(self, order: str) -> "Schema":
        """Return the schema whose date columns all have this order."""
        columns = (replace(column, date_order=order) if column.kind == "date" else column for column in self.columns)
        return replace(self, columns=tuple(columns))

    @cached_property
    def numbers(self) -> tuple[int, ...]:
        """The indexes of the number features. A batch's matrix and a class's moments have them in this order."""
        return self.features_of("number")

    @cached_property
    def embedded_slots(self) -> list[int]:
        """The positions, among the numbers, of the values of embeddings."""
        return [slot for slot, feature in enumerate(self.numbers) if self.features[feature].column.is_embedded]

    def features_of(self, *kinds: str) -> tuple[int, ...]:
        """Return the indexes of the features of these kinds."""
        return tuple(index for index, feature in enumerate(self.features) if feature.column.kind in kinds)

    @cached_property
    def missing_values(self) -> list[float]:
        """The numbers, such as -999, that mark a missing value however they are written."""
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
        """Return the schema of the fitted model, whose text keeps its symbols and counts a token once in a row.

        A Korean word carries its particles and endings, and is too short for character 4-grams to find its stem. So
        the default tokeniser adds the syllables.
        """
        tokens = tokens or "symbols"
        fields: dict[str, Any] = {
            "tokens": tokens,
            "binary": True,
            "plain_quotes": True,
            "hangul_syllables": tokens == "symbols",
        }
        columns = [
            replace(column, words=replace(column.words, **fields)) if column.words else column
            for column in self.columns
        ]
        return replace(self, columns=tuple(columns), fitted=True)

    def name_of_role(self, kind: str) -> str | None:
        """Return the name of the target, weight or fold column, or None if there is no such column."""
        return next((column.name for column in self.columns if column.kind == kind), None)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Schema":
        """Read a stored schema. A field that older formats lack gets the value that matches how they read cells."""
        return cls(
            columns=tuple(map(_column_from_json, fields["columns"])),
            dialect=Dialect(**{"quote": '"', **fields["dialect"]}),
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
            placeholders=tuple(fields.get("placeholders", ())),
            watched_ids=tuple(fields.get("watched_ids", ())),
            independent_rows=fields.get("independent_rows", False),
            empty_lists=fields.get("empty_lists", False),
            words_as_gaps=fields.get("words_as_gaps", False),
            smooths_by_minority=fields.get("smooths_by_minority", False),
        )


def _column_from_json(fields: dict[str, Any]) -> Column:
    words = fields["words"] and Words(**fields["words"])
    return replace(Column(**fields), words=words, offsets=tuple(fields.get("offsets", ())))

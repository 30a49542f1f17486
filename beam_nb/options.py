"""Everything that a user can say about the input and the model, declared and validated once.

Each field is a flag of the command line and a keyword in Python. The estimator has only some of them as parameters.
"""

import codecs
import contextlib
import string
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, NamedTuple

from beam_nb.errors import InputError, printable
from beam_nb.families import FAMILIES
from beam_nb.schema import ALWAYS_MISSING, MISSING_NUMBERS, SPLITTING_NOTES, Dialect, Schema, Words

_SEPARATOR_ALIASES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|", "none": ""}
QUOTE_ALIASES = {"double": '"', "single": "'", "none": ""}
_TOKENISERS = ("symbols", "words", "whitespace", "chars")

# What the user says of one column: a family, "text", "date", "vector" or "ignore"; or a family and its lists' length.
Declaration = str | tuple[str, int]

# Converts a flag's text or a keyword's value to a field's value, and must accept its own result again. It refuses a
# value with a ValueError whose message says what is expected, so that it completes the sentence "X is not ...".
OptionParser = Callable[[Any], Any]


class Option(NamedTuple):
    """How one field of `Options` is shown in the help, and how it is parsed."""

    group: str  # its heading in the help, or "" if only some commands have it
    metavar: str | None  # None for a switch
    help: str
    parse: OptionParser
    flag: str | None = None  # only if the flag is not named after the field
    repeatable: bool = False  # if so, `parse` gets the list of all the flag's texts


def _option(default: Any, *option_args: Any, **option_keywords: Any) -> Any:
    """Declare a field of `Options`. The arguments after its default are those of `Option`."""
    return field(default=default, metadata={"option": Option(*option_args, **option_keywords)})


def one_of(*choices: str, **aliases: Any) -> OptionParser:
    """Make a parser that accepts the `choices` as they are, and replaces each of the `aliases` by its value."""

    def parse(value: Any) -> Any:
        if value not in (*choices, *aliases, *aliases.values()):
            raise ValueError(f"one of {', '.join([*choices, *aliases])}")
        return aliases.get(value, value)

    return parse


def number(number_type: type, minimum: float, maximum: float, description: str | None = None) -> OptionParser:
    """Make a parser of ints or floats in a closed range. A `description` replaces the one in its error."""
    noun = "a whole number" if number_type is int else "a number"
    upper_end = f"to {maximum}" if maximum < 10**6 else "up"

    def parse(value: Any) -> Any:
        with contextlib.suppress(TypeError, ValueError):
            parsed = number_type(value)
            if parsed == float(value) and minimum <= parsed <= maximum:  # the first test refuses 1.5 as an int
                return parsed
        raise ValueError(description or f"{noun} from {minimum} {upper_end}")

    return parse


def _parse_switch(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("True or False")
    return bool(value)


def _parse_column_name(value: Any) -> str:
    if not isinstance(value, str | int):
        raise ValueError("the name of a column")
    return str(value)


def _parse_family(name: str, *other_choices: str) -> str:
    return one_of("auto", *FAMILIES, *other_choices)(name)


def _parse_separator(text: str) -> str:
    delimiter = _SEPARATOR_ALIASES.get(text.lower(), text)
    if len(delimiter) > 1 or not delimiter.isascii() or delimiter in ('"', "\n", "\r"):
        raise ValueError("one ASCII character, or tab, space or none")
    return delimiter


def _parse_quote(text: str) -> str:
    mark = QUOTE_ALIASES.get(text.lower(), text)
    if len(mark) > 1 or mark not in string.punctuation or mark == "\\":
        raise ValueError("double, single, none or one punctuation mark other than a backslash")
    return mark


def _parse_label_separator(text: str) -> str:
    delimiter = _SEPARATOR_ALIASES.get(text.lower(), text)
    if not delimiter:
        raise ValueError("a mark such as , or | or space")
    return delimiter


def _parse_encoding(name: str) -> str:
    try:
        codecs.lookup(name)
        "a".encode(name).decode(name)  # fails for codecs that are not text encodings, such as base64
    except (LookupError, ValueError) as error:
        raise ValueError("an encoding, such as utf-8, cp1252 or utf-16") from error
    return name


def _parse_word_list(given: str | Iterable[str]) -> tuple[str, ...]:
    """Split one text or several at their commas. A tuple is taken as already split."""
    if isinstance(given, tuple):
        return tuple(map(str, given))
    texts = [given] if isinstance(given, str) else given
    return tuple(word.strip() for text in texts for word in str(text).split(","))


def _items(given: Any) -> Iterable[Any]:
    """Return the items of a repeatable option: a mapping's pairs, or else the texts or pairs as they are given."""
    if not isinstance(given, Iterable):
        raise ValueError("a dict")
    return given.items() if isinstance(given, Mapping) else given


def _as_pair(item: Any) -> tuple[Any, Any]:
    """Split a text such as NAME=VALUE at its last `=`, with the name "" if it has none. A pair stays as it is."""
    if isinstance(item, str):
        name, _, value = item.rpartition("=")
    else:
        name, value = item
    return name, value


def _parse_columns(given: Any) -> tuple[tuple[str, Declaration], ...]:
    columns = []
    for item in _items(given):
        name, declaration = _as_pair(item)
        if not name:
            raise ValueError("NAME=F")
        is_from_flag = isinstance(item, str)
        kinds = ("text", "date", "ignore") if is_from_flag else ("text", "date", "vector", "ignore")
        try:
            _parse_family(declaration if isinstance(declaration, str) else declaration[0], *kinds)
        except ValueError as error:
            form = "NAME=F, with F" if is_from_flag else "a dict whose values are each"
            raise ValueError(f"{form} {error}") from error
        columns.append((str(name), declaration if isinstance(declaration, str) else tuple(declaration)))
    return tuple(columns)


def _parse_relabel(given: Any) -> tuple[tuple[str, str], ...]:
    """Parse OLD=NEW pairs.

    Labels may contain `=` themselves, as in <=50K.=<=50K. So a text gives a pair for each place where it can be split,
    and only the pair whose old label is in the data has an effect.
    """
    pairs: list[tuple[str, str]] = []
    for item in _items(given):
        if not isinstance(item, str):
            pairs.append((str(item[0]), str(item[1])))
        elif "=" in item[1:]:
            pairs += [(item[:index], item[index + 1 :]) for index in range(1, len(item)) if item[index] == "="]
        else:
            raise ValueError("OLD=NEW")
    return tuple(pairs)


def _parse_costs(given: Any) -> tuple[tuple[str, float], ...]:
    parse_cost = number(float, 1e-100, 1e100, "LABEL=C, with C above 0")
    costs = []
    for item in [given] if isinstance(given, str) else _items(given):
        label, cost = _as_pair(item)
        if not str(label).strip():
            raise ValueError("LABEL=C")
        costs.append((str(label), parse_cost(cost)))
    return tuple(costs)


def _parse_thresholds(given: Any) -> tuple[tuple[str | None, float], ...]:
    """Parse one threshold or several. Each is a probability, a text LABEL=P or a pair. Without a label, it has None."""
    parse_probability = number(float, 0, 1, "P or LABEL=P, with P from 0 to 1")
    is_one_pair = isinstance(given, tuple) and len(given) == 2 and not isinstance(given[0], tuple)
    are_several = isinstance(given, Mapping | list | tuple) and not is_one_pair
    thresholds = []
    for item in _items(given) if are_several else [given]:
        label, probability = _as_pair(item if isinstance(item, tuple) else str(item))
        thresholds.append((None if label in ("", None) else str(label), parse_probability(probability)))
    return tuple(thresholds)


def prior_text(prior: str | float | Mapping[Any, float]) -> str:
    """Write a prior as the flag would say it."""
    return ",".join(f"{label}={share}" for label, share in prior.items()) if isinstance(prior, Mapping) else str(prior)


# The headings of the options in the help.
READING = "reading, where detection is wrong"
MODEL = "the model"
TEXT = "text"
DECIDING = "deciding, in place of the likeliest class"


@dataclass(frozen=True)
class Options:
    """What the user has said. None leaves a choice to detection, to an earlier model or to the default."""

    target: str | None = _option(
        None,
        READING,
        "COL",
        "the label column: a name, a number from 1 or last; or @folder, @stem or @suffix",
        _parse_column_name,
    )
    format: str | None = _option(None, READING, "NAME", "such as csv, jsonl, libsvm, fasttext or lines", str)
    separator: str | None = _option(None, READING, "CHAR", "one character, or tab, space or none", _parse_separator)
    quote: str | None = _option(None, READING, "CHAR", "the mark around cells, or double, single or none", _parse_quote)
    header: bool | None = _option(
        None, READING, "yes|no", "whether row 1 names the columns", one_of(yes=True, no=False)
    )
    decimal: str | None = _option(None, READING, "point|comma", "the decimal mark", one_of(point=".", comma=","))
    date_order: str | None = _option(
        None, READING, "dmy|mdy|ymd", "whether 01/02/03 starts with the day, month or year", one_of("dmy", "mdy", "ymd")
    )
    encoding: str | None = _option(None, READING, "NAME", "such as utf-8 or cp1252", _parse_encoding)
    sheet: str | None = _option(None, READING, "NAME", "of a workbook (default: the one that holds the data)", str)
    missing: tuple[str, ...] | None = _option(
        None,
        READING,
        "WORDS",
        "what means missing besides an empty cell, as in NA,-999",
        _parse_word_list,
        repeatable=True,
    )
    words_as_gaps: bool = _option(
        False, READING, None, "in a number column, any cell but a number is missing", _parse_switch
    )
    case: str | None = _option(
        None, READING, "fold|keep", "whether Spam and spam are one class", one_of("fold", "keep")
    )
    relabel: tuple[tuple[str, str], ...] = _option(
        (), READING, "OLD=NEW", "rename a label; repeatable", _parse_relabel, repeatable=True
    )
    target_separator: str | None = _option(
        None, READING, "CHAR", "the target holds several labels, with this between them", _parse_label_separator
    )

    family: str = _option(
        "auto", MODEL, "F", "the plain model, with F for every column that can take it", _parse_family
    )
    columns: tuple[tuple[str, Declaration], ...] = _option(
        (), MODEL, "NAME=F", "a family, text, date or ignore; repeatable", _parse_columns, "--column", repeatable=True
    )
    plain: bool = _option(False, MODEL, None, "textbook Naive Bayes, without fitted weights", _parse_switch)
    boost: bool = _option(False, MODEL, None, "add trees, for columns that act together", _parse_switch)
    alpha: float | None = _option(None, MODEL, "A", "the plain model's smoothing (default: 1)", number(float, 0, 1e99))
    prior: str | None = _option(
        None, MODEL, "P", "smoothed (default), empirical, uniform, a pseudo-count, or spam=0.1,ham=0.9", prior_text
    )
    keep_sample: bool = _option(
        False, MODEL, None, "keep some training rows in the model, so that changes equal retraining", _parse_switch
    )
    weight: str | None = _option(None, MODEL, "COL", "a column of row weights", str)

    tokens: str | None = _option(
        None, TEXT, "KIND", "symbols (default), words (plain's default), whitespace or chars", one_of(*_TOKENISERS)
    )
    ngrams: int | None = _option(None, TEXT, "N", "count runs of up to N tokens too", number(int, 1, 8))
    binary: bool = _option(False, TEXT, None, "count a token once in a row", _parse_switch)
    min_count: int | None = _option(None, TEXT, "N", "leave out tokens met fewer than N times", number(int, 1, 2**52))
    hash_bits: int | None = _option(
        None, TEXT, "N", "hash tokens into 2^N buckets, for endless vocabularies", number(int, 0, 31)
    )

    cost: tuple[tuple[str, float], ...] = _option(
        (),
        DECIDING,
        "LABEL=C",
        "missing that class costs C, and other mistakes 1; repeatable",
        _parse_costs,
        repeatable=True,
    )
    threshold: tuple[tuple[str | None, float], ...] = _option(
        (),
        DECIDING,
        "[LABEL=]P",
        "predict that class, or the second of two, from P up",
        _parse_thresholds,
        repeatable=True,
    )

    fold: str | None = _option(None, "", "COL", "a column that names each row's fold", str, "--fold-column")
    group: str | None = _option(
        None, "", "COL", "each of this column's values is one piece of evidence, and stays on one side of a test", str
    )
    no_group: bool = _option(False, "", None, "take the rows as independent, whatever repeats", _parse_switch)
    time: str | None = _option(None, "", "COL", "test on later rows, by this column of dates or numbers", str)
    keep: tuple[str, ...] = _option((), "", "COL", "copy these columns, or all", _parse_word_list, repeatable=True)

    def __post_init__(self) -> None:
        for name, option in OPTIONS.items():
            value = getattr(self, name)
            if value is None or value is _DEFAULTS[name]:
                continue
            try:
                object.__setattr__(self, name, option.parse(value))  # the dataclass is frozen
            except ValueError as error:
                raise InputError(f"{name}: {printable(repr(value)[:80])} is not {error}.") from error
        if self.quote and self.quote == self.separator:
            raise InputError(f"--quote and --separator are both {self.quote}. Give two different marks.")
        if self.group and self.no_group:
            raise InputError("--group names the groups, and --no-group says that there are none. Give one of them.")

    @classmethod
    def of(cls, **keywords: Any) -> "Options":
        """Make options from a caller's keywords, leaving out those that are None."""
        if unknown := sorted(keywords.keys() - OPTIONS.keys()):
            raise TypeError(f"There is no option {unknown[0]!r}. The options are {', '.join(OPTIONS)}.")
        return cls(**{name: value for name, value in keywords.items() if value is not None})

    def given(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        return {name: getattr(self, name) for name in OPTIONS if getattr(self, name) != _DEFAULTS[name]}

    @property
    def asks_for_plain(self) -> bool:
        """Whether the model is to be textbook Naive Bayes, which --alpha and --family imply."""
        return self.plain or self.alpha is not None or self.family != "auto"

    def apply_model_type(self, schema: Schema) -> Schema:
        """Return a newly made schema, set up for the type of model that these options ask for: plain or fitted."""
        if self.asks_for_plain and self.boost:
            raise InputError(
                "--boost adds trees to the fitted model, so it cannot go with --plain, --alpha or --family."
            )
        schema = replace(schema, independent_rows=self.no_group, words_as_gaps=self.words_as_gaps)
        if self.asks_for_plain:
            return schema
        return replace(schema.for_fitting(self.tokens), boosted=self.boost, smooths_by_minority=True)

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.format, self.separator, self.header, self.encoding, self.decimal, self.sheet, self.quote)

    @property
    def words(self) -> Words | None:
        """How text is to be tokenised, or None if no option is about text."""
        values = {words_field.name: getattr(self, words_field.name, None) for words_field in fields(Words)}
        given = {name: value for name, value in values.items() if value}
        return Words(**given) if given else None

    @property
    def missing_numbers(self) -> tuple[str, ...]:
        """The markers of a missing number: those of --missing, or else the defaults."""
        return ALWAYS_MISSING + MISSING_NUMBERS if self.missing is None else self.missing

    @property
    def names(self) -> list[str]:
        """The names of all the columns that the options mention."""
        declared_names = [name for name, _ in self.columns if name]
        return [*self.roles.values(), *self.splitting.values(), *declared_names]

    @property
    def roles(self) -> dict[str, str]:
        """The columns that are named as the target, the row weights and the folds, by their `Column.kind`."""
        names = {"target": self.target, "weight": self.weight, "fold": self.fold}
        return {role: name for role, name in names.items() if name}

    @property
    def splitting(self) -> dict[str, str]:
        """The columns that --group and --time name, by flag."""
        return {flag: name for flag, name in zip(SPLITTING_NOTES, (self.group, self.time), strict=True) if name}


_FIELDS: tuple[Field[Any], ...] = fields(Options)
_DEFAULTS = {option_field.name: option_field.default for option_field in _FIELDS}
OPTIONS: dict[str, Option] = {option_field.name: option_field.metadata["option"] for option_field in _FIELDS}

"""Everything that a user can say about the input and the model, declared and validated once.

Each field is a flag of the command line and a keyword of the transforms and the estimator.
"""

import codecs
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, NamedTuple

from beam_nb.errors import InputError, printable
from beam_nb.families import FAMILIES
from beam_nb.schema import ALWAYS_MISSING, MISSING_NUMBERS, SPLITTING_NOTES, Dialect, Schema, Words

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|", "none": ""}

_TOKENS = ("symbols", "words", "whitespace", "chars")

# What is said of one column: a family, "text", "date", "vector" or "ignore"; or a family and the length of its lists.
Declaration = str | tuple[str, int]


class Option(NamedTuple):
    """How one field is shown, and how a flag's text or a keyword's value becomes the field's value."""

    group: str
    metavar: str | None  # None for a switch
    help: str
    parse: Callable[[Any], Any]  # raises ValueError, saying what is wanted
    flag: str | None = None  # if it is not the field's name
    repeatable: bool = False  # then `parse` gets the list of all the flag's texts


def _option(default: Any, *option: Any, **more: Any) -> Any:
    return field(default=default, metadata={"option": Option(*option, **more)})


def one_of(*choices: str, **meanings: Any) -> Callable[[Any], Any]:
    """Make a parser that takes the `choices` as they are, and the other words for their `meanings`."""

    def parse(value: Any) -> Any:
        if value not in (*choices, *meanings, *meanings.values()):
            raise ValueError(f"one of {', '.join([*choices, *meanings])}")
        return meanings.get(value, value)

    return parse


def number(kind: type, least: float, most: float, wanted: str | None = None) -> Callable[[Any], Any]:
    """Make a parser of numbers from `least` to `most`."""

    def parse(value: Any) -> Any:
        try:
            if least <= kind(value) == float(value) <= most:
                return kind(value)
        except (TypeError, ValueError):
            pass
        upper = f"to {most}" if most < 10**6 else "up"
        raise ValueError(wanted or f"a {'whole ' if kind is int else ''}number from {least} {upper}")

    return parse


def _family(name: str, *others: str) -> str:
    return one_of("auto", *FAMILIES, *others)(name)


def _separator(text: str) -> str:
    mark = _SEPARATORS.get(text.lower(), text)
    if len(mark) > 1 or not mark.isascii() or mark in ('"', "\n", "\r"):
        raise ValueError("one ASCII character, or tab, space or none")
    return mark


def _label_separator(text: str) -> str:
    if not (mark := _SEPARATORS.get(text.lower(), text)):
        raise ValueError("a mark such as , or | or space")
    return mark


def _encoding(text: str) -> str:
    try:
        b"".decode(codecs.lookup(text).name) + "a".encode(text).decode(text)
    except (LookupError, ValueError) as error:
        raise ValueError("an encoding, such as utf-8, cp1252 or utf-16") from error
    return text


def _words(texts: str | Iterable[str]) -> tuple[str, ...]:
    if isinstance(texts, tuple):
        return tuple(map(str, texts))
    return tuple(
        word.strip() for text in ([texts] if isinstance(texts, str) else texts) for word in str(text).split(",")
    )


def _columns(given: Any) -> tuple[tuple[str, Declaration], ...]:
    columns = []
    for item in given.items() if isinstance(given, Mapping) else given:
        name, declared = item.rpartition("=")[::2] if isinstance(item, str) else item
        if not name:
            raise ValueError("NAME=F")
        others = ("text", "date", "ignore") if isinstance(item, str) else ("text", "date", "vector", "ignore")
        try:
            _family(declared if isinstance(declared, str) else declared[0], *others)
        except ValueError as error:
            raise ValueError(f"NAME=F, with F {error}") from error
        columns.append((str(name), declared if isinstance(declared, str) else tuple(declared)))
    return tuple(columns)


def _relabel(given: Any) -> tuple[tuple[str, str], ...]:
    """Labels may hold `=` themselves, as in <=50K.=<=50K. Every reading is kept; the data picks the one it has."""
    pairs: list[tuple[str, str]] = []
    for item in given.items() if isinstance(given, Mapping) else given:
        if not isinstance(item, str):
            pairs.append((str(item[0]), str(item[1])))
        elif "=" in item[1:]:
            pairs += [(item[:at], item[at + 1 :]) for at in range(1, len(item)) if item[at] == "="]
        else:
            raise ValueError("OLD=NEW")
    return tuple(pairs)


def _costs(given: Any) -> tuple[tuple[str, float], ...]:
    costs = []
    for item in given.items() if isinstance(given, Mapping) else [given] if isinstance(given, str) else given:
        label, cost = item.rpartition("=")[::2] if isinstance(item, str) else item
        if not str(label).strip():
            raise ValueError("LABEL=C")
        costs.append((str(label), number(float, 1e-100, 1e100, "LABEL=C, with C above 0")(cost)))
    return tuple(costs)


def _thresholds(given: Any) -> tuple[tuple[str | None, float], ...]:
    is_pair = isinstance(given, tuple) and len(given) == 2 and not isinstance(given[0], tuple)
    if isinstance(given, Mapping):
        given = list(given.items())
    thresholds = []
    for item in given if isinstance(given, list | tuple) and not is_pair else [given]:
        label, least = item if isinstance(item, tuple) else str(item).rpartition("=")[::2]
        least = number(float, 0, 1, "P or LABEL=P, with P from 0 to 1")(least)
        thresholds.append((None if label in ("", None) else str(label), least))
    return tuple(thresholds)


def prior_text(prior: str | float | Mapping[Any, float]) -> str:
    """Write a prior as the flag would say it."""
    return ",".join(f"{label}={share}" for label, share in prior.items()) if isinstance(prior, Mapping) else str(prior)


READING = "reading, where detection is wrong"
MODEL = "the model"
TEXT = "text"
DECIDING = "deciding, in place of the likeliest class"


@dataclass(frozen=True)
class Options:
    """What the user has said. None leaves a choice to detection, to an earlier model or to the default."""

    target: str | None = _option(
        None, READING, "COL", "the label column: a name, a number from 1 or last; or @folder, @stem or @suffix", str
    )
    format: str | None = _option(None, READING, "NAME", "such as csv, jsonl, libsvm, fasttext or lines", str)
    separator: str | None = _option(None, READING, "CHAR", "one character, or tab, space or none", _separator)
    header: bool | None = _option(
        None, READING, "yes|no", "whether row 1 names the columns", one_of(yes=True, no=False)
    )
    decimal: str | None = _option(None, READING, "point|comma", "the decimal mark", one_of(point=".", comma=","))
    date_order: str | None = _option(
        None, READING, "dmy|mdy|ymd", "whether 01/02/03 starts with the day, month or year", one_of("dmy", "mdy", "ymd")
    )
    encoding: str | None = _option(None, READING, "NAME", "such as utf-8 or cp1252", _encoding)
    sheet: str | None = _option(None, READING, "NAME", "of a workbook (default: the one that holds the data)", str)
    missing: tuple[str, ...] | None = _option(
        None, READING, "WORDS", "what means missing besides an empty cell, as in NA,-999", _words, repeatable=True
    )
    case: str | None = _option(
        None, READING, "fold|keep", "whether Spam and spam are one class", one_of("fold", "keep")
    )
    relabel: tuple[tuple[str, str], ...] = _option(
        (), READING, "OLD=NEW", "rename a label; repeatable", _relabel, repeatable=True
    )
    target_separator: str | None = _option(
        None, READING, "CHAR", "the target holds several labels, with this between them", _label_separator
    )

    family: str = _option("auto", MODEL, "F", "the plain model, with F for every column that can take it", _family)
    columns: tuple[tuple[str, Declaration], ...] = _option(
        (), MODEL, "NAME=F", "a family, text, date or ignore; repeatable", _columns, "--column", repeatable=True
    )
    plain: bool = _option(False, MODEL, None, "textbook Naive Bayes, without fitted weights", bool)
    boost: bool = _option(False, MODEL, None, "add trees, for columns that act together", bool)
    alpha: float | None = _option(None, MODEL, "A", "the plain model's smoothing (default: 1)", number(float, 0, 1e99))
    prior: str | None = _option(
        None, MODEL, "P", "smoothed (default), empirical, uniform, a pseudo-count, or spam=0.1,ham=0.9", prior_text
    )
    keep_sample: bool = _option(
        False, MODEL, None, "keep some training rows in the model, so that changes equal retraining", bool
    )
    weight: str | None = _option(None, MODEL, "COL", "a column of row weights", str)

    tokens: str | None = _option(
        None, TEXT, "KIND", "symbols (default), words (plain's default), whitespace or chars", one_of(*_TOKENS)
    )
    ngrams: int | None = _option(None, TEXT, "N", "count runs of up to N tokens too", number(int, 1, 8))
    binary: bool = _option(False, TEXT, None, "count a term once in a row", bool)
    min_count: int | None = _option(None, TEXT, "N", "leave out terms met fewer than N times", number(int, 1, 2**52))
    hash_bits: int | None = _option(
        None, TEXT, "N", "hash terms into 2^N buckets, for endless vocabularies", number(int, 0, 31)
    )

    cost: tuple[tuple[str, float], ...] = _option(
        (), DECIDING, "LABEL=C", "missing that class costs C, and other mistakes 1; repeatable", _costs, repeatable=True
    )
    threshold: tuple[tuple[str | None, float], ...] = _option(
        (), DECIDING, "[LABEL=]P", "predict that class, or the second of two, from P up", _thresholds, repeatable=True
    )

    fold: str | None = _option(None, "", "COL", "a column that names each row's fold", str, "--fold-column")
    group: str | None = _option(
        None, "", "COL", "each of this column's values is one piece of evidence, and stays on one side of a test", str
    )
    time: str | None = _option(None, "", "COL", "test on later rows, by this column of dates or numbers", str)
    keep: tuple[str, ...] = _option((), "", "COL", "copy these columns, or all", _words, repeatable=True)

    def __post_init__(self) -> None:
        for name, option in OPTIONS.items():
            if (value := getattr(self, name)) is not None and value is not _DEFAULTS[name]:
                try:
                    object.__setattr__(self, name, option.parse(value))
                except ValueError as error:
                    raise InputError(f"{name}: {printable(repr(value))} is not {error}.") from error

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
        return self.plain or self.alpha is not None or self.family != "auto"

    def applied(self, schema: Schema) -> Schema:
        """Return a new schema as that of the model which these options ask for: fitted or plain."""
        if self.asks_for_plain and self.boost:
            raise InputError(
                "--boost adds trees to the fitted model, so it cannot go with --plain, --alpha or --family."
            )
        return schema if self.asks_for_plain else replace(schema.for_fitting(self.tokens), boosted=self.boost)

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.format, self.separator, self.header, self.encoding, self.decimal, self.sheet)

    @property
    def words(self) -> Words | None:
        """How text is to become terms, or None unless an option speaks of text."""
        given = {own.name: value for own in fields(Words) if (value := getattr(self, own.name, None))}
        return Words(**given) if given else None

    @property
    def missing_numbers(self) -> tuple[str, ...]:
        return ALWAYS_MISSING + MISSING_NUMBERS if self.missing is None else self.missing

    @property
    def names(self) -> list[str]:
        """The columns that the options speak of."""
        roles = (self.target, self.weight, self.fold, self.group, self.time)
        return [name for name in (*roles, *(name for name, _ in self.columns)) if name]

    @property
    def splitting(self) -> dict[str, str]:
        """The columns that --group and --time name, by flag."""
        return {flag: name for flag, name in zip(SPLITTING_NOTES, (self.group, self.time), strict=True) if name}


_FIELDS: tuple[Field[Any], ...] = fields(Options)
_DEFAULTS = {own.name: own.default for own in _FIELDS}
OPTIONS: dict[str, Option] = {own.name: own.metadata["option"] for own in _FIELDS}

"""Flags as the values that the rest of the package takes, and detection as flags again."""

import shlex
from argparse import Namespace
from dataclasses import replace

from beam_nb.detect.choices import Choices
from beam_nb.detect.survey import Survey
from beam_nb.model.settings import Settings
from beam_nb.schema import Dialect, Words


def choices_of(options: Namespace) -> Choices:
    header = None if options.header is None else options.header == "yes"
    decimal = {"point": ".", "comma": ","}.get(options.decimal)
    missing = options.missing and tuple(word.strip() for words in options.missing for word in words.split(","))
    words = {
        name: value for name in ("tokens", "ngrams", "binary", "hash_bits") if (value := getattr(options, name, None))
    }
    return Choices(
        dialect=Dialect(options.format, options.separator, header, options.encoding, decimal, options.sheet),
        target=options.target,
        family=getattr(options, "family", None) or "auto",
        columns=tuple(getattr(options, "column", ())),
        weight=getattr(options, "weight", None),
        fold=getattr(options, "fold_column", None),
        words=Words(**words) if words else None,
        keep=tuple(name for names in getattr(options, "keep", ()) for name in names.split(",")),
        case=options.case,
        relabel=tuple(options.relabel),
        missing=missing,
    )


def settings_of(options: Namespace, settings: Settings) -> Settings:
    given = {name: getattr(options, name, None) for name in ("alpha", "prior", "min_count")}
    return replace(settings, **{name: value for name, value in given.items() if value is not None})


def detected(survey: Survey) -> str:
    """The flags that would say what detection found."""
    dialect, book = survey.schema.dialect, survey.schema.dialect.format == "xlsx"
    dialect = replace(dialect, format=None) if dialect.format in ("lines", "documents") else dialect
    dialect = replace(dialect, separator=None) if book or dialect.format == "arff" else dialect
    encodings = {layout.dialect.encoding for layout in survey.layouts.values()}
    sheets = {layout.dialect.sheet for layout in survey.layouts.values() if layout.container == "xlsx"}
    flags = {
        "--format": dialect.format,
        "--sheet": sheets.pop() if len(sheets) == 1 else None,
        "--separator": {"\t": "tab", " ": "space", "": "none", None: None}.get(dialect.separator, dialect.separator),
        "--header": {True: "yes", False: "no", None: None}[dialect.header],
        "--decimal": "comma" if dialect.decimal == "," else None,
        "--encoding": None if book or len(encodings) > 1 else dialect.encoding,
        "--target": survey.schema.named("target"),
    }
    return " ".join(f"{flag} {shlex.quote(value)}" for flag, value in flags.items() if value)

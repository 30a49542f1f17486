"""Flags as the values that the rest of the package takes, and detection as flags again."""

import shlex
from argparse import Namespace
from dataclasses import replace

from beam_nb.detect.choices import Choices
from beam_nb.detect.survey import Survey
from beam_nb.model.settings import Settings
from beam_nb.schema import Dialect


def choices_of(options: Namespace) -> Choices:
    header = None if options.header is None else options.header == "yes"
    decimal = {"point": ".", "comma": ","}.get(options.decimal)
    missing = options.missing and tuple(word.strip() for words in options.missing for word in words.split(","))
    return Choices(
        dialect=Dialect(options.format, options.separator, header, options.encoding, decimal),
        target=options.target,
        family=getattr(options, "family", None) or "auto",
        columns=tuple(getattr(options, "column", ())),
        case=options.case,
        relabel=tuple(options.relabel),
        missing=missing,
    )


def settings_of(options: Namespace, settings: Settings) -> Settings:
    given = {name: getattr(options, name) for name in ("alpha", "prior")}
    return replace(settings, **{name: value for name, value in given.items() if value is not None})


def detected(survey: Survey) -> str:
    """The flags that would say what detection found."""
    dialect = survey.schema.dialect
    flags = {
        "--format": dialect.format,
        "--separator": {"\t": "tab", " ": "space", "": "none", None: None}.get(dialect.separator, dialect.separator),
        "--header": {True: "yes", False: "no", None: None}[dialect.header],
        "--decimal": "comma" if dialect.decimal == "," else None,
        "--encoding": " or ".join(sorted({layout.dialect.encoding or "" for layout in survey.layouts.values()})),
        "--target": survey.schema.named("target"),
    }
    return " ".join(f"{flag} {shlex.quote(value)}" for flag, value in flags.items() if value and " or " not in value)

"""Flags as the values that the rest of the package takes, and detection as flags again."""

import shlex
from argparse import Namespace
from dataclasses import replace

from beam_nb.errors import InputError
from beam_nb.judge.goals import Goal
from beam_nb.options import OPTIONS, Options
from beam_nb.read.features.spelling import tidy
from beam_nb.read.files.preview.survey import Survey
from beam_nb.read.frames.frame import ITEM


def options_of(arguments: Namespace) -> Options:
    return Options.of(**{name: getattr(arguments, name, None) for name in OPTIONS})


def goal_of(arguments: Namespace) -> Goal | None:
    """Return what --recall or --precision asks for."""
    for measure in ("recall", "precision"):
        if given := getattr(arguments, measure):
            if arguments.threshold:
                raise InputError(f"--{measure} finds the threshold, so it cannot go with --threshold.")
            return Goal(measure, given[0] and tidy(given[0]), given[1])
    return None


def detected(survey: Survey) -> str:
    """The flags that would say what detection found."""
    dialect, book = survey.schema.dialect, survey.schema.dialect.format == "xlsx"
    dialect = replace(dialect, format=None) if dialect.format in ("lines", "documents") else dialect
    dialect = replace(dialect, separator=None) if book or dialect.format == "arff" else dialect
    encodings = {layout.dialect.encoding for layout in survey.layouts.values()}
    sheets = {layout.dialect.sheet for layout in survey.layouts.values() if layout.container == "xlsx"}
    orders = {column.date_order for column in survey.schema.columns if column.date_order}
    flags = {
        "--format": dialect.format,
        "--sheet": sheets.pop() if len(sheets) == 1 else None,
        "--separator": {"\t": "tab", " ": "space", "": "none", None: None}.get(dialect.separator, dialect.separator),
        "--header": {True: "yes", False: "no", None: None}[dialect.header],
        "--decimal": "comma" if dialect.decimal == "," else None,
        "--date-order": orders.pop() if len(orders) == 1 else None,
        "--encoding": None if book or len(encodings) > 1 else dialect.encoding,
        "--target": survey.schema.named("target"),
        "--target-separator": None if survey.schema.label_separator == ITEM else survey.schema.label_separator,
    }
    return " ".join(f"{flag} {shlex.quote(value)}" for flag, value in flags.items() if value)

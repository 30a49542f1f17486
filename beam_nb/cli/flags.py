"""Converts parsed flags to the values that the rest of the package takes, and what was detected back to flags."""

import shlex
from argparse import Namespace

from beam_nb.judge.goals import Goal
from beam_nb.options import OPTIONS, QUOTE_ALIASES, Options
from beam_nb.read.files.preview.survey import Survey
from beam_nb.read.frames.frame import ITEM

_NAME_OF_SEPARATOR: dict[str | None, str] = {"\t": "tab", " ": "space", "": "none"}
_NAME_OF_QUOTE: dict[str | None, str] = {mark: name for name, mark in QUOTE_ALIASES.items()}


def options_of(arguments: Namespace) -> Options:
    return Options.of(**{name: getattr(arguments, name, None) for name in OPTIONS})


def goal_of(arguments: Namespace) -> Goal | None:
    """Return what --recall or --precision asks for."""
    for measure in ("recall", "precision"):
        if flag_value := getattr(arguments, measure):
            label, minimum = flag_value
            return Goal.of(measure, label, minimum, has_threshold=bool(arguments.threshold))
    return None


def flags_of_survey(survey: Survey) -> str:
    """Write what detection found as the flags that would say the same. A value on which the files differ is omitted."""
    schema = survey.schema
    dialect = schema.dialect
    layouts = survey.layouts.values()
    is_workbook = dialect.format == "xlsx"
    separator = None if is_workbook or dialect.format == "arff" else dialect.separator
    encodings = {layout.dialect.encoding for layout in layouts}
    quotes = {layout.dialect.quote for layout in layouts if layout.dialect.format == "csv"}
    quote = quotes.pop() if len(quotes) == 1 else None
    sheets = {layout.dialect.sheet for layout in layouts if layout.container == "xlsx"}
    date_orders = {column.date_order for column in schema.columns if column.date_order}
    flags = {
        "--format": None if dialect.format in ("lines", "documents") else dialect.format,
        "--sheet": sheets.pop() if len(sheets) == 1 else None,
        "--separator": _NAME_OF_SEPARATOR.get(separator, separator),
        "--quote": _NAME_OF_QUOTE.get(quote, quote),
        "--header": {True: "yes", False: "no", None: None}[dialect.header],
        "--decimal": "comma" if dialect.decimal == "," else None,
        "--date-order": date_orders.pop() if len(date_orders) == 1 else None,
        "--encoding": None if is_workbook or len(encodings) > 1 else dialect.encoding,
        "--target": schema.name_of_role("target"),
        "--target-separator": None if schema.label_separator == ITEM else schema.label_separator,
    }
    return " ".join(f"{flag} {shlex.quote(value)}" for flag, value in flags.items() if value)

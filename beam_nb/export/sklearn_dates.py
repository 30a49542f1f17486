"""Pipeline steps that read a date column, typed or as text, and name its weekday, hour or month."""

import re
from collections.abc import Callable
from functools import partial
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

from beam_nb.export.written_dates import FIELDS, MONTHS, SPACES, ZEROS, ZONE_NAMES, date_reading, rest_of
from beam_nb.schema import DATE_PARTS, DAYS, Column, Schema

_UNITS: dict[str, Any] = {"weekday": "D", "hour": "h", "month": "M"}
_MONDAY = "1970-01-05"  # in January, so that every part counts from its first value
_NULL = r"^(?:NoneType:None|\w+Scalar:None|NAType:<NA>|(?:float\d*|DoubleScalar):nan)$"


def _sub(pattern: str, replacement: str) -> Callable[[str], str]:
    return partial(re.compile(pattern, re.MULTILINE).sub, replacement)


def _lines(name: str) -> list[Callable[[Any], Any]]:
    """Return functions that make one text of a column, with a line for each cell, since that is faster to rewrite.

    The column is iterated over, because its conversion to NumPy would turn a local time into UTC.
    """
    cells: list[Any] = ["{0.__class__.__name__}:{0!s}".format, methodcaller("replace", "\n", " ")]
    joining: list[Any] = [itemgetter(name), *(partial(map, function) for function in cells), "\n".join]
    spaces = SPACES.replace("\n", "")
    tidying: list[Any] = [
        _sub(_NULL, ""),
        _sub(f"[{spaces}]", " "),
        _sub(r"^\w+: *| +$", ""),
        *(_sub(*step) for step in ZONE_NAMES),
        str.lower,
    ]
    return [*joining, *tidying]


def _iso_hours(schema: Schema, column: Column, part: str) -> list[Callable[[str], str]]:
    """Return functions that rewrite each line as 2025-12-31T15, as nothing for a gap, or as advice if it is no date."""
    reading = date_reading(schema, column)
    swaps = {f"|{name}|": f"|{number:02}|" for number, name in enumerate(MONTHS, 1)}
    swaps |= {f"|{hour:02}a|": f"|{hour % 12:02}|" for hour in range(13)}
    swaps |= {f"|{hour:02}p|": f"|{hour % 12 + 12}|" for hour in range(24)}
    markers = [f"={own.year:04}|{own:%m|%d|%H}|{rest_of(own)}" for own in reading.markers]
    markers = [marker.replace("|", r"\|").replace(".", "[.,]") for marker in markers]
    return [
        _sub(f"^(?:{'|'.join(map(re.escape, reading.gaps))})$", ""),
        *(_sub(*step) for step in reading.steps),
        _sub(f"^(?!{FIELDS}$)(?=.)", reading.advice.replace("\\", r"\\")),
        _sub(r"^=[^|\n]*\|[^|\n]*\|[^|\n]*$", "" if part == "hour" and column.timed else r"\g<0>|0|"),
        _sub(r"\|(?=[0-9][ap]?\|)", "|0"),
        *(methodcaller("replace", old, new) for old, new in swaps.items()),
        *(_sub(f"^{marker}[{ZEROS}]*$", "") for marker in markers),
        _sub(r"^=\|\|\|([0-9]+)\|.*", rf"{_MONDAY}T\1" if part == "hour" else ""),
        _sub(r"^=([0-9]+)\|([0-9]+)\|([0-9]+)\|([0-9]+)\|.*", r"\1-\2-\3T\4"),
    ]


def _whole_hours(schema: Schema, name: str, part: str) -> list[Any]:
    """Return functions from a table to one of its date columns as datetime64[h]."""
    column = next(column for column in schema.columns if column.name == name)
    if column.epoch_units:
        counts = [_sub("^$", "nan"), methodcaller("split", "\n"), partial(np.array, dtype=float)]
        return [
            *_lines(name),
            *counts,
            methodcaller("__floordiv__", 3600 * column.epoch_units),
            methodcaller("astype", "M8[h]"),
        ]
    return [
        *_lines(name),
        *_iso_hours(schema, column, part),
        methodcaller("split", "\n"),
        partial(np.array, dtype="M8[h]"),
    ]


def days_between(schema: Schema, derived: Column) -> list[Any]:
    """Return steps from a table to a matrix of one column, which holds a number of days, or NaN."""
    unit: Any
    unit, steps_a_day = ("h", 24) if schema.counts_hours(derived) else ("D", 1)
    counting = [
        methodcaller("astype", f"M8[{unit}]"),
        methodcaller("__sub__", np.datetime64(0, unit)),
        methodcaller("__truediv__", np.timedelta64(1, unit)),
        methodcaller("reshape", -1, 1),
    ]
    names = [name for name in (derived.source, derived.since) if name]
    counts = [
        make_pipeline(*map(FunctionTransformer, [*_whole_hours(schema, name, DAYS), *counting])) for name in names
    ]
    difference = [methodcaller("dot", np.array([[1], [-1]])[: len(names)]), methodcaller("__truediv__", steps_a_day)]
    return [make_union(*counts), *map(FunctionTransformer, difference)]


def date_part(schema: Schema, derived: Column) -> list[FunctionTransformer]:
    """Return steps from a table to a matrix of one column, which holds the part's values and empty texts for gaps."""
    unit, values, reading = (
        _UNITS[derived.part],
        DATE_PARTS[derived.part],
        _whole_hours(schema, derived.source, derived.part),
    )
    places = [
        methodcaller("astype", f"M8[{unit}]"),
        methodcaller("__sub__", np.datetime64(_MONDAY, unit)),
        methodcaller("__truediv__", np.timedelta64(1, unit)),
        methodcaller("__mod__", len(values)),
        partial(np.nan_to_num, nan=len(values)),
        methodcaller("astype", int),
    ]
    names = [partial(np.take, np.array([*values, ""], object)), methodcaller("reshape", -1, 1)]
    return list(map(FunctionTransformer, [*reading, *places, *names]))

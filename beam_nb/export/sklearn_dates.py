"""Pipeline steps that read a date column, typed or as text, and name its weekday, hour or month."""

import re
from collections.abc import Callable
from functools import partial
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
from sklearn.preprocessing import FunctionTransformer

from beam_nb.export.written_dates import FIELDS, MONTHS, SPACES, ZEROS, ZONE_NAMES, date_reading, rest_of
from beam_nb.schema import DATE_PARTS, Column, Schema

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


def date_part(schema: Schema, derived: Column) -> list[FunctionTransformer]:
    """Return steps from a table to a matrix of one column, which holds the part's values and empty texts for gaps."""
    column = next(own for own in schema.columns if own.name == derived.source)
    unit, values = _UNITS[derived.part], DATE_PARTS[derived.part]
    reading: list[Any] = _lines(column.name)
    if column.epoch_units:
        reading += [_sub("^$", "nan"), methodcaller("split", "\n"), partial(np.array, dtype=float)]
        reading += [methodcaller("__floordiv__", 3600 * column.epoch_units), methodcaller("astype", "M8[h]")]
    else:
        reading += [
            *_iso_hours(schema, column, derived.part),
            methodcaller("split", "\n"),
            partial(np.array, dtype="M8[h]"),
        ]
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

"""Checks that all the sampled files write day and month in the order in which they will be read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from beam_nb.errors import InputError, printable, quoted
from beam_nb.read.detect.dates import shown_order
from beam_nb.read.frames.dates import Dates, DateStyle
from beam_nb.read.frames.frame import Frame
from beam_nb.schema import Schema

_FIRST = {"dmy": "day", "mdy": "month"}


def sampled_dates(frames: Sequence[Frame], name: str, style: DateStyle) -> Dates:
    """Read one column of some frames as dates."""
    parts = [style.read_texts([])]
    for frame in frames:
        if found := frame.find(name):
            parts.append(Dates(*(array[frame.good()] for array in found[0].dates(found[1], style))))
    return Dates(*map(np.concatenate, zip(*parts, strict=True)))


def common_order(samples: Mapping[str, Sequence[Frame]], name: str, order: str) -> str:
    """Return the `order`, or without one that which the files show. Refuse a file that shows another."""
    for path, frames in samples.items() if order != "ymd" else ():
        shown = shown_order(sampled_dates(frames, name, DateStyle()))
        if shown and order and shown != order:
            raise InputError(
                f"{printable(path)}: the dates in column {quoted(name)} have the {_FIRST[shown]} first, where the "
                f"{_FIRST[order]} was expected. Give --date-order {shown}, and read files of the other order apart."
            )
        order = order or shown
    return order


def with_date_orders(schema: Schema, samples: Mapping[str, Sequence[Frame]]) -> Schema:
    """Return the schema in which each date column whose day is used has the files' order. `samples` go by path."""
    columns = [
        replace(column, date_order=common_order(samples, column.name, column.date_order))
        if schema.uses_day_of(column)
        else column
        for column in schema.columns
    ]
    return replace(schema, columns=tuple(columns))

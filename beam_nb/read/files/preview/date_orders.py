"""Checks that all the previewed files write day and month in the order in which they will be read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from beam_nb.errors import InputError, printable, quoted
from beam_nb.read.detect.dates import evident_order
from beam_nb.read.frames.dates import Dates, DateStyle
from beam_nb.read.frames.frame import Frame
from beam_nb.schema import Schema

FramesByPath = Mapping[str, Sequence[Frame]]  # the preview of each file

_FIRST_FIELD = {"dmy": "day", "mdy": "month"}


def read_column_as_dates(frames: Sequence[Frame], name: str) -> Dates:
    """Read one column as dates of no given order, in the good rows of the frames that have it."""
    style = DateStyle()
    dates_by_frame = [style.read_texts([])]  # so that there are arrays to join, even if no frame has the column
    for frame in frames:
        if location := frame.find(name):
            source, index = location
            is_good = frame.good()
            dates_by_frame.append(Dates(*(array[is_good] for array in source.dates(index, style))))
    return Dates(*(np.concatenate(arrays) for arrays in zip(*dates_by_frame, strict=True)))


def common_date_order(frames_by_path: FramesByPath, name: str, order: str) -> str:
    """Return `order` or, if it is "", the order that a column shows in the files. Refuse a file that shows another."""
    if order == "ymd":
        return order
    for path, frames in frames_by_path.items():
        file_order = evident_order(read_column_as_dates(frames, name))
        if file_order and order and file_order != order:
            raise InputError(
                f"{printable(path)}: the dates in column {quoted(name)} have the {_FIRST_FIELD[file_order]} first, "
                f"where the {_FIRST_FIELD[order]} was expected. Give --date-order {file_order}, and read files of the "
                "other order apart."
            )
        order = order or file_order
    return order


def with_date_orders(schema: Schema, frames_by_path: FramesByPath) -> Schema:
    """Return the schema in which each date column whose day is used has the files' common order."""
    columns = [
        replace(column, date_order=common_date_order(frames_by_path, column.name, column.date_order))
        if schema.uses_day_of(column)
        else column
        for column in schema.columns
    ]
    return replace(schema, columns=tuple(columns))

"""Reads the column of `evaluate --by`, whose values split an evaluation into segments."""

import numpy as np

from beam_nb.errors import InputError, quoted, quoted_list
from beam_nb.read.features.dates import order_faults
from beam_nb.read.features.labels import LabelReader
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.frames._dates import DAY, EITHER, EPOCH
from beam_nb.read.frames.dates import DateStyle
from beam_nb.read.frames.frame import Frame, NumberStyle, Source
from beam_nb.schema import Schema

_MAX_SEGMENTS = 1000
_DATE_PROBE_ROWS = 200  # the first rows, by which a column that is no feature is recognised as dates


class SegmentReader:
    """Numbers segments as they come, for one thread. A date's segment is its month, and missing values have 0."""

    def __init__(self, name: str, schema: Schema, date_order: str | None) -> None:
        self.names: list[str | None] = [None]  # only ever grows
        self._column_name = name
        column = next((column for column in schema.columns if schema.key(column.name) == schema.key(name)), None)
        self._is_date = bool(column and column.kind == "date")
        self._may_be_date = not column or column.kind in ("ignored", "id", "category")
        self._style = DateStyle.of(column, schema) if column and self._is_date else DateStyle(date_order or "")
        self._values = LabelReader(Spelling(schema).category)
        self._segment_of_value = np.zeros(0, np.int32)
        self._segment_of_name: dict[str | None, int] = {None: 0}

    def _segment(self, name: str) -> int:
        if name not in self._segment_of_name:
            self._segment_of_name[name] = len(self.names)
            self.names.append(name)
        if len(self.names) > _MAX_SEGMENTS:
            raise InputError(
                f"--by: column {quoted(self._column_name)} has more than {_MAX_SEGMENTS:,} values, which is the limit."
            )
        return self._segment_of_name[name]

    def _looks_like_dates(self, source: Source, index: int) -> bool:
        texts = [source.text(row, index) for row in range(min(source.rows, _DATE_PROBE_ROWS))]
        dates = self._style.read_texts(texts)
        is_number = ~np.isnan(NumberStyle(".", ()).values(texts))
        return bool((dates.having(DAY | EITHER) & ~dates.having(EPOCH) & ~is_number).any())

    def _read_months(self, source: Source, index: int) -> np.ndarray:
        dates = source.dates(index, self._style)
        for _, reason in order_faults(dates, source, index, self._column_name):
            raise InputError(f"--by: {reason}")
        has_day = dates.having(DAY)
        months, month_of_row = np.unique(dates.moments.view("M8[us]").astype("M8[M]")[has_day], return_inverse=True)
        segments = np.zeros(len(has_day), np.int32)
        segments[has_day] = np.array([self._segment(str(month)) for month in months], np.int32)[month_of_row]
        return segments

    def _read_categories(self, source: Source, index: int) -> np.ndarray:
        values = self._values.read(source, index)
        new_segments = [self._segment(name) for name in self._values.names[len(self._segment_of_value) :]]
        self._segment_of_value = np.append(self._segment_of_value, np.array(new_segments, np.int32))
        return np.append(self._segment_of_value, np.int32(0))[values]  # a missing value is -1, and takes the last

    def read(self, frame: Frame) -> np.ndarray:
        """Return each row's position in `names`."""
        location = frame.find(self._column_name)
        if not location:
            present = quoted_list(name for name, _, _ in frame.columns())
            raise InputError(f"--by: there is no column {quoted(self._column_name)}. The columns are {present}.")
        if self._may_be_date and len(self.names) == 1:  # no value has been seen yet
            self._is_date |= self._looks_like_dates(*location)
        return self._read_months(*location) if self._is_date else self._read_categories(*location)

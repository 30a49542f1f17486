"""Numbers the values of the column that an evaluation is broken down by."""

import numpy as np

from beam_nb.errors import InputError, quoted, quoted_list
from beam_nb.read.features.dates import order_faults
from beam_nb.read.features.labels import Labels
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.frames._dates import DAY, EITHER, EPOCH
from beam_nb.read.frames.dates import DateStyle
from beam_nb.read.frames.frame import Frame, NumberStyle, Source, TextColumns
from beam_nb.schema import Schema

MOST_VALUES = 1000


class SegmentReader:
    """A date goes by its month, and a gap is None. Only one thread may use it."""

    def __init__(self, name: str, schema: Schema, date_order: str | None) -> None:
        self._name, self._spelling = name, Spelling(schema)
        column = next((column for column in schema.columns if schema.key(column.name) == schema.key(name)), None)
        self._is_date = bool(column and column.kind == "date")
        self._may_be_date = not column or column.kind in ("ignored", "id", "category")
        self._style = DateStyle.of(column, schema) if column and self._is_date else DateStyle(date_order or "")
        self._values = Labels(self._spelling.category)
        self._place_of_value = np.zeros(0, np.int32)
        self._places: dict[str | None, int] = {None: 0}
        self.names: list[str | None] = [None]  # only ever grows

    def _place(self, name: str) -> int:
        if name not in self._places:
            self._places[name] = len(self.names)
            self.names.append(name)
        if len(self.names) > MOST_VALUES:
            raise InputError(
                f"--by: column {quoted(self._name)} has more than {MOST_VALUES:,} values, which is the limit."
            )
        return self._places[name]

    def _looks_like_dates(self, source: Source, index: int) -> bool:
        first = TextColumns.of([source.text(row, index) for row in range(min(source.rows, 200))])
        dates = first.dates(0, self._style)
        is_number = ~np.isnan(NumberStyle(".", ()).values([first.text(row, 0) for row in range(first.rows)]))
        return bool((dates.having(DAY | EITHER) & ~dates.having(EPOCH) & ~is_number).any())

    def read(self, frame: Frame) -> np.ndarray:
        """Return each row's place in `names`."""
        if not (found := frame.find(self._name)):
            present = quoted_list(name for name, _, _ in frame.columns())
            raise InputError(f"--by: there is no column {quoted(self._name)}. The columns are {present}.")
        self._is_date |= self._may_be_date and len(self.names) == 1 and self._looks_like_dates(*found)
        if self._is_date:
            dates = found[0].dates(found[1], self._style)
            for _, reason in order_faults(dates, *found, self._name):
                raise InputError(f"--by: {reason}")
            months, places = np.unique(
                dates.moments.view("M8[us]").astype("M8[M]")[dates.having(DAY)], return_inverse=True
            )
            result = np.zeros(frame.rows, np.int32)
            result[dates.having(DAY)] = np.array([self._place(str(month)) for month in months], np.int32)[places]
            return result
        values = self._values.read(*found)
        new = [self._place(name) for name in self._values.names[len(self._place_of_value) :]]
        self._place_of_value = np.append(self._place_of_value, np.array(new, np.int32))
        return np.append(self._place_of_value, np.int32(0))[values]

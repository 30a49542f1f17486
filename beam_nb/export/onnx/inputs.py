"""The inputs of an ONNX graph, and the nodes that turn them into the numbers and codes that the terms read."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from beam_nb.export.onnx.categories import match_categories
from beam_nb.export.onnx.graph import OnnxGraph
from beam_nb.export.spellings import finite_gap_values, look_up_codes
from beam_nb.schema import DATE_PARTS, Column
from beam_nb.score.axes import Bins
from beam_nb.score.index import Tokens
from beam_nb.score.model import AdditiveModel

LABEL_OUTPUT = "label"
PROBABILITIES_OUTPUT = "probabilities"

_TENSOR_TYPES = {
    "number": TensorProto.DOUBLE,
    "sparse": TensorProto.DOUBLE,
    "category": TensorProto.STRING,
    "date": TensorProto.INT64,  # seconds since 1970
}
_MISSING_DATE = np.iinfo(np.int64).min  # NumPy's NaT
_SECONDS_PER_HOUR = 3600
_SECONDS_PER_DAY = 86_400
_DAYS_PER_CALENDAR_CYCLE = 146_097  # the Gregorian calendar repeats after 400 years


def input_name(column: Column) -> str:
    """Return the name of a column's input, which must differ from those of the outputs."""
    return f"input_{column.name}" if column.name in (LABEL_OUTPUT, PROBABILITIES_OUTPUT) else column.name


class OnnxInputs:
    """The values that the terms read. Each is cached, so that the graph computes it once."""

    def __init__(self, model: AdditiveModel) -> None:
        self.model = model
        self._schema = model.schema
        self._columns = {column.name: column for column in model.schema.feature_inputs}
        self.graph = OnnxGraph([input_name(column) for column in self._columns.values()])
        self._first_feature: dict[str, int] = {}  # by column name
        for number, feature in enumerate(model.schema.features):
            self._first_feature.setdefault(feature.column.name, number)
        self.codes = cache(self._read_codes)
        self._number_matrix = cache(self._read_number_matrix)
        self._date = cache(self._read_date)

    def declarations(self) -> list[Any]:
        """Declare an input for each column. A list has a column for each item, and a LIBSVM vector one for each id."""
        declarations = []
        for column in self._columns.values():
            width = len(self.model.id_range) if column.pairs else column.width
            shape: list[str | int] = ["rows", width] if width else ["rows"]
            declarations.append(helper.make_tensor_value_info(input_name(column), _TENSOR_TYPES[column.kind], shape))
        return declarations

    def _read_date(self, name: str) -> tuple[str, str]:
        """Return a date's seconds since 1970, with 0 for a gap, and a mask of the gaps."""
        seconds = input_name(self._columns[name])
        is_gap = self.graph("Equal", seconds, _MISSING_DATE)
        return self.graph("Where", is_gap, 0, seconds), is_gap

    def _steps_since_1970(self, name: str, seconds_per_step: int) -> str:
        """Return a date as whole hours or days, with NaN for a gap."""
        graph = self.graph
        seconds, is_gap = self._date(name)
        return graph("Where", is_gap, np.nan, graph.to_double(graph.floor_divide(seconds, seconds_per_step)))

    def _days_between(self, column: Column) -> str:
        seconds_per_step = _SECONDS_PER_HOUR if self._schema.counts_hours(column) else _SECONDS_PER_DAY
        steps = self._steps_since_1970(column.source, seconds_per_step)
        if column.since:
            steps = self.graph("Sub", steps, self._steps_since_1970(column.since, seconds_per_step))
        return self.graph("Div", steps, float(_SECONDS_PER_DAY // seconds_per_step))

    def _read_number_matrix(self, column: Column) -> str:
        """Return all of a number column's features, in the shape (n_rows, n_features), with NaN for a gap."""
        graph = self.graph
        if column.part:
            return graph.add_axis(self._days_between(column))
        matrix = input_name(column) if column.width else graph.add_axis(input_name(column))
        if column.pairs:  # the first feature is the id 0, which the input leaves out
            matrix = graph("Pad", graph.zero_nans(matrix), [0, 1, 0, 0])
        for gap_value in finite_gap_values(self.model):
            matrix = graph("Where", graph("Equal", matrix, gap_value), np.nan, matrix)
        return matrix

    def numbers(self, features: Sequence[int]) -> str:
        """Return some number features, in the shape (n_rows, len(features))."""
        matrices = []
        for column, column_features in groupby(features, lambda feature: self._schema.features[feature].column):
            matrix = self._number_matrix(column)
            if column.width:
                positions = np.array(list(column_features), np.int64) - self._first_feature[column.name]
                matrix = self.graph("Gather", matrix, positions, axis=1)
            matrices.append(matrix)
        return matrices[0] if len(matrices) == 1 else self.graph("Concat", *matrices, axis=1)

    def _date_part(self, column: Column) -> str:
        """Return the position of a weekday, hour or month in DATE_PARTS, or for a gap the position after the last."""
        graph = self.graph
        seconds, is_gap = self._date(column.source)
        if column.part == "hour":
            position = graph("Mod", graph.floor_divide(seconds, _SECONDS_PER_HOUR), 24)
        elif column.part == "weekday":
            days = graph.floor_divide(seconds, _SECONDS_PER_DAY)
            position = graph("Mod", graph("Add", days, 3), 7)  # 1970 began on a Thursday
        else:
            month_of_day = np.arange(_DAYS_PER_CALENDAR_CYCLE).astype("M8[D]").astype("M8[M]").view(np.int64) % 12
            day_of_cycle = graph("Mod", graph.floor_divide(seconds, _SECONDS_PER_DAY), _DAYS_PER_CALENDAR_CYCLE)
            position = graph.to_int64(graph("Gather", month_of_day.astype(np.uint8), day_of_cycle))
        return graph("Where", is_gap, len(DATE_PARTS[column.part]), position)

    def _bin_codes(self, bins: Bins) -> str:
        """Count the cuts below each number. NaN is above none, and gets the last code."""
        graph = self.graph
        numbers = self.numbers([bins.feature])
        is_above = graph("Greater", numbers, np.append(bins.cuts, np.inf))
        gap_codes = graph("Mul", graph.to_int64(graph("IsNaN", numbers)), len(bins) - 1)
        n_cuts_below = graph("ReduceSum", graph.to_int64(is_above), [1])
        return graph("Reshape", graph("Add", n_cuts_below, gap_codes), [-1])

    def _category_codes(self, tokens: Tokens) -> str:
        graph = self.graph
        column = self._schema.features[tokens.feature].column
        if column.part:
            codes = look_up_codes(self.model, tokens, [*DATE_PARTS[column.part], ""])
            return graph("Gather", codes, self._date_part(column))
        strings = input_name(column)
        if column.width:
            strings = graph("Gather", strings, tokens.feature - self._first_feature[column.name], axis=1)
        return match_categories(graph, self.model, tokens, strings)

    def _read_codes(self, column: Bins | Tokens) -> str:
        """Return the code of each row's bin or category, in the shape (n_rows,)."""
        return self._bin_codes(column) if isinstance(column, Bins) else self._category_codes(column)

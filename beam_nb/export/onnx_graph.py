"""Builds an ONNX graph, and the values that its terms read from the typed inputs."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from beam_nb.export.spellings import finite_markers, spellings_of
from beam_nb.read.features.token_list import TokenList
from beam_nb.schema import DATE_PARTS, Column
from beam_nb.score.axes import Bins
from beam_nb.score.index import Tokens
from beam_nb.score.model import AdditiveModel

OUTPUTS = "label", "probabilities"
_NO_DATE = np.iinfo(np.int64).min
_BOOLEANS = ("true", "false", "True", "False", "TRUE", "FALSE")  # a typed column has no spelling of its own
_HOUR, _DAY = 3600, 86400
_TYPES = {
    "number": TensorProto.DOUBLE,
    "sparse": TensorProto.DOUBLE,
    "category": TensorProto.STRING,
    "date": TensorProto.INT64,
}


class Graph:
    """A value is the name of a tensor. Wherever one is taken, a number or an array becomes a constant."""

    def __init__(self, taken: Sequence[str]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._prefix = "nb/"
        while any(name.startswith(self._prefix) for name in taken):
            self._prefix += "/"

    def _named(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"{self._prefix}c{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        output = output or f"{self._prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, list(map(self._named, inputs)), [output], **attributes))
        return output

    def doubles(self, value: str) -> str:
        return self("Cast", value, to=TensorProto.DOUBLE)

    def integers(self, value: str) -> str:
        return self("Cast", value, to=TensorProto.INT64)

    def column(self, value: str) -> str:
        return self("Unsqueeze", value, [1])

    def floored(self, value: str, step: int) -> str:
        """Divide whole numbers, rounding down."""
        return self("Div", self("Sub", value, self("Mod", value, step)), step)


def input_name(column: Column) -> str:
    return f"input_{column.name}" if column.name in OUTPUTS else column.name


class Inputs:
    """The values that the terms read, by feature. Each is worked out once."""

    def __init__(self, model: AdditiveModel) -> None:
        self.model, self._schema = model, model.schema
        self._columns = {column.name: column for column in model.schema.feature_inputs}
        self.graph = Graph(list(map(input_name, self._columns.values())))
        self._firsts: dict[str, int] = {}
        for number, feature in enumerate(model.schema.features):
            self._firsts.setdefault(feature.column.name, number)
        self.cells, self._whole, self._seconds = cache(self._cells), cache(self._whole_column), cache(self._date)

    def declared(self) -> list[Any]:
        """A list has a column for each value, and a vector one for each id in the model's range."""
        widths = {name: len(self.model.id_range) if one.pairs else one.width for name, one in self._columns.items()}
        return [
            helper.make_tensor_value_info(
                input_name(column), _TYPES[column.kind], ["rows", *filter(None, [widths[name]])]
            )
            for name, column in self._columns.items()
        ]

    def _date(self, name: str) -> tuple[str, str]:
        """Return a date's seconds, with 0 for a gap, and marks on the gaps."""
        seconds = input_name(self._columns[name])
        is_gap = self.graph("Equal", seconds, _NO_DATE)
        return self.graph("Where", is_gap, 0, seconds), is_gap

    def _days(self, column: Column) -> str:
        graph, step = self.graph, _HOUR if self._schema.counts_hours(column) else _DAY
        ends = [
            graph("Where", is_gap, np.nan, graph.doubles(graph.floored(seconds, step)))
            for seconds, is_gap in map(self._seconds, filter(None, [column.source, column.since]))
        ]
        return graph("Div", graph("Sub", *ends) if column.since else ends[0], float(_DAY // step))

    def _whole_column(self, column: Column) -> str:
        """Return a number column as row by feature."""
        graph = self.graph
        if column.part:
            return graph.column(self._days(column))
        table = input_name(column) if column.width else graph.column(input_name(column))
        if column.pairs:  # whose id 0 no matrix has
            table = graph("Pad", graph("Where", graph("IsNaN", table), 0.0, table), [0, 1, 0, 0])
        for marker in finite_markers(self.model):
            table = graph("Where", graph("Equal", table, marker), np.nan, table)
        return table

    def numbers(self, features: Sequence[int]) -> str:
        """Return some number features as row by feature."""
        pieces = []
        for column, run in groupby(features, lambda feature: self._schema.features[feature].column):
            places = np.array(list(run), np.int64) - self._firsts[column.name]
            pieces.append(
                self.graph("Gather", self._whole(column), places, axis=1) if column.width else self._whole(column)
            )
        return pieces[0] if len(pieces) == 1 else self.graph("Concat", *pieces, axis=1)

    def _token_cells(self, tokens: Tokens, texts: Sequence[str]) -> np.ndarray:
        numbers = self.model.index.find(TokenList.of([text.encode() for text in texts], tokens.feature)).astype(
            np.int64
        )
        return np.where(numbers < 0, len(tokens), numbers - self.model.index.firsts[tokens.feature])

    def _part(self, column: Column) -> str:
        """Return the place of a date's part among its values, or for a gap the place after them."""
        graph, (seconds, is_gap) = self.graph, self._seconds(column.source)
        if column.part == "hour":
            place = graph("Mod", graph.floored(seconds, _HOUR), 24)
        elif column.part == "weekday":
            place = graph("Mod", graph("Add", graph.floored(seconds, _DAY), 3), 7)
        else:  # the calendar repeats after 400 years
            cycle = np.arange(146_097).astype("M8[D]").astype("M8[M]").view(np.int64) % 12
            place = graph.integers(
                graph("Gather", cycle.astype(np.uint8), graph("Mod", graph.floored(seconds, _DAY), len(cycle)))
            )
        return graph("Where", is_gap, len(DATE_PARTS[column.part]), place)

    def _cells(self, column: Bins | Tokens) -> str:
        """Return each row's own cell of a number or a category."""
        graph, source = self.graph, self._schema.features[column.feature].column
        if isinstance(column, Bins):
            values = self.numbers([column.feature])
            above = graph("Greater", values, np.append(column.cuts, np.inf))
            gaps = graph("Mul", graph.integers(graph("IsNaN", values)), len(column) - 1)
            return graph("Reshape", graph("Add", graph("ReduceSum", graph.integers(above), [1]), gaps), [-1])
        if source.part:
            return graph("Gather", self._token_cells(column, [*DATE_PARTS[source.part], ""]), self._part(source))
        strings = input_name(source)
        if source.width:
            strings = graph("Gather", strings, column.feature - self._firsts[source.name], axis=1)
        texts = sorted(
            {"", *_BOOLEANS, *self._schema.missing_categories, *column.variants, *spellings_of(self.model, column)}
        )
        cells = self._token_cells(column, texts).tolist()
        return graph(
            "LabelEncoder",
            strings,
            domain="ai.onnx.ml",
            keys_strings=texts,
            values_int64s=cells,
            default_int64=len(column),
        )

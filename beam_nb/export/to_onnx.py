"""The model as an ONNX graph of standard operators, in double precision."""

import json
from functools import singledispatch
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from beam_nb import __version__
from beam_nb.errors import InputError, quoted
from beam_nb.export.onnx_graph import OUTPUTS, Graph, Inputs, input_name
from beam_nb.export.parts import check_not_empty, column_of, intercept, parts_of, refusal
from beam_nb.export.rule import Rule
from beam_nb.families import family_named
from beam_nb.read import storage
from beam_nb.score.forest import LEAVES, Forest
from beam_nb.score.kernels._score import LINEAR, SQUARE
from beam_nb.score.links import Sigmoid
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel
from beam_nb.score.numeric import Numeric
from beam_nb.score.term import Term
from beam_nb.score.tokens import TokenTerm

_TARGET = "ONNX"
_OPERATOR_SETS = {"": 17, "ai.onnx.ml": 2}
_IR_VERSION = 8


@singledispatch
def scores_of(term: Term, inputs: Inputs) -> str:
    """Return what a term adds, as row by class. Each kind of term registers its own."""
    raise refusal(inputs.model, term, _TARGET, f"it is {term.form}.")


@scores_of.register
def _(term: Lookup, inputs: Inputs) -> str:
    graph, cells = inputs.graph, [inputs.cells(axis.column) for axis in term.axes]
    if len(cells) > 1:
        first, second = (axis.cells.astype(np.int64) for axis in term.axes)
        cells = [graph("Add", graph("Gather", first * len(term.axes[1]), cells[0]), graph("Gather", second, cells[1]))]
    return graph("Gather", np.ascontiguousarray(term.scores.T, np.float64), cells[0])


@scores_of.register
def _(term: Numeric, inputs: Inputs) -> str:
    graph, (shape, first, *tables, low, high) = inputs.graph, term.formula
    second, constant = (np.broadcast_to(table, first.shape).astype(np.float64) for table in tables)
    is_gap = graph("IsNaN", values := inputs.numbers(term.features))
    present = graph.doubles(graph("Not", is_gap))
    values = graph("Min", graph("Max", graph("Where", is_gap, 0.0, values), np.float64(low)), np.float64(high))
    if shape == SQUARE:
        distances = graph("Mul", graph("Sub", graph.column(values), first), graph("Mul", graph.column(present), second))
        return graph(
            "Sub", graph("MatMul", present, constant.T), graph("ReduceSumSquare", distances, axes=[2], keepdims=0)
        )
    values = values if shape == LINEAR else graph.doubles(graph("Greater", values, 0.0))
    return graph("Add", graph("MatMul", values, first.T), graph("MatMul", present, constant.T))


@scores_of.register
def _(term: TokenTerm, inputs: Inputs) -> str:
    graph, column, (table, constant) = inputs.graph, column_of(inputs.model, term), term.dense()
    values = graph("Where", graph("IsNaN", input_name(column)), 0.0, input_name(column))
    if family_named(column.family).presence_only:
        values = graph.doubles(graph("Greater", values, 0.0))
    return graph("Add", graph("MatMul", values, table.T), constant)


@scores_of.register
def _(term: Forest, inputs: Inputs) -> str:
    """All the trees are walked at once, a level at a time. A node's number runs through all the trees."""
    graph, trees, column_by_feature = inputs.graph, term.trees, {column.feature: column for column in term.columns}
    columns = [
        graph.column(graph("Gather", bins.astype(np.int64), inputs.cells(column_by_feature[feature])))
        for feature, bins in zip(trees.features.tolist(), trees.bins, strict=True)
    ]
    bins, splits = graph("Concat", *columns, axis=1), trees.splits.reshape(-1).astype(np.int64)
    split_columns, cuts = graph("Identity", splits >> 8), graph("Identity", splits & 255)
    firsts = graph("Identity", LEAVES * np.arange(len(trees.splits))[None])
    nodes = graph("Add", graph("Mul", columns[0], 0), np.ones((1, len(trees.splits)), np.int64))
    for _ in range(LEAVES.bit_length() - 1):
        places = graph("Add", nodes, firsts)
        met = graph("GatherElements", bins, graph("Gather", split_columns, places), axis=1)
        nodes = graph(
            "Add", graph("Add", nodes, nodes), graph.integers(graph("Greater", met, graph("Gather", cuts, places)))
        )
    values = graph.doubles(graph("Identity", trees.values.reshape(-1, trees.values.shape[2])))
    sums = graph(
        "ReduceSum", graph("Gather", values, graph("Add", graph("Sub", nodes, LEAVES), firsts)), [1], keepdims=0
    )
    return graph(
        "Sub", graph("Pad", sums, [0, term.n_classes - trees.values.shape[2], 0, 0]), trees.mean(term.n_classes)
    )


def _label_of_classes(model: AdditiveModel, graph: Graph, scores: str, probabilities: str) -> None:
    """A row without a prediction gets the empty text."""
    rule, n_classes = Rule.of(model), len(model.labels)
    shifts = np.zeros(n_classes) if rule.costs is None else np.log(rule.costs)
    if rule.wanted is not None:
        shifts[rule.wanted] = -np.inf
    best = graph("ArgMax", graph("Add", scores, shifts), axis=1, keepdims=0)
    if rule.wanted is not None:
        is_short = graph("Less", graph("Gather", probabilities, rule.wanted, axis=1), rule.least)
        best = graph("Where", is_short, best, rule.wanted)
    elif rule.least is not None:
        is_short = graph("Less", graph("ReduceMax", probabilities, axes=[1], keepdims=0), rule.least)
        best = graph("Where", is_short, n_classes, best)
    graph("Gather", np.array([*model.labels, ""], object), best, output=OUTPUTS[0])


def _marks_of_labels(model: AdditiveModel, link: Sigmoid, graph: Graph, scores: str, probabilities: str) -> None:
    least, is_fallback = link.thresholds(model.decision, model.labels)
    passes = graph.integers(graph("GreaterOrEqual", probabilities, least))
    has_none = graph.integers(graph("Equal", graph("ReduceSum", passes, [1]), 0))
    is_likeliest = graph.integers(graph("Equal", graph("ArgMax", scores, axis=1), np.arange(len(least))))
    graph(
        "Add",
        passes,
        graph("Mul", graph("Mul", has_none, is_likeliest), is_fallback.astype(np.int64)),
        output=OUTPUTS[0],
    )


def converted(model: AdditiveModel) -> Any:
    for column in (column for column in model.schema.columns if column.kind == "text"):
        raise InputError(
            f"{_TARGET} cannot express column {quoted(column.name)}, which is text. "
            "To use this model from another language, run beam-nb serve."
        )
    check_not_empty(model)
    graph = (inputs := Inputs(model)).graph
    shape: list[str | int] = ["rows", len(model.labels)]
    total = graph("Sum", *(scores_of(term, inputs) for term in parts_of(model, _TARGET, with_trees=True)))
    scores = graph("Add", graph("Div", total, float(model.link.temperature)), intercept(model))
    if isinstance(model.link, Sigmoid):
        _marks_of_labels(model, model.link, graph, scores, graph("Sigmoid", scores, output=OUTPUTS[1]))
        label = helper.make_tensor_value_info(OUTPUTS[0], TensorProto.INT64, shape)
    else:
        _label_of_classes(model, graph, scores, graph("Softmax", scores, axis=1, output=OUTPUTS[1]))
        label = helper.make_tensor_value_info(OUTPUTS[0], TensorProto.STRING, ["rows"])
    outputs = [label, helper.make_tensor_value_info(OUTPUTS[1], TensorProto.DOUBLE, shape)]
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "beam-nb", inputs.declared(), outputs, graph.constants),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPERATOR_SETS.items()],
        producer_name="beam-nb",
        producer_version=__version__,
    )
    helper.set_model_props(exported, {"labels": json.dumps(model.labels)})
    return exported


def export(model: AdditiveModel, path: str) -> None:
    data = converted(model).SerializeToString()
    with storage.replacing(path) as file:
        file.write(data)

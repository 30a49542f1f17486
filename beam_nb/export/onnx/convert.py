"""Converts a model to an ONNX graph, by adding up a tensor of scores for each term."""

import json
from functools import singledispatch
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from beam_nb import __version__
from beam_nb.errors import InputError, quoted
from beam_nb.export.decision_rule import DecisionRule
from beam_nb.export.onnx.graph import OnnxGraph
from beam_nb.export.onnx.inputs import LABEL_OUTPUT, PROBABILITIES_OUTPUT, OnnxInputs, input_name
from beam_nb.export.terms import check_not_empty, column_of, export_intercept, export_terms, refusal
from beam_nb.families import family_named
from beam_nb.read import storage
from beam_nb.score.forest import LEAVES, Forest
from beam_nb.score.kernels._score import PRESENCE, SQUARE
from beam_nb.score.links import Sigmoid
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel
from beam_nb.score.numeric import Numeric
from beam_nb.score.term import Term
from beam_nb.score.tokens import TokenTerm

_TARGET = "ONNX"
_OPERATOR_SETS = {"": 20, "ai.onnx.ml": 2}  # the version of each domain
_IR_VERSION = 9


@singledispatch
def scores_of(term: Term, inputs: OnnxInputs) -> str:
    """Return what a term adds to the scores, in the shape (n_rows, n_classes). Each kind of term registers its own."""
    raise refusal(inputs.model, term, _TARGET, f"it is {term.form}.")


@scores_of.register
def _lookup_scores(term: Lookup, inputs: OnnxInputs) -> str:
    graph = inputs.graph
    codes = [inputs.codes(axis.column) for axis in term.axes]
    cells = codes[0]
    if len(term.axes) > 1:  # the cells of a pair's table are numbered row by row
        first, second = term.axes
        row_starts = graph("Gather", first.cells.astype(np.int64) * len(second), codes[0])
        cells = graph("Add", row_starts, graph("Gather", second.cells.astype(np.int64), codes[1]))
    return graph("Gather", np.ascontiguousarray(term.scores.T, np.float64), cells)


@scores_of.register
def _numeric_scores(term: Numeric, inputs: OnnxInputs) -> str:
    """Compute the term's formula. A gap adds nothing."""
    graph = inputs.graph
    shape, first, second, constant, low, high = term.formula
    second = np.broadcast_to(second, first.shape).astype(np.float64)  # (n_classes, n_features)
    constant = np.broadcast_to(constant, first.shape).astype(np.float64)

    values = inputs.numbers(term.features)
    is_gap = graph("IsNaN", values)
    is_present = graph.to_double(graph("Not", is_gap))
    values = graph("Where", is_gap, 0.0, values)
    values = graph("Min", graph("Max", values, np.float64(low)), np.float64(high))
    if shape == SQUARE:
        deviations = graph("Sub", graph.add_axis(values), first)  # (n_rows, n_classes, n_features)
        distances = graph("Mul", deviations, graph("Mul", graph.add_axis(is_present), second))
        constants = graph("MatMul", is_present, constant.T)
        return graph("Sub", constants, graph("ReduceSumSquare", distances, [2], keepdims=0))
    if shape == PRESENCE:
        values = graph.to_double(graph("Greater", values, 0.0))
    return graph("Add", graph("MatMul", values, first.T), graph("MatMul", is_present, constant.T))


@scores_of.register
def _vector_scores(term: TokenTerm, inputs: OnnxInputs) -> str:
    """Score a LIBSVM vector, which the graph takes as a dense matrix."""
    graph = inputs.graph
    column = column_of(inputs.model, term)
    weights, constant = term.dense()
    values = graph.zero_nans(input_name(column))
    if family_named(column.family).presence_only:
        values = graph.to_double(graph("Greater", values, 0.0))
    return graph("Add", graph("MatMul", values, weights.T), constant)


@scores_of.register
def _forest_scores(term: Forest, inputs: OnnxInputs) -> str:
    """Walk all the trees at once, a level at a time.

    A tree is a complete binary heap: the root is node 1, the children of node n are 2 n and 2 n + 1, and the leaves are
    the nodes from LEAVES on. A split is stored as its input's position << 8 | its cut.
    """
    graph = inputs.graph
    trees = term.trees
    n_trees, _, n_outputs = trees.values.shape
    column_of_feature = {column.feature: column for column in term.columns}
    input_bins = [
        graph.add_axis(graph("Gather", bin_of_code.astype(np.int64), inputs.codes(column_of_feature[feature])))
        for feature, bin_of_code in zip(trees.features.tolist(), trees.bins, strict=True)
    ]
    bins = graph("Concat", *input_bins, axis=1)  # (n_rows, n_inputs)

    # The trees lie end to end. Identity makes one constant of an array that every level uses.
    splits = trees.splits.reshape(-1).astype(np.int64)
    split_inputs = graph("Identity", splits >> 8)
    split_cuts = graph("Identity", splits & 255)
    tree_starts = graph("Identity", LEAVES * np.arange(n_trees)[None])

    nodes = graph("Add", graph("Mul", input_bins[0], 0), np.ones((1, n_trees), np.int64))  # (n_rows, n_trees)
    for _ in range(LEAVES.bit_length() - 1):
        positions = graph("Add", nodes, tree_starts)
        row_bins = graph("GatherElements", bins, graph("Gather", split_inputs, positions), axis=1)
        left_children = graph("Add", nodes, nodes)
        goes_right = graph("Greater", row_bins, graph("Gather", split_cuts, positions))
        nodes = graph("Add", left_children, graph.to_int64(goes_right))

    leaf_values = graph.to_double(graph("Identity", trees.values.reshape(-1, n_outputs)))
    leaves = graph("Add", graph("Sub", nodes, LEAVES), tree_starts)
    sums = graph("ReduceSum", graph("Gather", leaf_values, leaves), [1], keepdims=0)
    sums = graph("Pad", sums, [0, term.n_classes - n_outputs, 0, 0])  # of two classes, only the second has an output
    return graph("Sub", sums, trees.mean(term.n_classes))


def _add_one_label_outputs(model: AdditiveModel, graph: OnnxGraph, scores: str) -> Any:
    """Add both outputs, and return the declaration of the label, which is the empty text for an undecided row."""
    probabilities = graph("Softmax", scores, axis=1, output=PROBABILITIES_OUTPUT)
    rule = DecisionRule.of(model)
    n_classes = len(model.labels)
    shifts = np.zeros(n_classes) if rule.costs is None else np.log(rule.costs)
    if rule.target_class is not None:
        shifts[rule.target_class] = -np.inf
    best = graph("ArgMax", graph("Add", scores, shifts), axis=1, keepdims=0)
    if rule.target_class is not None:
        is_below = graph("Less", graph("Gather", probabilities, rule.target_class, axis=1), rule.min_probability)
        best = graph("Where", is_below, best, rule.target_class)
    elif rule.min_probability is not None:
        is_below = graph("Less", graph("ReduceMax", probabilities, [1], keepdims=0), rule.min_probability)
        best = graph("Where", is_below, n_classes, best)
    graph("Gather", np.array([*model.labels, ""], object), best, output=LABEL_OUTPUT)
    return helper.make_tensor_value_info(LABEL_OUTPUT, TensorProto.STRING, ["rows"])


def _add_several_labels_outputs(model: AdditiveModel, link: Sigmoid, graph: OnnxGraph, scores: str) -> Any:
    """Add both outputs, and return the declaration of the labels, a matrix with a 1 for each that is predicted."""
    probabilities = graph("Sigmoid", scores, output=PROBABILITIES_OUTPUT)
    thresholds, is_fallback = link.thresholds(model.decision, model.labels)
    passes = graph.to_int64(graph("GreaterOrEqual", probabilities, thresholds))
    has_no_label = graph.to_int64(graph("Equal", graph("ReduceSum", passes, [1]), 0))
    is_likeliest = graph.to_int64(graph("Equal", graph("ArgMax", scores, axis=1), np.arange(len(thresholds))))
    falls_back = graph("Mul", graph("Mul", has_no_label, is_likeliest), is_fallback.astype(np.int64))
    graph("Add", passes, falls_back, output=LABEL_OUTPUT)
    return helper.make_tensor_value_info(LABEL_OUTPUT, TensorProto.INT64, ["rows", len(model.labels)])


def to_onnx(model: AdditiveModel) -> Any:
    """Return the model as an `onnx.ModelProto`."""
    for column in model.schema.columns:
        if column.kind == "text":
            raise InputError(
                f"{_TARGET} cannot express column {quoted(column.name)}, which is text. "
                "To use this model from another language, run beam-nb serve."
            )
    check_not_empty(model)
    inputs = OnnxInputs(model)
    graph = inputs.graph
    total = graph("Sum", *(scores_of(term, inputs) for term in export_terms(model, _TARGET)))
    scores = graph("Add", graph("Div", total, float(model.link.temperature)), export_intercept(model))
    if isinstance(model.link, Sigmoid):
        label = _add_several_labels_outputs(model, model.link, graph, scores)
    else:
        label = _add_one_label_outputs(model, graph, scores)
    probabilities = helper.make_tensor_value_info(PROBABILITIES_OUTPUT, TensorProto.DOUBLE, ["rows", len(model.labels)])
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "beam-nb", inputs.declarations(), [label, probabilities], graph.constants),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(domain, version) for domain, version in _OPERATOR_SETS.items()],
        producer_name="beam-nb",
        producer_version=__version__,
    )
    helper.set_model_props(exported, {"labels": json.dumps(model.labels)})
    return exported


def export(model: AdditiveModel, path: str) -> None:
    data = to_onnx(model).SerializeToString()
    with storage.replacing(path) as file:
        file.write(data)

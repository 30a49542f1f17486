"""Interprets the X and y that the estimator is given: their forms, their classes and the kinds of their columns."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    column_or_1d,
)

from beam_nb.errors import InputError
from beam_nb.options import Options
from beam_nb.read.detect.columns import profiles_of, schema_of
from beam_nb.read.detect.rows import preview_of_rows
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.frames.arrow_types import take_rows
from beam_nb.read.records import cell_text, is_sparse_matrix
from beam_nb.schema import FEATURE_KINDS, Column, Schema, name_key

_MAX_PREVIEW_ROWS = 20_000  # The rows of X that detection looks at. More would show rarer values, and take longer.
_MAX_TARGETS_CHECKED = 100  # The rows of y that are searched for lists of labels, only to give a helpful error.


def is_sequence_of_texts(X: Any) -> bool:
    if is_sparse_matrix(X) or not hasattr(X, "__iter__"):
        return False
    return any(isinstance(row, str) for row in islice(X, _MAX_PREVIEW_ROWS))


def validate_target(y: Any, n_rows: int) -> np.ndarray:
    """Return y as classes of shape (n_rows,), or with several labels a row, as booleans of shape (n_rows, n_labels)."""
    if (
        isinstance(y, Iterable)
        and not is_sparse_matrix(y)
        and any(map(_is_label_list, islice(y, _MAX_TARGETS_CHECKED)))
    ):
        raise InputError(
            "For several labels a row, y must have a column of 0 and 1 for each, as MultiLabelBinarizer gives."
        )
    y = check_array(y.toarray() if hasattr(y, "toarray") else y, ensure_2d=False, dtype=None, input_name="y")
    y = y > 0 if is_multilabel(y) else column_or_1d(y, warn=True)
    check_consistent_length(np.empty(n_rows), y)
    check_classification_targets(y)
    return y


def _is_label_list(target: Any) -> bool:
    """Tell whether one row's target lists several labels by name. A list of one is a row of a column vector."""
    if not isinstance(target, set | list | tuple | np.ndarray):
        return False
    return any(isinstance(item, str) for item in target) and len(target) != 1


def classes_of(y: np.ndarray, given_classes: Any) -> np.ndarray:
    """Return the sorted classes. With several labels a row, they are the indices of y's columns."""
    if y.ndim == 2:
        return np.arange(y.shape[1])
    return np.unique(y if given_classes is None else given_classes)


def model_labels(class_names: list[Any], schema: Schema) -> list[str]:
    """Return the text by which the model is to know each class.

    If the model would take some name for a missing value, or two names for the same, the classes are numbered instead.
    """
    spelling = Spelling(schema)
    labels = [spelling.label(cell_text(name, Column("", "target"))) for name in class_names]
    are_distinct = len({str(label).lower() for label in labels}) == len(labels)
    if None not in labels and are_distinct:
        return [str(label) for label in labels]
    return [f"{index:06d}" for index in range(len(labels))]


def detect_schema(table: pa.Table, class_indices: np.ndarray, options: Options, is_all_data: bool) -> Schema:
    """Detect the columns' kinds from evenly spaced rows, as the command line does from its preview of a file."""
    stride = 1 + len(table) // _MAX_PREVIEW_ROWS
    preview_rows = take_rows(table, np.arange(0, len(table), stride)).combine_chunks()
    preview = preview_of_rows([preview_rows], options, 1 / stride)
    label_preview = preview_of_rows([pa.table({"label": class_indices[::stride]})], options)
    [label_profile] = profiles_of(label_preview, Options())
    declared_kinds = {field.name: "category" for field in table.schema if pa.types.is_dictionary(field.type)}
    preview = replace(preview, kinds={**preview.kinds, **declared_kinds}, labels=label_profile)
    return schema_of(preview, options, is_all_data and stride == 1, labelled=None)


def drop_ignored_columns(rows: Any, schema: Schema) -> Any:
    """Drop a matrix's ignored columns, since a model reads a matrix by position and expects only its features."""
    if isinstance(rows, pa.Table):
        return rows
    is_feature = [column.kind in FEATURE_KINDS for column in schema.columns[: rows.shape[1]]]
    return rows if all(is_feature) or schema.columns[0].pairs else rows[:, np.flatnonzero(is_feature)]


def unused_name(name: str, taken_names: list[str]) -> str:
    """Append underscores to a name until it differs from all the taken names."""
    while name in map(name_key, taken_names):
        name += "_"
    return name

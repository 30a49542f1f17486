"""A folder that Spark ML's NaiveBayesModel.load reads, with the labels beside it."""

import io
import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_nb.errors import InputError, printable
from beam_nb.export.native import Native, native
from beam_nb.export.parts import check_not_empty, column_of, parts_of, refusal
from beam_nb.export.rule import Rule
from beam_nb.read import storage
from beam_nb.score.links import Sigmoid
from beam_nb.score.model import AdditiveModel
from beam_nb.score.numeric import Numeric

_TARGET = "Spark ML"
_FILES = ("labels.json", "data/part-00000.parquet", "metadata/part-00000")
_INTEGERS, _DOUBLES = (
    pa.list_(pa.field("element", pa.int32(), False)),
    pa.list_(pa.field("element", pa.float64(), False)),
)
_VECTOR = pa.struct({"type": pa.int8(), "size": pa.int32(), "indices": _INTEGERS, "values": _DOUBLES})
_MATRIX = pa.struct(
    {"type": pa.int8(), "numRows": pa.int32(), "numCols": pa.int32(), "colPtrs": _INTEGERS, "rowIndices": _INTEGERS}
    | {"values": _DOUBLES, "isTransposed": pa.bool_()}
)
_DENSE = 1
_ROUNDING = 2.0**-53  # beside a class with less probability than this, the other one has 1


def _matrix(table: np.ndarray) -> pa.Array:
    fields = {"type": _DENSE, "numRows": table.shape[0], "numCols": table.shape[1], "isTransposed": True}
    return pa.array([fields | {"values": np.ascontiguousarray(table).reshape(-1)}], _MATRIX)


def _spark_field(name: str, kind: str) -> dict[str, Any]:
    udt = {"type": "udt", "class": f"org.apache.spark.ml.linalg.{kind}UDT", "pyClass": f"pyspark.ml.linalg.{kind}UDT"}
    return {"name": name, "type": udt | {"sqlType": {"type": "struct", "fields": []}}, "nullable": True, "metadata": {}}


def _check_folder(folder: str) -> None:
    ours = {name for path in _FILES for name in (path, path.partition("/")[0])}
    store = storage.store_of(folder)
    inner = [f"{own}/{name}" for own in ("data", "metadata") for name in store.names_in(storage.join(folder, own))]
    if not {*store.names_in(folder), *inner} <= ours or storage.is_file(folder):
        raise InputError(
            f"{printable(folder)} is to be a Spark model's folder, but holds something else. Name a new one."
        )


def _vector(model: AdditiveModel) -> Native:
    """Return the model as Spark holds it, or refuse it."""
    check_not_empty(model)
    if isinstance(model.link, Sigmoid):
        raise InputError(
            f"{_TARGET}'s Naive Bayes gives a row one label, and this model several. Export to sklearn or sql."
        )
    parts = parts_of(model, _TARGET)
    for term in model.terms:
        if (kind := column_of(model, term).kind) in ("text", "category"):
            what = "text" if kind == "text" else term.form
            raise refusal(model, term, _TARGET, f"it is {what}, and Spark takes one vector of numbers of one family.")
    for curve in (part for part in parts if part.form == "curve"):
        why = "the fitted model gives it a curve, and Spark has none."
        raise refusal(model, curve, _TARGET, why, "Train with --plain and one --family, such as gaussian.")
    if (vector := native(model, parts, _TARGET)) is None:
        if model.is_fitted:
            raise refusal(model, parts[-1], _TARGET, "it is one of several vectors, and Spark takes one.")
        raise refusal(model, parts[-1], _TARGET, "its family is not that of all columns. Train with one --family.")
    return vector


def _thresholds(model: AdditiveModel) -> list[float]:
    """Return a divisor for each class, or none. Spark predicts the highest probability over its class's divisor."""
    rule = Rule.of(model)
    if rule.least is None:
        return [] if rule.costs is None else (1 / rule.costs).tolist()
    if rule.wanted is None:
        why = "it predicts a class for every row, and cannot leave one undecided"
    elif len(model.labels) > 2:
        why = "it weighs the classes against each other, which is a threshold only between two"
    elif not rule.least:
        why = "it never predicts a class whose probability rounds to 0, as a threshold of 0 does"
    else:
        other = max(1 - rule.least, _ROUNDING)
        return [rule.least if number == rule.wanted else other for number in range(2)]
    raise InputError(
        f"{_TARGET} cannot express this threshold: {why}. Export to sklearn or sql, or replace the threshold with "
        "--cost LABEL=C. A cost of 1 gives the likeliest class."
    )


def export(model: AdditiveModel, folder: str) -> None:
    vector = _vector(model)
    thresholds = _thresholds(model)
    _check_folder(folder)
    fields = [_spark_field("pi", "Vector"), _spark_field("theta", "Matrix"), _spark_field("sigma", "Matrix")]
    table = pa.table(
        {
            "pi": pa.array([{"type": _DENSE, "values": vector.pi}], _VECTOR),
            "theta": _matrix(vector.theta),
            "sigma": _matrix(np.zeros((0, 0)) if vector.sigma is None else vector.sigma),
        },
        metadata={"org.apache.spark.sql.parquet.row.metadata": json.dumps({"type": "struct", "fields": fields})},
    )
    pq.write_table(table, data := io.BytesIO(), store_schema=True)
    by_name = isinstance(model.terms[0], Numeric) and not model.id_range
    inputs = (
        {"features": [feature.name for feature in model.schema.features]}
        if by_name
        else {"first_id": model.id_range.start}
    )
    metadata = {
        "class": "org.apache.spark.ml.classification.NaiveBayesModel",
        "timestamp": 0,
        "sparkVersion": "3.5.0",  # the layout of this version, which later ones read
        "uid": "beam_nb",
        "paramMap": {"modelType": vector.kind, "smoothing": model.alpha}
        | ({"thresholds": thresholds} if thresholds else {}),
        "defaultParamMap": {},
    }
    labels = json.dumps({"labels": model.labels, "size": vector.theta.shape[1], **inputs}, indent=1)
    for name, content in zip(
        _FILES, (labels.encode(), data.getvalue(), json.dumps(metadata).encode() + b"\n"), strict=True
    ):
        with storage.replacing(storage.join(folder, name)) as file:
            file.write(content)

"""The export to Spark ML: a folder that NaiveBayesModel.load reads, with a file of the labels beside it."""

import io
import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_nb.errors import InputError, printable
from beam_nb.export.decision_rule import DecisionRule
from beam_nb.export.naive_bayes import NaiveBayesParameters, naive_bayes_parameters
from beam_nb.export.terms import check_not_empty, column_of, export_terms, refusal, trees_refusal
from beam_nb.read import storage
from beam_nb.score.forest import Forest
from beam_nb.score.links import Sigmoid
from beam_nb.score.model import AdditiveModel
from beam_nb.score.numeric import Numeric

_TARGET = "Spark ML"
_LABELS_FILE = "labels.json"
_DATA_FILE = "data/part-00000.parquet"
_METADATA_FILE = "metadata/part-00000"
_MIN_THRESHOLD = 2.0**-53  # beside a class with less probability than this, the other's rounds to 1

# How Spark stores its vectors and matrices in Parquet.
_INTEGERS = pa.list_(pa.field("element", pa.int32(), nullable=False))
_DOUBLES = pa.list_(pa.field("element", pa.float64(), nullable=False))
_VECTOR = pa.struct({"type": pa.int8(), "size": pa.int32(), "indices": _INTEGERS, "values": _DOUBLES})
_MATRIX = pa.struct(
    {
        "type": pa.int8(),
        "numRows": pa.int32(),
        "numCols": pa.int32(),
        "colPtrs": _INTEGERS,
        "rowIndices": _INTEGERS,
        "values": _DOUBLES,
        "isTransposed": pa.bool_(),
    }
)
_DENSE = 1  # the `type` of a dense vector or matrix


def _spark_parameters(model: AdditiveModel) -> NaiveBayesParameters:
    """Return the model as Spark holds it, or refuse it."""
    check_not_empty(model)
    if isinstance(model.link, Sigmoid):
        raise InputError(
            f"{_TARGET}'s Naive Bayes gives a row one label, and this model several. Export to sklearn or sql."
        )
    if any(isinstance(term, Forest) for term in model.terms):
        raise trees_refusal(_TARGET)
    terms = export_terms(model, _TARGET)
    for term in terms:
        kind = column_of(model, term).kind
        if kind in ("text", "category"):
            form = "text" if kind == "text" else term.form
            raise refusal(model, term, _TARGET, f"it is {form}, and Spark takes one vector of numbers of one family.")
    for term in terms:
        if term.form == "curve":
            reason = "the fitted model gives it a curve, and Spark has none."
            raise refusal(model, term, _TARGET, reason, "Train with --plain and one --family, such as gaussian.")
    parameters = naive_bayes_parameters(model, terms, _TARGET)
    if parameters is not None:
        return parameters
    if model.is_fitted:
        raise refusal(model, terms[-1], _TARGET, "it is one of several vectors, and Spark takes one.")
    raise refusal(model, terms[-1], _TARGET, "its family is not that of all columns. Train with one --family.")


def _spark_thresholds(model: AdditiveModel) -> list[float]:
    """Return a threshold for each class, or none. Spark predicts the class of the highest probability / threshold."""
    rule = DecisionRule.of(model)
    if rule.min_probability is None:
        return [] if rule.costs is None else (1 / rule.costs).tolist()
    if rule.target_class is None:
        reason = "it predicts a class for every row, and cannot leave one undecided"
    elif len(model.labels) > 2:
        reason = "it weighs the classes against each other, which is a threshold only between two"
    elif not rule.min_probability:
        reason = "it never predicts a class whose probability rounds to 0, as a threshold of 0 does"
    else:
        thresholds = [max(1 - rule.min_probability, _MIN_THRESHOLD)] * 2
        thresholds[rule.target_class] = rule.min_probability
        return thresholds
    raise InputError(
        f"{_TARGET} cannot express this threshold: {reason}. Export to sklearn or sql, or replace the threshold with "
        "--cost LABEL=C. A cost of 1 gives the likeliest class."
    )


def _check_folder(folder: str) -> None:
    """Refuse a folder that holds anything but an earlier export."""
    store = storage.store_of(folder)
    present = set(store.names_in(folder))
    for subfolder in ("data", "metadata"):
        present |= {f"{subfolder}/{name}" for name in store.names_in(storage.join(folder, subfolder))}
    if not present <= {"data", "metadata", _LABELS_FILE, _DATA_FILE, _METADATA_FILE} or storage.is_file(folder):
        raise InputError(
            f"{printable(folder)} is to be a Spark model's folder, but holds something else. Name a new one."
        )


def _matrix_column(matrix: np.ndarray) -> pa.Array:
    n_rows, n_columns = matrix.shape
    values = np.ascontiguousarray(matrix).reshape(-1)  # row by row, which Spark calls transposed
    return pa.array(
        [{"type": _DENSE, "numRows": n_rows, "numCols": n_columns, "values": values, "isTransposed": True}], _MATRIX
    )


def _spark_field(name: str, kind: str) -> dict[str, Any]:
    """Describe a Vector or Matrix column as a field of Spark's own schema."""
    user_defined_type = {
        "type": "udt",
        "class": f"org.apache.spark.ml.linalg.{kind}UDT",
        "pyClass": f"pyspark.ml.linalg.{kind}UDT",
        "sqlType": {"type": "struct", "fields": []},
    }
    return {"name": name, "type": user_defined_type, "nullable": True, "metadata": {}}


def _data_file(parameters: NaiveBayesParameters) -> bytes:
    fields = [_spark_field("pi", "Vector"), _spark_field("theta", "Matrix"), _spark_field("sigma", "Matrix")]
    table = pa.table(
        {
            "pi": pa.array([{"type": _DENSE, "values": parameters.log_prior}], _VECTOR),
            "theta": _matrix_column(parameters.theta),
            "sigma": _matrix_column(np.zeros((0, 0)) if parameters.variances is None else parameters.variances),
        },
        metadata={"org.apache.spark.sql.parquet.row.metadata": json.dumps({"type": "struct", "fields": fields})},
    )
    file = io.BytesIO()
    pq.write_table(table, file, store_schema=True)
    return file.getvalue()


def _metadata_file(model: AdditiveModel, parameters: NaiveBayesParameters) -> bytes:
    settings: dict[str, Any] = {"modelType": parameters.family, "smoothing": model.alpha}
    if thresholds := _spark_thresholds(model):
        settings["thresholds"] = thresholds
    metadata = {
        "class": "org.apache.spark.ml.classification.NaiveBayesModel",
        "timestamp": 0,
        "sparkVersion": "3.5.0",  # whose layout this is; later versions read it
        "uid": "beam_nb",
        "paramMap": settings,
        "defaultParamMap": {},
    }
    return json.dumps(metadata).encode() + b"\n"


def _labels_file(model: AdditiveModel, parameters: NaiveBayesParameters) -> bytes:
    """Say what Spark's class indexes and the positions in its vector stand for."""
    fields: dict[str, Any] = {"labels": model.labels, "size": parameters.theta.shape[1]}
    if isinstance(model.terms[0], Numeric) and not model.id_range:
        fields["features"] = [feature.name for feature in model.schema.features]
    else:
        fields["first_id"] = model.id_range.start
    return json.dumps(fields, indent=1).encode()


def export(model: AdditiveModel, folder: str) -> None:
    parameters = _spark_parameters(model)
    contents = {
        _LABELS_FILE: _labels_file(model, parameters),
        _DATA_FILE: _data_file(parameters),
        _METADATA_FILE: _metadata_file(model, parameters),
    }
    _check_folder(folder)
    for name, content in contents.items():
        with storage.replacing(storage.join(folder, name)) as file:
            file.write(content)

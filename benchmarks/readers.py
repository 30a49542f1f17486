"""Each tool's saved model as `Statistics`. None of this is timed, and none of it needs the peers' libraries."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.agreement import KEYS, TOLERANCES, Statistics


def read_beam_nb(model: Path) -> Statistics:
    import beam_nb

    loaded = beam_nb.load(str(model))
    return Statistics(dict(loaded.class_counts), loaded.to_arrow())


def read_aggregates(model: Path) -> Statistics:
    """What DuckDB and Polars save.

    classes.parquet has a row per class: label, rows, and "COLUMN STATISTIC" for each number column.
    values.parquet, where there are words, ids or categories, has column, value, label, count and perhaps sum.
    """
    classes = pq.read_table(model / "classes.parquet").to_pylist()
    numbers: dict[tuple[str, str], dict[str, Any]] = {}
    for row in classes:
        for heading, cell in row.items():
            column, _, statistic = heading.partition(" ")
            if statistic:
                # A column with no count of its own has no gaps.
                blank = {"column": column, "value": None, "label": row["label"], "count": row["rows"]}
                numbers.setdefault((column, row["label"]), blank)[statistic] = cell
    parts = [pq.read_table(path) for path in model.glob("values.parquet")]
    if numbers:
        parts.append(pa.Table.from_pylist(list(numbers.values())))
    return Statistics({str(row["label"]): row["rows"] for row in classes}, _stacked(parts))


def read_sklearn(model: Path) -> Statistics:
    classes = np.load(model / "classes.npz")
    labels = classes["label"].astype(str).tolist()
    parts = [_from_matrices(labels, **np.load(path)) for path in model.glob("features*.npz")]
    return Statistics(dict(zip(labels, classes["rows"].tolist(), strict=True)), _stacked(parts))


def read_spark(model: Path) -> Statistics:
    saved = pq.read_table(model / "bayes" / "data").to_struct_array()[0]
    priors = np.exp(saved["pi"]["values"].as_py())
    # Spark keeps no labels: it takes them to be 0, 1, 2 and so on, as ours are.
    labels = [str(index) for index in range(len(priors))]
    theta, sigma = _spark_matrix(saved["theta"]), _spark_matrix(saved["sigma"])
    family = "gaussian" if sigma.size else "multinomial"
    matrices = {"sum": theta, "variance": sigma} if sigma.size else {"sum": np.exp(theta)}
    features = _from_matrices(labels, **_spark_feature_names(model, theta.shape[1]), **matrices)
    return Statistics(dict(zip(labels, priors.tolist(), strict=True)), features, normalised_as=family)


def _spark_matrix(matrix: pa.StructScalar) -> Any:
    shape = matrix["numRows"].as_py(), matrix["numCols"].as_py()
    return matrix["values"].values.to_numpy().reshape(shape, order="C" if matrix["isTransposed"].as_py() else "F")


def _spark_feature_names(model: Path, width: int) -> dict[str, Any]:
    if (model / "vocabulary").exists():
        return {"column": "c2", "value": pq.read_table(model / "vocabulary" / "data")["vocabulary"][0].as_py()}
    if (model / "columns.txt").exists():
        return {"column": (model / "columns.txt").read_text().split()}
    return {"column": "features", "value": np.arange(1, width + 1)}


def _from_matrices(labels: list[str], column: Any, value: Any = None, **statistics: Any) -> pa.Table:
    """Class-by-feature matrices as rows. A word, id or category that a class never had gets no row."""
    matrices = dict(zip(statistics, np.broadcast_arrays(*statistics.values()), strict=True))
    first = next(iter(matrices.values()))
    classes, features = np.nonzero(np.ones_like(first) if value is None else first)
    keys = {
        "column": pa.array(np.broadcast_to(column, first.shape[1]).tolist()).take(features),
        "value": pa.nulls(len(features)) if value is None else pa.array(np.asarray(value).tolist()).take(features),
        "label": pa.array(labels).take(classes),
    }
    return pa.table(keys | {name: matrix[classes, features] for name, matrix in matrices.items()})


def _stacked(parts: list[pa.Table]) -> pa.Table:
    types = dict.fromkeys(KEYS, pa.string()) | dict.fromkeys(TOLERANCES, pa.float64())
    alike = [part.cast(pa.schema((name, types[name]) for name in part.column_names)) for part in parts]
    return pa.concat_tables(alike, promote_options="default")

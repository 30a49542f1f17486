"""Models of the reference sets, and the check that another system gives their predictions."""

import csv
from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa
from support import ROOT, fit

from beam_nb.model.model import Model

# Name: the file below the public data, its separator, and how to train on it.
TABLES = {
    "penguins": (ROOT / "data/penguins.csv", ",", {"target": "species"}),
    "adult": ("adult/adult.data", ",", {}),
    "titanic": ("titanic/train.csv", ",", {"target": "Survived", "columns": (("Name", "ignore"),)}),
    "mushroom": ("mushroom/agaricus-lepiota.data", ",", {"target": "1"}),
    "votes": ("votes/house-votes-84.data", ",", {"target": "1"}),
    "car": ("car/car.data", ",", {"target": "last"}),
    "spect": ("spect/SPECT.test", ",", {"target": "1"}),
    "wine": ("wine/winequality-red.csv", ";", {"target": "quality", "family": "gaussian"}),
    "spambase": ("spambase/spambase.data", ",", {"family": "complement"}),
}


def warmed(model, temperature):
    return Model(model.schema, model.totals, replace(model.settings, temperature=temperature), model.rows)


def table_case(public, write, name, **changes):
    """A calibrated model of four fifths of the rows, and the rest as dicts of text."""
    path, separator, options = TABLES[name]
    lines = (public / path).read_text().strip().splitlines()
    head = [lines.pop(0)] if str(path).endswith(".csv") else []
    model = fit(write("train", "\n".join(head + [line for n, line in enumerate(lines) if n % 5])), **options | changes)
    names = [column.name for column in model.schema.columns]
    return warmed(model, 1.7), list(csv.DictReader(lines[::5], names, delimiter=separator))


def assert_agrees(model, rows, predictions, probabilities):
    """`probabilities` are those of every class, or of the predicted one."""
    expected, found = model.predict_proba(rows), np.array(probabilities, float)
    assert list(predictions) == model.predict(rows)
    np.testing.assert_allclose(found, expected if found.ndim == 2 else expected.max(axis=1), rtol=0, atol=1e-6)


def scored_by_duckdb(query, table):
    connection = duckdb.connect()
    connection.register("rows", table.append_column("place", pa.array(range(len(table)))))
    found = connection.sql(f"SELECT * FROM ({query}) ORDER BY place").to_arrow_table()
    assert found.column_names == [*table.column_names, "place", "prediction", "probability"]
    return found["prediction"].to_pylist(), found["probability"].to_pylist()


NASTY = ["<script>alert(1)</script>", "[bold]", "=1+1", "'); drop table t; --", "\x1b[31mred", 'back\\slash "q"']


def nasty_rows():
    """The same awkward texts as labels, as column names and as values."""
    return [{"label": text, **dict.fromkeys(NASTY[:4], text), "n`": n % 7 + 0.5} for n, text in enumerate(NASTY * 8)]

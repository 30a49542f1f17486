"""Models of the reference sets, and the check that another system gives their predictions."""

import csv
from dataclasses import replace
from itertools import product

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


def plain(path, **options):
    return fit(path, plain=True, **options)


def warmed(model, temperature):
    settings = replace(model.settings, temperature=temperature)
    return Model(model.schema, model.totals, settings, model.rows, fit=model.fit)


def table_case(public, write, name, **changes):
    """A calibrated model of four fifths of the rows, and the rest as dicts of text."""
    path, separator, options = TABLES[name]
    lines = (public / path).read_text().strip().splitlines()
    head = [lines.pop(0)] if str(path).endswith(".csv") else []
    model = plain(
        write("train", "\n".join(head + [line for n, line in enumerate(lines) if n % 5])), **options | changes
    )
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


def paired_case(write, **options):
    """A fitted model with each kind of pair, and other rows, which have gaps, unseen values and values on the cuts."""
    random = np.random.default_rng(0)
    lines = ["x1,x2,c,d,label"]
    for _ in range(3000):
        x, z = random.normal(size=2).round(2)
        c, d = random.choice(["u", "V", "it's", ""]), random.choice(["p", "q"])
        label = [(x > 0) ^ (z > 0), (x > 0) ^ (c == "u"), (c in ("u", "")) ^ (d == "p")]
        lines.append(f"{x},{'' if z > 1.5 else z},{c},{d},{'abcd'[sum(map(int, label))]}")
    model = fit(write("paired.csv", "\n".join(lines)), plain=False, **options)
    assert {(0, 1), (0, 2), (2, 3)} <= {tuple(sorted(pair.features)) for pair in model.fit.pairs}
    xs = [None, -999.0, 50.0, *model.basis.bins[0].cuts[::40].tolist()]
    cs = ["u", " V ", "v", "it's", "new", "", None, "?", "#n/a", "-999"]
    cells = product(xs, [None, -0.7, 0.7], cs, ["p", "q", "r", None])
    return model, [dict(zip(["x1", "x2", "c", "d"], own, strict=True)) for own in cells]

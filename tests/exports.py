"""Models of the reference sets, and the check that another system gives their predictions."""

import csv
import json
from dataclasses import replace
from datetime import datetime
from itertools import product

import duckdb
import numpy as np
import pyarrow as pa
from support import ROOT, fit

from beam_nb.learn.weights.learner import parameters_of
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
    """Return the model with another softmax temperature."""
    settings = replace(model.settings, temperature=temperature)
    return Model(model, settings, model.fit)


def table_case(public, write, name, **changes):
    """Return a plain model of four fifths of a table, with a temperature, and the other rows as dicts of text."""
    path, separator, options = TABLES[name]
    lines = (public / path).read_text().strip().splitlines()
    head = [lines.pop(0)] if str(path).endswith(".csv") else []
    model = plain(
        write("train", "\n".join(head + [line for n, line in enumerate(lines) if n % 5])), **options | changes
    )
    names = [column.name for column in model.schema.columns]
    return warmed(model, 1.7), list(csv.DictReader(lines[::5], names, delimiter=separator))


def assert_agrees(model, rows, predictions, probabilities):
    """Compare an export's answers with the model's. `probabilities` are of every class, or of the predicted one."""
    expected = model.predict_proba(rows)
    actual = np.array(probabilities, float)
    assert list(predictions) == model.predict(rows)
    if actual.ndim == 1:
        pairs = zip(predictions, expected, strict=True)
        expected = [row.max() if label is None else row[model.labels.index(label)] for label, row in pairs]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6)


def scored_by_duckdb(query, table):
    """Run a query of the table `rows`, and return its predictions and probabilities in the table's order."""
    connection = duckdb.connect()
    connection.register("rows", table.append_column("place", pa.array(range(len(table)))))
    scored = connection.sql(f"SELECT * FROM ({query}) ORDER BY place").to_arrow_table()
    assert scored.column_names == [*table.column_names, "place", "prediction", "probability"]
    return scored["prediction"].to_pylist(), scored["probability"].to_pylist()


# For the four classes of `paired_case`.
DECISIONS = [
    {"cost": {"a": 30, "c": 0.1}},
    {"threshold": 0.7},
    {"threshold": {"b": 0.1}},
    {"threshold": {"c": 0.9}, "cost": {"a": 30}},
]
NASTY = ["<script>alert(1)</script>", "[bold]", "=1+1", "'); drop table t; --", "\x1b[31mred", 'back\\slash "q"']


def nasty_rows():
    """The same awkward texts as labels, as column names and as values."""
    return [{"label": text, **dict.fromkeys(NASTY[:4], text), "n`": n % 7 + 0.5} for n, text in enumerate(NASTY * 8)]


def awkward_labels_case(write):
    """A model whose labels make poor column names, and its rows."""
    labels = [*NASTY, "a", "A", "a_2", "é" * 40 + "1", "é" * 40 + "2", "x`y", "x.y", "x_y", "two\nlines", "x"]
    rows = [{"label": label, "p_x": f"v{number}"} for number, label in enumerate(labels)] * 3
    return plain(write("a.jsonl", "".join(json.dumps(row) + "\n" for row in rows)), case="keep"), rows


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
    assert {(0, 1), (0, 2), (2, 3)} <= {tuple(sorted(pair.features)) for pair in parameters_of(model.fit).pairs}
    xs = [None, -999.0, 50.0, *model.tables.numbers[0].bins.cuts[::40].tolist()]
    cs = ["u", " V ", "v", "it's", "new", "", None, "?", "#n/a", "-999"]
    cells = product(xs, [None, -0.7, 0.7], cs, ["p", "q", "r", None])
    return model, [dict(zip(["x1", "x2", "c", "d"], values, strict=True)) for values in cells]


# For strftime. Where the order is in doubt, the day is first.
DATE_SPELLINGS = [
    *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y-%m-%dT%H:%M:%S-05:00", "%Y/%-m/%-d %-H:%M", " %Y.%m.%d\t"),
    *("%Y-%m-%d %H:%M:%S,123 +0100 CET", "%Y-%m-%dT%H:%M+01:00[Europe/Paris]", "%Y-%b-%d", "%Y年%-m月%-d日 %H:%M"),
    *("%Y%m%d", "%Y%m%dT%H%M%SZ", "%Y%m%d_%H%M", "%-d.%-m.%Y %H:%M", "%d.%m.%y", "%d-%^b-%y", "%d%b%Y:%H:%M:%S"),
    *("%A, %B %-d, %Y at %-I:%M\u202f%p", "%b. %-dth %y %-I%P", "%-d %B %Y, %I:%M:%S %p EST", "%-d %^b %Y"),
    *("%a, %d %b %Y %H:%M:%S GMT", "[%d/%b/%Y:%H:%M:%S +0000]", "%a %b %e %H:%M:%S %Y", "%a %b %d %H:%M:%S UTC %Y"),
    *("%a %b %d %H:%M:%S +0000 %Y", "%a %b %d %Y %H:%M:%S GMT+0100 (Central European Time)", "%H:%M", "%-I:%M %p"),
    *("%d/%m/%Y %H:%M", "%-d-%-m-%y %-I:%M:%S %p"),
]
DATE_GAPS = [None, "", " ", "NA", "NaT", "0000-00-00", "Never", "1900-01-01", "1 Jan 1900 12:00:00.0 AM"]


def moments(count, seed=0):
    """Return random datetimes from 1969 to 2068, the years that two digits can stand for."""
    seconds = np.random.default_rng(seed).integers(-365 * 86400, 99 * 365 * 86400, count)
    return seconds.astype("M8[s]").tolist()


def dated_case(write, spelling="%d/%m/%Y %H:%M", **options):
    """A model to which every weekday, hour and month matters, as does a gap."""
    lines = ["at,size,label"]
    for number, at in enumerate(moments(3000)):
        late = (at.weekday() > 4) ^ (at.hour > 15)
        label = "c" if number % 12 < at.month - 4 else "ab"[late]
        lines.append(f"{at:{spelling}},{number % 7}.5,{label}" if number % 20 else f",1.5,{'aab'[number % 3]}")
    missing = ("", "NA", "never", "1900-01-01")
    return fit(write("dated.csv", "\n".join(lines)), **{"plain": False, "missing": missing} | options)


def dated_rows(cells):
    return [{"at": cell, "size": 2.5} for cell in cells]


def spelt_dates():
    """Rows with dates in every spelling, with the hours and days on which a reader is likeliest to slip, and gaps."""
    edges = [datetime(2024, 2, 29), datetime(1969, 12, 31, 12, 30), datetime(2068, 9, 1, 23, 59, 59)]
    cells = [f"{at:{spelling}}" for seed, spelling in enumerate(DATE_SPELLINGS) for at in (*edges, *moments(12, seed))]
    return dated_rows([*cells, "Sept 3 2025 1 p.m.", "1900-01-01 00:00:01", "1900-01-01 10:00", *DATE_GAPS])

"""A program's rows: their detection, against the command's, and their frames."""

import csv
import datetime
from collections import namedtuple
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from beam_nb import NaiveBayesClassifier
from beam_nb.errors import InputError, InputWarning
from beam_nb.options import Options
from beam_nb.read.detect.rows import schema_of_rows
from beam_nb.read.features.encoder import Encoder
from beam_nb.read.files.preview.survey import survey
from beam_nb.read.frames.frame import ITEM
from beam_nb.read.records import cell_text, frame_of_records
from beam_nb.schema import Column, Dialect, Schema

LABEL = Options(target="label")


def kinds(rows, options=LABEL, whole=True):
    return {column.name: column.note or column.kind for column in schema_of_rows(rows, options, whole).columns}


@pytest.mark.parametrize(
    ("name", "target", "names", "separator"),
    [
        ("titanic/train.csv", "Survived", None, ","),
        ("sms/SMSSpamCollection", "c1", ["c1", "c2"], "\t"),
        ("adult/adult.data", "c15", [f"c{n + 1}" for n in range(15)], ","),
    ],
)
def test_tables_get_the_commands_schema(public, name, target, names, separator):
    options = Options(target=target)
    expected = replace(survey([str(public / name)], options, "train").schema, dialect=Dialect())
    table = pd.read_csv(public / name, names=names, sep=separator, nrows=6000)
    with open(public / name, encoding="utf-8", newline="") as file:
        texts = list(csv.DictReader(file, names, delimiter=separator))[:6000]
    typed = table.to_dict("records")
    mixed = [None, *typed[:300], pa.Table.from_pandas(table[300:]), "no row"]
    for rows in (texts, typed, mixed):
        assert schema_of_rows(rows, options, len(table) < 6000) == expected
    fitted = NaiveBayesClassifier().fit(table.drop(columns=target), table[target])
    assert fitted.model_.schema.features == expected.features


def test_pairs_get_the_commands_schema(public):
    path = public / "libsvm/a1a"
    expected = replace(survey([str(path)], LABEL, "train").schema, dialect=Dialect())
    texts = [
        dict(zip(("label", "features"), line.split(" ", 1), strict=True)) for line in path.read_text().splitlines()
    ]
    typed = [
        {"label": int(row["label"]), "features": {int(pair.split(":")[0]): 1.0 for pair in row["features"].split()}}
        for row in texts
    ]
    for rows in (texts, typed, [pa.RecordBatch.from_pylist(texts)]):
        assert schema_of_rows(rows, LABEL, True) == expected
    for table in map(pd.DataFrame, (texts, typed)):
        fitted = NaiveBayesClassifier().fit(table[["features"]], table["label"])
        assert fitted.model_.schema.features == expected.features


def test_types_and_keys_that_come_and_go():
    rows = [
        {
            "label": n % 2,
            "price": Decimal(n) / 8,
            "day": datetime.date(2020, 1, n + 1),
            "blob": b"\xff",
            "user": {"town": "ab"[n % 2]} if n else None,
            "point": [n / 2, -1.5],
            "score": f"{n % 3}:1",
            "hours": f"0{n % 2}:00 17:30",
        }
        | ({"rare": 1.5 * n} if n > 5 else {})
        for n in range(9)
    ]
    expected = {"label": "target", "price": "number", "day": "date", "blob": "bytes", "user.town": "category"}
    expected |= {"day.weekday": "category", "day.month": "category"}
    expected |= {"point": "number", "score": "category", "hours": "category"}
    assert kinds(rows) == expected | {"rare": "number"}
    assert kinds([pa.Table.from_pylist(rows)]) == expected


def test_declared_columns_are_the_only_features_and_must_exist():
    rows = [{"label": "a", "height": 1.5, "town": "x"}]
    assert kinds(rows, replace(LABEL, columns={"height": "gaussian"})) == {"label": "target", "height": "number"}
    with pytest.raises(InputError, match="Did you mean 'height'"):
        kinds(rows, replace(LABEL, columns={"heigt": "gaussian"}), whole=False)
    with pytest.warns(InputWarning, match="no sampled row"):
        kinds(rows, replace(LABEL, columns={"rare": "gaussian"}), whole=False)
    with pytest.raises(InputError, match="target: there is no column 'kind'"):
        kinds(rows, Options(target="kind"))
    with pytest.raises(InputError, match="no rows"):
        kinds([None])


def test_values_of_every_type_and_elements_that_are_no_rows():
    schema = Schema((Column("x", "number"), Column("a.b", "number"), Column("town", "category")))
    circle = {"x": 7}
    circle["a"] = circle
    rows = [
        {"X": 0.1, "a": {"b": 2}, "town": "\ud800é" * 40},
        None,
        namedtuple("Row", "x town")(3, 5),
        "text",
        ("key", {"x": 1}),
        {"a.b": "1,250.5", "x": float("nan")},
        {"a": {"b": float("inf")}},
        {"other": 1},
        circle,
    ]
    frame = frame_of_records(rows, schema)
    numbers = Encoder(schema, "predict").encode(frame).numbers
    assert sorted(frame.faults) == [1, 3, 4, 6, 7]
    assert "not tuple" in frame.faults[4]
    np.testing.assert_array_equal(numbers.table()[frame.good()], [[0.1, 2], [3, np.nan], [np.nan, 1250.5], [7, np.nan]])
    assert (frame.row_text(0), frame.row_text(2)) == ("0.1,2," + "?é" * 40, "3,,5")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.array(1.5), "1.5"),
        (np.ma.masked, ""),
        (np.datetime64("2024-03-01T05"), "2024-03-01T05:00"),
        (pd.Series([1, 2]), f"{ITEM}1{ITEM}2"),
    ],
)
def test_values_from_numpy_and_pandas(value, text):
    assert cell_text(value, Column("x", "number")) == text

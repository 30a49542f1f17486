"""A row that has names is read by them, whatever its type and the order of its fields."""

import dataclasses
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import fit

from beam_nb import InputError

# In another order than in training. A row's attribute `columns` must not make a table of it.
FRAME = pd.DataFrame({"columns": [0.5, 0.5], "y": [9.5, 1.5], "x": [1.5, 9.5]})
Row = dataclasses.make_dataclass("Row", list(FRAME))


def sqlite_rows(frame):
    with closing(sqlite3.connect(":memory:")) as connection:
        frame.to_sql("rows", connection, index=False)
        connection.row_factory = sqlite3.Row
        return connection.execute("SELECT * FROM rows").fetchall()


ROWS_OF = {
    "pandas": lambda frame: [row for _, row in frame.iterrows()],
    "named tuple": lambda frame: list(frame.itertuples()),
    "numpy record": lambda frame: list(frame.to_records()),
    "structured array": lambda frame: np.asarray(frame.to_records(index=False)),
    "arrow struct": lambda frame: list(pa.array(frame.to_dict("records"))),
    "polars struct": lambda frame: pl.from_pandas(frame).to_struct(),
    "sqlite": sqlite_rows,
    "dataclass": lambda frame: [Row(**row) for row in frame.to_dict("records")],
    "namespace": lambda frame: [SimpleNamespace(**row) for row in frame.to_dict("records")],
}


@pytest.fixture
def model_of(write):
    rows = "1.1,9.2,a / 1.7,9.9,a / 9.1,1.2,b / 9.8,1.9,b"
    return lambda header: fit(write("a.csv", f"{header},label / {rows}"), family="gaussian")


@pytest.mark.parametrize("kind", ROWS_OF)
def test_rows_are_read_by_name(model_of, kind):
    model = model_of("x,y")
    rows = ROWS_OF[kind](FRAME)
    assert model.predict(rows) == [model.predict_one(row) for row in rows] == ["a", "b"]
    assert model.explain(rows[0]) == model.explain({"x": 1.5, "y": 9.5})


def test_tables_of_one_row_are_read_by_name(model_of):
    model = model_of("x,y")
    first = FRAME[["y", "x"]][:1]
    tables = [first, pl.from_pandas(first), pa.table(first), first.to_records(index=False)]
    assert [model.predict_one(table) for table in tables] == ["a"] * 4
    assert FRAME[["y", "x"]].apply(model.predict_one, axis=1).tolist() == ["a", "b"]


def test_rows_without_names_are_read_by_position(model_of):
    model = model_of("x,y")
    rows = [[1.5, 9.5], (1.5, 9.5), np.array([1.5, 9.5]), pd.Series([1.5, 9.5]), pl.Series([1.5, 9.5])]
    assert [model.predict_one(row) for row in rows] == ["a"] * 5


def test_other_names_are_refused(model_of):
    with pytest.raises(InputError, match="none of the model's columns"):
        model_of("x,y").predict_one(pd.Series({"u": 1.5, "v": 9.5}))


def test_a_named_tuple_that_has_lost_a_name_is_refused(model_of):
    [row, _] = FRAME.rename(columns={"y": "y in cm"}).itertuples()
    with pytest.raises(InputError, match=r"'y in cm'.*Pass the DataFrame"):
        model_of("x,y in cm").predict_one(row)
    assert model_of("x,y").predict_one(row) == "a"

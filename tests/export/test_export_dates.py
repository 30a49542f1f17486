"""Exports find the weekday, the hour and the month that the model finds, or stop with advice."""

import pickle
from datetime import datetime

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sqlglot
from exports import assert_agrees, dated_case, dated_rows, moments, scored_by_duckdb, spelt_dates

from beam_nb.errors import InputError, InputWarning
from beam_nb.export.sklearn import to_sklearn
from beam_nb.export.sql import to_sql
from beam_nb.learn.weights.learner import parameters_of

PLAIN = {"family": "binned", "columns": (("at", "date"),)}


def exported(model):
    pickled = pickle.dumps(to_sklearn(model.additive))
    assert b"beam_nb" not in pickled
    return pickle.loads(pickled)


def assert_both_agree(model, rows):
    table, pipeline = pa.Table.from_pylist(rows), exported(model)
    assert_agrees(model, rows, *scored_by_duckdb(to_sql(model.additive, "rows", "duckdb"), table))
    assert_agrees(model, rows, pipeline.predict(table), pipeline.predict_proba(table))


@pytest.mark.parametrize("options", [{}, PLAIN | {"case": "keep"}])
def test_every_spelling(write, options):
    model = dated_case(write, **options)
    assert [feature.name for feature in model.schema.features] == ["at.weekday", "at.hour", "at.month", "size"]
    assert not model.fit or parameters_of(model.fit).pairs
    assert_both_agree(model, spelt_dates())


def test_bigquery_in_translation(write):
    model, rows = dated_case(write), spelt_dates()
    [query] = sqlglot.transpile(to_sql(model.additive, "rows", "bigquery"), "bigquery", "duckdb")
    assert_agrees(model, rows, *scored_by_duckdb(query, pa.Table.from_pylist(rows)))


def test_the_month_first(write):
    spelling = "%-m/%-d/%y %-I:%M %p"
    assert_both_agree(dated_case(write, spelling), dated_rows(f"{at:{spelling}}" for at in moments(99, 1)))


def test_the_hour_alone_of_dates_whose_order_is_unknown(write):
    with pytest.warns(InputWarning, match="--date-order"):
        model = dated_case(write, "01/02/%Y %H:%M", missing=None)
    assert_both_agree(model, dated_rows(f"{at:%d/%m/%Y %H:%M}" for at in moments(99, 1)))


def test_typed_columns(write):
    model = dated_case(write)
    query, pipeline = to_sql(model.additive, "rows", "duckdb"), exported(model)
    stamps = pa.array([*moments(50, 1), None, datetime(1900, 1, 1)])
    zoned = stamps.cast(pa.timestamp("us", "Asia/Kolkata"))
    for cells in stamps, stamps.cast("timestamp[ns]"), stamps.cast("date32"), stamps.cast("time64[us]"), zoned:
        table = pa.table({"at": cells, "size": [2.5] * len(cells)})
        for given in table, table.to_pandas(), pl.from_arrow(table):
            assert_agrees(model, table, pipeline.predict(given), pipeline.predict_proba(given))
        if cells is zoned:
            with pytest.raises(duckdb.Error, match=r"'at' does not keep the local time.*AT TIME ZONE"):
                scored_by_duckdb(query, table)
        else:
            assert_agrees(model, table, *scored_by_duckdb(query, table))


def test_the_training_file_as_other_programs_load_it(write, tmp_path):
    model = dated_case(write, "%Y-%m-%d %H:%M:%S")
    frame, pipeline = pd.read_csv(tmp_path / "dated.csv")[:200], exported(model)
    assert_agrees(model, frame, pipeline.predict(frame), pipeline.predict_proba(frame))
    table = duckdb.read_csv(str(tmp_path / "dated.csv")).to_arrow_table()[:200]
    assert_agrees(model, frame, *scored_by_duckdb(to_sql(model.additive, "rows", "duckdb"), table))


@pytest.mark.parametrize(
    ("spelling", "cells"),
    [
        ("%d/%m/%Y %H:%M", ["12/31/2025", "soon", "2025-12", "Dec 2025", "1.2.10", "45658", "2025-01-02 25:00"]),
        ("%Y-%m-%d %H:%M", ["01/02/2025", "2025-01-02 10:00 night", "2025-01-02 13:00 am", "2025-02-30", "9:00-12:00"]),
    ],
)
def test_what_the_model_cannot_read_is_an_error(write, spelling, cells):
    model = dated_case(write, spelling, **PLAIN)
    query, pipeline = to_sql(model.additive, "rows", "duckdb"), exported(model)
    for cell in cells:
        table = pa.Table.from_pylist(dated_rows(["2025-01-02", cell]))
        advice = "out of range" if cell == "2025-02-30" else "Column 'at' .* write it as 2025-12-31"
        with pytest.raises(InputError):
            model.predict(table)
        with pytest.raises(duckdb.Error, match=advice):
            scored_by_duckdb(query, table)
        with pytest.raises(ValueError, match=advice):
            pipeline.predict(table)


def test_spark_refuses_dates(nb, write):
    dated_case(write).save("m.nb")
    assert "column 'at.weekday'" in nb.error("export", "m.nb", "--to", "spark", "--output", "out")

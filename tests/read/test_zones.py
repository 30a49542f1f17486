"""The same instants give the same scores, however they are written; and dates that look like something else."""

import itertools
import warnings
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from support import assert_same_counts, fit, source_of, tasks_of

from beam_nb.errors import InputError, InputWarning
from beam_nb.estimator import NaiveBayesClassifier
from beam_nb.export.sklearn import to_sklearn
from beam_nb.export.sql import to_sql
from beam_nb.options import Options
from beam_nb.passes.evaluate import EvaluatePass
from beam_nb.passes.protocol import SumsByName
from beam_nb.passes.running import finish, sum_task

pytestmark = pytest.mark.usefixtures("nb")


def shifts(zone=None, rows=300):
    """Instants over a year, labelled by the clock in Tokyo."""
    random = np.random.default_rng(0)
    at = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(366 * 1440, size=rows), "min")
    labels = np.where((at.hour >= 12) ^ (random.random(rows) < 0.05), "late", "ok")
    at = at.tz_localize("Asia/Tokyo").tz_convert(zone) if zone else at
    return pd.DataFrame({"at": at, "x": random.integers(9, size=rows), "y": labels})


def every_form(zone):
    table, name = shifts(zone), zone.rpartition("/")[2]
    table.to_csv(f"{name}-pandas.csv", index=False)
    table.to_parquet(f"{name}-pandas.parquet")
    for form in ("iso", "epoch"):
        with warnings.catch_warnings(action="ignore"):
            table.to_json(f"{name}-{form}.json", orient="records", lines=True, date_format=form)
    polars = pl.from_pandas(table)
    polars.write_csv(f"{name}-polars.csv")
    polars.write_ndjson(f"{name}-polars.json")
    polars.write_parquet(f"{name}-polars.parquet")
    with duckdb.connect() as database:
        database.execute(f"SET TimeZone = '{zone}'")
        for form in ("csv", "json", "parquet"):
            database.execute(f"COPY (FROM '{name}-pandas.parquet') TO '{name}-duckdb.{form}'")
    return sorted(Path().glob(f"{name}-*"))


def evaluated(model, path):
    source, scoring = source_of(path, like=model), EvaluatePass(Options())
    sums = SumsByName.total([sum_task(scoring, task, model) for task in tasks_of(source)])
    result = finish(scoring, sums, model, of_files=True)[1]
    return result.report["log_loss"], [str(warning) for warning in result.warnings if warning.column == "at"]


def test_a_model_of_any_form_scores_every_other_alike():
    paths = [path for zone in ("Asia/Tokyo", "America/New_York", "UTC") for path in every_form(zone)]
    random = np.random.default_rng(0)
    for trained in paths:
        model = fit(trained)
        expected, _ = evaluated(model, trained)
        for scored in random.choice(paths, 6):
            loss, messages = evaluated(model, scored)
            has_summer_time = len(set(model.schema.columns[0].offsets)) > 1  # whose first day offsets cannot tell
            assert loss == pytest.approx(expected, rel=0.1 if has_summer_time and messages else 1e-9), (trained, scored)
            assert not (messages and model.schema.columns[0].zone)


def test_offsets_alone(write):
    def with_offsets(*offsets):
        table = shifts()
        return table.assign(at=[f"{at}{offset}" for at, offset in zip(table["at"], itertools.cycle(offsets))])

    model = fit(write("winter.csv", with_offsets("+01:00").to_csv(index=False)))
    many = fit(write("many.csv", with_offsets("+01:00", "-08:00").to_csv(index=False)))
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(model.predict_proba(with_offsets("+02:00")), model.predict_proba(shifts()))
        np.testing.assert_array_equal(many.predict_proba(with_offsets("+09:00")), many.predict_proba(shifts()))
    earlier = shifts().assign(at=lambda table: table["at"] - pd.Timedelta(hours=8))
    with pytest.warns(InputWarning, match="at UTC.09:00, and training had them at .01:00"):
        np.testing.assert_array_equal(model.predict_proba(with_offsets("+09:00")), model.predict_proba(earlier))
    with pytest.raises(InputError, match="the time zone is"):
        model.merge(fit(write("tokyo.csv", with_offsets("+09:00").to_csv(index=False))))


@pytest.mark.parametrize("columns", [None, {"at": "date"}])
def test_the_estimator_keeps_the_zone(columns):
    tokyo = shifts("Asia/Tokyo")
    estimator = NaiveBayesClassifier(columns=columns).fit(tokyo[["at"]], tokyo["y"])
    np.testing.assert_array_equal(*(estimator.predict_proba(table[["at"]]) for table in (tokyo, shifts("UTC"))))


@pytest.mark.parametrize("convert", [lambda at: at.dt.date, lambda at: at.dt.strftime("%Y-%m-%d")])
def test_a_date_alone_has_no_hour(write, convert):
    model, table = fit(write("a.csv", shifts().to_csv(index=False))), shifts()
    days = table.assign(at=convert(table["at"]))
    with pytest.warns(InputWarning, match="their hour is missing"):
        probabilities = model.predict_proba(days)
    assert np.abs(probabilities[:, 0].mean() - 0.5) < 0.1  # at midnight, nobody is late
    np.testing.assert_allclose(to_sklearn(model.additive).predict_proba(days), probabilities, atol=1e-7)
    in_sql = duckdb.sql(to_sql(model.additive, "days", "duckdb", ["a", "b"])).df()[["a", "b"]]
    np.testing.assert_allclose(in_sql, probabilities, atol=1e-7)


BARE = {
    "seconds": lambda at: (at - pd.Timestamp(0)) // pd.Timedelta(seconds=1),
    "milliseconds": lambda at: (at - pd.Timestamp(0)) / pd.Timedelta(milliseconds=1),
    "nanoseconds": lambda at: (at - pd.Timestamp(0)) // pd.Timedelta(1),
    "digits": lambda at: at.dt.strftime("%Y%m%d%H%M%S").astype(int),
    "oracle": lambda at: at.dt.strftime("%d-%b-%y %I.%M.%S.%f %p").str.upper(),
    "db2": lambda at: at.dt.strftime("%Y-%m-%d-%H.%M.%S.%f"),
}


@pytest.mark.parametrize("form", BARE)
def test_times_in_other_forms(write, form):
    table = shifts().assign(at=lambda table: BARE[form](table["at"]))
    table.to_parquet("b.parquet")
    expected = fit(write("a.csv", shifts().to_csv(index=False)))
    assert_same_counts(model := fit(write("b.csv", table.to_csv(index=False))), expected)
    assert_same_counts(fit("b.parquet"), expected)
    np.testing.assert_allclose(
        to_sklearn(model.additive).predict_proba(table), expected.predict_proba(shifts()), atol=1e-7
    )
    assert duckdb.sql(to_sql(model.additive, "table", "duckdb")).df()["prediction"].tolist() == expected.predict(
        shifts()
    )
    unnamed = write("c.csv", table.rename(columns={"at": "size"}).to_csv(index=False))
    assert (fit(unnamed).schema.columns[0].kind == "date") == ("seconds" not in form)
    assert fit(unnamed, columns={"size": "date"}).schema.columns[0].kind == "date"


@pytest.mark.parametrize("as_text", [False, True])
def test_an_export_refuses_times_that_the_model_would_convert(as_text):
    shifts("Asia/Tokyo").to_parquet("tokyo.parquet")
    model = fit("tokyo.parquet")
    tokyo, utc = (shifts(zone).astype({"at": str} if as_text else {}) for zone in ("Asia/Tokyo", "UTC"))
    assert to_sklearn(model.additive).predict(tokyo).tolist() == model.predict(utc)
    with pytest.raises(ValueError, match="those of Asia/Tokyo"):
        to_sklearn(model.additive).predict(utc)
    with pytest.raises(duckdb.Error, match="Asia/Tokyo"):
        duckdb.sql(to_sql(model.additive, "utc", "duckdb")).df()


@pytest.mark.parametrize("zones", [("Asia/Tokyo", "America/Los_Angeles"), ("UTC", "Pacific/Auckland")])
def test_time_orders_instants(nb, write, zones):
    instants = pd.date_range("2024-03-01", periods=200, freq="10min", tz="UTC")
    rows = [
        f"{at.tz_convert(zones[n % 2]).isoformat()},{n % 3},{'new' if n >= 160 else 'old'}"
        for n, at in enumerate(instants)
    ]
    rows[0] = rows[0].replace("old", "new")
    summary = nb.json("train", write("a.csv", "\n".join(["at,x,y", *rows])), "--time=at", "--holdout=0.2")
    assert summary["classes"] == {"new": 1, "old": 159}


@pytest.mark.parametrize(
    ("form", "is_refused"),
    [("%Y.%-m", True), ("%m.%Y", True), ("%d%m%Y", True), ("%m%d%Y", True), ("%Y.%m", False), ("%Y%m%d", False)],
)
def test_time_refuses_dates_that_are_out_of_order_as_numbers(nb, write, form, is_refused):
    days = pd.date_range("2019-01-01", periods=200, freq="9D").strftime(form)
    path = write("a.csv", pd.DataFrame({"at": days, "x": [1, 2] * 100, "y": ["a", "b"] * 100}).to_csv(index=False))
    result = nb("train", path, "--time=at", "--holdout=0.2")
    assert (result.status, "would be out of order" in result.err) == (2 * is_refused, is_refused)


@pytest.mark.parametrize("day", ["9999-12-31", "1500-07-04"])
def test_int96_times_far_from_today(day):
    table = pl.from_pandas(
        shifts().assign(at=lambda table: table["at"].astype("M8[us]").mask(table["x"] == 0, np.datetime64(day)))
    )
    pq.write_table(table.to_arrow(), "old.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    table.write_parquet("new.parquet")
    assert_same_counts(fit("old.parquet"), fit("new.parquet"))


@pytest.mark.parametrize(("pattern", "form"), [("yy-MM-dd", "%y-%m-%d"), ("HH'h' MM.dd.yyyy", "%Hh %m.%d.%Y")])
def test_an_arff_date_pattern(write, pattern, form):
    table = shifts().assign(at=lambda table: table["at"].dt.floor("h" if "H" in pattern else "D"))
    header = f'@relation r\n@attribute at date "{pattern}"\n@attribute x numeric\n@attribute y {{late,ok}}\n@data\n'
    rows = table.to_csv(index=False, header=False, date_format=form, quoting=1)
    expected = fit(write("a.csv", table.to_csv(index=False)))
    assert_same_counts(fit(write("a.arff", header + rows)), expected)
    assert_same_counts(
        fit(write("b.csv", table.to_csv(index=False, date_format="%y/%m/%d %H:%M")), date_order="ymd"), expected
    )

"""Drift is found where it is, and only there; and the gross cases are warned of unasked."""

import json
import warnings
from pathlib import Path

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from apache_beam.metrics import MetricsFilter
from apache_beam.testing.util import assert_that, equal_to
from customers import customers, records, saved
from support import ROOT, fit

import beam_nb
from beam_nb.passes.drift import DriftPass
from beam_nb.passes.running import RowSums, finish

KINDS = {"fitted": {}, "boosted": {"boost": True}, "plain": {"plain": True}, "gaussian": {"family": "gaussian"}}


def drift(model, rows):
    sums = RowSums(DriftPass(), model.schema, model)
    assert not sums.add(records(rows) if isinstance(rows, pd.DataFrame) else rows)
    return finish(DriftPass(), sums.sums(), model, of_files=False)[1].report


def drifted(result):
    return [column["name"] for column in result["columns"] if column["drifted"]]


@pytest.fixture(scope="module", params=KINDS)
def model(request, tmp_path_factory):
    return fit(saved(customers(3000, text=True), tmp_path_factory.mktemp("drift") / "a.csv"), **KINDS[request.param])


def test_rows_like_the_training_rows_raise_no_alarm_however_few_or_often_repeated(model):
    for seed in range(1, 40):
        assert not drifted(drift(model, customers(50 if seed > 2 else 4000, seed, text=True)))
    assert not drifted(drift(model, records(customers(60, 50, text=True)) * 300))


@pytest.mark.parametrize(
    ("column", "change", "key"),
    [
        ("age", lambda rows: rows.assign(age=np.nan), "missing"),
        ("age", lambda rows: rows.assign(age=rows.age * 12), "out_of_range"),
        ("plan", lambda rows: rows.replace({"plan": {"basic": "starter"}}), "unseen"),
        ("plan", lambda rows: rows.rename(columns={"plan": "tariff"}), "missing"),
        ("note", lambda rows: rows.assign(note="bitte den Vertrag sofort kündigen"), "unseen"),
        ("note", lambda rows: rows.assign(note=""), "missing"),
    ],
)
def test_a_broken_column_is_named_first(model, column, change, key):
    result = drift(model, change(customers(200, 1, text=True)))
    assert drifted(result) == [column] == [result["columns"][0]["name"]]
    assert result["columns"][0][key] > 0.4 > (result["columns"][0][f"{key}_in_training"] or 0)


@pytest.mark.parametrize("seed", range(5))
def test_a_move_that_does_not_matter_is_listed_without_alarm(tmp_path, seed):
    rows = customers(3000, 9)
    result = drift(fit(saved(customers(6000, seed), tmp_path / "a.csv")), rows.assign(shoe=rows.shoe + 4))
    [shoe] = [column for column in result["columns"] if column["moved"]]
    assert (shoe["name"], result["drifted"]) == ("shoe", False)
    assert shoe["shift"] == pytest.approx(0.495, abs=0.03)  # of two normal curves 4 / 3 deviations apart


def test_the_expected_accuracy_follows_a_new_mix_of_rows(tmp_path):
    model, rows = fit(saved(customers(6000), tmp_path / "a.csv")), customers(9000, 1).query("plan == 'basic'")
    result = drift(model, rows.drop(columns="label"))
    assert result["expected_accuracy"] == pytest.approx(np.mean(model.predict(rows) == rows.label), abs=0.02)
    assert result["expected"]["leave"] == pytest.approx(np.mean(rows.label == "leave"), abs=0.02)
    assert result["expected_in_training"]["leave"] < result["expected"]["leave"] - 0.05


def test_several_labels_and_a_days_rows(tmp_path):
    rows = customers(2000, dates=True)
    rows["label"] += np.where(rows.age > 60, "|senior", "")
    model = fit(saved(rows, tmp_path / "a.csv"), target_separator="|")
    assert not drifted(drift(model, rows[rows.joined.dt.weekday == 6]))
    assert drifted(drift(model, rows.assign(age=None))) == ["age"]


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/models/**/*.nb")), ids=lambda path: path.stem)
def test_every_stored_model_can_tell_that_its_columns_are_blank(path):
    model = beam_nb.load(path)
    result = drift(model, [{column.name: None for column in model.schema.feature_inputs}] * 300)
    assert {column["missing"] for column in result["columns"]} <= {1.0} or model.schema.feature_inputs[0].pairs
    assert sum(result["expected_in_training"].values()) > 0.999
    json.dumps(result, allow_nan=False)


def test_the_command_its_report_and_its_warnings(nb):
    nb.ok("train", saved(customers(2000), "a.csv"), "--model", "m.nb")
    rows = customers(300, 1)
    assert "No drift" in nb.ok("drift", saved(rows.drop(columns="label"), "b.csv"), "--model", "m.nb").out
    broken = saved(rows.assign(age=rows.age * 12, plan=None, colour="<b>"), "c.csv")
    status, out, _ = nb("drift", broken, "--model", "m.nb", "--json", "--report", "drift.html")
    assert (status, set(drifted(json.loads(out)))) == (3, {"age", "plan"})
    page = Path("drift.html").read_text()
    assert page.index("<figcaption>age") < page.index("<figcaption>colour")
    for command in ("predict", "evaluate", "update"):
        err = nb.ok(command, broken, "--model", "m.nb").err
        assert "'plan' is empty in 100%" in err
        assert "'age' lies outside its training range, 18 to 79" in err


def test_a_model_warns_only_of_columns_that_matter(model):
    rows = customers(200, 1, text=True)
    with pytest.warns(beam_nb.InputWarning, match="'note' is empty"):
        model.predict(rows.assign(note=""))
    with warnings.catch_warnings(action="error"):
        model.predict(rows.assign(colour=None))
        model.predict(records(rows.assign(age=None))[:3])


def test_the_transform_has_a_result_for_each_window_and_classify_counts_cells(tmp_path):
    fit(saved(customers(2000), tmp_path / "a.csv")).save(path := str(tmp_path / "m.nb"))
    rows = customers(100, 1).fillna({"bill": 30, "colour": "red"})
    timed = [(row, 0) for row in records(rows)] + [
        (row, 60) for row in records(rows.assign(age=900, plan="gold", bill=None))
    ]
    pipeline = beam.Pipeline("FnApiRunner")
    windowed = pipeline | beam.Create(timed) | beam.MapTuple(beam.window.TimestampedValue)
    windowed |= beam.WindowInto(beam.window.FixedWindows(60))
    assert_that(windowed | beam_nb.Drift(path) | beam.Map(lambda result: result["drifted"]), equal_to([False, True]))
    windowed | beam_nb.Classify(path)
    counters = pipeline.run().metrics().query(MetricsFilter().with_namespace("beam_nb"))["counters"]
    counts = {counter.key.metric.name: counter.result for counter in counters}
    assert [counts[name] for name in ("missing_bill", "unseen_plan", "out_of_range_age")] == [100] * 3


def monthly(n_customers, seed):
    rows = customers(n_customers, seed).assign(customer_id=[f"c{seed}-{n}" for n in range(n_customers)])
    rows = rows.loc[rows.index.repeat(24)]
    return rows.assign(bill=rows.bill + np.random.default_rng(seed).random(len(rows)).round(2))


def test_a_customers_rows_are_one_piece_of_evidence(tmp_path):
    model = fit(saved(monthly(500, 0), tmp_path / "a.csv"))
    assert model.schema.group == "customer_id"
    for seed in range(1, 6):
        assert not drifted(drift(model, monthly(40, seed)))
        assert not drifted(drift(model, customers(3000, seed)))
    assert drifted(drift(model, monthly(40, 1).eval("age = age * 12"))) == ["age"]


@pytest.mark.parametrize("options", [{"weight": "w"}, {"prior": "uniform"}])
def test_what_is_expected_is_of_rows_whatever_their_weights(tmp_path, options):
    rows, later = customers(6000), customers(6000, 1)
    rows = rows.assign(w=np.where(rows.label == "leave", 5, 1)) if "weight" in options else rows
    model = fit(saved(rows, tmp_path / "a.csv"), **options)
    result = drift(model, later)
    assert result["expected_accuracy"] == pytest.approx(np.mean(model.predict(later) == later.label), abs=0.025)
    assert result["expected"] == pytest.approx(result["expected_in_training"], abs=0.02)


def test_the_next_year_is_no_alarm(tmp_path):
    rows = customers(3000).dropna().eval("year = 2026 - (80 - age) // 10").drop(columns="age")
    model = fit(saved(rows, tmp_path / "a.csv"))
    assert not drifted(drift(model, rows.assign(year=2027)))
    assert drifted(drift(model, rows.assign(year=27))) == ["year"]
    with warnings.catch_warnings(action="error"):
        model.predict(rows.assign(year=2027))

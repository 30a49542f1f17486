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
from beam_nb.judge.drift.columns import AlarmRule
from beam_nb.passes.drift import DriftPass
from beam_nb.passes.running import RowSums, finish

KINDS = {"fitted": {}, "boosted": {"boost": True}, "plain": {"plain": True}, "gaussian": {"family": "gaussian"}}


def drift(model, rows, is_large=False, **rule):
    the_pass = DriftPass(AlarmRule(**rule), is_large)
    sums = RowSums(the_pass, model.schema, model)
    assert not sums.add(records(rows) if isinstance(rows, pd.DataFrame) else rows)
    return finish(the_pass, sums.sums(), model, of_files=False)[1].report


def drifted(result):
    return [column["name"] for column in result["columns"] if column["drifted"]]


@pytest.fixture(scope="module", params=KINDS)
def model(request, tmp_path_factory):
    return fit(saved(customers(3000, text=True), tmp_path_factory.mktemp("drift") / "a.csv"), **KINDS[request.param])


def test_rows_like_the_training_rows_raise_no_alarm_however_few_or_often_repeated(model):
    for seed in range(1, 40):
        assert not drift(model, customers(50 if seed > 2 else 4000, seed, text=True), tolerance=0.05)["drifted"]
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


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("note", lambda rows: rows.assign(note=rows.note.mask(rows.index % 3 == 0)), "is empty in 34%"),
        ("age", lambda rows: rows.assign(age=rows.age.mask(rows.index % 3 == 0)), "is empty in 34%"),
        ("age", lambda rows: rows.assign(age=30), "Is it stuck"),
        ("plan", lambda rows: rows.assign(plan="basic"), "the value 'basic' in every row"),
    ],
)
def test_partly_blank_and_stuck_columns(model, column, change, words):
    [found] = [each for each in drift(model, change(customers(200, 1, text=True)))["columns"] if each["drifted"]]
    assert found["name"] == column
    assert words in found["problem"]


def test_another_mix_is_an_alarm_only_under_a_tolerance(model):
    older = customers(1500, 1, text=True).query("age > 50")
    assert not drift(model, older)["drifted"]
    assert "age" in drifted(drift(model, older, tolerance=0.05))
    assert "age" not in drifted(drift(model, older, tolerance=0.05, ignore=("AGE",)))
    with pytest.raises(beam_nb.InputError, match="no column 'agee'"):
        drift(model, older, ignore=("agee",))


def test_a_renamed_category_is_named_and_a_rare_value_is_not(model):
    rows = customers(400, 1, text=True).replace({"plan": {"basic": "starter"}})
    rows.loc[:1, "plan"] = "Ann's own"
    new_values = {column["name"]: column["new_values"] for column in drift(model, rows)["columns"]}
    assert new_values["plan"] == {"starter": pytest.approx(np.mean(rows.plan == "starter"))}


@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        (lambda rows: "stay", "counts"),
        (lambda rows: rows.label.str.upper() + "!", "counts"),
        (lambda rows: np.where(rows.label == "stay", "leave", "stay"), "reversed"),
    ],
)
def test_late_respelt_and_flipped_labels(model, labels, reason):
    rows = customers(300, 1, text=True)
    assert drift(model, rows)["labels"]["classes"]["leave"]["count"] == sum(rows.label == "leave")
    assert "labels" not in drift(model, rows.assign(label=None))
    result = drift(model, rows.assign(label=labels(rows)))
    assert (result["drifted"], drifted(result), reason in result["labels"]["reasons"]) == (True, [], True)
    assert not drift(model, rows.assign(label=labels(rows)), ignore=("label",))["drifted"]


@pytest.mark.parametrize("plain", [False, True])
def test_an_update_warns_of_late_labels(tmp_path, plain):
    model = fit(saved(customers(1000), tmp_path / "a.csv"), plain=plain)
    with pytest.warns(beam_nb.InputWarning, match="Have all the labels come in"):
        model.update(customers(100, 1).assign(label="stay"))


@pytest.mark.parametrize("flags", [{}, {"plain": True}])
def test_rounding_is_no_drift(tmp_path, flags):
    rows = customers(2000).eval("rate = (age // 31) * 0.1 + 0.1").eval("dose = bill * 1.37").drop(columns="age")
    rounded = rows.astype({"rate": np.float32}).round({"dose": 0})
    rounded.to_parquet(tmp_path / "a.parquet")
    for path, new_rows in ((saved(rows, tmp_path / "a.csv"), rounded), (tmp_path / "a.parquet", rows)):
        model = fit(path, **flags)
        result = drift(model, new_rows)
        assert max(column["novel"] for column in result["columns"]) < 0.01
        assert [column["out_of_range"] for column in result["columns"] if column["name"] == "rate"] == [0]
        with warnings.catch_warnings(action="error"):
            model.predict(new_rows)


@pytest.mark.parametrize("period", [6, 7, 13])
def test_rows_that_take_turns_are_inspected_evenly(tmp_path, period):
    rows = customers(9000).assign(shift=[f"s{number % period}" for number in range(9000)])
    rows["label"] = rows.label.mask(rows["shift"] == "s0", "leave")
    model = fit(saved(rows, tmp_path / "a.csv"), plain=True)
    assert not any(column["moved"] for column in drift(model, rows, is_large=True)["columns"])
    with warnings.catch_warnings(action="error"):
        model.predict(rows)


def test_the_calendar_is_known_by_names_and_values(tmp_path):
    rows = customers(3000).dropna(subset="age")
    band = (rows.age // 20).astype(int)
    rows = rows.drop(columns="age").assign(month=band + 1, when=np.array(["Monday", "Tue", "wed", "Thu"])[band])
    model = fit(saved(rows.assign(hours_per_week=band), tmp_path / "a.csv"), plain=True)
    assert drifted(drift(model, rows.assign(month=12, when="Sun", hours_per_week=40))) == ["hours_per_week"]
    assert drifted(drift(model, rows.assign(month=None, hours_per_week=band))) == ["month"]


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

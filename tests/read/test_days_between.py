"""The days between two dates, dates of birth, and columns of years."""

import pickle

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import beam_nb
from beam_nb.export.sklearn import to_sklearn
from beam_nb.export.sql import to_sql


def visits(names, unit, most, n_rows=1500):
    """The label is whether the first date lies far enough before the last one."""
    rng = np.random.default_rng(0)
    last = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 20_000 if unit == "h" else 700, n_rows), unit)
    gaps = rng.integers(0, most, n_rows)
    table = pd.DataFrame(dict(zip(names, [last - pd.to_timedelta(gaps, unit), last], strict=False)))
    return table.assign(size=rng.integers(5, size=n_rows), label=np.where(gaps > most / 3, "far", "near"))


@pytest.mark.parametrize(
    ("names", "unit", "most", "derived"),
    [
        (["booked", "seen"], "D", 40, "seen.days_since_booked"),
        (["ordered", "sent"], "h", 30, "sent.days_since_ordered"),
        (["date_of_birth"], "D", 30_000, "date_of_birth.days"),
    ],
)
def test_a_label_that_goes_by_days_is_learnt_and_exported(nb, names, unit, most, derived):
    table = visits(names, unit, most)
    table.loc[::100, names[0]] = None
    table.to_csv("a.csv", index=False)
    found = nb.json("train", "a.csv", "--holdout", 0.3, "--model", "m.nb")
    assert found["evaluation"]["accuracy"] > 0.95
    assert derived in [column["name"] for column in found["columns"]]
    model, rows = beam_nb.load("m.nb"), pd.read_csv("a.csv").assign(n=range(len(table)))
    expected = model.predict_proba(table)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(to_sklearn(model.additive))).predict_proba(rows), expected, atol=1e-7
    )
    database = duckdb.connect()
    database.register("rows", rows)
    scored = database.sql(to_sql(model.additive, "rows", "duckdb", ["a", "b"])).df().sort_values("n")
    np.testing.assert_allclose(scored[["a", "b"]], expected, atol=1e-7)
    without = nb.json("train", "a.csv", "--column", f"{derived}=ignore", "--model", "m.nb")
    assert derived not in [column["name"] for column in without["columns"]]


@pytest.mark.parametrize("flags", [[], ["--boost"]])
def test_a_column_of_years_does_no_harm_to_next_year(nb, flags):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"year": rng.integers(2021, 2025, 6000), "month": rng.integers(1, 13, 6000), "x": rng.normal(size=6000)}
    )
    odds = table.x + 2 * rng.normal(size=(4, 13))[table.year - 2021, table.month] + rng.logistic(size=6000)
    table["label"] = (odds > 1).astype(int)
    table[table.year < 2024].to_csv("a.csv", index=False)
    later, scores = table[table.year == 2024], []
    for more in ([], ["--column", "year=ignore"]):
        nb.ok("train", "a.csv", "--model", "m.nb", *flags, *more)
        scores.append(roc_auc_score(later.label, beam_nb.load("m.nb").predict_proba(later)[:, 1]))
    assert scores[0] > scores[1] - 0.02


def test_the_column_of_time_keeps_its_parts_if_asked(nb):
    visits(["booked", "seen"], "D", 40, 300).to_csv("a.csv", index=False)
    found = nb.json("train", "a.csv", "--time", "seen", "--column", "seen=date", "--holdout", 0.3)
    assert "seen.weekday" in [column["name"] for column in found["columns"]]
    assert found["evaluation"]["time"] == "seen"


def test_the_year_of_a_model_acts_together_with_other_columns(nb):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"model_year": rng.integers(2018, 2026, 2000), "make": rng.choice(["a", "b"], 2000)})
    table.assign(label=(table.model_year > 2021) ^ (table.make == "a")).to_csv("a.csv", index=False)
    assert nb.json("train", "a.csv", "--holdout", 0.3)["evaluation"]["accuracy"] > 0.99


@pytest.mark.parametrize("style", ["%m/%d/%y", "%d-%b-%y"])
def test_a_short_year_of_birth_is_not_put_in_the_future(nb, style):
    table = visits(["dob"], "D", 30_000)
    table.loc[0, "dob"] = pd.Timestamp("2067-01-01")  # a slip that is plain to see is left alone
    table.to_csv("a.csv", index=False)
    nb.ok("train", "a.csv", "--model", "m.nb")
    table.to_csv("short.csv", index=False, date_format=style)
    for command in ("train", "evaluate"):
        status, _, err = nb(command, "short.csv", "--model", "m.nb")
        assert status == 2
        assert "would be a date of birth in 2067" in err

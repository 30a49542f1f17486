"""An update refuses a counted file that was edited or saved again, and still adds files that only look like one."""

import csv

import numpy as np
import pandas as pd
import pytest

import beam_nb


def table(n_rows, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "plan": random.choice(["café", "gold", "a, b", None], n_rows),
            "spend": random.normal(size=n_rows),
            "calls": random.integers(0, 50, n_rows),
            "paid": random.random(n_rows) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 300, n_rows), "D"),
            "label": random.choice(["x", "y"], n_rows),
        }
    )


def save(rows, name, **options):
    if name.endswith(".jsonl"):
        rows.to_json(name, orient="records", lines=True, date_format="iso", double_precision=15)
    elif name.endswith(".parquet"):
        rows.to_parquet(name)
    elif name.endswith(".xlsx"):
        rows.to_excel(name, index=False)
    else:
        rows.to_csv(name, **{"index": False} | options)
    return name


def corrected(rows, row):
    rows = rows.copy()
    rows.loc[row, "calls"] = 12345
    return rows


def train(nb, rows, name="data.csv"):
    nb.ok("train", save(rows, name), "--target=label", "--plain", "--model=m.nb")


def used(nb, *arguments):
    return nb.json(*arguments, "--model=m.nb")["rows"]["used"]


def assert_refused(nb, name):
    error = " ".join(nb.error("update", name, "--model=m.nb").split())
    assert all(part in error for part in (name, "would count twice", "--again"))


@pytest.mark.parametrize("name", ["data.csv", "data-v2.csv"])
@pytest.mark.parametrize("n_rows", [60, 1500])
def test_any_one_edit_is_refused(nb, name, n_rows):
    rows = table(n_rows)
    train(nb, rows)
    for row in (0, n_rows // 2, n_rows - 1):
        inserted = pd.concat([rows[:row], table(1, 2), rows[row:]])
        for edited in (corrected(rows, row), rows.drop(row), inserted):
            assert_refused(nb, save(pd.concat([edited, table(30, 1)]), name))
    assert_refused(nb, save(corrected(rows, 5), name))
    assert used(nb, "update", name, "--again") == 2 * n_rows


@pytest.mark.parametrize("name", ["data.jsonl", "data.parquet", "data.xlsx", "data.csv.gz"])
def test_other_formats(nb, name):
    train(nb, table(300), name)
    assert_refused(nb, save(corrected(table(300), 0), name))
    assert_refused(nb, save(table(300), "converted.csv"))
    assert used(nb, "update", save(table(300, 1), name)) == 600


@pytest.mark.parametrize(
    "options",
    [
        {"quoting": csv.QUOTE_ALL, "lineterminator": "\r\n", "encoding": "utf-8-sig"},
        {"encoding": "utf-16", "sep": "\t", "na_rep": "?"},
        {"encoding": "cp1252", "sep": ";", "decimal": ","},
        {"index": True, "float_format": "%.15g", "date_format": "%Y/%m/%d"},
    ],
)
def test_a_file_that_was_saved_again(nb, options):
    train(nb, table(300))
    assert_refused(nb, save(table(300).astype({"calls": float}), "data.csv", **options))


def test_a_file_far_larger_than_the_preview(nb):
    rows = table(150_000)
    train(nb, rows)
    assert_refused(nb, save(corrected(rows, 90_000), "data-v2.csv"))


@pytest.mark.parametrize("row", [3, 1600])
def test_a_file_that_had_grown(nb, row):
    rows = table(1900)
    train(nb, rows[:1500])
    assert used(nb, "update", save(rows[:1700], "data.csv")) == 1700
    assert_refused(nb, save(corrected(rows, row), "data.csv"))
    assert used(nb, "update", save(rows, "data.csv")) == 1900


def test_a_file_that_was_added_again_may_grow(nb):
    rows = table(300)
    train(nb, rows[:200])
    assert used(nb, "update", save(corrected(rows[:200], 3), "data.csv"), "--again") == 400
    assert used(nb, "update", save(corrected(rows, 3), "data.csv")) == 500


@pytest.mark.parametrize("n_values", [2, 6, 50])
@pytest.mark.parametrize("order", [[], ["label"], ["kind", "label"]])
def test_daily_exports_of_few_possible_rows_are_added(nb, n_values, order):
    random = np.random.default_rng(0)
    for day in range(1, 4):
        rows = pd.DataFrame({"kind": random.integers(0, n_values, 400), "label": random.choice(["x", "y"], 400)})
        name = save(rows.sort_values(order), "today.csv")
        assert used(nb, "update" if day > 1 else "train", name) == 400 * day


def test_names_that_agree_up_to_a_dot_are_different_files(nb):
    def warns_of_an_earlier_file(rows, name):
        return "an earlier file" in str(nb.json("update", save(rows, name), "--model=m.nb")["warnings"])

    train(nb, table(30), "sales.jan.parquet")
    assert not warns_of_an_earlier_file(table(31, 1), "sales.feb.parquet")
    assert warns_of_an_earlier_file(table(30)[::-1], "sales.jan.parquet")


def test_files_that_share_a_few_rows_are_added(nb):
    rows = table(200)
    train(nb, rows)
    assert used(nb, "update", save(pd.concat([rows[:8], table(184, 1), rows[-8:]]), "data.csv")) == 400
    assert used(nb, "update", save(pd.concat([rows[:40], table(160, 2)]), "other.csv")) == 600


@pytest.mark.parametrize("n_first", [5, 100])
@pytest.mark.parametrize("n_forgotten", [1, None])
def test_no_anchor_covers_a_forgotten_row(nb, n_first, n_forgotten):
    rows = table(200)
    train(nb, table(50, 1), "base.csv")
    nb.ok("update", save(rows[:n_first], "data.csv"), "--model=m.nb")
    nb.ok("update", save(rows, "data.csv"), "--model=m.nb")
    nb.ok("forget", save(rows[: n_forgotten or n_first], "request.csv"), "--model=m.nb")
    assert not any(record.anchors for record in beam_nb.load("m.nb").history.files[1:])


def test_forgetting_the_earlier_version_lets_the_edited_one_in(nb):
    train(nb, table(100, 1), "base.csv")
    nb.ok("update", save(table(100), "data.csv"), "--model=m.nb")
    nb.ok("forget", "data.csv", "--model=m.nb")
    assert used(nb, "update", save(corrected(table(100), 3), "data.csv")) == 200
    assert_refused(nb, save(corrected(table(100, 1), 3), "base.csv"))

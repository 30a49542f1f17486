"""`predict --output FILE.xlsx`, read back by openpyxl and calamine."""

import csv
import datetime as dt
import io
import json
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from python_calamine import CalamineWorkbook

from beam_nb import limits
from beam_nb.cli.job import Job

TRAIN = "x,label\n" + "".join(f"{n}.5,{'yes' if n > 9 else 'no'}\n" for n in range(20))
PREDICT = "--model", "m.nb", "--keep", "all", "--output", "out.xlsx"
TEXTS = ["=1+1", "007", "{=A1}", "@cmd", "-5", "12345678901234567890", "https://example.org/a?b=c", "<r><t>a</t></r>"]
TEXTS += ["'quoted", " padded ", "two\nlines", "TRUE", "2024-01-02", "\x1b[31m", "_x0041_", "é 好 😀"]


@pytest.fixture(autouse=True)
def model(nb, write):
    nb.ok("train", write("train.csv", TRAIN), "--model", "m.nb")


def columns():
    return {column[0].value: column[1:] for column in openpyxl.load_workbook("out.xlsx").active.columns}


def test_the_sheet_has_the_predictions_under_a_frozen_header_with_filters(nb):
    nb.ok("predict", "train.csv", *PREDICT, "--explain", 1, "--top", 2, "--threshold", 0.3)
    expected = nb.lines("predict", "train.csv", "--model", "m.nb", "--proba", "--threshold", 0.3)
    written_cells, sheet = columns(), openpyxl.load_workbook("out.xlsx").active
    assert list(written_cells) == ["x", "label", "prediction", "probability", "p_yes", "top", "explanation"]
    assert [cell.value for cell in written_cells["prediction"]] == [row["prediction"] for row in expected]
    assert [cell.value for cell in written_cells["p_yes"]] == pytest.approx(
        [row["probabilities"]["yes"] for row in expected]
    )
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", "A1:G21")
    assert sheet.column_dimensions["A"].width < 12 < len(sheet["G2"].value) < sheet.column_dimensions["G"].width
    assert "from a probability of 0.3 up" in sheet["C1"].comment.text


def test_text_stays_text(nb, write):
    nb.ok("predict", write("a.jsonl", "".join(json.dumps({"=a": t, "x": 1}) + "\n" for t in TEXTS)), *PREDICT)
    sheet = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_name("Predictions", load_merged_cells=False)
    assert [row[0] for row in sheet.to_python()] == ["=a", *TEXTS]
    assert {(cell.data_type, cell.hyperlink) for cell in columns()["=a"]} == {("s", None)}


@pytest.mark.parametrize(
    ("separator", "cells"),
    [
        (",", {"29.50": (29.5, "0.00"), "-3": (-3, "0"), "0": (0, "0"), "1,234.5": (1234.5, "#,##0.0")}),
        (",", {"$5.10": (5.1, r"\$0.00"), "-$2.00": (-2, r"\$0.00"), "$7": (7, r"\$0")}),
        (",", {"12%": (0.12, "0%"), "0.7%": (0.007, "0.0%"), "(15.50)": (-15.5, r"0.00;\(0.00\)")}),
        (",", {"2.5e-07": (2.5e-7, "0.0E+00"), ".5": (0.5, "#.0"), "+4": (4, r"\+0;\+0")}),
        (",", {"1.5": (1.5, "0.0"), "007": None, "12345678901234567": None, "NA": None, "<35": None}),
        (";", {"1,50": (1.5, "0.00"), "1.234,5": (1234.5, "#,##0.0"), "2,25": (2.25, "0.00")}),
    ],
)
def test_numbers_are_numbers_unless_that_would_change_them(nb, write, separator, cells):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("x", "label"), *((x, label) for x in cells for label in "ab")])
    nb.ok("train", write("a.csv", text.getvalue()), "--model", "m.nb", "--column", "x=gaussian")
    nb.ok("predict", "a.csv", *PREDICT)
    written_cells = [(cell.value, cell.number_format) for cell in columns()["x"][::2]]
    assert written_cells == [cell or (written, "General") for written, cell in cells.items()]


def test_parquet_keeps_its_types(nb):
    noon = dt.datetime(2024, 2, 29, 12, 30, 15)
    given = {
        "x": pa.array([0.1, None], pa.float32()),
        "day": [noon.date(), dt.date(1850, 1, 2)],
        "at": pa.array([noon, None], pa.timestamp("ns")),
        "zoned": pa.array([noon.replace(tzinfo=dt.UTC), None], pa.timestamp("us", "+02:00")),
        "time": [noon.time(), None],
        "key": [2**62, 7],
        "price": [Decimal("1.50"), None],
        "flag": [True, False],
        "tags": [["a"], None],
    }
    pq.write_table(pa.table(given), "a.parquet")
    nb.ok("predict", "a.parquet", *PREDICT)
    written_cells = columns()
    assert {name: [cell.value for cell in written_cells[name]] for name in given} == {
        "x": [0.1, None],
        "day": [dt.datetime(2024, 2, 29), "1850-01-02"],
        "at": [noon, None],
        "zoned": [noon.replace(hour=14), None],
        "time": [noon.time(), None],
        "key": [str(2**62), 7],
        "price": [1.5, None],
        "flag": [True, False],
        "tags": ['["a"]', None],
    }


def test_several_files_on_a_cluster_give_one_workbook_in_order(nb, write, monkeypatch):
    start = Job.__init__
    monkeypatch.setattr(Job, "__init__", lambda job, flags: (start(job, flags), setattr(job, "on_cluster", True))[0])
    monkeypatch.setattr("beam_nb.beam.launch.runners.Local.path_for_workers", lambda _, path: path)
    pq.write_table(pa.table({"x": [3.5]}), "b.parquet")
    nb.ok("predict", write("a.csv", "x / 1.5 / 2.5"), "b.parquet", *PREDICT)
    assert [cell.value for cell in columns()["x"]] == [1.5, 2.5, 3.5]


def test_no_rows_give_a_header(nb, write):
    nb.ok("predict", write("a.csv", "x,label\n"), *PREDICT)
    assert columns()["prediction"] == ()


def test_too_many_rows_are_refused_before_the_pipeline(nb, write, monkeypatch):
    monkeypatch.setattr(Job, "launcher", None)
    assert "more than 1,048,575 rows" in nb.error("predict", write("a.csv", "x\n" + "1\n" * 2**20), *PREDICT)


def test_rejected_rows_do_not_count_towards_the_limit(nb, write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SHEET_ROWS", 20)
    nb.ok("predict", write("a.csv", TRAIN + "oops,no\n"), *PREDICT, "--rejects", "bad.csv")
    assert len(columns()["x"]) == 20


def test_a_refusal_on_the_way_leaves_the_old_file_and_nothing_else(nb, write, monkeypatch, tmp_path):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    write("out.xlsx", b"old")
    write("a.csv", f"x,note\n1,{'a' * 32_767}\n2,{'😀' * 16_384}\n")
    assert "Row 2 of the column 'note' is longer than the 32,767" in nb.error("predict", "a.csv", *PREDICT)
    monkeypatch.setattr(limits, "MAX_SHEET_ROWS", 19)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TRAIN.encode())))
    assert "more than 19 rows" in nb.error("predict", "-", *PREDICT)
    monkeypatch.setattr(limits, "MAX_SHEET_COLUMNS", 4)
    assert "There would be 5 columns" in nb.error("predict", "train.csv", *PREDICT)
    assert Path("out.xlsx").read_bytes() == b"old"
    assert not [*tmp_path.glob(".beam-nb*"), *tmp_path.glob("temporary/*")]

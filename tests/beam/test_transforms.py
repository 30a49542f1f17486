"""Pipelines of one's own."""

import subprocess
import sys
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.testing.util import assert_that, equal_to
from support import ROOT, assert_same_model, fit

import beam_nb

ROWS = [
    {"label": "a", "size": 1.0, "colour": "red"},
    {"label": "a", "size": 2.0, "colour": "Red"},
    {"label": "b", "size": 8.0, "colour": "blue"},
    {"label": "b", "size": 9.5, "colour": None},
]
COLUMNS = {"size": "auto", "colour": "categorical"}


class Typed(NamedTuple):
    label: str
    size: float
    colour: str | None


def pipeline():
    return beam.Pipeline("FnApiRunner")


def test_combine_fn_sums_vectors():
    pairs = [("a", [1, 2]), ("b", np.array([5.0, 6.0]))] + [("a", (0.5, 0))] * 3000
    with pipeline() as p:
        sums = p | beam.Create(pairs) | beam.CombinePerKey(beam_nb.NaiveBayesCombineFn())
        output = sums | beam.MapTuple(lambda label, statistics: (label, statistics.count, statistics.sum.tolist()))
        assert_that(output, equal_to([("a", 3001, [1501, 2]), ("b", 1, [5, 6])]))


@pytest.mark.parametrize("form", ["dicts", "rows", "typed", "arrow"])
def test_every_kind_of_row_gives_the_files_model(write, tmp_path, form):
    with pipeline() as p:
        rows = p | beam.Create([pa.RecordBatch.from_pylist(ROWS)] if form == "arrow" else ROWS)
        if form == "rows":
            rows |= beam.Map(lambda row: beam.Row(**row))
        if form == "typed":
            rows |= beam.Map(lambda row: Typed(**row)).with_output_types(Typed)
        trained = rows | beam_nb.Train("label", None if form == "typed" else COLUMNS)
        trained.model | beam_nb.WriteModel(tmp_path / "m.nb")
        assert_that(
            trained.summary | "Classes" >> beam.Map(lambda output: output["classes"]),
            equal_to([{"a": 2, "b": 2}]),
            "trained",
        )
        scores = rows | beam_nb.Classify(trained.model) | beam_nb.Evaluate()
        assert_that(
            scores | "Scores" >> beam.Map(lambda output: (output["correct"], output["roc_auc"])), equal_to([(4, 1)])
        )
    expected = fit(write("a.csv", "label,size,colour / a,1,red / a,2,Red / b,8,blue / b,9.5,"))
    assert_same_model(beam_nb.load(tmp_path / "m.nb"), expected)


@pytest.mark.parametrize("declared", ["vector", "multinomial", ("multinomial", 2)])
def test_lists_are_vectors(tmp_path, declared):
    rows = [{"label": label, "x": x} for label, x in [(0, [2, 1]), (0, [1, 0]), (0, [1, 0]), (1, [0, 1])]]
    with pipeline() as p:
        trained = p | beam.Create(rows) | beam_nb.Train(columns={"x": declared}, plain=True)
        trained.model | beam_nb.WriteModel(tmp_path / "m.nb")
    assert beam_nb.load(tmp_path / "m.nb").predict_proba([{"x": [0, 1]}])[0, 0] == pytest.approx(6 / 13)


def test_bad_rows_stop_training_unless_they_are_handled():
    rows = [*ROWS, bad := {"label": "a", "size": "large"}, {"size": 3}]
    with pytest.raises(Exception, match="'large' is not a number"), pipeline() as p:
        p | beam.Create(rows) | beam_nb.Train(columns=COLUMNS)
    with pipeline() as p:
        assert not hasattr(p | "Good" >> beam.Create(ROWS) | "Strict" >> beam_nb.Train(columns=COLUMNS), "rejects")
        trained = p | beam.Create(rows) | beam_nb.Train(columns=COLUMNS).with_exception_handling()
        assert_that(trained.rejects | "Row" >> beam.Map(lambda reject: reject["row"]), equal_to([bad]), "rejects")
        counts = {"read": 6, "used": 4, "held_out": 0, "unlabelled": 1, "rejected": 1}
        assert_that(trained.summary | "Rows" >> beam.Map(lambda output: output["rows"]), equal_to([counts]))


def test_a_stream_must_name_its_columns():
    with pytest.raises(beam_nb.InputError, match="columns="):
        pipeline() | Stream().add_elements(ROWS) | beam_nb.Train()


def test_read_rows_names_a_bad_line(write):
    with pytest.raises(Exception, match=r"a\.csv, line 4"), pipeline() as p:
        p | beam_nb.ReadRows(write("a.csv", "x,label / 1.5,a / 2.5,b / 3 / 4.5,a"))


@pytest.mark.parametrize(("rows", "target"), [("a 1:2 3:1 / b 2:1.5", "label"), ("1.10,0.5,x / 1.1,2.5,y", "c1")])
def test_read_rows_trains_as_the_command_does(write, tmp_path, rows, target):
    path = write("rows", rows)
    with pipeline() as p:
        (p | beam_nb.ReadRows(path, target=target) | beam_nb.Train(target)).model | beam_nb.WriteModel(
            tmp_path / "m.nb"
        )
    assert_same_model(beam_nb.load(tmp_path / "m.nb"), fit(path, target=target))


def test_the_scripts_run(tmp_path):
    for script in ("train", "classify"):
        command = [
            sys.executable,
            ROOT / f"pipelines/{script}.py",
            ROOT / "data/mllib.txt",
            tmp_path / "m.nb",
            "--target",
            "c1",
        ]
        out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert out == "18 of 18: 100.00%\n"

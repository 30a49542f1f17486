"""Late rows, keys, dead letters and reasons in users' own pipelines."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.ml.inference.base import KeyedModelHandler, RunInference
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms import trigger, window
from apache_beam.transforms.error_handling import CollectingErrorHandler
from support import ROOT, fit
from test_one_pipeline import PENGUINS, ROWS, gathered, pipeline
from test_streams import streaming

import beam_nb

pytestmark = pytest.mark.usefixtures("nb")
COLUMNS = {"x": "auto"}
# In shop "_q.1" the labels are the other way round.
SHOPS = [row | {"shop": "p"} for row in ROWS] + [row | {"shop": "_q.1", "x": 10 - row["x"]} for row in ROWS]
BAD_ROW = {"x": "1oops", "label": "a"}


@pytest.fixture
def model(nb, write):
    fit(write("m.jsonl", "".join(json.dumps(row) + "\n" for row in ROWS))).save("m.nb")
    return "m.nb"


@pytest.fixture
def by_shop(nb):
    with pipeline() as p:
        (p | beam.Create(SHOPS) | beam_nb.Train("label", COLUMNS, key="shop")).model | beam_nb.WriteModel("by/{key}.nb")


LATE = {
    "trigger": trigger.AfterWatermark(late=trigger.AfterCount(1)),
    "accumulation_mode": trigger.AccumulationMode.DISCARDING,
}


@pytest.mark.parametrize("firing", [{}, LATE])
def test_a_late_row_joins_its_window(firing):
    on_time = [window.TimestampedValue(row, 1) for row in ROWS]
    stream = Stream().add_elements(on_time).advance_watermark_to(11).add_elements(on_time[:1])
    with streaming() as p:
        rows = p | stream.advance_watermark_to_infinity()
        rows |= beam.WindowInto(window.FixedWindows(10), allowed_lateness=100, **firing)
        (rows | beam_nb.Train("label", COLUMNS)).model | beam_nb.WriteModel("{window}.nb")
    assert beam_nb.load("19700101T000010.nb").class_counts == {"a": 11, "b": 10}


def test_a_number_and_its_text_are_one_key():
    rows = [row | {"shop": [1, "1", 1.0, True][n % 4]} for n, row in enumerate(ROWS)]
    models = gathered(lambda p: (p | beam.Create(rows) | beam_nb.Train("label", COLUMNS, key="shop")).model)
    assert {repr(key): model.row_count for key, model in models} == {"1": 15, "True": 5}


def test_two_models_for_one_file_are_an_error(model):
    with pytest.raises(Exception, match="2 models were written to"), pipeline() as p:
        p | beam_nb.ReadModel(model) | beam.FlatMap(lambda m: [(1, m), ("1", m)]) | beam_nb.WriteModel("{key}.nb")


def test_a_window_without_labels_has_no_scores(model):
    timed = [window.TimestampedValue(row, at) for row, at in [(ROWS[0], 1), ({"x": 1}, 11)]]
    with pipeline() as p:
        rows = p | beam.Create([0, 1]) | beam.Map(lambda n: timed[n]) | beam.WindowInto(window.FixedWindows(10))
        routes = {
            "one": rows | beam_nb.Evaluate(model),
            "two": rows | beam_nb.Classify(model) | "Of" >> beam_nb.Evaluate(),
        }
        for name, scores in routes.items():
            assert_that(scores | name >> beam.Map(lambda entry: entry["accuracy"]), equal_to([1.0]), f"Check {name}")


def test_only_the_bad_row_of_a_batch_is_set_aside(model):
    handler = beam_nb.NaiveBayesHandler(model, min_batch_size=50).with_postprocess_fn(lambda result: result.example)
    with pipeline() as p:
        good, bad = p | beam.Create([*ROWS[:9], BAD_ROW, *ROWS[9:]]) | RunInference(handler).with_exception_handling()
        assert_that(good, equal_to(ROWS), "good")
        assert_that(
            bad.failed_inferences | beam.MapTuple(lambda rows, error: (rows, error[0])),
            equal_to([([BAD_ROW], beam_nb.InputError)]),
        )


def test_a_bad_row_never_passes_for_a_result(model):
    with pytest.raises(Exception, match="1oops"), pipeline() as p:
        p | beam.Create([ROWS[0], BAD_ROW]) | RunInference(beam_nb.NaiveBayesHandler(model, min_batch_size=2))
    keyed = RunInference(KeyedModelHandler(beam_nb.NaiveBayesHandler(model, max_batch_size=1)))
    assert gathered(
        lambda p: (p | beam.Create([(1, ROWS[0]), (2, BAD_ROW)]) | keyed.with_exception_handling())[0] | beam.Keys()
    ) == [1]


@pytest.mark.usefixtures("by_shop")
@pytest.mark.parametrize("pattern", ["by/{key}.nb", "by/*.nb"])
def test_models_by_key_are_read_back(pattern):
    assert sorted(key for key, _ in gathered(lambda p: p | beam_nb.ReadModel(pattern))) == ["_q.1", "p"]
    results = gathered(lambda p: p | beam.Create(SHOPS) | beam_nb.Classify(pattern, key="shop"))
    assert [prediction["prediction"] == prediction["label"] for prediction in results] == [True] * 40
    with pytest.raises(Exception, match="no model file matches"):
        gathered(lambda p: p | beam_nb.ReadModel(pattern.replace("by", "none")))


@pytest.mark.usefixtures("by_shop")
@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize("in_one_step", [False, True])
def test_scores_by_key_and_a_model_for_new_keys(write, model, from_file, in_one_step):
    rows = [*SHOPS, *(row | {"shop": "new"} for row in SHOPS[15:25])]
    path = write("shops.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    def scores(p, **fallback):
        elements = p | (beam_nb.ReadRows(path) if from_file else beam.Create(rows))
        if in_one_step:
            return elements | beam_nb.Evaluate("by/{key}.nb", key="shop", **fallback)
        return elements | beam_nb.Classify("by/{key}.nb", key="shop", **fallback) | beam_nb.Evaluate(key="shop")

    results = {key: (entry["rows"], entry["correct"]) for key, entry in gathered(lambda p: scores(p, fallback=model))}
    assert results == {"p": (20, 20), "_q.1": (20, 20), "new": (10, 5)}
    with pytest.raises(Exception, match="no model for the key 'new'"):
        gathered(scores)


@pytest.mark.parametrize("rows", ["dicts", "file", "as_rows"])
@pytest.mark.parametrize(("path", "target"), [(PENGUINS, "species"), (ROOT / "data/churn/next-month.csv", "churned")])
def test_reasons_are_those_of_predict(nb, path, target, rows):
    nb.ok("train", path, "--target", target, "--model=m.nb")
    predicting = "predict", path, "--model=m.nb", "--explain=3", "--top=2"
    classify = beam_nb.Classify("m.nb", explain=3, top=2, as_rows=rows == "as_rows")
    if rows == "file":
        results = [
            row for batch in gathered(lambda p: p | beam_nb.ReadRows(path) | classify) for row in batch.to_pylist()
        ]
    else:
        records = list(csv.DictReader(path.read_text().splitlines()))
        as_dict = beam.Map(lambda row: row if type(row) is dict else row._asdict())
        results = gathered(lambda p: p | beam.Create(records, reshuffle=False) | classify | as_dict)
    expected = list(csv.DictReader(nb.ok(*predicting).out.splitlines())) if rows == "as_rows" else nb.lines(*predicting)
    assert len(expected) >= 300
    for name in ("explanation", "top"):
        assert [row[name] for row in results] == [row[name] for row in expected]


def steps(model):
    return {"Train": beam_nb.Train("label", COLUMNS), "Classify": beam_nb.Classify(model)}


@pytest.mark.parametrize("name", ["Train", "Classify", "ReadRows"])
def test_a_threshold_of_bad_rows(write, model, name):
    path = write("bad.csv", "x,label\n" + "1,a\n9,b\n" * 9 + "1,a,extra\n" * 2)

    def bad(threshold):
        if name == "ReadRows":
            return gathered(lambda p: (p | beam_nb.ReadRows(path).with_exception_handling(threshold=threshold)).bad)
        step = steps(model)[name].with_exception_handling(threshold=threshold)
        return gathered(lambda p: (p | beam.Create([*ROWS[:18], BAD_ROW, BAD_ROW]) | step).bad)

    assert len(bad(0.1)) == 2
    with pytest.raises(Exception, match="2 of 20 rows are bad"):
        bad(0.09)


def test_an_error_handler_takes_the_bad_rows(model):
    with pipeline() as p:
        with CollectingErrorHandler() as handler:
            step = beam_nb.Classify(model).with_exception_handling(error_handler=handler)
            good = p | beam.Create([*ROWS, BAD_ROW]) | step
        assert_that(good | beam.combiners.Count.Globally(), equal_to([20]), "good")
        assert_that(handler.output() | beam.Keys(), equal_to([BAD_ROW]))


def test_the_yaml_example(write):
    write("data/penguins.csv", PENGUINS.read_text() + "Adelie,Dream,tall,1,1,1,male,2007\n")
    fit(PENGUINS, target="species").save("penguins.nb")
    command = ["-m", "apache_beam.yaml.main", "--runner", "FnApiRunner", "--yaml_pipeline_file"]
    ran = subprocess.run([sys.executable, *command, ROOT / "pipelines/classify.yaml"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    rows, [error] = (
        [json.loads(line) for path in Path().glob(f"{name}.json*") for line in path.read_text().splitlines()]
        for name in ("predictions", "errors")
    )
    assert len(rows) == 344
    assert sum(row["prediction"] == row["label"] for row in rows) > 330
    assert "tall" in error["msg"]
    assert "tall" in error["element"]["row"]


@pytest.mark.parametrize("from_file", [False, True])
def test_kept_ids_keep_their_type(model, from_file):
    rows = [row | {"id": 2**60 + n} for n, row in enumerate(ROWS)]
    pq.write_table(pa.Table.from_pylist(rows), "ids.parquet")
    with pipeline() as p:
        elements = p | (beam_nb.ReadRows("ids.parquet") if from_file else beam.Create(rows))
        untyped = elements | beam_nb.Classify(model).as_rows(keep="id")
        untyped | beam.io.WriteToJson("out.json", lines=True, orient="records", num_shards=1)
        typed = elements | "Typed" >> beam_nb.Classify(model).as_rows(keep={"id": int, "x": str})
        typed | beam.io.WriteToParquet("out.parquet", shard_name_template="")
    written = [json.loads(line) for line in next(Path().glob("out.json*")).read_text().splitlines()]
    for results in (written, pq.read_table("out.parquet").to_pylist()):
        assert sorted(row["id"] for row in results) == [row["id"] for row in rows]
    assert pq.read_schema("out.parquet").field("x").type == pa.string()


def test_a_kept_value_of_the_wrong_type_is_a_dead_letter(model):
    rows = [{"x": 1, "id": 7}, {"x": 2, "id": "abc"}]
    with pipeline() as p:
        good, bad = p | beam.Create(rows) | beam_nb.Classify(model).as_rows({"id": int}).with_exception_handling()
        assert_that(good | beam.Map(lambda row: row.id), equal_to([7]), label="good")
        assert_that(bad | beam.Keys(), equal_to(rows[1:]), label="bad")


def test_ids_that_doubles_cannot_hold_are_read_as_they_are(nb):
    ids = [2**60 + n for n in range(300)]
    pq.write_table(pa.table({"id": ids, "x": [n % 7 for n in range(300)]}), "big.parquet")
    with pipeline() as p:
        assert_that(p | beam_nb.ReadRows("big.parquet") | beam.FlatMap(lambda b: b["id"].to_pylist()), equal_to(ids))

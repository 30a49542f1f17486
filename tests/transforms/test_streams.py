"""Windows, streams, RunInference and stand-ins for BigQuery."""

import json
import os

import apache_beam as beam
import pytest
from apache_beam.ml.inference.base import ModelMetadata, RunInference
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms import window
from support import fit

import beam_nb
from pipelines import bigquery, stream

COLUMNS = {"x": "categorical"}


def streaming():
    return beam.Pipeline("BundleBasedDirectRunner", PipelineOptions([], streaming=True))


@pytest.fixture
def models(write, tmp_path):
    """Two models that disagree about x = p."""
    for name, rows in (("old", "x,label / p,a / q,b / p,a"), ("new", "x,label / p,b / q,a / p,b")):
        fit(write("rows.csv", rows)).save(tmp_path / f"{name}.nb")
    return str(tmp_path / "old.nb"), str(tmp_path / "new.nb")


@pytest.mark.parametrize("streams", [False, True])
def test_each_window_has_its_own_model_and_scores(tmp_path, streams):
    timed = [(1, "p", "a"), (2, "q", "b"), (3, "p", "a"), (11, "p", "b"), (12, "q", "a")]
    values = [window.TimestampedValue({"x": x, "label": label}, time) for time, x, label in timed]
    with streaming() if streams else beam.Pipeline("FnApiRunner") as p:
        if streams:
            rows = (
                p
                | Stream()
                .add_elements(values[:3])
                .advance_watermark_to(10)
                .add_elements(values[3:])
                .advance_watermark_to_infinity()
            )
        else:
            rows = p | beam.Create(range(5)) | beam.Map(lambda n: values[n])
        rows |= beam.WindowInto(window.FixedWindows(10))
        model = (rows | beam_nb.Train("label", COLUMNS)).model
        model | beam_nb.WriteModel(tmp_path / "{window}.nb")
        predictions = rows | beam_nb.Classify(model)
        found = predictions | "When" >> beam.Map(lambda one, at=beam.DoFn.TimestampParam: (int(at), one["prediction"]))
        assert_that(found, equal_to([(time, label) for time, _, label in timed]), "predictions")
        scores = predictions | beam_nb.Evaluate() | "Scores" >> beam.Map(lambda one: (one["rows"], one["correct"]))
        assert_that(scores, equal_to([(3, 3), (2, 2)]))
    assert beam_nb.load(tmp_path / "19700101T000020.nb").class_counts == {"a": 1, "b": 1}


def test_run_inference(models):
    with beam.Pipeline("FnApiRunner") as p:
        results = p | beam.Create([{"x": "p"}, beam.Row(x="q")]) | RunInference(beam_nb.NaiveBayesHandler(models[0]))
        assert_that(results | beam.Map(lambda result: result.inference["prediction"]), equal_to(["a", "b"]))


def test_a_stream_takes_up_a_new_model(models):
    old, new = models
    rows, updates = Stream(), []
    for number, path in enumerate(models):
        time = stream.SECONDS * number
        updates.append(window.TimestampedValue(ModelMetadata(path, f"model{number}"), time))
        rows.add_elements([window.TimestampedValue(json.dumps({"x": "p", "n": number}).encode(), time + 1)])
        rows.advance_watermark_to(time + stream.SECONDS)
    with streaming() as p:
        messages = p | rows.advance_watermark_to_infinity()
        replies = stream.classify(messages, old, p | beam.Create([0, 1]) | beam.Map(lambda n: updates[n])) | beam.Map(
            json.loads
        )
        found = replies | beam.Map(lambda reply: (reply["row"]["n"], reply["prediction"], reply["model"]))
        assert_that(found, equal_to([(0, "a", old), (1, "b", new)]))


def test_the_newest_model_is_chosen(models, tmp_path):
    os.utime(models[0], (0, 0))
    assert stream.newest(0, f"{tmp_path}/*.nb").model_id == models[1]


def test_bigquery_script(monkeypatch):
    tables = {
        "p:d.known": [
            {"id": n, "age": age, "plan": plan, "churned": age > 50}
            for n, (age, plan) in enumerate([(20, "x"), (25, None), (60, "y"), (70, "y")])
        ],
        "p:d.new": [{"id": 7, "age": 22, "plan": "x"}, {"id": 8, "age": None, "plan": "y"}],
    }
    written = []

    @beam.ptransform_fn
    def sink(rows, table, schema):
        written.append(table)
        fields = [field.partition(":")[0] for field in schema.split(",")]
        found = rows | beam.Map(lambda row: (list(row), row["id"], row["prediction"]))
        assert_that(found, equal_to([(fields, "7", "false"), (fields, "8", "true")]))

    monkeypatch.setattr(beam.io, "ReadFromBigQuery", lambda table: beam.Create(tables[table]), raising=False)
    monkeypatch.setattr(beam.io, "WriteToBigQuery", sink, raising=False)
    flags = "--id id --target churned --column age=auto plan=categorical --runner FnApiRunner"
    bigquery.main([*tables, "p:d.predicted", *flags.split()])
    assert written == ["p:d.predicted"]

"""Windows, streams, RunInference and stand-ins for BigQuery."""

import base64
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
        output = predictions | "When" >> beam.Map(
            lambda result, at=beam.DoFn.TimestampParam: (int(at), result["prediction"])
        )
        assert_that(output, equal_to([(time, label) for time, _, label in timed]), "predictions")
        scores = (
            predictions | beam_nb.Evaluate() | "Scores" >> beam.Map(lambda result: (result["rows"], result["correct"]))
        )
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
        time = stream.POLL_SECONDS * number
        updates.append(window.TimestampedValue(ModelMetadata(path, f"model{number}"), time))
        rows.add_elements([window.TimestampedValue(json.dumps({"x": "p", "n": number}).encode(), time + 1)])
        rows.advance_watermark_to(time + stream.POLL_SECONDS)
    with streaming() as p:
        messages = p | rows.advance_watermark_to_infinity()
        replies = stream.classify(messages, old, p | beam.Create([0, 1]) | beam.Map(lambda n: updates[n])) | beam.Map(
            json.loads
        )
        output = replies | beam.Map(lambda reply: (reply["row"]["n"], reply["prediction"], reply["model"]))
        assert_that(output, equal_to([(0, "a", old), (1, "b", new)]))


def test_the_newest_model_is_chosen(models, tmp_path):
    os.utime(models[0], (0, 0))
    assert stream.newest_model(0, f"{tmp_path}/*.nb", models[0]).model_id == models[1]


@pytest.mark.parametrize("pattern", ["*.none", "no-folder/*.nb"])
def test_the_first_model_stays_while_nothing_matches(models, tmp_path, pattern):
    assert stream.newest_model(0, f"{tmp_path}/{pattern}", models[0]).model_id == models[0]


@pytest.fixture
def sized(write, tmp_path):
    fit(write("sizes.csv", "x,label / 1.5,a / 2.5,a / 8.5,b / 9.5,b"), family="gaussian").save(tmp_path / "sized.nb")
    return str(tmp_path / "sized.nb")


BAD_MESSAGES = [b"", b"{", b"\xff\x00\xfe", b"[1]", b"null", b'"2"', b"[" * 100_000, b'{"x": "tall"}', b'{"x": [1, 2]}']
BAD_MESSAGES += [b'{"y": 1}']


def outcome(reply):
    output = json.loads(reply)
    return base64.b64decode(output["message_base64"]) if output.get("error") else output["prediction"]


def test_a_bad_message_is_answered_and_the_stream_goes_on(sized):
    sent = [b'{"x": 2}', *BAD_MESSAGES, b'{"x": 9, "note": "\\ud800"}']
    with streaming() as p:
        messages = p | Stream().add_elements([window.TimestampedValue(message, 1) for message in sent])
        first = p | beam.Create([0]) | beam.Map(stream.newest_model, f"{sized}.*", sized)
        updates = first | beam.Map(lambda update: window.TimestampedValue(update, 0))
        assert_that(stream.classify(messages, sized, updates) | beam.Map(outcome), equal_to(["a", *BAD_MESSAGES, "b"]))


@pytest.mark.parametrize("bad", BAD_MESSAGES, ids=range(len(BAD_MESSAGES)))
def test_a_bad_message_spares_its_batch(sized, bad):
    replies = stream.MessageHandler(sized).run_inference([b'{"x": 2}', bad, b'{"x": 9}'], beam_nb.load(sized))
    assert list(map(outcome, replies)) == ["a", bad, "b"]


def test_a_reply_is_never_too_large_to_publish(sized):
    message = json.dumps({"x": 2, "note": "é" * 4_000_000}, ensure_ascii=False).encode()
    [reply] = stream.MessageHandler(sized).run_inference([message], beam_nb.load(sized))
    assert len(reply) < 10_000_000
    assert json.loads(reply)["cut"]
    assert outcome(reply) == message[: stream.MAX_ECHO_BYTES]


@pytest.mark.parametrize("flags", [[], ["--temp_location", "local"]])
def test_bigquery_script_asks_for_a_temp_location(monkeypatch, capsys, flags):
    monkeypatch.setattr(beam, "Pipeline", None)
    with pytest.raises(SystemExit):
        bigquery.main(["a", "b", "c", "--id", "id", "--target", "y", "--column", "x=auto", *flags])
    assert "Add --temp_location gs://" in capsys.readouterr().err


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
        output = rows | beam.Map(lambda row: (list(row), row["id"], row["prediction"]))
        assert_that(output, equal_to([(fields, "7", "false"), (fields, "8", "true")]))

    monkeypatch.setattr(beam.io, "ReadFromBigQuery", lambda table: beam.Create(tables[table]), raising=False)
    monkeypatch.setattr(beam.io, "WriteToBigQuery", sink, raising=False)
    documented = bigquery.__doc__.partition("bigquery.py")[2].replace("\\", "").split()
    bigquery.main([*documented, "--runner", "FnApiRunner"])
    assert written == ["p:d.predicted"]

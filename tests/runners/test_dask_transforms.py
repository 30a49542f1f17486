"""The public transforms, in a program's own pipeline that names Beam's DaskRunner."""

import csv
import json
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.ml.inference.base import RunInference
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.dask.dask_runner import DaskRunner
from engines import run
from support import ROOT, assert_same_model

import beam_nb

pytestmark = pytest.mark.usefixtures("in_own_folder")
PENGUINS = ROOT / "data/penguins.csv"
ROWS = [{"shop": shop, "x": x % 7 + 10 * (x % 2), "label": "ab"[x % 2]} for x in range(60) for shop in "pq"]


@pytest.fixture
def pipeline(dask):
    return beam.Pipeline(DaskRunner(), PipelineOptions(dask.flags[2:]))


def write(elements, name):
    elements | f"{name} as JSON" >> beam.Map(json.dumps) | name >> beam.io.WriteToText(str(Path.cwd() / name))


def written(name):
    return [json.loads(line) for path in Path.cwd().glob(f"{name}-*") for line in path.read_text().splitlines()]


def test_both_pipelines_with_every_sink_and_one_training(dask, pipeline):
    with dask.parsing() as parsed, pipeline:
        trained = pipeline | "Known" >> beam_nb.ReadRows(PENGUINS) | beam_nb.Train("species")
        trained.model | beam_nb.WriteModel("there.nb")
        write(trained.summary, "summary")
        predictions = pipeline | "New" >> beam_nb.ReadRows(PENGUINS) | beam_nb.Classify(trained.model)
        write(predictions | beam_nb.Evaluate(), "scores")
    run("train", PENGUINS, "--target=species", "--model=here.nb")
    assert_same_model(beam_nb.load("here.nb"), beam_nb.load("there.nb"))
    assert [summary["rows"]["used"] for summary in written("summary")] == [344]
    expected = json.loads(run("evaluate", PENGUINS, "--model=here.nb", "--json").stdout)["accuracy"]
    assert [scores["accuracy"] for scores in written("scores")] == [expected]
    assert len(parsed()) == 2  # the file, and its listing


def test_rows_from_beams_own_reader(pipeline):
    names = PENGUINS.read_text().partition("\n")[0].split(",")
    with pipeline:
        lines = pipeline | beam.io.ReadFromText(str(PENGUINS), skip_header_lines=1)
        rows = lines | beam.Map(lambda line: next(csv.DictReader([line], names)))
        (rows | beam_nb.Train("species")).model | beam_nb.WriteModel("there.nb")
    run("train", PENGUINS, "--target=species", "--model=here.nb")
    assert_same_model(beam_nb.load("here.nb"), beam_nb.load("there.nb"))


def test_keys_and_dead_letters_stay_apart(pipeline):
    with pipeline:
        rows = pipeline | beam.Create([*ROWS, {"shop": "p", "x": "oops", "label": "a"}])
        trained = rows | beam_nb.Train("label", {"x": "gaussian"}, key="shop").with_exception_handling()
        trained.model | beam_nb.WriteModel("{key}.nb")
        write(trained.rejects, "rejects")
        by_shop = rows | beam.Map(lambda row: (row["shop"], 1)) | beam.GroupByKey()
        write(by_shop | beam.MapTuple(lambda shop, ones: [shop, sum(ones)]), "shops")
    assert [beam_nb.load(f"{shop}.nb").row_count for shop in "pq"] == [60, 60]
    assert [reject["row"]["x"] for reject in written("rejects")] == ["oops"]
    assert sorted(written("shops")) == [["p", 61], ["q", 60]]


def test_the_handler_needs_our_runner(dask, pipeline):
    def with_two_sinks(pipeline):
        with pipeline:
            results = pipeline | beam.Create(ROWS) | RunInference(beam_nb.NaiveBayesHandler("m.nb"))
            for name in ("first", "second"):
                results | name >> beam.Map(lambda _, path: path.touch(), Path.cwd() / name)

    Path("rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    run("train", "rows.jsonl", "--model=m.nb")
    with pytest.raises(beam_nb.InputError, match=r"Use beam_nb\.dask\.DaskRunner"):
        with_two_sinks(pipeline)
    with_two_sinks(beam.Pipeline(options=PipelineOptions(["--runner=beam_nb.dask.DaskRunner", *dask.flags[2:]])))
    assert (Path("first").exists(), Path("second").exists()) == (True, True)


def test_a_bad_row_fails_the_pipeline(pipeline):
    pipeline | beam.Create([*ROWS, {"x": "oops", "label": "a"}]) | beam_nb.Train("label", {"x": "gaussian"})
    with pytest.raises(beam_nb.InputError, match="oops"):
        pipeline.run().wait_until_finish()


def test_a_wait_can_time_out_and_go_on(pipeline):
    (pipeline | beam.Create(ROWS) | beam_nb.Train("label")).model | beam_nb.WriteModel("m.nb")
    result = pipeline.run()
    assert result.wait_until_finish(1) == "RUNNING"
    assert result.wait_until_finish() == "DONE"
    assert beam_nb.load("m.nb").row_count == len(ROWS)


@pytest.mark.parametrize("windows", [beam.window.FixedWindows(60), beam.window.Sessions(60)])
def test_windows_are_refused(pipeline, windows):
    pipeline | beam.Create(ROWS) | "Hourly" >> beam.WindowInto(windows) | beam_nb.Train("label")
    with pytest.raises(beam_nb.InputError, match="'Hourly', which has windows"):
        pipeline.run()

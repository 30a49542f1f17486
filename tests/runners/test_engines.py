"""The same commands give the same results on real engines."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import apache_beam as beam
import grpc
import pytest
from alike import assert_close, assert_parts_hold, assert_predicts_alike, assert_trains_alike, without_jobs
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.util import assert_that, equal_to
from customers import customers, records, saved
from engines import Engine, free_port, listening, program, run, wait_for
from support import ROOT, assert_same_model

import beam_nb

pytestmark = pytest.mark.usefixtures("in_own_folder")


@pytest.fixture(params=["dask", "prism", "flink"])
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("train", "test", "flags"),
    [
        ("spect/SPECT.train", "spect/SPECT.test", ["--target", "1"]),
        ("libsvm/a1a", "libsvm/a1a.t", []),
        ("sms/SMSSpamCollection", "sms/SMSSpamCollection", []),
        ("sms/SMSSpamCollection", "sms/SMSSpamCollection", ["--plain", "--ngrams", "2"]),
        ("adult/adult.data", "adult/adult.test", ["--relabel", "<=50K.=<=50K", "--relabel", ">50K.=>50K"]),
    ],
)
def test_public_data(engine, public, train, test, flags):
    assert_trains_alike(engine, public / train, "--test", public / test, *flags)
    assert_predicts_alike(public / train)


def test_a_large_file(engine, large, tmp_path):
    assert_trains_alike(engine, large, "--target", "1", "--holdout", "0.1")
    run("predict", large, "--model", "there.nb", "--output", "here.csv")
    run("predict", large, "--model", "there.nb", "--output", "parts", *engine.flags)
    assert_parts_hold(tmp_path / "parts", tmp_path / "here.csv")


def test_evaluate_and_predict_to_the_terminal(engine):
    run("train", ROOT / "data/mllib.txt", "--model", "m.nb")
    for command in ("evaluate", "predict"):
        arguments = command, ROOT / "data/mllib.txt", "--model", "m.nb"
        assert run(*arguments, *engine.flags).stdout == run(*arguments).stdout


def test_cross_validation(engine, large):
    arguments = "cv", large, "--target", "1", "--folds", "3", "--json"
    here, there = run(*arguments, "--model", "here.nb"), run(*arguments, "--model", "there.nb", *engine.flags)
    assert_close(json.loads(here.stdout), json.loads(there.stdout))
    assert_same_model(beam_nb.load("here.nb"), beam_nb.load("there.nb"))


def test_bad_input_reads_the_same(engine, write, tmp_path):
    arguments = "train", write("bad.txt", "a,1 2 / b,2 1 / a,1 -2"), "--family", "multinomial", "--model", "m.nb"
    here, there = run(*arguments, status=2), run(*arguments, *engine.flags, status=2)
    assert here.stderr == without_jobs(there.stderr)
    assert "line 3" in there.stderr
    assert not (tmp_path / "m.nb").exists()


def test_update_and_forget(engine, write):
    rows = (ROOT / "data/penguins.csv").read_text().splitlines(keepends=True)
    first, second = (write(f"{n}.csv", "".join([rows[0], *rows[1 + n :: 2]]).encode()) for n in range(2))
    for name in ("here.nb", "there.nb"):
        run("train", first, "--target", "species", "--model", name)
    for command, count in (("update", 344), ("forget", 172)):
        run(command, second, "--model", "here.nb")
        run(command, second, "--model", "there.nb", *engine.flags)
        assert beam_nb.load("there.nb").row_count == count
        assert_same_model(beam_nb.load("here.nb"), beam_nb.load("there.nb"))


def test_prism_with_no_other_flag():
    flags = "--runner", "PrismRunner", "--prism_location", ROOT / ".cache/prism"
    assert "4 of 4 test rows" in run("train", ROOT / "data/mllib.txt", "--plain", "--holdout", "0.2", *flags).stdout


def test_a_job_server_that_turns_the_job_down_is_quoted():
    server = grpc.server(ThreadPoolExecutor(1))  # It has no services.
    flags = "--runner=PrismRunner", f"--job_endpoint=127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        failed = run("train", ROOT / "data/mllib.txt", "--model=m.nb", *flags, status=1)
    finally:
        server.stop(0)
    assert "The Prism job could not be started: Method not found" in failed.stderr


@pytest.mark.parametrize("plain", [True, False])
def test_a_session_on_prism_gives_one_model(prism, plain):
    rows = [(second + 500 * (second // 100), row) for second, row in enumerate(records(customers(300)))]
    # Beam's own loopback pool picks a port that is free on ::1, which another engine may hold on 127.0.0.1.
    with beam.Pipeline(options=PipelineOptions(prism.flags)) as pipeline:
        timed = pipeline | beam.Create(rows) | beam.MapTuple(lambda at, row: beam.window.TimestampedValue(row, at))
        sessions = timed | beam.WindowInto(beam.window.Sessions(10))
        summaries = (sessions | beam_nb.Train("label", {"age": "auto"}, plain=plain)).summary
        extents = summaries | beam.Map(lambda each, window=beam.DoFn.WindowParam: (window.start, each["rows"]["used"]))
        assert_that(extents, equal_to([(0, 100), (600, 100), (1200, 100)]))


def test_both_task_managers_parse(flink, large):
    run("train", large, "--target", "1", "--model", "m.nb", *flink.flags)
    assert len({task["taskmanager-id"] for task in flink.parsing_subtasks() if task["metrics"]["read-records"]}) == 2


def test_a_killed_task_manager_changes_nothing(flink, large):
    run("train", large, "--target", "1", "--model", "here.nb")
    with subprocess.Popen(program("train", large, "--target", "1", "--model", "there.nb", *flink.flags)) as training:
        wait_for(lambda: flink.rest("overview")["jobs-running"], "the job")
        wait_for(lambda: [task["status"] for task in flink.parsing_subtasks()].count("RUNNING") > 1, "the parsing")
        flink.task_managers[0].kill()
        flink.task_managers[0] = flink.task_manager("again")
    assert training.returncode == 0
    assert_same_model(beam_nb.load("here.nb"), beam_nb.load("there.nb"))


def test_the_flink_command_runs_with_prism_as_its_job_server(tmp_path):
    """All of the launch that is Python: the options file, Beam's FlinkRunner and the LOOPBACK workers."""
    with Engine(tmp_path) as engine:
        port = free_port()
        engine.start("prism", ROOT / ".cache/prism", f"--job_port={port}", "--serve_http=false")
        wait_for(lambda: listening(port), "Prism")
        engine.flags = [*(ROOT / "pipelines/flink.args").read_text().split(), f"--job_endpoint=localhost:{port}"]
        assert_trains_alike(engine, ROOT / "data/penguins.csv", "--target", "species", "--holdout", "0.2")


def test_trees_drift_and_comparison(engine):
    saved(customers(3000, text=True, dates=True), "a.csv")
    saved(customers(1000, 1, text=True, dates=True).eval("age = age + 5"), "b.csv")
    assert_trains_alike(engine, "a.csv", "--boost")
    run("train", "a.csv", "--model=new.nb", "--column=age=ignore")
    for arguments in (
        ["drift", "--tolerance=0.05"],
        ["evaluate", "--against=new.nb", "--by=plan", "--recall=leave=0.8"],
    ):
        here, there = (
            subprocess.run(program(*arguments, "b.csv", "--model=here.nb", "--json", *flags), capture_output=True)
            for flags in ([], engine.flags)
        )
        assert here.returncode == there.returncode == (3 if arguments[0] == "drift" else 0), there.stderr
        assert_close(json.loads(here.stdout), json.loads(there.stdout))

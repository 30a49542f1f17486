"""A run that is stopped, starved or given a faulty runner leaves the previous model whole."""

import os
import resource
import signal
import subprocess
import sys
import time
from dataclasses import replace

import apache_beam as beam
import pytest
from support import ROOT, assert_same_model

import beam_nb
from beam_nb.beam import run_pass
from beam_nb.counts.statistics import Statistics
from beam_nb.read.files.source import FileSource, Task

SAMPLE = ROOT / "data/mllib.txt"


def start(tmp_path, *arguments, **options):
    (tmp_path / "tmp").mkdir()
    command = [sys.executable, "-m", "beam_nb", *map(str, arguments)]
    return subprocess.Popen(
        command, env=os.environ | {"TMPDIR": str(tmp_path / "tmp")}, stderr=subprocess.PIPE, text=True, **options
    )


def restore_default_signals():
    """A child inherits ignored signals: SIGHUP if the tests run under nohup, and SIGINT in a background job."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGKILL, -9)]
)
def test_a_signal_in_mid_run(write, tmp_path, number, status):
    model, rows = write("m.nb", b"previous"), write("rows/0.txt", SAMPLE.read_bytes() * 200_000)
    for copy in range(1, 1000):  # far more than can be read before the signal
        os.link(rows, rows.with_name(f"{copy}.txt"))
    with start(
        tmp_path, "train", rows.parent, "--model", model, "--quiet", preexec_fn=restore_default_signals
    ) as training:
        while not list((tmp_path / "tmp").iterdir()) and training.poll() is None:
            time.sleep(0.05)
        time.sleep(1.5)
        training.send_signal(number)
        error = training.stderr.read()
    assert (training.returncode, model.read_bytes()) == (status, b"previous")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.nb", "rows", "tmp"]
    if number != signal.SIGKILL:
        assert (error, list((tmp_path / "tmp").iterdir())) == ("beam-nb: Stopped.\n", [])


def test_no_room_to_write(write, tmp_path):
    model = write("m.nb", b"previous")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))

    with start(tmp_path, "train", SAMPLE, "--model", model, "--quiet", preexec_fn=limit) as training:
        error = training.stderr.read()
    assert (training.returncode, model.read_bytes()) == (1, b"previous")
    assert "File too large" in error
    assert "Traceback" not in error
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["m.nb", "tmp"]


@pytest.fixture
def small_tasks(monkeypatch):
    monkeypatch.setattr(FileSource, "on_threads", lambda source, _: replace(source, block_bytes=20, task_bytes=2))


@pytest.fixture(params=[("block", 0), ("block", 2), ("statistics", 0), ("statistics", 2)], ids=str)
def faulty_runner(request, monkeypatch):
    """Drops or repeats the block at byte 40, or the statistics that come of it."""
    step, copies = request.param
    cut = Task.cut
    total = run_pass.sum_task

    def faulty_cut(whole_files):
        for task in cut(whole_files):
            yield from [task] * (copies if task.blocks and task.blocks[0].start == 40 else 1)

    def faulty_total(the_pass, task, *more):
        sums = total(the_pass, task, *more)
        if task.blocks and task.blocks[0].start == 40:
            sums.update({k: Statistics.total([v] * copies) for k, v in sums.items() if isinstance(v, Statistics)})
        return sums

    if step == "block":
        monkeypatch.setattr(Task, "cut", faulty_cut)
    else:
        monkeypatch.setattr(run_pass, "sum_task", faulty_total)


def test_train_in_a_pipeline_of_ones_own_notices_too(small_tasks, faulty_runner):
    with pytest.raises(Exception, match="lost or repeated"), beam.Pipeline("FnApiRunner") as pipeline:
        pipeline | beam_nb.ReadRows(SAMPLE) | beam_nb.Train()


def test_a_runner_that_drops_or_repeats_an_element(nb, small_tasks, faulty_runner):
    result = nb("train", SAMPLE, "--model", "m.nb")
    assert (result.status, os.listdir()) == (1, [])
    assert "lost or repeated" in result.err


def test_many_tasks_are_combined_in_two_rounds(nb, request):
    nb.ok("train", SAMPLE, "--model", "one.nb")
    request.getfixturevalue("small_tasks")
    nb.ok("train", SAMPLE, "--model", "many.nb")
    assert_same_model(beam_nb.load("one.nb"), beam_nb.load("many.nb"))


@pytest.mark.parametrize("mode", ["in_memory", "multi_threading", "multi_processing"])
def test_direct_runner_needs_no_network_in_any_mode(nb, monkeypatch, mode):
    nb.ok("train", SAMPLE, "--model", "plain.nb")
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("a connection was opened"))
    monkeypatch.setattr("socket.getaddrinfo", lambda *_: pytest.fail("a name was looked up"))
    nb.ok(
        "train",
        SAMPLE,
        "--model",
        "m.nb",
        "--runner",
        "DirectRunner",
        "--direct_running_mode",
        mode,
        "--direct_num_workers",
        "3",
    )
    assert_same_model(beam_nb.load("plain.nb"), beam_nb.load("m.nb"))


def test_old_parts_outlive_a_failed_copy(nb, tmp_path, monkeypatch):
    nb.ok("train", SAMPLE, "--model", "m.nb")
    nb.ok("predict", SAMPLE, "--model", "m.nb", "--output", "out/")
    before = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}

    def time_out(source, destination):
        with open(destination, "w") as file:
            file.write("half")
        raise TimeoutError("the copy took too long")

    monkeypatch.setattr("beam_nb.read.storage.copy", time_out)
    assert "took too long" in nb("predict", SAMPLE, "--model", "m.nb", "--proba", "--output", "out/").err
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("boto3", ["s3://bucket/rows.csv"], "aws"),
        ("google.cloud.storage", ["gs://bucket/rows.csv"], "gcp"),
        ("google.cloud.storage", [SAMPLE, "--runner", "DataflowRunner"], "gcp"),
        ("distributed", [SAMPLE, "--runner", "DaskRunner"], "dask"),
        ("distributed", [SAMPLE, "--runner", "DaskRunner", "--dask_client_address", "tcp://127.0.0.1:1"], "dask"),
    ],
)
def test_a_missing_extra_is_named(nb, monkeypatch, module, arguments, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"pip install '.[{extra}]'" in nb.error("train", *arguments, "--model", "m.nb")

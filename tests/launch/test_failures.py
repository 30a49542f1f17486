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
from beam_nb.launch.runners import Local
from beam_nb.transforms import tasks, train_files

SAMPLE = ROOT / "data/mllib.txt"


def start(tmp_path, *arguments, **options):
    (tmp_path / "tmp").mkdir()
    command = [sys.executable, "-m", "beam_nb", *map(str, arguments)]
    return subprocess.Popen(
        command, env=os.environ | {"TMPDIR": str(tmp_path / "tmp")}, stderr=subprocess.PIPE, text=True, **options
    )


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGKILL, -9)]
)
def test_a_signal_in_mid_run(write, tmp_path, number, status):
    model, rows = write("m.nb", b"previous"), write("rows/0.txt", SAMPLE.read_bytes() * 200_000)
    for copy in range(1, 1000):  # far more than can be read before the signal
        os.link(rows, rows.with_name(f"{copy}.txt"))
    with start(tmp_path, "train", rows.parent, "--model", model, "--quiet") as training:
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
    monkeypatch.setattr(Local, "fitted", lambda _, source: replace(source, block_bytes=20, task_bytes=2))


@pytest.mark.parametrize("copies", [0, 2])
@pytest.mark.parametrize("step", ["block", "statistics"])
def test_a_runner_that_drops_or_repeats_an_element(nb, monkeypatch, small_tasks, step, copies):
    def faulty(step_function, is_victim):
        def call(*arguments):
            for element in step_function(*arguments):
                yield from [element] * (copies if is_victim(arguments[0], element) else 1)

        return call

    cut, add = tasks._cut, train_files._sum
    if step == "block":
        monkeypatch.setattr(tasks, "_cut", faulty(cut, lambda _, task: task[0].start == 40))
    else:
        victim = lambda task, element: task[0].start == 40 and not isinstance(element, beam.pvalue.TaggedOutput)  # noqa: E731
        monkeypatch.setattr(train_files, "_sum", faulty(add, victim))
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

"""A command's samples lie under --temp_location while it runs. They are private, and none is left however it ends."""

import os
import signal
import stat
import subprocess
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from engines import Dask, Prism, program, run, wait_for
from support import assert_same_model

import beam_nb

pytestmark = pytest.mark.usefixtures("in_own_folder")


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """A file of eight tasks, with the local model beside it."""
    path, random = tmp_path_factory.mktemp("rows") / "rows.csv", np.random.default_rng(0)
    labels = random.integers(2, size=100_000)
    table = pd.DataFrame(random.normal(labels[:, None] / 3, size=(len(labels), 12))).add_prefix("x")
    text = table.assign(label=labels).to_csv(index=False)
    path.write_text(text + text.partition("\n")[2] * 4)
    run("train", path, "--model", path.with_suffix(".nb"))
    return path


@pytest.fixture(scope="module", params=["prism", "dask"])
def engine(request, tmp_path_factory, s3):
    folder = tmp_path_factory.mktemp(request.param)
    start = partial(Prism, use_process=True) if request.param == "prism" else Dask
    with start(folder, s3.environment) as started:
        started.flags.append(f"--temp_location=s3://bucket/{request.param}-temp")
        started.files = lambda: s3.names(f"{request.param}-temp")
        yield started


def train_until_a_sample_is_written(engine, rows, interrupt):
    command = program("train", rows, "--model=m.nb", *engine.flags)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=engine.environment) as training:
        wait_for(lambda: training.poll() is not None or "/sample-" in str(engine.files()), "a sample")
        assert training.poll() is None, training.stderr.read()
        interrupt(training)
        error = training.communicate(timeout=300)[1]
    assert "Traceback" not in error
    return training.returncode, error


def kill_a_worker(engine):
    if isinstance(engine, Prism):
        [worker] = [child for child in psutil.Process(engine.pool.pid).children() if child.status() != "zombie"]
        worker.kill()
    else:
        engine.workers[-1].kill()


def test_ctrl_c_leaves_nothing(engine, rows):
    status, _ = train_until_a_sample_is_written(engine, rows, lambda training: training.send_signal(signal.SIGINT))
    assert status == 130
    wait_for(lambda: not engine.files(), "the last task's end", 30)
    time.sleep(3)  # for any task that still runs
    assert not engine.files()
    assert not Path("m.nb").exists()


def test_a_failure_leaves_nothing(engine, rows):
    Path("bad.csv").write_bytes(rows.read_bytes() + b"1,2\n")
    error = run("train", "bad.csv", "--model=m.nb", *engine.flags, env=engine.environment, status=2).stderr
    assert "line 500002" in error
    assert not engine.files()


def test_a_killed_worker_changes_nothing(engine, rows):
    status, error = train_until_a_sample_is_written(engine, rows, lambda _: kill_a_worker(engine))
    assert status == 0, error
    assert_same_model(beam_nb.load(rows.with_suffix(".nb")), beam_nb.load("m.nb"))
    assert not engine.files()


def test_samples_on_a_disk_are_private(dask, rows):
    with subprocess.Popen(program("train", rows, "--model=m.nb", *dask.flags), umask=0) as training:
        sample = wait_for(lambda: next(dask.folder.glob("temp/*/sample-*"), None), "a sample")
        modes = [stat.S_IMODE(os.stat(path).st_mode) for path in (sample, sample.parent)]
    assert (training.returncode, modes) == (0, [0o600, 0o700])
    assert not list(dask.folder.glob("temp/*"))

"""Dask with several workers: who parses what, deaths, Ctrl-C, and clusters that cannot do the job."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from alike import assert_parts_hold, assert_predicts_alike, assert_trains_alike
from engines import Dask, free_port, program, run, wait_for
from support import ROOT, assert_same_model

import beam_nb

pytestmark = pytest.mark.usefixtures("in_own_folder")
SAMPLE = ROOT / "data/mllib.txt"


@pytest.fixture
def own_dask(tmp_path_factory):
    """A cluster with no worker yet, which the test may wreck."""
    with Dask(tmp_path_factory.mktemp("dask"), workers=0) as engine:
        yield engine


@pytest.fixture(scope="module")
def local(large, tmp_path_factory):
    """A folder with the local model of the large file, and its predictions."""
    folder = tmp_path_factory.mktemp("local")
    run("train", large, "--target", "1", "--model", folder / "m.nb")
    run("predict", large, "--model", folder / "m.nb", "--output", folder / "p.csv")
    return folder


def assert_shared_once(parsed):
    tasks, workers = zip(*parsed, strict=True)
    assert len(tasks) >= 5  # two for each worker, and the listing
    assert sorted(number for _, number in tasks) == list(range(len(tasks)))
    assert len(set(workers)) == 2


@pytest.mark.parametrize("flags", [[], ["--plain"]])
def test_every_worker_parses_and_no_block_twice(dask, large, flags):
    with dask.parsing() as parsed:
        assert_trains_alike(dask, large, "--target", "1", *flags)
    assert_shared_once(parsed())
    with large.open() as rows:
        Path("some.csv").write_text("".join(rows.readline() for _ in range(2000)))
    assert_predicts_alike("some.csv")


def test_every_worker_scores(dask, large, local):
    with dask.parsing() as parsed:
        done = run("evaluate", large, "--model", local / "m.nb", *dask.flags)
    assert_shared_once(parsed())
    assert re.search(r"Evaluating as Dask job \w{12}: http://127.0.0.1:\d+/status", done.stderr)


@pytest.mark.parametrize("name", ["adult/adult.data", "sms/SMSSpamCollection"])
@pytest.mark.parametrize("model", [[], ["--plain"]])
def test_public_data_in_many_tasks(dask, public, name, model, tmp_path):
    """Enough copies of a file for several tasks."""
    (tmp_path / "rows").mkdir()
    for number in range(40_000_000 // (public / name).stat().st_size):
        shutil.copy(public / name, tmp_path / "rows" / f"{number}.txt")
    with dask.parsing() as parsed:
        assert_trains_alike(dask, "rows", *model)
    assert len(parsed()) > 2
    assert_predicts_alike(public / name)


def interrupted(dask, interrupt, *arguments):
    """Run a command, and call `interrupt` with it once a task has parsed, besides the one of the listing."""
    with (
        dask.parsing() as parsed,
        subprocess.Popen(program(*arguments, *dask.flags), stderr=subprocess.PIPE, text=True) as command,
    ):
        wait_for(lambda: len(parsed()) > 1, "the parsing")
        assert command.poll() is None
        interrupt(command)
        error = command.communicate(timeout=300)[1]
    assert "Traceback" not in error
    return command.returncode, error


def test_a_killed_worker_changes_nothing(own_dask, large, local, tmp_path):
    def kill_one(_):
        next(worker for worker in own_dask.workers if worker.poll() is None).kill()

    own_dask.add_workers(2)
    assert interrupted(own_dask, kill_one, "train", large, "--target", "1", "--model", "m.nb")[0] == 0
    assert_same_model(beam_nb.load(local / "m.nb"), beam_nb.load("m.nb"))
    own_dask.add_workers(1)
    assert interrupted(own_dask, kill_one, "predict", large, "--model", local / "m.nb", "--output", "parts")[0] == 0
    assert_parts_hold(tmp_path / "parts", local / "p.csv")
    assert [worker.poll() for worker in own_dask.workers] == [-9, -9, None]


def test_with_every_worker_gone_the_old_model_is_whole(own_dask, large, write):
    own_dask.add_workers(2)
    model = write("m.nb", b"previous")
    arguments = "train", large, "--target", "1", "--model", model, "--dask_connection_timeout", "3"
    status, error = interrupted(own_dask, lambda _: [worker.kill() for worker in own_dask.workers], *arguments)
    assert (status, model.read_bytes()) == (1, b"previous")
    assert "Every Dask worker is gone" in error


def test_with_the_scheduler_gone_the_old_model_is_whole(own_dask, large, write):
    own_dask.add_workers(1)
    model = write("m.nb", b"previous")
    arguments = "train", large, "--target", "1", "--model", model
    status, error = interrupted(own_dask, lambda _: own_dask.scheduler.kill(), *arguments)
    assert (status, model.read_bytes()) == (1, b"previous")
    assert "scheduler is gone" in error


def test_ctrl_c_stops_the_tasks_and_leaves_nothing(dask, large, local, tmp_path):
    arguments = "predict", large, "--model", local / "m.nb", "--output", "parts"
    status, error = interrupted(dask, lambda command: command.send_signal(signal.SIGINT), *arguments)
    assert status == 130
    assert re.search(r"Stopped. Dask job \w+ was cancelled\.\n", error)
    assert not any(dask.client.run(lambda dask_worker: dask_worker.active_keys).values())
    assert not any(dask.client.processing().values())
    assert not [*tmp_path.iterdir(), *dask.folder.glob("temp/*")]


def test_an_unreachable_scheduler(tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    flags = (
        "--runner=DaskRunner",
        f"--dask_client_address={address}",
        "--temp_location=.",
        "--dask_connection_timeout=1",
    )
    assert f"No Dask scheduler answers at {address}" in run("train", SAMPLE, "--model=m.nb", *flags, status=1).stderr


def test_workers_that_cannot_do_the_job(own_dask, tmp_path):
    def complaint():
        return run("train", SAMPLE, "--model=m.nb", *own_dask.flags, "--dask_connection_timeout=1", status=1).stderr

    assert "No Dask worker joined" in complaint()
    other = Path(shutil.copytree(Path(beam_nb.__file__).parent, tmp_path / "other/beam_nb"))
    with (other / "__init__.py").open("a") as file:
        file.write('__version__ = "0.0.7"\n')
    own_dask.add_workers(1, env=os.environ | {"PYTHONPATH": str(other.parent)})
    assert re.search(r"worker tcp://\S+ has beam-nb 0.0.7 .*, but this machine has beam-nb", complaint())
    own_dask.workers[0].kill()
    wait_for(lambda: not own_dask.client.nthreads(), "the worker's end")
    (tmp_path / "none").mkdir()
    (tmp_path / "none/sitecustomize.py").write_text("import sys\nsys.modules['beam_nb'] = None\n")
    own_dask.add_workers(1, env=os.environ | {"PYTHONPATH": str(tmp_path / "none")})
    assert "lacks this beam-nb" in complaint()


def test_a_cluster_needs_its_runner_and_a_shared_folder(dask):
    assert "needs --runner DaskRunner" in run("train", SAMPLE, "--model=m.nb", dask.flags[-1], status=2).stderr
    assert "--temp_location" in run("train", SAMPLE, "--model=m.nb", *dask.flags[1:], status=2).stderr


def test_with_no_address_a_cluster_starts_here():
    assert "4 of 4 test rows" in run("train", SAMPLE, "--plain", "--holdout=0.2", "--runner=DaskRunner").stdout


def test_workers_that_share_no_folder(own_dask, s3, tmp_path):
    """Each worker has empty folders of its own in place of the launcher's, and gets its keys from the flags."""
    hidden = " && ".join(f"mount -t tmpfs none {folder}" for folder in (tmp_path.parent, ROOT / "data"))
    wrapper = "unshare", "--map-root-user", "--mount", "sh", "-c", f'{hidden} && cd {tmp_path.parent} && exec "$@"', "-"
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"]).returncode:
        pytest.skip("This system does not let a process have mounts of its own.")
    own_dask.add_workers(2, wrapper, env=s3.bare_environment | {"TMPDIR": str(tmp_path.parent)})
    header, *rows = (ROOT / "data/penguins.csv").read_bytes().splitlines(keepends=True)
    Path("rows.csv").write_bytes(header + b"".join(np.random.default_rng(0).choice(np.array(rows, object), 800_000)))
    assert not any(own_dask.client.run(os.path.exists, str(tmp_path / "rows.csv")).values())
    remote = s3.put("apart/rows.csv", Path("rows.csv").read_bytes())
    flags = [*own_dask.flags, "--temp_location=s3://bucket/apart/temp", f"--s3_endpoint_url={s3.address}"]
    flags += [f"--s3_access_key_id={s3.keys[0]}", f"--s3_secret_access_key={s3.keys[1]}"]

    with own_dask.parsing() as parsed:
        run("train", remote, "--target=species", "--model=s3://bucket/apart/m.nb", *flags, env=s3.bare_environment)
    assert len({worker for _, worker in parsed()}) == 2
    run("train", "rows.csv", "--target=species", "--model=here.nb")
    Path("there.nb").write_bytes(s3.get("apart/m.nb"))
    assert_same_model(beam_nb.load("here.nb"), beam_nb.load("there.nb"))

    run("predict", remote, "--model=there.nb", "--output=s3://bucket/apart/out", *flags, env=s3.bare_environment)
    success, *parts = s3.names("apart/out/")
    assert (success, len(parts) > 1) == ("apart/out/_SUCCESS", True)
    expected = run("predict", "rows.csv", "--model=there.nb").stdout.partition("\n")[2]
    assert "".join(s3.get(part).decode().partition("\n")[2] for part in parts) == expected
    assert not s3.names("apart/temp")
    assert (
        "every worker can reach"
        in run("train", SAMPLE, "--model=m.nb", *flags, env=s3.bare_environment, status=2).stderr
    )

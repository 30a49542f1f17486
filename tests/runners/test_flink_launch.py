"""All of a Flink launch but Beam's job server: the real cluster's slots and cancel, and what Beam is handed."""

import json
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from engines import free_port, program, run, wait_for
from support import ROOT

pytestmark = pytest.mark.usefixtures("in_own_folder")
SAMPLE = ROOT / "data/mllib.txt"


@pytest.fixture
def flags(flink_cluster, tmp_path):
    """The documented flags, less the kind of workers."""
    java = tmp_path / "stand-in"
    java.write_text(f'#!/bin/sh\nexec {sys.executable} {Path(__file__).with_name("stand_in_job_server.py")} "$@"\n')
    java.chmod(0o755)
    documented = [flag for flag in (ROOT / "pipelines/flink.args").read_text().split() if "environment" not in flag]
    stand_in = [f"--job_server_java_launcher={java}", f"--flink_job_server_jar={java}"]
    return ["--model=m.nb", *documented, f"--flink_master=127.0.0.1:{flink_cluster.port}", *stand_in]


def handed(*arguments, **options):
    assert "The Flink job" in run("train", *arguments, status=1, **options).stderr
    submitted = json.loads(Path("handed.json").read_text())
    return submitted | {"artifacts": submitted["command"][submitted["command"].index("--artifacts-dir") + 1]}


def test_the_cluster_has_two_task_managers(flink_cluster):
    assert len({manager["id"] for manager in flink_cluster.rest("taskmanagers")["taskmanagers"]}) == 2


def test_too_much_parallelism_is_refused(flags):
    error = run("train", SAMPLE, *flags, "--environment_type=LOOPBACK", "--parallelism=3", status=2).stderr
    assert "--parallelism 3 is more than the Flink cluster's 2 task slots" in error
    assert not Path("handed.json").exists()


def test_a_master_that_does_not_answer(flags):
    master = f"--flink_master=127.0.0.1:{free_port()}"
    assert "no Flink answers" in run("train", SAMPLE, *flags, master, "--environment_type=LOOPBACK", status=1).stderr


def test_loopback(flags):
    submitted = handed(SAMPLE, *flags, "--environment_type=LOOPBACK")
    assert (submitted["urn"], submitted["packages"], submitted["options"]["parallelism"]) == (
        "beam:env:external:v1",
        0,
        "2",
    )
    assert "--add-opens=java.base/java.util=ALL-UNNAMED" in submitted["command"][: submitted["command"].index("-jar")]
    again = handed(SAMPLE, *flags, "--environment_type=LOOPBACK", "--parallelism=1")["options"]
    assert again["parallelism"] == "1"
    assert again["job_name"] != submitted["options"]["job_name"]


def test_the_state_backend_is_passed_on(flags):
    options = handed(SAMPLE, *flags, "--environment_type=LOOPBACK", "--state_backend", "rocksdb")["options"]
    assert options["state_backend"] == "rocksdb"


def test_external(flags, tmp_path):
    flags += ["--environment_type=EXTERNAL", "--environment_config=localhost:50000"]
    assert "--temp_location" in run("train", SAMPLE, *flags, status=2).stderr
    submitted = handed(SAMPLE, *flags, "--temp_location=shared")
    assert (submitted["urn"], submitted["packages"]) == ("beam:env:external:v1", 1)
    assert "localhost:50000" in submitted["payload"]
    assert submitted["artifacts"].startswith(f"{tmp_path}/shared/beam-nb-")


def test_docker(flags, s3):
    rows, temp = s3.put("flink/rows.txt", SAMPLE.read_bytes()), "--temp_location=s3://bucket/flink/temp"
    for unreachable in ([SAMPLE, temp], [rows, "--temp_location=shared"]):
        assert "mount no folder" in run("train", *unreachable, *flags, env=s3.environment, status=2).stderr
    submitted = handed(rows, temp, *flags, env=s3.environment)
    assert (submitted["urn"], submitted["packages"]) == ("beam:env:docker:v1", 1)
    assert "apache/beam_python" in submitted["payload"]
    assert submitted["artifacts"].startswith("s3://bucket/flink/temp/beam-nb-")
    with tarfile.open("staged.tar.gz") as package:
        [setup] = [name for name in package.getnames() if name.endswith("/setup.py")]
        assert b"'boto3': 'boto3==" in package.extractfile(setup).read()
        assert setup.replace("setup.py", "carried/boto3/boto3/__init__.py") in package.getnames()
    for flag in ("--sdk_container_image", "--environment_config"):
        submitted = handed(rows, temp, *flags, f"{flag}=mine/worker:1", env=s3.environment)
        assert ("mine/worker:1" in submitted["payload"], submitted["packages"]) == (True, 0)


def test_a_store_that_the_job_server_cannot_open(flags, s3, tmp_path):
    rows = s3.put("flink/rows.txt", SAMPLE.read_bytes())
    flags += ["--temp_location=s3://bucket/flink/temp", f"--s3_endpoint_url={s3.address}"]
    error = run("train", rows, *flags, env=s3.environment, status=2).stderr
    assert "is not given --s3_endpoint_url" in error
    assert handed(rows, *flags, f"--artifacts_dir={tmp_path}", env=s3.environment)["artifacts"] == str(tmp_path)
    error = run("train", rows, *flags, "--temp_location=hdfs://temp", env=s3.environment, status=2).stderr
    assert "cannot open hdfs:// paths" in error
    assert "Give --artifacts_dir" in error


def test_ctrl_c_cancels_the_running_job(flink_cluster, flags, monkeypatch):
    monkeypatch.setenv("FLINK_JARS", flink_cluster.jars)
    command = program("train", SAMPLE, *flags, "--environment_type=LOOPBACK")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as training:
        started = next(line for line in training.stderr if "Flink job" in line)
        job = f"jobs/{started.split()[4].rstrip(':')}"
        assert f"http://127.0.0.1:{flink_cluster.port}/#/job/" in started
        wait_for(lambda: flink_cluster.rest(job)["state"] == "RUNNING", "the job")
        training.send_signal(signal.SIGINT)
        assert "was cancelled, and will not run on" in training.stderr.read()
    assert (training.returncode, flink_cluster.rest("overview")["jobs-running"]) == (130, 0)
    wait_for(lambda: flink_cluster.rest(job)["state"] == "CANCELED", "Flink's page of the job, which it caches")

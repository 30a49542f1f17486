import os
import subprocess
import sys

import pytest
from engines import S3, Dask, Flink, Prism, job_server_jar
from support import ROOT


@pytest.fixture(scope="session")
def flink_cluster(tmp_path_factory):
    with Flink(tmp_path_factory.mktemp("flink")) as engine:
        yield engine


@pytest.fixture(scope="session")
def flink(request):
    jar = job_server_jar()
    if not jar:
        stop = pytest.fail if os.environ.get("REQUIRE_FLINK") else pytest.skip
        stop("NOTHING RAN ON FLINK: the Maven repository has no Beam job server for it")
    engine = request.getfixturevalue("flink_cluster")
    engine.flags.append(f"--flink_job_server_jar={jar}")
    return engine


@pytest.fixture(scope="module")
def prism(tmp_path_factory):
    with Prism(tmp_path_factory.mktemp("prism")) as engine:
        yield engine


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with Dask(tmp_path_factory.mktemp("dask")) as engine:
        yield engine


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    """500 MB of the benchmark's float file: 50 decimals a row, in 10 classes."""
    path = tmp_path_factory.mktemp("large") / "float.csv"
    script = (
        "import pathlib, sys, benchmarks.workloads as w; w.WORKLOADS['float'].write(pathlib.Path(sys.argv[1]), 0.5)"
    )
    subprocess.run([sys.executable, "-c", script, path], cwd=ROOT, check=True)
    yield path
    path.unlink()

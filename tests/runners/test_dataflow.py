"""The whole client path, and gs:// paths, against mocks."""

import gzip
import io
import json
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from alike import assert_close, without_jobs
from apache_beam.options.pipeline_options import PipelineOptions, WorkerOptions
from engines import program, run, wait_for
from faults import Faults
from mock_cloud import Cloud
from support import ROOT, assert_same_model, source_of

import beam_nb
from beam_nb.beam.launch.runners.dataflow import Dataflow
from beam_nb.model.file import read

SAMPLE = ROOT / "data/mllib.txt"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Cloud(tmp_path_factory.mktemp("cloud")) as cloud:
        yield cloud
        cloud.shutdown()


@pytest.fixture
def cloud(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.storage.objects.clear()
    server.storage.put("my-bucket", "rows/a.txt", SAMPLE.read_bytes())
    server.dataflow.behaviour = "run"
    server.storage.is_forbidden, server.faults = False, Faults()
    server.flags = [*(ROOT / "pipelines/dataflow.args").read_text().split(), f"--dataflow_endpoint={server.address}"]
    return server


def names(cloud, prefix=""):
    return sorted(name for _, name in cloud.storage.objects if name.startswith(prefix))


def test_train_and_predict(cloud, tmp_path):
    rows, model = "gs://my-bucket/rows", "gs://my-bucket/m.nb"
    there = run("train", rows, "--holdout", "0.2", "--model", model, "--json", *cloud.flags, env=cloud.environment)
    here = run("train", SAMPLE, "--holdout", "0.2", "--model", "m.nb", "--json")
    assert json.loads(there.stdout)["fitted"]
    assert (there.stdout, without_jobs(there.stderr)) == (here.stdout, here.stderr)
    assert_same_model(read(io.BytesIO(cloud.storage.objects["my-bucket", "m.nb"]), model), beam_nb.load("m.nb"))

    cloud.storage.put("my-bucket", "out/part-00007.csv", b"from an earlier run")
    run("predict", rows, "--model", "m.nb", "--output", "gs://my-bucket/out", *cloud.flags, env=cloud.environment)
    assert names(cloud, "out") == ["out/_SUCCESS", "out/part-00000.csv"]
    assert cloud.storage.written[-1] == "out/_SUCCESS"
    assert (
        cloud.storage.objects["my-bucket", "out/part-00000.csv"].decode()
        == run("predict", SAMPLE, "--model", "m.nb").stdout
    )
    assert not names(cloud, "tmp/beam-nb-")


@pytest.mark.parametrize("kinds", [("csv",), ("csv", "csv.gz", "xlsx", "cp1252")])
def test_files_that_the_launcher_never_saw(cloud, kinds):
    """Those of other kinds than the first are all among the 68 that only the workers open."""
    table, sampled = pd.read_csv(ROOT / "data/penguins.csv"), {n * 99 // 31 for n in range(32)}
    table["island"] += " île près de l'Antarctique"
    Path("days").mkdir()
    for number in range(100):
        kind = kinds[0 if number in sampled else number % len(kinds)]
        rows, path = table.sample(30, random_state=number), Path(f"days/{number:03}.{kind}")
        if kind == "xlsx":
            rows.to_excel(path, index=False)
        else:
            text = rows.to_csv(index=False).encode("cp1252" if kind == "cp1252" else "utf-8")
            path.write_bytes(gzip.compress(text) if kind == "csv.gz" else text)
        cloud.storage.put("my-bucket", str(path), path.read_bytes())
    no_index = cloud.environment | {"PIP_NO_INDEX": "1"}
    flags = "--target=species", "--holdout=0.2", "--json"
    there = run("train", "gs://my-bucket/days", *flags, "--model=there.nb", *cloud.flags, env=no_index)
    here = run("train", "days", *flags, "--model=here.nb")
    assert json.loads(there.stdout)["rows"]["read"] == 3000
    assert_close(*({**json.loads(done.stdout), "warnings": None} for done in (here, there)))
    assert_same_model(beam_nb.load("here.nb"), beam_nb.load("there.nb"))
    assert min(cloud.faults.n_faults["cut"], cloud.faults.n_faults["503"]) > 5


def test_wrong_credentials_are_named_at_once(cloud):
    cloud.storage.is_forbidden, cloud.faults, before = True, Faults(period=0), cloud.requests
    error = run("train", "gs://my-bucket/rows/a.txt", "--model=m.nb", env=cloud.environment, status=2).stderr
    assert "gs://my-bucket/rows/a.txt" in error
    assert "Check the Google credentials" in error
    assert cloud.requests - before < 5


def test_an_object_is_known_again_from_another_time_zone(cloud):
    run("train", "gs://my-bucket/rows", "--model=m.nb", env=cloud.environment)
    done = run("update", "gs://my-bucket/rows", "--model=m.nb", env=cloud.environment | {"TZ": "America/New_York"})
    assert "added already" in done.stderr


def test_bad_input_is_no_failed_job(cloud):
    cloud.storage.put("my-bucket", "rows/b.txt", b"0,1 0 0\n1,0 -1 0\n")
    arguments = "train", "gs://my-bucket/rows/*.txt", "--family", "multinomial", "--model", "m.nb"
    done = run(*arguments, *cloud.flags, env=cloud.environment, status=2)
    assert "gs://my-bucket/rows/b.txt, line 2: column c2.2: -1 is negative" in done.stderr
    assert cloud.dataflow.jobs[-1]["currentState"] == "JOB_STATE_DONE"


def test_a_failed_job_is_reported(cloud, tmp_path):
    cloud.dataflow.behaviour = "fail"
    done = run("train", "gs://my-bucket/rows", "--model", "m.nb", *cloud.flags, env=cloud.environment, status=1)
    assert f"The Dataflow job {cloud.dataflow.jobs[-1]['id']} failed" in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("flags", "workers"), [([], 1), (["--num_workers", "7"], 7)])
def test_the_job_starts_with_its_workers_and_its_page(cloud, flags, workers):
    cloud.dataflow.behaviour = "fail"
    done = run("train", "gs://my-bucket/rows", "--model", "m.nb", *flags, *cloud.flags, env=cloud.environment, status=1)
    job = cloud.dataflow.jobs[-1]
    assert job["pool"]["numWorkers"] == workers
    assert f"/dataflow/jobs/europe-west1/{job['id']}?project=my-project" in done.stderr


@pytest.mark.parametrize(
    ("size", "flags", "workers"), [(1 << 40, [], 64), (1 << 50, [], 100), (1 << 40, ["--max_num_workers=5"], 5)]
)
def test_a_large_input_starts_with_many_workers(size, flags, workers):
    flags = [*(ROOT / "pipelines/dataflow.args").read_text().split(), *flags]
    source = source_of(SAMPLE)
    Dataflow(PipelineOptions(flags), "dataflow")._configure(
        options := PipelineOptions(flags), replace(source, survey=replace(source.survey, size=size))
    )
    assert options.view_as(WorkerOptions).num_workers == workers


def test_cv_gets_one_process_on_a_large_machine(cloud):
    cloud.dataflow.behaviour = "fail"
    run("cv", "gs://my-bucket/rows", "--folds", "2", *cloud.flags, env=cloud.environment, status=1)
    job = cloud.dataflow.jobs[-1]
    assert job["pool"]["machineType"] == "e2-highmem-2"
    assert "no_use_multiple_sdk_containers" in job["experiments"]


def test_many_old_parts_are_deleted_in_batches_and_by_their_own_names(cloud):
    cloud.storage.put("my-bucket", "out1/part-00000.csv", b"somebody's")
    for number in range(250):
        cloud.storage.put("my-bucket", f"out[1]/part-{number:05d}.csv", b"old")
    run("train", SAMPLE, "--model", "m.nb")
    before = cloud.requests
    run("predict", SAMPLE, "--model", "m.nb", "--output", "gs://my-bucket/out[1]/", env=cloud.environment)
    assert names(cloud, "out") == ["out1/part-00000.csv", "out[1]/_SUCCESS", "out[1]/part-00000.csv"]
    assert cloud.requests - before < 50


def test_ctrl_c_cancels_the_job_and_says_so(cloud):
    cloud.dataflow.behaviour, before = "hang", len(cloud.dataflow.jobs)
    command = program("train", "gs://my-bucket/rows", "--model", "m.nb", *cloud.flags)
    with subprocess.Popen(command, env=cloud.environment, stderr=subprocess.PIPE, text=True) as training:
        wait_for(lambda: cloud.dataflow.jobs[before:] and cloud.dataflow.jobs[-1].get("polled"), "the job")
        training.send_signal(signal.SIGINT)
        assert f"Dataflow job job-{before} was cancelled" in training.stderr.read()
    assert (training.returncode, cloud.dataflow.jobs[-1]["currentState"]) == (130, "JOB_STATE_CANCELLED")


def test_what_dataflow_cannot_do_is_refused_before_any_job(cloud):
    before = len(cloud.dataflow.jobs)
    assert (
        "Copy it to gs://"
        in run("train", SAMPLE, "--model", "m.nb", *cloud.flags, env=cloud.environment, status=2).stderr
    )
    assert (
        "--region" in run("train", SAMPLE, "--model", "m.nb", *cloud.flags[:2], env=cloud.environment, status=2).stderr
    )
    assert len(cloud.dataflow.jobs) == before


def test_the_launcher_reads_only_samples(cloud):
    cloud.dataflow.behaviour, cloud.storage.served = "fail", 0
    cloud.storage.put("my-bucket", "rows/large.txt", SAMPLE.read_bytes() * 300_000)
    for number in range(300):
        cloud.storage.put("my-bucket", f"rows/day-{number}.txt", SAMPLE.read_bytes() * 600)
    run("train", "gs://my-bucket/rows", "--model", "m.nb", *cloud.flags, env=cloud.environment, status=1)
    assert 0 < cloud.storage.served < 0.15 * sum(map(len, cloud.storage.objects.values()))


@pytest.mark.parametrize("fault", ["conflicts", "lost_replies"])
def test_an_update_in_cloud_storage_is_made_once(cloud, fault):
    model = "--model", "gs://my-bucket/m.nb"
    run("train", SAMPLE, *model, env=cloud.environment)
    setattr(cloud.storage, fault, 1)
    done = run("update", SAMPLE, *model, "--again", "--json", env=cloud.environment)
    assert (json.loads(done.stdout)["rows"]["used"], getattr(cloud.storage, fault)) == (36, 0)


def test_a_local_run_on_cloud_storage(cloud):
    cloud.storage.put("my-bucket", "rows/deep/large.txt", SAMPLE.read_bytes() * 150_000)
    cloud.storage.put("my-bucket", "rows/_logs/not-data", b"junk")
    done = run("train", "gs://my-bucket/rows/", "--model", "gs://my-bucket/m.nb", "--json", env=cloud.environment)
    assert json.loads(done.stdout)["rows"]["used"] == 18 * 150_001
    run("predict", SAMPLE, "--model", "gs://my-bucket/m.nb", "--output", "gs://my-bucket/p.csv", env=cloud.environment)
    assert cloud.storage.objects["my-bucket", "p.csv"].count(b"\n") == 19
    assert [name for name in names(cloud) if not name.startswith("rows/")] == ["m.nb", "p.csv"]
    assert (
        "no such file" in run("train", "gs://my-bucket/x*", "--model", "m.nb", env=cloud.environment, status=2).stderr
    )

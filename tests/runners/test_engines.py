"""The same commands give the same results on real engines."""

import json
import subprocess

import numpy as np
import pytest
from engines import Engine, Flink, Prism, free_port, job_server_jar, listening, program, run, wait_for
from support import ROOT, assert_same_model

import beam_nb


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Flink(tmp_path_factory.mktemp("flink")) as engine:
        yield engine


@pytest.fixture(scope="module")
def flink(request):
    jar = job_server_jar()
    if not jar:
        pytest.skip("NOTHING RAN ON FLINK: the Maven repository has no Beam job server for it")
    engine = request.getfixturevalue("cluster")
    engine.flags.append(f"--flink_job_server_jar={jar}")
    return engine


@pytest.fixture(scope="module")
def prism(tmp_path_factory):
    with Prism(tmp_path_factory.mktemp("prism")) as engine:
        yield engine


@pytest.fixture(params=["prism", "flink"])
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """200 MB of the benchmark's float file: 50 decimals a row, in 10 classes."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("large") / "float.csv"
    labels = rng.integers(0, 10, 24_000)
    values = rng.normal(rng.normal(0, 0.3, (10, 50))[labels])
    lines = np.array(
        [f"{label},{','.join(f'{value:.5f}' for value in row)}\n" for label, row in zip(labels, values, strict=True)]
    )
    with path.open("w") as file:
        for _ in range(20):
            file.writelines(rng.choice(lines, len(lines)))
    return path


def assert_close(first, second):
    if isinstance(first, dict):
        assert first.keys() == second.keys()
        for key in first:
            assert_close(first[key], second[key])
    else:
        assert first == (pytest.approx(second, abs=1e-6) if isinstance(first, float) else second)


def assert_predicts_alike(rows):
    """The model that the engine trained gives the local one's probabilities."""
    here, there = (
        [
            list(json.loads(line)["probabilities"].values())
            for line in run("predict", rows, "--model", model, "--proba", "--json").stdout.splitlines()
        ]
        for model in ("here.nb", "there.nb")
    )
    assert here
    np.testing.assert_allclose(there, here, rtol=0, atol=1e-6)


def assert_trains_alike(engine, *arguments):
    here = run("train", *arguments, "--json", "--model", "here.nb")
    there = run("train", *arguments, "--json", "--model", "there.nb", *engine.flags)
    assert_same_model(beam_nb.load("here.nb"), beam_nb.load("there.nb"))
    assert json.loads(there.stdout)["fitted"] == ("--plain" not in arguments)
    assert_close(json.loads(here.stdout), json.loads(there.stdout))
    assert here.stderr == there.stderr
    assert not list(engine.folder.glob("temp/*"))


def test_the_flink_cluster_has_two_task_managers(cluster):
    assert len({manager["id"] for manager in cluster.rest("taskmanagers")["taskmanagers"]}) == 2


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
    success, *parts = sorted((tmp_path / "parts").iterdir())
    header, *rows = (tmp_path / "here.csv").read_text().splitlines()
    assert success.name == "_SUCCESS"
    assert len(parts) > 10
    assert {part.read_text().splitlines()[0] for part in parts} == {header}
    assert [row for part in parts for row in part.read_text().splitlines()[1:]] == rows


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
    assert here.stderr == there.stderr
    assert "line 3" in there.stderr
    assert not (tmp_path / "m.nb").exists()


def test_prism_with_no_other_flag():
    flags = "--runner", "PrismRunner", "--prism_location", ROOT / ".cache/prism"
    assert "4 of 4 test rows" in run("train", ROOT / "data/mllib.txt", "--plain", "--holdout", "0.2", *flags).stdout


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

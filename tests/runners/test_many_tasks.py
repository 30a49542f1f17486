"""With a thousand tasks, what goes through a shuffle stays small, and the model is the local one."""

from dataclasses import replace

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from alike import assert_close
from shuffle_guard import GuardedRunner
from support import assert_same_model

import beam_nb
from beam_nb.read.files.source import FileSource

GUARDED = "--runner=shuffle_guard.GuardedRunner", "--environment_type=LOOPBACK"
COMMANDS = {"train": ["train"], "cv": ["cv", "--fold-column=fold"]}
ROWS = 150_000


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Each has several times the rows that a sample holds. The last is 20,000 rows over and over."""
    folder, random = tmp_path_factory.mktemp("many"), np.random.default_rng(0)
    labels = random.choice(3, ROWS, p=[0.7, 0.299, 0.001])
    roles = {"label": np.array(["a", "b", "rare"])[labels], "fold": random.integers(2, size=ROWS)}
    table = pd.DataFrame(random.integers(90, size=(ROWS, 100)) + labels[:, None]).add_prefix("x").assign(**roles)
    words = np.array([f"w{number:x}" for number in range(30_000)])
    texts = [" ".join(row) for row in words[(random.zipf(1.2, (ROWS, 40)) + labels[:, None]) % len(words)].tolist()]
    table.to_csv(folder / "table.csv", index=False)
    pd.DataFrame({"text": texts, **roles}).to_csv(folder / "text.csv", index=False)
    table.iloc[random.integers(20_000, size=ROWS)].to_csv(folder / "copies.csv", index=False)
    return folder


@pytest.fixture
def cut_into(monkeypatch):
    on_workers = FileSource.on_workers

    def cut_into(tasks):
        def smaller(source, *_):
            size = source.survey.size // tasks
            return replace(on_workers(source), block_bytes=size, task_bytes=size)

        monkeypatch.setattr(FileSource, "on_workers", smaller)

    return cut_into


def assert_alike(nb, command, path, *flags):
    here = nb.json(*COMMANDS[command], path, "--model=here.nb")
    assert_close(here, nb.json(*COMMANDS[command], path, "--model=there.nb", *flags))
    assert_same_model(beam_nb.load("here.nb"), beam_nb.load("there.nb"))


@pytest.mark.parametrize(("command", "name"), [("train", "text"), ("train", "copies"), ("cv", "table"), ("cv", "text")])
def test_sizes_do_not_grow_with_the_tasks(nb, files, cut_into, command, name):
    peaks = []
    for tasks in (100, 1000):
        cut_into(tasks)
        GuardedRunner.largest.clear()
        assert_alike(nb, command, files / f"{name}.csv", *GUARDED)
        peaks.append(dict(GuardedRunner.largest))
    print(peaks)
    assert peaks[1].keys() == {"element", "key", "side input"}
    for kind, size in peaks[1].items():
        assert size < 1.5 * peaks[0][kind], kind


@pytest.mark.parametrize(
    ("engine", "command", "name"),
    [("prism", "train", "table"), ("dask", "cv", "text")],
)
def test_real_engines_give_the_local_model(nb, files, cut_into, request, engine, command, name):
    cut_into(1000)
    assert_alike(nb, command, files / f"{name}.csv", *request.getfixturevalue(engine).flags)


@pytest.mark.parametrize("key", [None, "fold"])
def test_rows_of_a_program_go_the_same_way(nb, files, key):
    rows = pd.read_csv(files / "text.csv", nrows=3000).to_dict("records")
    for name, runner in (("here", "FnApiRunner"), ("there", GuardedRunner())):
        with beam.Pipeline(runner) as pipeline:
            trained = pipeline | beam.Create(rows) | beam_nb.Train("label", {"text": "text"}, key=key)
            trained.model | beam_nb.WriteModel(f"{name}{'{key}' if key else 1}.nb")
    assert_same_model(beam_nb.load("here1.nb"), beam_nb.load("there1.nb"))

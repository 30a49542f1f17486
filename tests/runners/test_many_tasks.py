"""With a thousand tasks, what goes through a shuffle stays small, and the model is the local one."""

import functools
from dataclasses import replace
from pathlib import Path

import apache_beam as beam
import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
from alike import assert_close
from apache_beam.options.pipeline_options import PipelineOptions
from shuffle_guard import GuardedRunner
from support import assert_same_model

import beam_nb
from beam_nb.read.files.source import FileSource

GUARDED = "--runner=shuffle_guard.GuardedRunner", "--environment_type=LOOPBACK"
COMMANDS = {"train": ["train"], "boost": ["train", "--boost"], "cv": ["cv", "--fold-column=fold"]}
MAX_BYTES = 64 << 20
ROWS = 150_000


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Each has several times the rows that a sample holds. Under --boost, the table's sample is 120 MB."""
    folder, random = tmp_path_factory.mktemp("many"), np.random.default_rng(0)
    labels = random.choice(3, ROWS, p=[0.7, 0.299, 0.001])
    roles = {"label": np.array(["a", "b", "rare"])[labels], "fold": random.integers(2, size=ROWS)}
    table = pd.DataFrame(random.integers(90, size=(ROWS, 100)) + labels[:, None]).add_prefix("x").assign(**roles)
    words = np.array([f"w{number:x}" for number in range(30_000)])
    texts = [" ".join(row) for row in words[(random.zipf(1.2, (ROWS, 40)) + labels[:, None]) % len(words)].tolist()]
    table.to_csv(folder / "table.csv", index=False)
    pd.DataFrame({"text": texts, **roles}).to_csv(folder / "text.csv", index=False)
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


@pytest.mark.parametrize("name", ["table", "text"])
@pytest.mark.parametrize("command", COMMANDS)
def test_no_rows_pass_through_the_runner(nb, files, cut_into, command, name):
    cut_into(1000)
    GuardedRunner.largest.clear()
    assert_alike(nb, command, files / f"{name}.csv", *GUARDED)
    peaks = dict(GuardedRunner.largest)
    print(peaks)
    assert peaks["key"] < MAX_BYTES / 16  # which is far less than a sample
    if command == "cv":  # The second pass takes the folds' models as a side input.
        assert peaks["waiting"] < 1000 * 1000
        assert peaks["element"] <= peaks["side input"] < MAX_BYTES
    else:
        assert peaks.keys() == {"element", "key", "shuffled"}


@pytest.mark.parametrize(
    ("engine", "command", "name"),
    [("prism", "train", "table"), ("dask", "cv", "text")],
)
def test_real_engines_give_the_local_model(nb, files, cut_into, request, engine, command, name):
    cut_into(1000)
    assert_alike(nb, command, files / f"{name}.csv", *request.getfixturevalue(engine).flags)


@functools.lru_cache(1)
def batches_of(path):
    return pyarrow.csv.read_csv(path).combine_chunks().to_batches(10_000)


def timed_batch(number, path):
    """The batches are a second apart, with a pause of a minute after the first five."""
    return beam.window.TimestampedValue(batches_of(path)[number], number + 60 * (number >= 5))


WINDOWS = {"fixed": beam.window.FixedWindows(60), "sessions": beam.window.Sessions(10)}


@pytest.mark.parametrize(
    ("name", "options", "windows"),
    [
        ("table", {"boost": True}, None),
        ("table", {"key": "fold"}, None),
        ("text", {}, "fixed"),
        ("text", {"key": "fold"}, "sessions"),
    ],
)
def test_a_program_sends_its_sample_in_small_elements(nb, files, name, options, windows):
    batches = batches_of(files / f"{name}.csv")
    columns = {column: "text" if column == "text" else "auto" for column in batches[0].schema.names[:-2]}
    GuardedRunner.largest.clear()
    # In one bundle here, and in one for each batch there.
    for folder, runner, n_bundles in (("here", "FnApiRunner", 1), ("there", GuardedRunner(), len(batches))):
        with beam.Pipeline(runner, PipelineOptions([], direct_num_workers=n_bundles)) as pipeline:
            rows = pipeline | beam.Create(range(len(batches))) | beam.Map(timed_batch, files / f"{name}.csv")
            if windows:
                rows |= beam.WindowInto(WINDOWS[windows])
            trained = rows | beam_nb.Train("label", columns, **options)
            trained.model | beam_nb.WriteModel(f"{folder}/{{window}}{'-{key}' if 'key' in options else ''}.nb")
    print(dict(GuardedRunner.largest))
    assert GuardedRunner.largest["element"] < MAX_BYTES / 4
    assert GuardedRunner.largest["waiting"] < 1000
    names = sorted(path.name for path in Path("here").iterdir())
    assert names == sorted(path.name for path in Path("there").iterdir())
    assert len(names) == (2 if "key" in options else 1) * (2 if windows else 1)
    for model in names:
        assert_same_model(beam_nb.load(f"here/{model}"), beam_nb.load(f"there/{model}"))

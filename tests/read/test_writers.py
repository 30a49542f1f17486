"""A model trained on one writer's default form of a table scores every other writer's form alike."""

import csv
import random

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import families, fit, tasks_of

from beam_nb.options import Options
from beam_nb.read.files.preview.survey import survey
from beam_nb.read.files.scan import scan
from beam_nb.read.files.source import FileSource

LABELS = [["sí", "año", "não"], ["да", "нет"], ["好", "坏", "一般"], [True, False], [0, 1, 2], ["007", "010"]]
CITIES = ["Zürich", "São Paulo", "Kraków", "東京", "Washington, D.C.", 'the "Hub"', "Αθήνα"]
ZIPS = ["02134", "00501", "10001", "07030", "94105"]
ROWS = 60


def random_table(seed):
    """Return columns in which each feature leans towards the label, so that misreading one changes the scores."""
    rng = random.Random(seed)
    labels = LABELS[seed % len(LABELS)]
    cities = rng.sample(CITIES, 4)
    makers = {
        "größe": lambda k: round(rng.gauss(5 * k, 4), 2),
        "visits": lambda k: rng.randrange(6) + 2 * k,
        "member": lambda k: rng.random() < 0.25 + 0.3 * k,
        "city": lambda k: cities[k + rng.randrange(2)],
        "zip": lambda k: ZIPS[k + rng.randrange(3)],
    }
    # Odd seeds have gaps in every feature, and even ones in two, since a gap changes the type that pandas writes.
    with_gaps = rng.sample(list(makers), len(makers) if seed % 2 else 2)
    classes = [rng.randrange(len(labels)) for _ in range(ROWS)]
    columns = {"label": [labels[k] for k in classes]}
    for name, make in makers.items():
        columns[name] = [None if name in with_gaps and rng.random() < 0.15 else make(k) for k in classes]
    return {name: columns[name] for name in rng.sample(list(columns), len(columns))}


def rows_of(columns):
    return [list(columns), *zip(*columns.values(), strict=True)]


def write_by_duckdb(columns, path):
    duckdb.connect().register("rows", pa.table(columns)).execute(f"COPY rows TO '{path}'")


def write_by_csv(columns, path):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows_of(columns))


def write_by_openpyxl(columns, path):
    book = openpyxl.Workbook()
    for row in rows_of(columns):
        book.active.append(row)
    book.save(path)


WRITERS = {
    "pandas.csv": lambda columns, path: pd.DataFrame(columns).to_csv(path),
    "pandas.json": lambda columns, path: pd.DataFrame(columns).to_json(path),
    "pandas.jsonl": lambda columns, path: pd.DataFrame(columns).to_json(path, orient="records", lines=True),
    "pandas.parquet": lambda columns, path: pd.DataFrame(columns).to_parquet(path),
    "pandas.xlsx": lambda columns, path: pd.DataFrame(columns).to_excel(path),
    "polars.csv": lambda columns, path: pl.DataFrame(columns).write_csv(path),
    "polars.json": lambda columns, path: pl.DataFrame(columns).write_json(path),
    "polars.jsonl": lambda columns, path: pl.DataFrame(columns).write_ndjson(path),
    "polars.parquet": lambda columns, path: pl.DataFrame(columns).write_parquet(path),
    "duckdb.csv": write_by_duckdb,
    "duckdb.json": write_by_duckdb,
    "duckdb.parquet": write_by_duckdb,
    "python.csv": write_by_csv,
    "openpyxl.xlsx": write_by_openpyxl,
}


def scores(model, path):
    """Read a file as `evaluate` does, but without a pipeline. Return its labels and its rows' probabilities."""
    paths = (str(path),)
    source = FileSource(paths, Options(), survey(paths, Options(), "evaluate", model.schema), "evaluate")
    session = model.additive.session()
    labels = []
    probabilities = []

    def consume(batches, receipt):
        for batch, used, _ in batches:
            for found in session.scores(batch, used):
                labels.extend(batch.label_names[label] for label in batch.labels[found.rows])
                probabilities.extend(found.probabilities)

    for task in tasks_of(source)[:-1]:
        scan(source, task.blocks, lambda: consume)
    return labels, np.array(probabilities)


@pytest.mark.filterwarnings("error::beam_nb.errors.InputWarning")
@pytest.mark.parametrize("seed", range(len(LABELS)))
def test_any_form_scores_every_other_alike(tmp_path, seed):
    """No form may be refused, and none may raise a warning."""
    columns = random_table(seed)
    for name, write in WRITERS.items():
        write(columns, tmp_path / name)
    models = {tmp_path / name: fit(tmp_path / name) for name in WRITERS}
    reference = models[tmp_path / "polars.parquet"]
    labels = [str(label).lower() for label in columns["label"]]
    _, expected = scores(reference, tmp_path / "polars.parquet")
    assert np.mean(np.array(reference.labels)[expected.argmax(axis=1)] == labels) > 0.7

    for trained_on, model in models.items():
        used = {name for name, family in families(model).items() if family != "ignore"}
        assert used == columns.keys() - {"label"}, trained_on.name
        for scored in models:
            pair = f"trained on {trained_on.name}, scoring {scored.name}"
            found, probabilities = scores(model, scored)
            assert set(found) == set(model.labels), pair
            assert [label.lower() for label in found] == labels, pair
            np.testing.assert_allclose(probabilities, expected, atol=1e-9, err_msg=pair)


def test_through_the_command_line(nb, tmp_path):
    columns = random_table(LABELS.index([True, False]))
    names = ["pandas.csv", "duckdb.json", "polars.parquet", "openpyxl.xlsx"]
    for name in names:
        WRITERS[name](columns, tmp_path / name)
    nb.ok("train", names[0], "--model", "m.nb")
    first, *others = [nb.lines("predict", name, "--model", "m.nb") for name in names]
    assert len(first) == ROWS
    for rows in others:
        assert [row["prediction"] for row in rows] == [row["prediction"] for row in first]
        assert [row["probability"] for row in rows] == pytest.approx([row["probability"] for row in first])

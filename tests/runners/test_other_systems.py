"""Real Spark, PostgreSQL, pandas and Chromium accept the exports, the estimator and the report."""

import glob
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import psycopg
import pytest
from engines import run
from exports import (
    DECISIONS,
    NASTY,
    TABLES,
    assert_agrees,
    awkward_labels_case,
    dated_case,
    dated_rows,
    moments,
    nasty_rows,
    paired_case,
    spelt_dates,
    table_case,
    warmed,
)
from playwright.sync_api import sync_playwright
from psycopg import sql
from sklearn.datasets import load_svmlight_file
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator
from support import ROOT, fit

import beam_nb
from beam_nb.errors import InputWarning
from beam_nb.export.sklearn import to_sklearn
from beam_nb.export.spark import export as export_to_spark
from beam_nb.export.sql import probability_columns, to_sql


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("spark")),
    }
    with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as session:
        yield session


def assert_spark_agrees(spark, model, values, folder):
    from pyspark.ml.classification import NaiveBayesModel
    from sklearn.datasets import dump_svmlight_file

    export_to_spark(model.additive, str(folder / "model"))
    labels_file = json.loads((folder / "model/labels.json").read_text())
    dump_svmlight_file(values, np.zeros(values.shape[0]), str(folder / "rows.svm"), zero_based=False)
    rows = spark.read.format("libsvm").option("numFeatures", labels_file["size"]).load(str(folder / "rows.svm"))
    scored = NaiveBayesModel.load(str(folder / "model")).transform(rows).select("prediction", "probability").collect()
    predictions = [labels_file["labels"][int(row[0])] for row in scored]
    assert_agrees(model, values, predictions, [row[1].toArray() for row in scored])


@pytest.mark.parametrize("family", ["auto", "multinomial", "bernoulli", "complement"])
def test_spark_on_libsvm(spark, public, tmp_path, family):
    values = load_svmlight_file(public / "libsvm/a1a.t")[0][:, :119]
    assert_spark_agrees(spark, warmed(fit(public / "libsvm/a1a", family=family), 2), values, tmp_path)


@pytest.mark.parametrize("name", ["spect", "wine", "spambase"])
def test_spark_on_tables(spark, public, write, tmp_path, name):
    model, rows = table_case(public, write, name)
    assert_spark_agrees(
        spark, model, np.array([[row[f.name] for f in model.schema.features] for row in rows], float), tmp_path
    )


@pytest.mark.parametrize(
    ("name", "decision"),
    [("wine", {"cost": {"4": 9, "6": 0.5}}), ("spambase", {"threshold": 0.9}), ("spambase", {"threshold": {"0": 1}})],
)
def test_spark_decides_as_the_model_does(spark, public, write, tmp_path, name, decision):
    model, rows = table_case(public, write, name)
    values = np.array([[row[feature.name] for feature in model.schema.features] for row in rows], float)
    assert model.deciding(**decision).predict(values) != model.predict(values)
    assert_spark_agrees(spark, model.deciding(**decision), values, tmp_path)


@pytest.fixture(scope="module")
def postgres():
    """A server of its own, on a Unix socket alone."""
    programs = Path([*glob.glob("/usr/lib/postgresql/*/bin/initdb"), shutil.which("initdb")][0]).parent
    user = "nobody" if os.geteuid() == 0 else None  # it will not run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder, "check": True, "stdout": subprocess.DEVNULL}
        subprocess.run(
            [programs / "initdb", "-D", "data", "-U", "tester", "-E", "UTF8", "--no-locale", "--no-sync"], **options
        )
        subprocess.run([programs / "pg_ctl", "-D", "data", "-o", f"-h '' -k {folder}", "-l", "log", "start"], **options)
        try:
            with psycopg.connect(host=folder, user="tester", dbname="postgres", autocommit=True) as connection:
                yield connection
        finally:
            subprocess.run([programs / "pg_ctl", "-D", "data", "-m", "immediate", "stop"], **options)


def assert_postgres_agrees(postgres, model, rows, names=(), other_type="text"):
    """Number columns are typed, with NULL for their gaps. `names` are for each class's probability."""
    numbers = {model.schema.features[feature].name for feature in model.schema.numbers}
    columns = [
        sql.SQL("{} float8" if name in numbers else "{} " + other_type).format(sql.Identifier(name)) for name in rows[0]
    ]
    postgres.execute(
        sql.SQL("DROP TABLE IF EXISTS t; CREATE TABLE t (place int, {})").format(sql.SQL(", ").join(columns))
    )
    with postgres.cursor().copy("COPY t FROM STDIN") as copy:
        for place, row in enumerate(rows):
            copy.write_row([place, *(None if cell in ("", "NA") else cell for cell in row.values())])
    cursor = postgres.execute(to_sql(model.additive, "public.t", "postgres", names).encode())
    scored = sorted(cursor.fetchall())
    assert [column.name for column in cursor.description] == ["place", *rows[0], "prediction", "probability", *names]
    predictions, probabilities, *by_class = list(zip(*scored, strict=True))[1 + len(rows[0]) :]
    assert_agrees(model, rows, predictions, probabilities)
    if names:
        assert_agrees(model, rows, predictions, np.transpose(by_class))


@pytest.mark.parametrize("name", TABLES)
def test_postgres(postgres, public, write, name):
    assert_postgres_agrees(postgres, *table_case(public, write, name))


def test_the_fitted_model_in_postgres(postgres, write):
    model, rows = paired_case(write)
    assert_postgres_agrees(postgres, model, rows)
    for decision in DECISIONS:
        assert_postgres_agrees(postgres, model.deciding(**decision), rows, ["p_a", "p_b", "p_c", "p_d"])


def test_dates_in_postgres(postgres, write):
    model, stamps = dated_case(write), moments(99, 1)
    assert_postgres_agrees(postgres, model, spelt_dates())
    with postgres.transaction(force_rollback=True):
        postgres.execute("SET DateStyle = 'SQL, MDY'")  # against the order of the training file
        assert_postgres_agrees(postgres, model, dated_rows([*stamps, None]), other_type="timestamp")
        assert_postgres_agrees(postgres, model, dated_rows([None, *(at.date() for at in stamps)]), other_type="date")
    with pytest.raises(psycopg.DataError, match="AT TIME ZONE"):
        assert_postgres_agrees(postgres, model, dated_rows(stamps), other_type="timestamptz")
    with pytest.raises(psycopg.DataError, match=r"has the day first\. The cell is: 12/31/2025"):
        assert_postgres_agrees(postgres, model, dated_rows(["12/31/2025"]))


def test_postgres_keeps_the_name_of_every_class_whole(postgres, write):
    model, rows = awkward_labels_case(write)
    with pytest.warns(InputWarning, match="--json"):
        names = probability_columns(model, "postgres")
    assert len(set(names)) == len(model.labels)
    assert {"p_a", "p_A", "p_" + "é" * 30, "p_" + "é" * 29 + "_2"} < set(names)
    assert_postgres_agrees(postgres, model, rows, names)


@pytest.mark.parametrize("family", ["auto", "categorical"])
def test_awkward_text_stays_text_in_postgres(postgres, write, family):
    path = write("a.jsonl", "".join(json.dumps(row) + "\n" for row in nasty_rows()))
    assert_postgres_agrees(postgres, fit(path, family=family), nasty_rows())


@pytest.mark.parametrize("name", ["adult", "mushroom", "votes", "car", "titanic"])
def test_scikit_learn_on_data_frames(public, write, name):
    changes = {"columns": (("Age", "ignore"),)} if name == "titanic" else {}
    model, rows = table_case(public, write, name, family="binned", **changes)
    frame, pipeline = pd.DataFrame(rows).iloc[:, ::-1], to_sklearn(model.additive)
    assert_agrees(model, rows, pipeline.predict(frame), pipeline.predict_proba(frame))


def test_the_estimator_on_data_frames():
    check_estimator(beam_nb.NaiveBayesClassifier())
    check_dataframe_column_names_consistency("NaiveBayesClassifier", beam_nb.NaiveBayesClassifier())
    frame = pd.read_csv(ROOT / "data/penguins.csv").astype({"island": "category", "year": "Int64"})
    labels = frame.pop("species")
    expected = fit(ROOT / "data/penguins.csv", target="species")
    scored = beam_nb.NaiveBayesClassifier().fit(frame, labels).predict_proba(frame)
    np.testing.assert_allclose(scored, expected.predict_proba(frame), atol=1e-6)


def test_the_report_in_a_browser(write, tmp_path):
    path = write(
        "a.jsonl", "".join(json.dumps(row) + "\n" for row in [*nasty_rows(), nasty_rows()[0] | {"label": NASTY[1]}])
    )
    run("train", path, "--test", path, "--report", tmp_path / "report.html")
    with sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        for event in ("request", "dialog", "pageerror", "console"):
            page.on(event, lambda what: events.append(getattr(what, "url", what)))
        page.goto((tmp_path / "report.html").as_uri())
        assert events == [(tmp_path / "report.html").as_uri()]
        assert page.locator("script").count() == 0
        assert page.inner_text("#accuracy") == "98.0%"
        shown = {text.replace("\x1b", "\\x1b") for text in NASTY}
        assert set(page.locator("#classes td.class").all_text_contents()) == shown
        assert set(NASTY[:4]) < set(page.locator("#information td.name").all_text_contents())
        assert page.locator("#mistakes tr").count() == 2
        assert page.locator("polyline").first.bounding_box()["width"] > 100
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

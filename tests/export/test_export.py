"""scikit-learn and DuckDB give the exported model's predictions. Spark and PostgreSQL are under runners/."""

import csv
import json
import pickle
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import sqlglot
from customers import customers, saved
from exports import TABLES, assert_agrees, nasty_rows, plain, scored_by_duckdb, table_case, warmed
from sklearn.datasets import load_svmlight_file
from support import ROOT, word_options

import beam_nb
from beam_nb.export.sklearn import to_sklearn
from beam_nb.export.sql import to_sql
from beam_nb.schema import Words


@pytest.mark.parametrize("name", TABLES)
def test_duckdb(public, write, name):
    model, rows = table_case(public, write, name)
    assert_agrees(model, rows, *scored_by_duckdb(to_sql(model.additive, "rows", "duckdb"), pa.Table.from_pylist(rows)))


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_gaussian_columns_keep_their_brackets(dialect):
    """DuckDB gives PostgreSQL's operators the same precedence, so it can stand in under every sqlglot."""
    model = plain(ROOT / "data/penguins.csv", target="species", family="gaussian")
    rows = list(csv.DictReader((ROOT / "data/penguins.csv").read_text().splitlines()))
    query = to_sql(model.additive, "rows", dialect).replace("BTRIM(", "TRIM(")
    assert_agrees(model, rows, *scored_by_duckdb(query, pa.Table.from_pylist(rows)))


def test_duckdb_on_the_types_that_it_gives_a_csv(nb, write):
    path = write("a.csv", "ok,size,code,label\n" + "yes,1.5,1,a\nno,,2.0,b\n,3,,a\nno,8,1,b\nyes,2,7,a\n" * 3)
    nb.ok("train", "--plain", path, "--column", "code=categorical", "--model", "m.nb")
    nb.ok("export", "m.nb", "--to", "sql", "--table", "rows", "--output", "q.sql")
    table = duckdb.read_csv(str(path)).to_arrow_table()
    assert table.schema.types[:3] == [pa.bool_(), pa.float64(), pa.float64()]
    expected = nb.lines("predict", path, "--model", "m.nb")
    predictions, probabilities = scored_by_duckdb(Path("q.sql").read_text(), table)
    assert (predictions, probabilities) == (
        [r["prediction"] for r in expected],
        pytest.approx([r["probability"] for r in expected]),
    )


def test_a_number_that_means_missing_does_so_however_it_is_written(write):
    path = write("a.csv", "x,label\n" + "-5,a\n1,a\n2,a\n3e30,b\n4e30,b\n" * 20)
    model, cells = (
        plain(path, family="binned", missing=("-999", "1e30")),
        ["-999.00", "1.0e+30", "-9.99e2", "1", "4e30"],
    )
    rows = [{"x": cell} for cell in cells]
    assert model.predict_proba(rows)[:3].tolist() == model.predict_proba([{"x": None}] * 3).tolist()
    assert_agrees(model, rows, *scored_by_duckdb(to_sql(model.additive, "rows", "duckdb"), pa.Table.from_pylist(rows)))
    estimator, table = to_sklearn(model.additive), pa.table({"x": list(map(float, cells))})
    assert_agrees(model, rows, estimator.predict(table), estimator.predict_proba(table))


def test_awkward_text_stays_text_in_sql(write):
    rows = nasty_rows()
    model = plain(write("a.jsonl", "".join(json.dumps(row) + "\n" for row in rows)), family="categorical")
    query = to_sql(model.additive, "rows", "duckdb")
    assert "\x1b" not in query
    assert_agrees(model, rows, *scored_by_duckdb(query, pa.Table.from_pylist(rows)))


def test_bigquery_is_one_query_that_reads_back(public, write):
    model, rows = table_case(public, write, "penguins")
    [query] = sqlglot.parse(to_sql(model.additive, "my-project.data.rows", "bigquery"), "bigquery")
    assert [table.sql("bigquery") for table in query.find_all(sqlglot.exp.Table)] == ["`my-project`.`data`.`rows` AS t"]
    [again] = sqlglot.transpile(to_sql(model.additive, "rows", "bigquery"), "bigquery", "duckdb")
    assert_agrees(model, rows, *scored_by_duckdb(again, pa.Table.from_pylist(rows)))


@pytest.mark.parametrize(
    ("name", "words", "family"),
    [
        ("sms/SMSSpamCollection", None, "auto"),
        ("sms/SMSSpamCollection", Words("words", 2, True), "complement"),
        ("sms/SMSSpamCollection", Words("whitespace", 2), "bernoulli"),
        ("waimai/waimai_10k.csv", None, "auto"),
        ("waimai/waimai_10k.csv", Words("words", 3), "auto"),
        ("waimai/waimai_10k.csv", Words("chars", 2), "auto"),
    ],
)
def test_scikit_learn_on_text(public, write, name, words, family):
    lines = (public / name).read_text().split("\n")[1:-1:2]
    model = warmed(
        plain(write("a", "\n".join(lines[::2])), **word_options(words or Words()), family=family, target="1"), 2
    )
    texts = [line[line.index("\t" if "sms" in name else ",") + 1 :] for line in lines] + ["", " हिन्दी CAFE\u0301 ดีมาก "]
    pipeline = pickle.loads(pickle.dumps(to_sklearn(model.additive)))
    assert_agrees(model, texts, pipeline.predict(texts), pipeline.predict_proba(texts))


@pytest.mark.parametrize("family", ["multinomial", "bernoulli", "complement"])
def test_scikit_learn_on_libsvm(public, family):
    model = warmed(plain(public / "libsvm/a1a", family=family), 3)
    rows = load_svmlight_file(public / "libsvm/a1a.t")[0][:, :119]
    estimator = to_sklearn(model.additive)
    assert_agrees(model, rows, estimator.predict(rows), estimator.predict_proba(rows))


@pytest.mark.parametrize("name", ["spect", "wine", "spambase"])
def test_scikit_learn_on_numbers(public, write, name):
    model, rows = table_case(public, write, name)
    values = np.array([[row[feature.name] for feature in model.schema.features] for row in rows], float)
    estimator = to_sklearn(model.additive)
    assert_agrees(model, values, estimator.predict(values), estimator.predict_proba(values))


def test_the_pickle_needs_no_beam_nb(nb, write):
    nb.ok(
        "train",
        write("a.tsv", "ham\tsee you at lunch\nspam\twin cash right now\nham\tat noon then ok\n"),
        "--model",
        "m.nb",
    )
    nb.ok("export", "m.nb", "--to", "sklearn", "--output", "m.pkl")
    script = "import sys, joblib; sys.modules['beam_nb'] = None; print(*joblib.load('m.pkl').predict(['cash now']))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "spam\n"
    assert beam_nb.load("m.nb").predict(["cash now"]) == ["spam"]


@pytest.mark.parametrize(
    ("flags", "target", "column"),
    [
        ([], "spark", "island"),
        (["--family", "gaussian"], "sklearn", "bill_length_mm"),
        (["--alpha", "0", "--family", "gaussian"], "sql", "island"),
        (["--column", "island=text"], "sql", "island"),
        (["--column", "island=text", "--hash-bits", "8", "--family", "binned"], "sklearn", "island"),
    ],
)
def test_what_a_target_cannot_express_is_refused(nb, flags, target, column):
    others = ["--column", "year=ignore", "--family", "gaussian"] if target == "spark" else []
    nb.ok("train", "--plain", ROOT / "data/penguins.csv", "--target", "species", "--model", "m.nb", *flags, *others)
    assert f"column '{column}'" in nb.error("export", "m.nb", "--to", target, "--output", "out")
    assert not Path("out").exists()


@pytest.mark.parametrize("cells", [("İzmir", "Van"), ("red\t", "blue"), ("1.10", "2.50"), ("10:30", "09:15")])
def test_sql_knows_categories_as_duckdb_reads_them(write, cells):
    path = write("a.csv", "c,n,label\n" + f"{cells[0]},1,a\n{cells[1]},1,b\n" * 3)
    model = plain(path, family="categorical")
    predictions, _ = scored_by_duckdb(
        to_sql(model.additive, "rows", "duckdb"), duckdb.read_csv(str(path)).to_arrow_table()
    )
    assert predictions == ["a", "b"] * 3


@pytest.mark.parametrize(("target", "name"), [("sklearn", "scikit-learn"), ("sql", "SQL"), ("spark", "Spark ML")])
def test_only_onnx_takes_trees(nb, target, name):
    nb.ok("train", saved(customers(1500), "a.csv"), "--boost", "--model", "m.nb")
    assert f"{name} cannot express the model's trees" in nb.error("export", "m.nb", "--to", target, "--output", "out")
    assert not Path("out").exists()

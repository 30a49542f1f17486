"""Exports decide by the model's costs and thresholds, and SQL gives every class's probability on request."""

import csv
import json
import pickle
import re
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import sqlglot
from exports import DECISIONS, assert_agrees, awkward_labels_case, paired_case, plain, scored_by_duckdb
from support import ROOT

from beam_nb.export.sklearn import to_sklearn
from beam_nb.export.sql import to_sql

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")

COUNTS = "m,n,label / 3,1,a / 1,3,b"


def assert_all_agree(model, rows):
    table = pa.Table.from_pylist(rows)
    assert_agrees(model, rows, *scored_by_duckdb(to_sql(model.additive, "rows", "duckdb"), table))
    pickled = pickle.dumps(to_sklearn(model.additive))
    assert b"beam_nb" not in pickled
    estimator = pickle.loads(pickled)
    assert_agrees(model, rows, estimator.predict(table), estimator.predict_proba(table))


def test_telco_with_a_stored_cost(nb, public):
    path = public / "telco/Telco-Customer-Churn.csv"
    nb.ok("train", path, "--target", "Churn", "--cost", "Yes=4", "--model", "m.nb")
    nb.ok("export", "m.nb", "--to", "sql", "--table", "telco", "--proba", "--output", "q.sql")
    nb.ok("predict", path, "--model", "m.nb", "--proba", "--keep", "customerID", "--output", "p.csv")
    connection = duckdb.connect()
    connection.register("telco", connection.read_csv(str(path)).to_arrow_table())
    scored = connection.sql(Path("q.sql").read_text()).df().set_index("customerID")
    expected = connection.read_csv("p.csv", dtype={"prediction": "text"}).df().set_index("customerID").loc[scored.index]
    assert scored["prediction"].tolist() == expected["prediction"].tolist()
    assert len(scored) == 7043
    assert (scored["prediction"] == "Yes").tolist() == (scored["p_Yes"] > 0.2).tolist()
    numbers = ["probability", "p_No", "p_Yes"]
    np.testing.assert_allclose(scored[numbers], expected[numbers], rtol=0, atol=1e-6)


def test_every_kind_of_decision_among_four_classes(write):
    model, rows = paired_case(write)
    rows = rows[::3]
    for decision in DECISIONS:
        deciding = model.deciding(**decision)
        assert deciding.predict(rows) != model.predict(rows)
        assert_all_agree(deciding, rows)
    assert None in model.deciding(threshold=0.7).predict(rows)


@pytest.mark.parametrize("decision", [{"cost": {"Gentoo": 1e6}}, {"threshold": 0.999}, {"threshold": {"Adelie": 1e-4}}])
def test_bigquery_in_translation(decision):
    model = plain(ROOT / "data/penguins.csv", target="species", family="gaussian").deciding(**decision)
    rows = list(csv.DictReader((ROOT / "data/penguins.csv").read_text().splitlines()))
    [query] = sqlglot.transpile(to_sql(model.additive, "rows", "bigquery"), "bigquery", "duckdb")
    assert_agrees(model, rows, *scored_by_duckdb(query, pa.Table.from_pylist(rows)))


@pytest.mark.parametrize(
    ("decision", "expected"),
    [
        ({"threshold": 0.5}, "aabbb"),
        ({"threshold": {"a": 0.5}}, "aaabb"),
        ({"threshold": 0}, "bbbbb"),
        ({"threshold": 1}, "aaaab"),
        ({"cost": {"b": 1e100}}, "abbbb"),
        ({"cost": {"a": 2, "b": 2}}, "aaabb"),
    ],
)
def test_ties_and_extremes(write, decision, expected):
    model = plain(write("a.csv", COUNTS), family="multinomial").deciding(**decision)
    rows = [{"m": m, "n": n} for m, n in [(5000, 0), (2, 1), (0, 0), (1, 2), (0, 5000)]]
    assert model.predict(rows) == list(expected)
    assert_all_agree(model, rows)


def test_flags_replace_the_stored_decision(nb, write):
    nb.ok("train", write("a.csv", COUNTS), "--family", "multinomial", "--cost", "a=4", "--model", "m.nb")
    for flags, prediction, thresholds in [
        ([], "a", [0.25, 1]),
        (["--cost", "b=5"], "b", [1, 0.2]),
        (["--threshold", "a=0.9"], "b", [0.9, 0.1]),
    ]:
        nb.ok("export", "m.nb", "--to", "sklearn", "--output", "m.pkl", *flags)
        assert pickle.loads(Path("m.pkl").read_bytes()).predict(pa.table({"m": [1], "n": [2]})) == [prediction]
        nb.ok("export", "m.nb", "--to", "spark", "--output", "spark", *flags)
        parameters = json.loads(Path("spark/metadata/part-00000").read_text())["paramMap"]
        assert parameters["thresholds"] == pytest.approx(thresholds)


@pytest.mark.parametrize(
    ("text", "threshold", "why"),
    [
        (COUNTS + " / 2,2,c", "0.6", "undecided"),
        (COUNTS + " / 2,2,c", "a=0.6", "between two"),
        (COUNTS, "0", "rounds to 0"),
    ],
)
def test_spark_refuses_a_threshold_that_it_cannot_express(nb, write, text, threshold, why):
    nb.ok("train", write("a.csv", text), "--family", "multinomial", "--threshold", threshold, "--model", "m.nb")
    assert why in nb.error("export", "m.nb", "--to", "spark", "--output", "out")
    assert not Path("out").exists()
    nb.ok("export", "m.nb", "--to", "spark", "--output", "out", "--cost", "a=1")


@pytest.mark.parametrize("target", ["sklearn", "spark"])
def test_proba_is_for_sql(nb, target):
    assert "--proba is for --to sql" in nb.error("export", "m.nb", "--to", target, "--proba", "--output", "out")


@pytest.mark.parametrize("dialect", ["duckdb", "bigquery"])
def test_awkward_labels_each_get_a_column(nb, write, dialect):
    model, rows = awkward_labels_case(write)
    model.save("m.nb")
    flags = "--to", "sql", "--dialect", dialect, "--table", "rows", "--proba", "--output", "q.sql"
    result = nb.json("export", "m.nb", *flags)
    names = dict(zip(result["labels"], result["probability_columns"], strict=True))
    assert [names[label] for label in ("A", "a", "a_2", "x", "x_y")] == ["p_A", "p_a_3", "p_a_2", "p_x_2", "p_x_y"]
    assert "'a' is in 'p_a_3'" in result["warnings"][0]["message"]
    query = Path("q.sql").read_text()
    assert "\x1b" not in query
    if dialect == "bigquery":
        assert not re.search(r'[!"$()*,./;?@\[\\\]^`{}~]', "".join(names.values()))
        [query] = sqlglot.transpile(query, "bigquery", "duckdb")
    else:
        assert names['back\\slash "q"'] == 'p_back\\slash "q"'
    connection = duckdb.connect()
    connection.register("rows", pa.Table.from_pylist(rows))
    scored = connection.sql(f"SELECT * FROM ({query})").to_arrow_table()  # which would rename columns that collide
    assert scored.column_names[4:] == list(names.values())
    assert_agrees(model, scored.select(["p_x"]), scored["prediction"].to_pylist(), np.transpose(scored.columns[4:]))

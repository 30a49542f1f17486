"""A family needs one module and two lines of registration."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import poisson
from toy_family import POISSON, poisson_numbers

from beam_nb.families import FAMILIES
from beam_nb.learn.plain.compiling import NUMBER_FORMULAS

TRAINING = "calls,visits,label / 1,7,a / 2,9,a / 0,5,a / 6,2,b / 8,3,b / 4,0,b"
RATES = np.array([[4, 22], [19, 6]]) / 4  # (sum + 1) / (rows + 1)


def test_a_new_family_trains_predicts_explains_and_exports(nb, write, monkeypatch):
    duckdb = pytest.importorskip("duckdb")
    monkeypatch.setitem(FAMILIES, "poisson", POISSON)
    monkeypatch.setitem(NUMBER_FORMULAS, "poisson", poisson_numbers)
    summary = nb.json("train", write("a.csv", TRAINING), "--model", "m.nb", "--family", "poisson")
    assert [column["family"] for column in summary["columns"]] == ["poisson", "poisson"]
    rows = write("b.csv", "calls,visits / 3,4 / 5,1 / 0,3")
    logs = poisson.logpmf(np.array([[3, 4], [5, 1], [0, 3]])[:, None], RATES)  # row, class, column
    expected = softmax(logs.sum(axis=2), axis=1)
    for line, probabilities, row_logs in zip(
        nb.lines("predict", "--model", "m.nb", rows, "--proba", "--explain", 2), expected, logs, strict=True
    ):
        assert list(line["probabilities"].values()) == pytest.approx(probabilities, rel=1e-5)
        log_odds = row_logs[probabilities.argmax()] - row_logs[probabilities.argmin()]
        weights = {feature["column"]: feature["weight"] for feature in line["explanation"]["features"]}
        assert weights == pytest.approx({"calls": log_odds[0], "visits": log_odds[1]}, rel=1e-5)
    assert nb.json("inspect", "m.nb", "--parameters")["theta"] == pytest.approx(np.log(RATES))
    nb.ok("export", "m.nb", "--to", "sql", "--table", "b", "--output", "m.sql")
    database = duckdb.connect()
    database.execute("create table b as from 'b.csv'")
    scored = database.execute((rows.parent / "m.sql").read_text()).fetchall()
    assert [row[-1] for row in scored] == pytest.approx(expected.max(axis=1))
    assert "negative" in nb.error("predict", "--model", "m.nb", write("c.csv", "calls,visits / -3,4"))
    monkeypatch.delitem(FAMILIES, "poisson")
    assert "no family 'poisson'" in nb.error("predict", "--model", "m.nb", rows)

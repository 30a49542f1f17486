"""A family, or a factor of a new shape, needs one module and one line of registration."""

from dataclasses import dataclass

import numpy as np
import pytest
from beam_nb.families.factor import Contributions, Factor, Table
from beam_nb.families.family import Family
from scipy.special import softmax
from scipy.stats import poisson
from toy_family import Poisson

import beam_nb
from beam_nb.families import FAMILIES

TRAINING = "calls,visits,label / 1,7,a / 2,9,a / 0,5,a / 6,2,b / 8,3,b / 4,0,b"
RATES = np.array([[4, 22], [19, 6]]) / 4  # (sum + 1) / (rows + 1)


def test_a_new_family_trains_predicts_explains_and_exports(nb, write, monkeypatch):
    duckdb = pytest.importorskip("duckdb")
    monkeypatch.setitem(FAMILIES, "poisson", Poisson())
    summary = nb.json("train", write("a.csv", TRAINING), "--model", "m.nb", "--family", "poisson")
    assert [column["family"] for column in summary["columns"]] == ["poisson", "poisson"]
    rows = write("b.csv", "calls,visits / 3,4 / 5,1 / 0,3")
    logs = poisson.logpmf(np.array([[3, 4], [5, 1], [0, 3]])[:, None], RATES)  # row, class, column
    expected = softmax(logs.sum(axis=2), axis=1)
    for line, chances, own in zip(
        nb.lines("predict", "--model", "m.nb", rows, "--proba", "--explain", 2), expected, logs, strict=True
    ):
        assert list(line["probabilities"].values()) == pytest.approx(chances, rel=1e-5)
        gaps = own[chances.argmax()] - own[chances.argmin()]
        weights = {feature["column"]: feature["weight"] for feature in line["explanation"]["features"]}
        assert weights == pytest.approx({"calls": gaps[0], "visits": gaps[1]}, rel=1e-5)
    assert nb.json("inspect", "m.nb", "--parameters")["theta"] == pytest.approx(np.log(RATES))
    nb.ok("export", "m.nb", "--to", "sql", "--table", "b", "--output", "m.sql")
    database = duckdb.connect()
    database.execute("create table b as from 'b.csv'")
    scored = database.execute((rows.parent / "m.sql").read_text()).fetchall()
    assert [row[-1] for row in scored] == pytest.approx(expected.max(axis=1))
    assert "negative" in nb.error("predict", "--model", "m.nb", write("c.csv", "calls,visits / -3,4"))
    monkeypatch.delitem(FAMILIES, "poisson")
    assert "no family 'poisson'" in nb.error("predict", "--model", "m.nb", rows)


class PairScores(Table):
    def __init__(self, factors, log):
        [self._factor] = factors

    def _scores(self, batch, rows):
        first, second = batch.numbers[rows].T
        return np.array([[2.0, 0.0], [0.0, 3.0]])[(first > second).astype(int)]

    def add(self, batch, known, rows, out):
        out += self._scores(batch, rows)

    def contributions(self, batch, known, rows, best, against):
        def describe(entries, schema):
            name = " and ".join(schema.features[feature].name for feature in self._factor.features)
            return [name] * len(entries), ["both"] * len(entries)

        scores = self._scores(batch, rows)
        places = np.arange(len(rows))
        yield Contributions(places, scores[places, best] - scores[places, against], describe)


@dataclass
class PairFactor(Factor):
    family: Family
    features: list[int]

    table = PairScores

    def parameters(self, schema, alpha):
        return {}

    def evidence(self, schema, scale, curves):
        return iter(())


class Pair(Family):
    name = "pair"

    def fit_numbers(self, features, slots, moments):
        return PairFactor(self, features)


def test_a_factor_of_a_new_shape_scores_and_explains_and_exports_refuse_it(nb, write, monkeypatch):
    monkeypatch.setitem(FAMILIES, "pair", Pair())
    nb.ok("train", write("a.csv", TRAINING), "--model", "m.nb", "--family", "pair")
    model = beam_nb.load("m.nb")
    rows = [{"calls": 1, "visits": 2}, {"calls": 2, "visits": 1}]
    assert [model.predict_one(row) for row in rows] == ["a", "b"]
    assert [why["features"] for why in model.explain_many(rows)] == [
        [{"column": "calls and visits", "value": "both", "weight": weight}] for weight in (2, 3)
    ]
    for target in ("sql", "sklearn", "spark"):
        assert "it is pair" in nb.error("export", "m.nb", "--to", target, "--output", "out")

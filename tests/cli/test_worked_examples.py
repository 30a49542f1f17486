"""Published figures, through the command line."""

import json
import math

import numpy as np
import pytest
from support import ROOT


def test_spark_model(nb, public):
    nb.ok("train", public / "spark/worked_train.txt", "--plain", "--model", "m.nb")
    ours = json.loads(nb.ok("inspect", "m.nb", "--parameters").out)
    spark = json.loads((public / "spark/worked_model.json").read_text())
    order = [ours["labels"].index(str(label)) for label in spark["labels"]]
    for key in ("pi", "theta"):
        np.testing.assert_allclose(np.array(ours[key])[order], spark[key], rtol=0, atol=1e-12)


def test_holdout_prints_sizes_and_accuracy(nb):
    out = nb.ok("train", ROOT / "data/mllib.txt", "--plain", "--holdout", "0.2").out
    assert "Trained on 14 rows" in out
    assert "Accuracy 100.00%: 4 of 4 test rows" in out


def test_weather_without_smoothing(nb, write):
    nb.ok(
        "train",
        ROOT / "data/weather.csv",
        "--target",
        "1",
        "--family",
        "categorical",
        "--alpha",
        "0",
        "--model",
        "m.nb",
    )
    [row] = nb.lines("predict", write("day.csv", "0,2,0,1"), "--model", "m.nb", "--joint")
    assert (row["prediction"], round(row["probability"], 4)) == ("0", 0.7954)
    assert [round(math.exp(row["joint"][label]), 5) for label in "01"] == [0.02057, 0.00529]


def test_spect(nb, public):
    train, test = public / "spect/SPECT.train", public / "spect/SPECT.test"
    found = nb.json("train", train, "--target", "1", "--plain", "--test", test, "--model", "m.nb")["evaluation"]
    assert (found["correct"], found["rows"], round(found["baseline"], 4)) == (140, 187, 0.9198)
    rows = nb.lines("predict", test, "--model", "m.nb", "--proba")
    assert [row["label"] for row in rows] == [line[0] for line in test.read_text().splitlines()]
    assert sum(row["label"] == row["prediction"] for row in rows) == 140
    assert rows[0]["probabilities"]["1"] == pytest.approx(0.991541466812, abs=1e-11)
    for flags, correct in ((["--plain"], 64), (["--plain", "--prior", "2"], 63)):
        assert nb.json("train", test, "--target", "1", "--test", train, *flags)["evaluation"]["correct"] == correct


@pytest.mark.parametrize(
    ("train", "test", "family", "correct"),
    [
        ("a1a", "a1a.t", "bernoulli", 24565),
        ("a1a", "a1a.t", "multinomial", 25285),
        ("a1a", "a1a.t", "complement", 23985),
        ("agaricus.txt.train", "agaricus.txt.test", "bernoulli", 1495),
        ("agaricus.txt.train", "agaricus.txt.test", "multinomial", 1520),
        ("agaricus.txt.train", "agaricus.txt.test", "complement", 1523),
    ],
)
def test_libsvm_reference(nb, public, train, test, family, correct):
    folder = public / "libsvm"
    found = nb.json("train", folder / train, "--test", folder / test, "--family", family, "--prior", "empirical")
    assert found["evaluation"]["correct"] == correct


@pytest.mark.parametrize("family", ["bernoulli", "multinomial", "complement"])
def test_spark_libsvm_reference(nb, public, write, family):
    lines = (public / "spark/sample_libsvm_data.txt").read_text().splitlines(keepends=True)
    train = write("train.txt", "".join(line for n, line in enumerate(lines) if n % 5))
    found = nb.json(
        "train", train, "--test", write("test.txt", "".join(lines[::5])), "--family", family, "--prior", "empirical"
    )
    assert found["evaluation"]["correct"] == 20

"""Costs and thresholds: stored in a model, overridden by flags, and honoured wherever rows are classified."""

import csv

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.testing.util import assert_that, equal_to
from support import ROOT

import beam_nb

ORCHARD = ROOT / "tests/models/orchard.csv"
ROWS = list(csv.DictReader(ORCHARD.read_text().splitlines()))
TRAIN = ("train", ORCHARD, "--target", "kind")


def cheapest(model, costs):
    """The class of least expected cost, from the matrix of costs by true and predicted class."""
    matrix = np.array([[costs.get(true, 1) * (true != guess) for guess in model.labels] for true in model.labels])
    return [model.labels[best] for best in (model.predict_proba(ROWS) @ matrix).argmin(axis=1)]


def predicted(nb, *flags):
    return [line["prediction"] for line in nb.lines("predict", ORCHARD, "--model", "m.nb", *flags)]


@pytest.mark.parametrize("flags", [["train"], ["train", "--plain"], ["cv"], ["cv", "--plain"]])
def test_stored_costs_give_the_class_of_least_expected_cost(nb, flags):
    nb.ok(flags[0], *TRAIN[1:], *flags[1:], "--model", "m.nb", "--cost", "plum=5", "--cost", "Apple=0.5")
    nb.ok(flags[0], *TRAIN[1:], *flags[1:], "--model", "even.nb")
    model, even = beam_nb.load("m.nb"), beam_nb.load("even.nb")
    expected = cheapest(even, {"plum": 5, "apple": 0.5})
    assert predicted(nb) == model.predict(ROWS) == expected != even.predict(ROWS)
    assert [output["prediction"] for output in model.classify(ROWS)] == expected
    np.testing.assert_allclose(model.predict_proba(ROWS), even.predict_proba(ROWS))
    assert predicted(nb, "--cost", "plum=1") == even.predict(ROWS)
    assert even.deciding(cost={"plum": 5, "apple": 0.5}).predict(ROWS) == expected


def test_evaluate_adds_up_the_cost_of_the_mistakes(nb):
    nb.ok(*TRAIN, "--model", "m.nb", "--cost", "plum=5")
    for flags, plum in (([], 5), (["--cost", "plum=2"], 2), (["--threshold", "pear=0.9"], 5)):
        wrong = [row["kind"] for row, guess in zip(ROWS, predicted(nb, *flags), strict=True) if row["kind"] != guess]
        result = nb.json("evaluate", ORCHARD, "--model", "m.nb", *flags)
        assert result["cost"] == len(wrong) + (plum - 1) * wrong.count("plum")
    assert result["baseline_cost"] == sum(row["kind"] != "plum" for row in ROWS)
    assert "a missed 'plum' costs 5" in nb.ok("inspect", "m.nb").out.lower()


def test_cv_decides_and_tunes_by_cost(nb):
    even = nb.json("cv", *TRAIN[1:])
    result = nb.json("cv", *TRAIN[1:], "--cost", "plum=9", "--tune", "--plain")
    assert result["classes"]["plum"]["recall"] > even["classes"]["plum"]["recall"]
    assert result["cost"] == min(trial["cost"] for trial in result["trials"])


def test_rows_below_a_threshold_for_all_classes_are_undecided(nb):
    nb.ok(*TRAIN, "--model", "m.nb", "--threshold", "0.7")
    model = beam_nb.load("m.nb")
    unsure = (model.predict_proba(ROWS).max(axis=1) < 0.7).tolist()
    assert [guess is None for guess in model.predict(ROWS)] == [guess is None for guess in predicted(nb)] == unsure
    result = nb.json("evaluate", ORCHARD, "--model", "m.nb")
    assert (
        0 < result["undecided"] == sum(unsure) == len(ROWS) - sum(sum(r.values()) for r in result["confusion"].values())
    )
    assert nb.json("cv", *TRAIN[1:], "--threshold", "0.7")["undecided"] > 0
    with beam.Pipeline("FnApiRunner") as pipeline:
        for name, rows in (("dicts", beam.Create(ROWS)), ("batches", beam_nb.ReadRows(ORCHARD))):
            scores = pipeline | name >> (rows | beam_nb.Classify("m.nb") | beam_nb.Evaluate())
            assert_that(
                scores | f"{name} figure" >> beam.Map(lambda s: s["undecided"]), equal_to([sum(unsure)]), f"{name}?"
            )


def test_a_bare_threshold_keeps_its_class_when_a_third_arrives(nb, write):
    nb.ok("train", write("a.csv", "label,x / no,a / yes,b / no,a / yes,b"), "--model", "m.nb", "--threshold", "0.2")
    nb.ok("update", write("b.csv", "label,x / maybe,c / no,a"), "--model", "m.nb")
    assert nb.json("inspect", "m.nb")["settings"]["threshold"] == {"label": "yes", "least": 0.2}


def test_a_forgotten_class_takes_its_cost_along(nb, write):
    nb.ok("train", write("a.csv", "label,x / no,a / yes,b / rare,c"), "--model", "m.nb", "--cost", "rare=3")
    nb.ok("forget", write("b.csv", "label,x / rare,c"), "--model", "m.nb")
    assert "costs" not in nb.json("inspect", "m.nb")["settings"]


def test_the_transforms_store_and_override(nb):
    nb.ok(*TRAIN, "--model", "m.nb")
    expected = cheapest(beam_nb.load("m.nb"), {"plum": 5})
    with beam.Pipeline("FnApiRunner") as pipeline:
        rows = pipeline | beam.Create(ROWS)
        stored = (rows | beam_nb.Train("kind", cost={"plum": 5})).model
        for name, classify in (("a", beam_nb.Classify(stored)), ("b", beam_nb.Classify("m.nb", cost={"plum": 5}))):
            assert_that(
                rows | name >> (classify | beam.Map(lambda output: output["prediction"])), equal_to(expected), name * 2
            )


def test_a_key_whose_rows_lack_the_costly_class_still_gets_a_model():
    rows = [{"shop": shop, "x": "a", "label": label} for shop, label in ("1a", "1b", "2a")]
    with beam.Pipeline("FnApiRunner") as pipeline:
        models = (pipeline | beam.Create(rows) | beam_nb.Train(key="shop", cost={"b": 9})).model
        assert_that(models | beam.MapTuple(lambda _, model: model.predict_one({"x": "a"})), equal_to(["b", "a"]))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cost", "fig=2"], "there is no class 'fig'"),
        (["--cost", "4"], "LABEL=C"),
        (["--cost", "plum=0"], "above 0"),
        (["--threshold", "plum=2"], "from 0 to 1"),
    ],
)
def test_bad_flags(nb, flags, message):
    nb.ok(*TRAIN, "--model", "m.nb")
    for command in (TRAIN, ("evaluate", ORCHARD), ("predict", ORCHARD)):
        assert message in nb.error(*command, "--model", "m.nb", *flags)

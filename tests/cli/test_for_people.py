"""`predict --top`, and the column and reasons that keep one meaning with two classes."""

import csv
import io
import math
from decimal import Decimal

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import ROOT

import beam_nb
from beam_nb.export.predictions.reasons import likeliest
from beam_nb.score.decision import Decision
from beam_nb.score.focus import focus_of

PENGUINS = ROOT / "data/penguins.csv"
PREDICT = "predict", PENGUINS, "--model", "m.nb"


def table(nb, *arguments):
    return list(csv.DictReader(io.StringIO(nb.ok(*arguments).out)))


@pytest.mark.parametrize("most", [1, 3, 40, 99])
def test_the_likeliest_are_those_of_a_stable_sort(most):
    rng = np.random.default_rng(most)
    ranks, preference = rng.integers(0, 9, (50, 40)).astype(float), rng.permutation(40)
    expected = [sorted(preference, key=lambda number: -row[number])[:most] for row in ranks]
    assert likeliest(ranks, preference, most).tolist() == expected


def test_top_in_each_format(nb):
    nb.ok("train", PENGUINS, "--target", "species", "--model", "m.nb", "--cost", "Chinstrap=500")
    rows = nb.lines(*PREDICT, "--top", 2, "--proba")
    best = [sorted(row["probabilities"].items(), key=lambda pair: -pair[1])[:2] for row in rows]
    assert [row["top"] for row in rows] == [[{"label": k, "probability": p} for k, p in pairs] for pairs in best]
    nb.ok(*PREDICT, "--top", 2, "--output", "out.parquet")
    assert pq.read_table("out.parquet")["top"].to_pylist() == [row["top"] for row in rows]
    words = [" | ".join(f"{label} ({chance:.1%})" for label, chance in pairs) for pairs in best]
    assert [row["top"] for row in table(nb, *PREDICT, "--top", 2)] == words


def test_a_kept_column_called_top_gives_way_only_to_the_flag(nb, write):
    nb.ok("train", write("a.csv", "top,label / a,x / b,y"), "--model", "m.nb")
    arguments = "predict", "a.csv", "--model", "m.nb", "--keep", "top"
    assert nb.lines(*arguments)[0]["top"] == nb.lines(*arguments, "--top", 1)[0]["input_top"] == "a"


@pytest.mark.parametrize(
    ("counts", "decision", "focus"),
    [
        ({"No": 1, "Yes": 9}, Decision(), "Yes"),
        ({"0": 1, "1": 9}, Decision(), "1"),
        ({"-1": 1, "1": 9}, Decision(), "1"),
        ({"ham": 1, "spam": 9}, Decision(), "spam"),
        ({"churn": 9, "stay": 1}, Decision(), "churn"),
        ({"late": 9, "not late": 1}, Decision(), "late"),
        ({"bad": 1, "good": 9}, Decision(), "bad"),
        ({"a": 5, "b": 5}, Decision(), "b"),
        ({"No": 9, "Yes": 1}, Decision((("Yes", 0.5),)), "No"),
        ({"No": 9, "Yes": 1}, Decision((("Yes", 4),), (("No", 0.9),)), "No"),
        ({"a": 1, "b": 1, "c": 1}, Decision((("a", 4),)), None),
    ],
)
def test_the_class_in_focus(counts, decision, focus):
    assert focus_of(counts, decision) == focus


@pytest.mark.parametrize(("flags", "focus"), [([], "female"), (["--cost", "male=9"], "male")])
def test_a_column_and_reasons_keep_one_meaning(nb, flags, focus):
    nb.ok("train", PENGUINS, "--target", "sex", "--model", "m.nb")
    rows = table(nb, *PREDICT, "--explain", 2, *flags)
    whole = nb.lines(*PREDICT, "--explain", 99, "--proba", *flags)
    assert list(rows[0]) == ["label", "prediction", "probability", "explanation", f"p_{focus}"]
    assert any(row["probability"] < 0.5 for row in whole) == bool(flags)
    for row, record in zip(rows, whole, strict=True):
        chance, sign = float(row[f"p_{focus}"]), 1 if row["prediction"] == focus else -1
        assert chance == record["probabilities"][focus]
        assert row["explanation"].startswith(f"Points for {focus} against ")
        *parts, total = (Decimal(part.rpartition(" ")[2]) for part in row["explanation"].split(" | "))
        assert sum(parts) == total
        assert float(total) == pytest.approx(math.log(chance / (1 - chance)), abs=0.0051)
        weights = sorted((one["weight"] for one in record["explanation"]["features"]), reverse=True)
        supporting = [sign * weight for weight in weights[:2] if weight > 0]
        assert [float(part) for part in parts[: len(supporting)]] == pytest.approx(supporting, abs=0.0051)


def test_records_keep_their_signs_and_lead_with_support_only_under_a_decision(nb):
    nb.ok("train", PENGUINS, "--target", "sex", "--model", "m.nb")
    rows = list(csv.DictReader(PENGUINS.read_text().splitlines()))
    for flags, model, strength in (
        ([], beam_nb.load("m.nb"), abs),
        (["--cost", "male=9"], beam_nb.load("m.nb").deciding(cost={"male": 9}), lambda w: (w > 0, abs(w))),
    ):
        for line, whole in zip(nb.lines(*PREDICT, "--explain", 1, *flags), model.explain_many(rows), strict=True):
            why = line["explanation"]
            [strongest] = why["features"]
            assert strongest == max(whole["features"], key=lambda one: strength(one["weight"])) == whole["features"][0]
            total = why["prior"] + strongest["weight"] + why["others"]
            assert 1 / (1 + math.exp(-total)) == pytest.approx(line["probability"])


def test_a_reason_that_rules_a_class_out(nb, write):
    nb.ok("train", write("a.csv", "k,label / a,no / b,yes"), "--alpha", 0, "--model", "m.nb")
    [row, _] = table(nb, "predict", "a.csv", "--model", "m.nb", "--explain", 1)
    assert row["explanation"] == "Points for yes against no: k: a -inf | starting point +0.00 | total -inf"

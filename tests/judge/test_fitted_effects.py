"""What explanations, inspect and the report say of a fitted model, checked against its predictions."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import beam_nb
from beam_nb.judge.report.effect_charts import effect_chart, grid_chart
from beam_nb.judge.report.insight import describe_columns, rank_pairs

PENGUINS = ROOT / "data/penguins.csv", "--target", "species"


def table_rows(classes=2, count=1500):
    """The label follows `size`, and `colour` and `depth` together. Every column has gaps."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        row = {
            "size": round(rng.uniform(100, 300), 1),
            "depth": round(rng.normal(), 2),
            "colour": str(rng.choice(["red", "<b>blue"])),
            "shape": str(rng.choice(["round", "flat"])),
        }
        odds = (row["size"] - 200) / 40 + (row["shape"] == "flat") + rng.logistic()
        odds += 2 if (row["colour"] == "red") == (row["depth"] > 0) else -2
        label = "abc"[int(odds > 1) + int(classes > 2 and odds > 3)]
        yield {name: None if rng.random() < 0.04 else value for name, value in row.items()} | {"label": label}


def text_rows(classes):
    rng = np.random.default_rng(0)
    words = ["good", "goodness", "bad", "badly", "not", "film", "!", "好", "a"]
    for _ in range(300):
        text = " ".join(rng.choice(words, rng.integers(3, 9)))
        yield {"text": text, "label": "abc"[(text.count("good") + ("not bad" in text)) % classes]}


def vector_rows(classes):
    rng = np.random.default_rng(0)
    for label in rng.integers(0, classes, 300).tolist():
        counts = rng.poisson(1 + 2 * (np.arange(6) % classes == label)).tolist()
        yield {"features": {2 * n + 1: count for n, count in enumerate(counts) if count}, "label": str(label)}


def written(write, name, rows):
    if "features" not in rows[0]:
        return write(f"{name}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    lines = [" ".join([row["label"], *(f"{n}:{count}" for n, count in row["features"].items())]) for row in rows]
    return write(f"{name}.libsvm", "\n".join(lines) + "\n")


def trained(nb, write, rows, *flags):
    nb.ok("train", written(write, "train", list(rows)), "--model", "m.nb", *flags)
    return beam_nb.load("m.nb")


def weights_of(model, rows, column):
    """Return what a column adds to the log odds of the second class, by the explanations of some rows."""
    return np.array(
        [
            sum(feature["weight"] for feature in why["features"] if feature["column"] == column)
            * (1 if why["prediction"] == model.labels[1] else -1)
            for why in model.explain_many(rows)
        ]
    )


@pytest.mark.filterwarnings("ignore:.*the model never saw")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("make", "odd", "flags"),
    [
        (table_rows, [{"size": 1e9, "depth": -50, "colour": "green", "shape": None}], []),
        (text_rows, [{"text": "goodly zebra bad bad"}, {"text": ""}], ["--column", "text=text"]),
        (vector_rows, [{"features": {2: 1, 3: 2.5}}, {"features": {}}], []),
    ],
)
def test_explanations_add_up_to_the_log_odds_of_the_probabilities(nb, write, make, odd, flags, classes):
    rows = list(make(classes))
    model = trained(nb, write, rows, *flags)
    assert model.fit
    rows = rows[:80] + [row | {"label": rows[0]["label"]} for row in odd]
    printed = nb.lines("predict", written(write, "test", rows), "--model", "m.nb", "--explain", "2")
    for row, line, probabilities in zip(rows, printed, model.predict_proba(rows), strict=True):
        second, first = np.sort(probabilities)[-2:]
        for why in (model.explain(row), line["explanation"]):
            total = why["prior"] + why["others"] + sum(feature["weight"] for feature in why["features"])
            assert total == pytest.approx(np.log(first / second), abs=1e-9)
            assert why["log_odds"] == pytest.approx(total, abs=1e-9)
    if make is table_rows:
        features = [feature for why in model.explain_many(rows) for feature in why["features"]]
        assert any(" & " in feature["column"] and "(missing)" in feature["value"] for feature in features)


def test_inspect_gives_the_effects_that_explanations_show(nb, write):
    rows = list(table_rows())
    model = trained(nb, write, rows)
    inspected = nb.json("inspect", "m.nb")
    assert [column["column"] for column in inspected["information"][:2]] == ["size", "shape"]
    assert sorted(inspected["pairs"][0]["columns"]) == ["colour", "depth"]
    for column in inspected["information"]:
        assert column["effect"] == pytest.approx(weights_of(model, rows, column["column"]).std(), rel=0.02)
    for pair in inspected["pairs"]:
        assert pair["effect"] == pytest.approx(weights_of(model, rows, " & ".join(pair["columns"])).std())
    [flat] = [entry for entry in inspected["telling"]["b"] if entry["value"] == "flat"]
    assert flat["log_odds"] == pytest.approx(weights_of(model, [rows[0] | {"shape": "flat"}], "shape")[0])
    assert inspected["telling"]["b"][0]["value"].startswith("over 27")
    out = nb.ok("inspect", "m.nb").out
    assert "The model is fitted, with" in out
    assert "Strongest pairs" in out
    assert not re.search("gaussian|binned|alpha", out)


def test_copies_of_a_column_share_its_effect(nb, write):
    rows = [{key: row[key] for key in ("size", "shape", "label")} for row in table_rows()]
    shapes = []
    for copies in (0, 3):
        trained(nb, write, [{f"copy{n}": row["shape"] for n in range(copies)} | row for row in rows])
        shapes += [column for column in nb.json("inspect", "m.nb")["information"] if column["column"] == "shape"]
    assert shapes[1]["bits"] == shapes[0]["bits"]
    assert shapes[1]["effect"] < 0.5 * shapes[0]["effect"]
    assert shapes[1]["weight"] < 0.5 * shapes[0]["weight"]


def test_a_word_has_the_weight_that_it_gets_in_a_text_of_the_usual_length(nb, write):
    rng = np.random.default_rng(0)
    words = [["apple", "berry"], ["cloud", "dunes"], ["fight", "jumpy"]]
    texts = [" ".join(str(rng.choice(choices)) for choices in words) for _ in range(300)]
    rows = [{"text": text, "label": "ab"[("apple" in text) != (rng.random() < 0.1)]} for text in texts]
    model = trained(nb, write, rows, "--column", "text=text")
    [best] = (entry for entry in nb.json("inspect", "m.nb")["telling"]["b"] if entry["value"] == "apple")
    weights = {feature["value"]: feature["weight"] for feature in model.explain("apple cloud fight")["features"]}
    assert (best["value"], best["log_odds"]) == ("apple", pytest.approx(weights["apple"]))


def test_curves_and_grids_draw_what_the_model_scores(nb, write):
    rows = list(table_rows())
    model = trained(nb, write, rows)
    chart = effect_chart(
        model.additive,
        next(column for column in describe_columns(model.additive) if column.evidence.column == "size"),
        [1],
    )
    sizes = [row["size"] for row in rows if row["size"]]
    low, high = float(chart["ticks"][0]), float(chart["ticks"][-1])
    assert (low, high) == (min(sizes), max(sizes))
    across, up = np.array([point.split(",") for point in chart["curves"][0].split()], float).T
    steps = np.flatnonzero(np.diff(across) > 0.3)
    middles = [rows[0] | {"size": low + (high - low) * (across[step] + across[step + 1]) / 200} for step in steps]
    assert len(steps) > 50
    assert (1 - up[steps] / 50) * chart["top"] == pytest.approx(weights_of(model, middles, "size"), abs=0.01)
    assert chart["gap"] == pytest.approx(weights_of(model, [rows[0] | {"size": None}], "size"))
    grid = grid_chart(model.additive, *rank_pairs(model.additive)[0], [0, 1])
    assert grid["columns"] == ["depth", "colour"]
    for name, cells in (grid["rows"][0], grid["rows"][-2]):
        gains = {colour: cell[0] for colour, cell in zip(grid["across"], cells, strict=True)}
        assert (gains["red"], gains["<b>blue"]) == ((1, 0) if name.startswith("over") else (0, 1))
    nb.ok("inspect", "m.nb", "--report", "r.html")
    page = Path("r.html").read_text()
    assert "Fitted Naive Bayes" in page
    assert "&lt;b&gt;blue" in page.partition('id="grids"')[2].partition("<h2>")[0]
    assert "<b>blue" not in page


@pytest.mark.parametrize(("classes", "columns"), [(1, 2), (1000, 3), (2, 400)])
def test_the_page_is_bounded(nb, write, classes, columns):
    values = np.random.default_rng(0).normal(size=(max(2 * classes, 60), columns)).round(2).tolist()
    rows = [{f"x{n}": x for n, x in enumerate(row)} | {"label": f"k{r % classes}"} for r, row in enumerate(values)]
    trained(nb, write, rows, "--target", "label")
    nb.ok("inspect", "m.nb", "--report", "r.html", "--json")
    assert Path("r.html").stat().st_size < 400_000


@pytest.mark.parametrize("as_list", [False, True])
def test_vectors_are_ranked_by_id(nb, write, as_list):
    rows = list(vector_rows(2))
    if as_list:
        rows = [{"v": [row["features"].get(n, 0) for n in range(1, 12)], "label": row["label"]} for row in rows]
    trained(nb, write, rows, *(["--column", "v=multinomial"] if as_list else []))
    telling = nb.json("inspect", "m.nb", "--report", "r.html")["telling"]["1"]
    assert {re.sub(r"\D", "", entry["value"]) for entry in telling[:3]} == {"3", "7", "11"}
    assert "curve" not in nb.ok("inspect", "m.nb").out


def test_parameters_add_the_weights_to_those_of_the_counts(nb):
    nb.ok("train", *PENGUINS, "--model", "plain.nb", "--plain")
    out = nb.ok("train", *PENGUINS, "--model", "m.nb").out
    assert re.search(r"bill_length_mm +curve\n", out)
    assert "The model is fitted" in out
    plain, fitted = (json.loads(nb.ok("inspect", path, "--parameters").out) for path in ("plain.nb", "m.nb"))
    weights = fitted.pop("weights")
    assert fitted == plain
    kinds = {column["column"]: column["weights"] for column in weights["columns"]}
    assert list(kinds["bill_length_mm"]) == ["bins", "smoothed_bins", "gaussian", "line"]
    assert list(kinds["island"]) == ["ratio", "votes"]
    assert len(kinds["island"]["ratio"]) == len(weights["offsets"]) == 3


@pytest.mark.parametrize("flags", [[], ["--plain"]])
def test_forget_says_that_fitted_weights_keep_some_influence(nb, write, flags):
    rows = list(table_rows(count=200))
    trained(nb, write, rows, *flags)
    arguments = "forget", written(write, "gone", rows[:5]), "--model", "m.nb"
    assert ("influence" in nb.ok(*arguments).out) == (not flags)
    assert "influence" not in nb.ok(*arguments).out


def test_a_number_of_two_values_is_named_by_them(nb, write):
    trained(nb, write, [{"flag": n % 2, "label": "ab"[n % 2]} for n in range(40)])
    assert [values[0]["value"] for values in nb.json("inspect", "m.nb")["telling"].values()] == ["0", "1"]

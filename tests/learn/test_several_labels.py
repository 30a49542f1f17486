import csv
import json
import random

import apache_beam as beam
import numpy as np
import openpyxl
import pandas as pd
import pytest
from apache_beam.testing.util import assert_that, equal_to
from scipy.special import expit
from sklearn.metrics import f1_score

import beam_nb

TAGS = ["bake", "café", "egg", "fish"]


def tagged(count, seed=0, tags=TAGS):
    """Each tag brings one of its own words into the text, nine times in ten."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        own = draw.sample(tags, draw.choice([1, 1, 2, 3]))
        words = [f"{tag}{draw.randrange(3)}" for tag in own if draw.random() < 0.9]
        rows.append({"label": own, "text": " ".join(words + [f"w{draw.randrange(50)}" for _ in range(4)])})
    return rows


def as_fasttext(path, rows):
    path.write_text("".join(" ".join([*(f"__label__{t}" for t in r["label"]), r["text"]]) + "\n" for r in rows))


def as_json(path, rows):
    pd.DataFrame(rows).to_json(path, orient="records", lines=True)


def joined_by(mark):
    return lambda path, rows: pd.DataFrame([r | {"label": mark.join(r["label"])} for r in rows]).to_csv(
        path, index=False
    )


@pytest.fixture
def model(nb, tmp_path):
    as_json(tmp_path / "rows.jsonl", tagged(600))
    as_json(tmp_path / "test.jsonl", tagged(200, 1))
    nb.ok("train", "rows.jsonl", "--model", "m.nb")
    return beam_nb.load("m.nb")


@pytest.mark.parametrize(
    ("name", "save", "flags"),
    [
        ("a.txt", as_fasttext, []),
        ("a.parquet", lambda path, rows: pd.DataFrame(rows).to_parquet(path), []),
        ("a.csv", lambda path, rows: pd.DataFrame(rows).to_csv(path, index=False), []),
        ("a.csv", joined_by(", "), ["--target-separator", ","]),
        ("a.csv", joined_by(" "), ["--target-separator", "space"]),
    ],
)
def test_every_way_to_write_the_labels_gives_the_same_model(nb, tmp_path, model, name, save, flags):
    save(tmp_path / name, tagged(600))
    summary = nb.json("train", name, "--model", "other.nb", *flags)
    assert summary["rows"]["used"] == 600
    assert summary["classes"] == {tag: sum(tag in row["label"] for row in tagged(600)) for tag in TAGS}
    rows = tagged(50, 1)
    assert beam_nb.load("other.nb").predict_proba(rows) == pytest.approx(model.predict_proba(rows), abs=1e-6)
    assert nb.json("evaluate", "test.jsonl", "--model", "other.nb")["micro_f1"] > 0.9


def test_the_figures_are_those_of_the_predictions(nb, model):
    rows, result = tagged(200, 1), nb.json("evaluate", "test.jsonl", "--model", "m.nb")
    lines = nb.lines("predict", "test.jsonl", "--model", "m.nb", "--proba", "--top", 1)
    truth = np.array([[tag in row["label"] for tag in TAGS] for row in rows])
    chosen = np.array([[tag in line["prediction"] for tag in TAGS] for line in lines])
    chances = model.predict_proba(rows)
    assert [line["label"] for line in lines] == [row["label"] for row in rows]
    assert [line["prediction"] for line in lines] == model.predict(rows)
    assert (chosen == ((chances >= 0.5) | (chances == chances.max(axis=1, keepdims=True)))).all()
    assert result["micro_f1"] == pytest.approx(f1_score(truth, chosen, average="micro"))
    assert result["precision_at_1"] == np.mean([line["top"][0]["label"] in line["label"] for line in lines])
    assert chances.sum(axis=0) == pytest.approx(truth.sum(axis=0), rel=0.15)


def test_each_predicted_label_has_reasons_that_add_up(model):
    why = model.explain("egg0 fish1 w3")
    each = [why, *why["also"]]
    assert sorted(one["prediction"] for one in each) == ["egg", "fish"]
    chances = dict(zip(model.labels, model.predict_proba(["egg0 fish1 w3"])[0], strict=True))
    for one in each:
        assert one["features"][0]["value"].startswith(one["prediction"])
        total = one["prior"] + one["others"] + sum(feature["weight"] for feature in one["features"])
        assert expit(total) == pytest.approx(chances[one["prediction"]])


def test_people_get_words_and_programs_get_lists(nb, model, write):
    write("new.csv", "text,label\negg0 fish1 w3,\n")
    for name in ("p.csv", "p.xlsx", "p.parquet"):
        nb.ok("predict", "new.csv", "--model", "m.nb", "--explain", 1, "--output", name)
    [listed] = pd.read_parquet("p.parquet")["prediction"]
    with open("p.csv") as file:
        [row] = csv.DictReader(file)
    assert sorted(listed) == ["egg", "fish"]
    assert row["prediction"] == " | ".join(listed) == openpyxl.load_workbook("p.xlsx").active["B2"].value
    assert "egg (text: egg0 +" in row["explanation"]


def test_thresholds_and_costs_go_by_label(model):
    assert model.deciding(threshold=0.9999999).predict(["w1 w2"]) == [[]]
    assert model.deciding(cost={"fish": 1e6}).predict(["egg0 egg1"]) == [["egg", "fish"]]


def test_an_update_adds_rows_and_labels_and_forget_takes_them_out(nb, tmp_path, model):
    as_fasttext(tmp_path / "more.txt", tagged(300, 2, [*TAGS, "rice"]))
    nb.ok("update", "more.txt", "--model", "m.nb")
    updated = beam_nb.load("m.nb")
    assert updated.row_count == 900
    assert sorted(updated.predict_one("rice1 egg0 w1 w2 w3 w4")) == ["egg", "rice"]
    nb.ok("forget", "more.txt", "--model", "m.nb")
    assert beam_nb.load("m.nb").class_counts == model.class_counts
    assert "rice" not in json.dumps(nb.json("inspect", "m.nb"))
    assert nb.json("evaluate", "test.jsonl", "--model", "m.nb")["micro_f1"] > 0.9


def test_tables_get_true_probabilities(nb, tmp_path):
    draw = np.random.default_rng(0)
    table = pd.DataFrame({"size": draw.normal(size=3000), "shop": draw.choice(["a", "b"], 3000)})
    big, red = draw.random((2, 3000)) < [expit(2 * table["size"]), np.where(table["shop"] == "a", 0.8, 0.1)]
    table["label"] = ["any" + ";big" * int(b) + ";red" * int(r) for b, r in zip(big, red, strict=True)]
    table.to_csv(tmp_path / "a.csv", index=False)
    nb.ok("train", "a.csv", "--target-separator", ";", "--model", "m.nb")
    found = beam_nb.load("m.nb").predict_proba([{"size": 1, "shop": "a"}, {"size": -1, "shop": "b"}])
    assert found == pytest.approx(np.array([[1, expit(2), 0.8], [1, expit(-2), 0.1]]), abs=0.06)
    assert nb.json("inspect", "m.nb")["telling"]["red"][0]["value"] == "a"


@pytest.mark.parametrize("options", [{}, {"columns": {"text": "text"}, "target_separator": ","}])
def test_the_transforms_agree_with_the_command(nb, model, options):
    test, expected = tagged(200, 1), nb.json("evaluate", "test.jsonl", "--model", "m.nb")["micro_f1"]
    with beam.Pipeline("FnApiRunner") as pipeline:
        trained = pipeline | "train" >> beam.Create(tagged(600)) | beam_nb.Train("label", **options)
        predictions = pipeline | "test" >> beam.Create(test) | beam_nb.Classify(trained.model)
        assert_that(predictions | beam.Map(lambda one: one["prediction"]), equal_to(model.predict(test)))
        scores = predictions | beam_nb.Evaluate() | beam.Map(lambda result: result["micro_f1"])
        assert_that(scores, equal_to([expected]), "scores")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train rows.jsonl --plain --model p.nb", "the plain model cannot"),
        ("train rows.jsonl --prior uniform --model p.nb", "--prior"),
    ],
)
def test_what_takes_one_label_says_so(nb, model, command, cause):
    assert cause in nb.error(*command.split())


def test_a_model_of_one_label_refuses_a_list(nb, tmp_path, model):
    as_fasttext(tmp_path / "one.txt", [row | {"label": row["label"][:1]} for row in tagged(50)])
    nb.ok("train", "one.txt", "--model", "one.nb")
    assert "--target-separator" in nb.error("update", "rows.jsonl", "--model", "one.nb")
    assert "several labels" in nb.error("merge", "one.nb", "m.nb", "--output", "both.nb")


def test_cooking(nb, public):
    folder = public / "cooking"
    result = nb.json("train", folder / "cooking.train", "--test", folder / "cooking.valid")["evaluation"]
    assert result["precision_at_1"] >= 0.68
    assert result["precision_at_5"] >= 0.30


@pytest.mark.parametrize("cell", ["{}; {}", "[{}, {}]", "('{}', '{}')"])
def test_labels_that_look_joined_are_never_learnt_in_silence(nb, tmp_path, model, cell):
    labels = [cell.format(*row["label"]) if len(row["label"]) > 1 else row["label"][0] for row in tagged(100, 3)]
    pd.DataFrame({"label": labels, "text": [row["text"] for row in tagged(100, 3)]}).to_csv("a.csv", index=False)
    mark = ";" if ";" in cell else ","
    assert "--target-separator" in nb.ok("train", "a.csv", "--model", "a.nb").err
    assert "--target-separator" in nb.ok("evaluate", "a.csv", "--model", "m.nb").err
    assert "--target-separator" in nb.error("update", "a.csv", "--model", "m.nb")
    assert list(nb.json("update", "a.csv", "--model", "m.nb", "--target-separator", mark)["classes"]) == TAGS


def test_a_comma_in_a_class_name_is_no_cause_for_a_warning(nb, write):
    write("a.csv", "x,label\n" + '1,married\n2,"married, apart"\n1,single\n2,single\n' * 5)
    assert not nb.json("train", "a.csv", "--model", "a.nb")["warnings"]


def test_numbered_labels_do_not_set_the_decimal_mark(nb, write):
    write("a.csv", "x,tags\n" + "".join(f'{n / 10 + 1.005:.3f},"1,{2 + n // 40}"\n' for n in range(80)))
    assert (
        "--target-separator ,"
        in nb.ok("train", "a.csv", "--target", "tags", "--target-separator", ",", "--model", "m.nb").err
    )
    assert [sorted(own) for own in beam_nb.load("m.nb").predict([{"x": 2.0}, {"x": 8.0}])] == [["1", "2"], ["1", "3"]]


def test_lists_of_indicators_are_refused(nb, tmp_path):
    as_json(tmp_path / "a.jsonl", [row | {"label": [int(tag in row["label"]) for tag in TAGS]} for row in tagged(20)])
    assert "by name" in nb.error("train", "a.jsonl", "--target", "label", "--model", "m.nb")

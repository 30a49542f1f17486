"""inspect, explanations, thresholds and the report's figures."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from exports import NASTY, nasty_rows, warmed
from hypothesis import given
from hypothesis import strategies as st
from random_rows import COLUMNS, rows_of
from support import ROOT, fit, word_options

from beam_nb.families import FAMILIES
from beam_nb.schema import Words

PENGUINS = ROOT / "data/penguins.csv", "--target", "species"


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
@given(seed=st.integers(0, 2**32), temperature=st.sampled_from([1, 2.5]))
def test_explanations_sum_to_the_log_odds(write, family, sparse, seed, temperature):
    rng = np.random.default_rng(seed)
    form = "libsvm" if sparse and family in ("multinomial", "bernoulli", "complement") else "mixed"
    rows = "".join(rows_of(rng, 20, form) for _ in range(3))
    head, columns = ("", ()) if form == "libsvm" else ("label,text,kind,flag,x,n,m,w\n", COLUMNS[:2])
    model = warmed(fit(write("a", head + rows), 0.5, family=family, columns=columns), temperature)
    row = {
        "text": "w1 w2 w2 new",
        "kind": "K1",
        "flag": 1,
        "x": 0.7,
        "n": 1,
        "w": 1,
        "features": {1: 2, 2: 1, 3: 0, 7: 1},
    }
    explanation = model.explain(row)
    joint = dict(zip(model.labels, model.predict_joint([row])[0] / temperature, strict=True))
    assert explanation["prediction"] == model.predict([row])[0]
    assert joint[explanation["against"]] == sorted(joint.values())[-2:][0]
    total = explanation["prior"] + sum(feature["weight"] for feature in explanation["features"])
    assert total == pytest.approx(joint[explanation["prediction"]] - joint[explanation["against"]], rel=1e-12, abs=1e-9)
    assert total == pytest.approx(explanation["log_odds"], rel=1e-12, abs=1e-12)


def test_explain_lists_the_heaviest_and_sums_the_rest(nb, write):
    nb.ok(
        "train",
        write("a.tsv", "ham\tsee you at lunch\nham\tlunch is at noon\nspam\twin cash cash now\n"),
        "--model",
        "m.nb",
        "--plain",
    )
    [row] = nb.lines("predict", write("b.txt", "Cash cash lunch win zebra"), "--model", "m.nb", "--explain", "2")
    explanation = row["explanation"]
    assert [(feature["value"], feature["weight"] > 0) for feature in explanation["features"]] == [
        ("cash", True),
        ("win", True),
    ]
    total = explanation["prior"] + explanation["others"] + sum(feature["weight"] for feature in explanation["features"])
    assert 1 / (1 + np.exp(-total)) == pytest.approx(row["probability"])
    assert (
        "Points for spam against ham: c2: cash +" in nb.ok("predict", "b.txt", "--model", "m.nb", "--explain", "2").out
    )


def test_a_feature_that_rules_a_class_out():
    model = fit(ROOT / "data/weather.csv", 0, family="categorical", target="1")
    assert model.explain([1, 0, 0, 0])["features"][0] == {"column": "c2", "value": "1", "weight": np.inf}


@pytest.mark.parametrize("words", [Words(), Words("words", 2, True), Words("chars", 3)])
@pytest.mark.parametrize("family", ["multinomial", "bernoulli", "complement"])
def test_single_messages_score_as_batches_do(write, words, family):
    model = warmed(
        fit(
            write("a.tsv", "b\tsee you at lunch\nb\tlunch at noon 好吃\na\twin cash cash now\n"),
            **word_options(words),
            family=family,
        ),
        2,
    )
    texts = ["cash Cash at noon", "", "zebra", "好吃 é", "win " * 999] * 2
    np.testing.assert_allclose(
        [model.predict_proba([text])[0] for text in texts], model.predict_proba(texts), atol=1e-12
    )
    assert [model.predict([{"c2": text}])[0] for text in texts] == model.predict(texts)


def test_sms_words(nb, public):
    nb.ok("train", public / "sms/SMSSpamCollection", "--model", "m.nb")
    assert {"claim", "prize"} < {entry["value"] for entry in nb.json("inspect", "m.nb", "--top", 20)["telling"]["spam"]}
    nb.ok("train", public / "sms/SMSSpamCollection", "--model", "m.nb", "--plain")
    assert [entry["value"] for entry in nb.json("inspect", "m.nb")["telling"]["spam"][:2]] == ["claim", "prize"]


def test_a_leak_is_pointed_out_and_a_near_id_is_not(nb, write):
    rows = (f"{'ab'[n % 2]},{'xy'[n % 2]},t{n // 1.01:.0f},{n % 2 * 9 + n % 5 / 9},{n % 3}.5\n" for n in range(200))
    nb.ok(
        "train",
        write("a.csv", "label,copy,ticket,amount,noise\n" + "".join(rows)),
        "--model",
        "m.nb",
        "--column",
        "ticket=categorical",
    )
    columns = {column["column"]: column for column in nb.json("inspect", "m.nb")["information"]}
    assert [name for name, column in columns.items() if column["gives_away_label"]] in (
        ["copy", "amount"],
        ["amount", "copy"],
    )
    assert columns["ticket"]["bits"] < 0.01 > columns["noise"]["bits"]
    assert "'copy' all but gives away" in nb.ok("inspect", "m.nb").out


def test_thresholds(nb):
    nb.ok("train", *PENGUINS, "--model", "m.nb")
    arguments = "predict", PENGUINS[0], "--model", "m.nb", "--proba", "--threshold"
    for row in nb.lines(*arguments, "Chinstrap=0.01"):
        assert (row["prediction"] == "Chinstrap") == (row["probabilities"]["Chinstrap"] >= 0.01)
        assert row["probability"] == row["probabilities"][row["prediction"]]
    assert {(row["prediction"] is None, row["probability"] < 0.99) for row in nb.lines(*arguments, "0.99")} == {
        (True, True),
        (False, False),
    }
    assert "no class 'x'" in nb.error(*arguments, "x=0.5")


def test_the_reports_thresholds_reach_their_precision(nb, write):
    rng = np.random.default_rng(0)
    write("a.csv", "x,label\n" + "".join(f"{rng.normal(2 * k)},{k}\n" for k in rng.integers(0, 2, 40_000)))
    assert (
        "detail"
        not in nb.json(
            "train", "a.csv", "--test", "a.csv", "--family", "gaussian", "--model", "m.nb", "--report", "r.html"
        )["evaluation"]
    )
    row = Path("r.html").read_text().partition('id="thresholds"')[2].partition('"class">1<')[2].partition("</tr>")[0]
    steps = re.findall(r">([\d.]+) <small>recall ([\d.]+)%", row)
    for target, (threshold, recall) in zip((0.8, 0.9, 0.95, 0.99), steps, strict=True):
        rows = nb.lines("predict", "a.csv", "--model", "m.nb", "--threshold", threshold)
        truth, said = (np.array([row[key] == "1" for row in rows]) for key in ("label", "prediction"))
        assert target <= truth[said].mean() < target + 0.005
        assert 100 * said[truth].mean() == pytest.approx(float(recall), abs=0.06)


@pytest.mark.parametrize(
    ("command", "flags"), [("train", []), ("evaluate", []), ("cv", []), ("inspect", []), ("inspect", ["--plain"])]
)
def test_awkward_text_stays_text_in_the_page_and_the_terminal(nb, write, command, flags):
    path = write("a.jsonl", "".join(json.dumps(row) + "\n" for row in nasty_rows()))
    nb.ok("train", path, "--model", "m.nb", *flags)
    arguments = {
        "train": [path, "--test", path],
        "evaluate": [path, "--model", "m.nb"],
        "cv": [path, "--tune"],
        "inspect": ["m.nb"],
    }
    out = nb.ok(command, *arguments[command], "--report", "r.html").out
    texts, tags, parser = [], set(), HTMLParser()
    parser.handle_data, parser.handle_starttag = texts.append, lambda tag, _: tags.add(tag)
    parser.feed(Path("r.html").read_text())
    assert "script" not in tags
    for text in NASTY:
        assert text.replace("\x1b", "\\x1b") in out
        assert text.replace("\x1b", "\\x1b") in "".join(texts)
    assert "\x1b" not in out + Path("r.html").read_text()

"""With --keep-sample a change equals retraining. Without it, a change is near that, or refused."""

import pickle
import re
import zipfile
from pathlib import Path

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from support import limit_the_sample, word_pair_keys

import beam_nb
from beam_nb import InputError
from beam_nb.beam import model_io
from beam_nb.score.views import EDGE

WORDS = np.array(["late", "fast", "broken", "fine", "refund", "thanks", "again", "never"])


def tickets(n_rows, seed, several_labels=False):
    rng = np.random.default_rng(seed)
    classes = rng.integers(3, size=n_rows)
    return pd.DataFrame(
        {
            "x": (classes + rng.normal(size=n_rows)).round(4),
            "plan": np.where(rng.random(n_rows) < 0.3 * classes + 0.1, "p", "q"),
            "note": [" ".join(WORDS[(rng.integers(6, size=5) + number) % 8]) for number in classes],
            "label": [
                ["abc"[number], *"d" * int(number == row % 3)] if several_labels else "abc"[number]
                for row, number in enumerate(classes)
            ],
        }
    )


@pytest.fixture
def train(nb):
    def trained(table, *flags):
        table.to_json("rows.jsonl", orient="records", lines=True)
        nb.ok("train", "rows.jsonl", "--column", "note=text", "--model", "m.nb", *flags)
        return beam_nb.load("m.nb")

    return trained


def loss(model):
    test = tickets(1000, 99)
    test = test[test.label.isin(model.labels)]
    return log_loss(test.label, model.predict_proba(test))


@pytest.mark.parametrize("several_labels", [False, True])
def test_any_order_of_changes_equals_retraining(train, several_labels):
    table = tickets(600, 0, several_labels)
    a, b, c = (table[table.label.str[0] == label] for label in "abc")
    model = train(a, "--keep-sample").update(b, new_classes=True).merge(train(c, "--keep-sample")).forget(table[::2])
    model.save("changed.nb")
    expected = train(table[1::2])
    np.testing.assert_allclose(
        beam_nb.load("changed.nb").predict_proba(table), expected.predict_proba(table), atol=1e-6
    )
    with pytest.raises(InputError, match="Only the first model keeps"):
        model.merge(train(tickets(50, 1, several_labels)))


def test_past_the_samples_size_changes_stay_near_retraining(train, monkeypatch):
    limit_the_sample(monkeypatch, 6000)
    days = [tickets(7500, seed) for seed in range(3)]
    model = train(days[0], "--keep-sample").update(days[1]).update(days[2]).forget(days[0])
    assert not model.sample.is_whole
    assert loss(model) == pytest.approx(loss(train(pd.concat(days[1:]))), rel=0.02)


def test_only_the_owners_file_holds_a_row_until_it_is_forgotten(nb, train, monkeypatch):
    secret = tickets(1, 5).assign(x=0.123456789, note="zebra quokka")
    table = pd.concat([tickets(200, 0), secret])
    model = train(table, "--keep-sample", "--report", "r.html")
    assert Path("m.nb").stat().st_mode & 0o77 == 0
    assert nb.json("inspect", "m.nb")["sample_rows"] == 201
    assert "holds 201 training rows" in nb.ok("inspect", "m.nb").out

    def holds(data):
        return np.float64(0.123456789).tobytes() in data

    assert holds(Path("m.nb").read_bytes())
    nb.ok("export", "m.nb", "--to", "nb", "--output", "out.nb")
    assert not holds(Path("out.nb").read_bytes())
    assert not any(name.startswith("sample") for name in zipfile.ZipFile("out.nb").namelist())
    np.testing.assert_array_equal(beam_nb.load("out.nb").predict_proba(table), model.predict_proba(table))

    read, side_inputs = model_io.ModelPicker._latest, []
    monkeypatch.setattr(
        model_io.ModelPicker, "_latest", lambda self, models: read(self, side_inputs.extend(models) or side_inputs)
    )
    with beam.Pipeline("FnApiRunner") as pipeline:
        pipeline | beam.Create(table[:2].to_dict("records")) | beam_nb.Classify("m.nb")
    assert [holds(pickle.dumps(side_input)) for side_input in side_inputs] == [False]

    model.forget(secret).save("m.nb")
    assert not holds(Path("m.nb").read_bytes())
    assert not re.search(b"zebra|quokka", Path("m.nb").read_bytes())


def test_cv_keeps_the_sample_too(nb, train):
    expected = train(tickets(200, 0))
    nb.ok("cv", "rows.jsonl", "--column", "note=text", "--folds", 2, "--keep-sample", "--model", "cv.nb")
    assert beam_nb.load("cv.nb").summary()["sample_rows"] == 200
    assert loss(beam_nb.load("cv.nb")) == pytest.approx(loss(expected))


def test_without_it_a_new_class_is_learnt_and_two_lone_classes_are_refused(train):
    table = tickets(900, 0)
    a, b, c = (table[table.label == label] for label in "abc")
    two, expected = train(pd.concat([a, b])), loss(train(table))
    assert loss(two.update(c, new_classes=True)) < 1.25 * expected
    assert loss(two.merge(train(c))) < 1.25 * expected
    with pytest.raises(InputError, match="keep_sample=True"):
        train(a).update(b, new_classes=True)
    with pytest.raises(InputError, match="keep_sample=True"):
        train(a).merge(train(b))
    with pytest.warns(UserWarning, match="cautious"):
        grown = train(pd.concat([a, c[:2]])).update(c[2:])
    assert loss(grown) < 1.25 * loss(train(pd.concat([a, c])))


def test_without_it_forgetting_flipped_rows_leaves_a_useful_model(train):
    good, flipped = (table[table.label != "b"] for table in (tickets(900, 0), tickets(900, 1)))
    flipped = flipped.assign(label=flipped.label.map({"a": "c", "c": "a"}))
    with pytest.warns(UserWarning, match="at odds"):
        rest = train(pd.concat([good, flipped])).forget(flipped)
    assert loss(rest) < 1.3 * loss(train(good))


def stored_pairs(model):
    words = [*model.index.tokens[2].names(), ""]
    keys = np.concatenate(word_pair_keys(model, 2)).tolist()
    return {tuple(words[-1 if half == EDGE else half] for half in divmod(key, 2**32)) for key in keys}


def test_a_pair_of_words_is_stored_only_while_three_groups_have_it(train):
    three = tickets(3, 5).assign(note=["my pin is kiwi", "the pin is lost", "a pin is due"])
    apart = tickets(9, 6).assign(note=["my", "the", "a", "pin", "is", "lost", "due", "my the a", "a the my"])
    model = train(pd.concat([tickets(200, 0), apart, three, *[three[:1]] * 9]))
    assert {pair for pair in stored_pairs(model) if {"pin", "is", "kiwi"} & set(pair)} == {("pin", "is")}
    assert not any("pin" in pair for pair in stored_pairs(model.forget(three[2:])))
    for changed in (model.update(three[:1], again=True), model.merge(train(pd.concat([tickets(50, 1), three[:1]])))):
        assert not any("kiwi" in pair for pair in stored_pairs(changed))


@pytest.mark.parametrize("flags", [[], ["--keep-sample"]])
def test_rows_are_forgotten_in_another_formats_spelling(nb, flags):
    table = tickets(200, 0).assign(paid=lambda rows: rows.x > 1)
    table.to_csv("all.csv", index=False)  # True
    table[:50].to_json("gone.jsonl", orient="records", lines=True)  # true
    nb.ok("train", "all.csv", "--model", "m.nb", *flags)
    nb.ok("forget", "gone.jsonl", "--model", "m.nb")
    assert beam_nb.load("m.nb").row_count == 150

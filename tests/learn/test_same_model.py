"""The same rows give the same fitted model, however they come, and a fitted model can be changed."""

import functools
import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features._words import Tokenizer
from sklearn.metrics import log_loss
from support import assembled, limit_the_sample, source_of, summed, word_pair_keys

import beam_nb
from beam_nb.learn.weights.learner import parameters_of
from beam_nb.read.features.token_list import TokenList
from beam_nb.score.views import EDGE


@functools.cache
def customers(count):
    rng = np.random.default_rng(0)
    plan, age, words = rng.integers(0, 3, count), rng.normal(40, 10, count).round(1), rng.integers(0, 60, (count, 5))
    odds = (plan - 1) * (age - 40) / 5 + (words < 10).sum(axis=1) - 0.8
    return pd.DataFrame(
        {
            "label": np.where(rng.logistic(size=count) < odds, "left", "stayed"),
            "plan": np.array(["basic", "plus", None])[plan],
            "age": np.where(rng.random(count) < 0.05, np.nan, age),
            "note": [" ".join(f"word{word}" for word in row) + "!" for row in words],
        }
    )


def trained(rows, name, **options):
    rows.to_csv(name, index=False)
    return assembled(summed(source_of(name, columns=[("note", "text")], **options)))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("sample_rows", [500, 50_000])
def test_order_blocks_and_spelling_do_not_matter(monkeypatch, sample_rows):
    limit_the_sample(monkeypatch, sample_rows)
    rows = pd.concat([customers(3000), customers(3000)[:400]])
    whole = trained(rows, "a.csv")
    shuffled = rows.sample(frac=1, random_state=0)
    pieces = trained(
        shuffled.assign(note=shuffled.note.str.upper(), age=shuffled.age.map("{:.3f}".format)),
        "b.csv",
        block_bytes=4096,
    )
    assert parameters_of(whole.fit).pairs
    assert pieces.predict_proba(rows) == pytest.approx(whole.predict_proba(rows), abs=1e-6)


@pytest.mark.parametrize("how", ["update", "merge"])
def test_a_model_built_in_parts_has_the_counts_and_nearly_the_loss(how):
    rows, test = customers(10_000)[:8000], customers(10_000)[8000:]
    whole, model = trained(rows, "all.csv"), trained(rows[::4], "0.csv")
    for shard in (rows[first::4] for first in (1, 2, 3)):
        reordered = shard[["note", "age", "label", "plan"]]
        model = model.update(shard) if how == "update" else model.merge(trained(reordered, "shard.csv"), again=True)
    assert model.totals.digest() == whole.totals.digest()
    assert log_loss(test.label, model.predict_proba(test)) < 1.05 * log_loss(test.label, whole.predict_proba(test))


def word_pairs(model):
    words = [*model.tables.counted[2].sums.tokens.texts(), ""]
    keys = np.concatenate(word_pair_keys(model, 2)).tolist()
    return {tuple(words[-1 if half == EDGE else half] for half in divmod(key, 1 << 32)) for key in keys}


def test_what_only_forgotten_rows_had_is_gone(nb):
    secret = pd.DataFrame([{"label": "left", "plan": "zebra", "age": 77.75, "note": "! word1 quagga"}] * 20)
    secret["age"] += secret.index
    secret["note"] = [f"word{row} " for row in secret.index] + secret.note  # a stored pair needs several contexts
    rest = pd.concat([customers(3000), customers(1).assign(note="!!")])  # so that "!" is in more than one pair
    trained(pd.concat([rest, secret]), "all.csv").save("m.nb")
    assert ("!", "word1") in word_pairs(beam_nb.load("m.nb"))
    secret.to_csv("secret.csv", index=False)
    nb.ok("forget", "secret.csv", "--model", "m.nb")
    model, never = beam_nb.load("m.nb"), trained(rest, "rest.csv")
    assert word_pairs(model) == word_pairs(never)
    with zipfile.ZipFile("m.nb") as archive:
        assert not re.search(b"zebra|quagga", b"".join(map(archive.read, archive.namelist())))
    assert np.abs(model.predict_proba(customers(3000)) - never.predict_proba(customers(3000))).mean() < 0.02


def test_a_fitted_model_does_not_mix_with_a_plain_one(nb):
    trained(customers(100), "a.csv").save("a.nb")
    trained(customers(200), "b.csv").save("b.nb")
    trained(customers(200), "b.csv", plain=True).save("plain.nb")
    assert "One model is fitted and the other is plain" in nb.error("merge", "a.nb", "plain.nb", "--output", "c.nb")
    assert "--alpha is for plain" in nb.error("merge", "a.nb", "b.nb", "--output", "c.nb", "--alpha", "2")
    assert "--alpha are for plain" in nb.error("update", "b.csv", "--model", "a.nb", "--alpha", "2")


def test_weights_that_do_not_fit_the_counts_are_refused():
    trained(customers(100), "a.csv").save("a.nb")
    with zipfile.ZipFile("a.nb") as old, zipfile.ZipFile("b.nb", "w") as new:
        for name in old.namelist():
            data = old.read(name)
            if name == "fit/2_pair_counts_classes.npy":
                np.save(file := io.BytesIO(), np.load(io.BytesIO(data)) + 7)
                data = file.getvalue()
            new.writestr(name, data)
    with pytest.raises(beam_nb.InputError, match="damaged"):
        beam_nb.load("b.nb")


def test_symbols_are_the_tokens_of_a_regular_expression():
    rng = np.random.default_rng(0)
    for alphabet in (list("ab Z_9!,'\t "), list("ab Zé!好吃😀— ")):
        for size in rng.integers(1, 900, 30):
            text = "".join(rng.choice(alphabet, size))
            expected = re.findall(r"[好吃]|[^\W好吃]+|[^\w\s]", text.lower())
            vocabulary = Vocabulary()
            ids = vocabulary.add(TokenList.of([token.encode() for token in expected]))
            count = Tokenizer("symbols", 1, 0, 0).of_text(
                text, vocabulary, False, False, out := np.zeros(900, np.int32)
            )
            assert out[:count].tolist() == ids.tolist()

"""Under cv, texts and vectors score as in a model that was trained without the fold, whichever tokens are cached."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import assert_same_model

import beam_nb


def flags_of(trial):
    flags = ["--alpha", trial["alpha"], "--prior", trial["prior"], "--family", trial["family"]]
    return flags + (["--ngrams", trial["ngrams"], *["--binary"] * trial["binary"]] if "ngrams" in trial else [])


def by_retraining(nb, write, header, lines, *flags):
    scores = []
    for fold in range(3):
        for name, is_tested in (("train", False), ("test", True)):
            write(name, header + "".join(line for n, line in enumerate(lines) if (n % 3 == fold) == is_tested))
        scores.append(nb.json("train", "train", "--test", "test", *flags)["evaluation"])
    return pytest.approx([np.mean([score[name] for score in scores]) for name in ("accuracy", "log_loss")])


def texts():
    rng = np.random.default_rng(0)
    rows = [(rng.integers(3), rng.zipf(1.4, 9) % 300, rng.integers(1, 9) / 4) for _ in range(150)]
    return [
        f"{n % 3},{'abc'[k]},{' '.join(f'w{w + k}' for w in words)},{weight}\n"
        for n, (k, words, weight) in enumerate(rows)
    ]


@pytest.mark.parametrize("more", [["--column", "w=ignore"], ["--weight", "w", "--min-count", "2"]], ids=str)
def test_tuned_texts(nb, write, monkeypatch, more):
    header, lines = "fold,label,text,w\n", texts()
    arguments = "cv", write("a.csv", header + "".join(lines)), "--fold-column", "fold", "--plain", "--tune", *more
    results = []
    for budget in (0, 300_000, 1 << 30):  # room for no token, for some, and for all
        monkeypatch.setattr("beam_nb.passes.cv.token_subsets.MAX_CACHED_BYTES", budget)
        results.append(nb.json(*arguments)["trials"])
    assert results[:2] == [[pytest.approx(trial) for trial in results[2]]] * 2
    for trial in (each for each in results[0] if (each["alpha"], each["family"]) == (0.3, "complement")):
        expected = by_retraining(nb, write, header, lines, "--column", "fold=ignore", *flags_of(trial), *more)
        assert [trial["accuracy"], trial["log_loss"]] == expected


@pytest.mark.parametrize("weight", [["--column", "w=ignore"], ["--weight", "w"]], ids=str)
def test_a_winner_that_adds_the_repeats_is_what_train_gives(nb, write, monkeypatch, weight):
    path = write("a.csv", "fold,label,text,w\n" + "".join(texts()))
    merits = iter([0] * 16 + [1] + [0] * 100)
    monkeypatch.setattr("beam_nb.passes.cv.score_pass.ScoreFolds._merit", lambda *_: next(merits))
    won = nb.json("cv", path, "--fold-column", "fold", "--plain", "--tune", "--model", "won.nb", *weight)["settings"]
    assert (won["ngrams"], won["binary"]) == (2, False)
    nb.ok("train", path, "--column", "fold=ignore", *flags_of(won), "--model", "trained.nb", *weight)
    assert_same_model(beam_nb.load("won.nb"), beam_nb.load("trained.nb"))


@pytest.mark.parametrize(
    "flags",
    [["--family", "multinomial"], ["--family", "complement"], ["--family", "bernoulli"], ["--alpha", "0"]],
    ids=str,
)
def test_vectors(nb, write, monkeypatch, flags):
    """The largest ids are in one fold alone, and so past the range of that fold's model."""
    rng = np.random.default_rng(1)
    lines = [
        f"{k} {' '.join(f'{id}:{rng.integers(1, 7) / 2}' for id in np.unique(rng.zipf(1.3, 8) % 900 + k + 1))}\n"
        for k in rng.integers(3, size=150)
    ]
    monkeypatch.setattr(
        "beam_nb.read.files.scan.assign_folds", lambda _, first, count, k: (first + np.arange(count)) % k
    )
    expected = by_retraining(nb, write, "", lines, *flags)
    for budget in (0, 3000, 1 << 30):
        monkeypatch.setattr("beam_nb.passes.cv.token_subsets.MAX_CACHED_BYTES", budget)
        result = nb.json("cv", write("a.svm", "".join(lines)), "--folds", "3", *flags)
        assert [result["accuracy"], result["log_loss"]] == expected


@pytest.mark.parametrize("flags", [["--plain", "--tune"], ["--column", "text=bernoulli"], []], ids=str)
def test_the_reported_loss_is_that_of_the_written_predictions(nb, write, monkeypatch, flags):
    """Candidates are scored in pieces, and predictions by whole models."""
    monkeypatch.setattr("beam_nb.passes.cv.token_subsets.MAX_CACHED_BYTES", 3000)
    lines = texts()
    path = write("a.csv", "fold,label,text,w\n" + "".join(lines))
    result = nb.json("cv", path, "--fold-column", "fold", "--output", "out.jsonl", "--proba", *flags)
    predictions = map(json.loads, Path("out.jsonl").read_text().splitlines())
    of_true_class = [row["probabilities"][line.split(",")[1]] for row, line in zip(predictions, lines, strict=True)]
    assert result["log_loss"] == pytest.approx(-np.log(of_true_class).mean(), rel=1e-4)

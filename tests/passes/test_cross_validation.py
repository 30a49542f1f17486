"""Cross-validation, tuning, the bins of the plain model, and calibration."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from beam_nb.read.features._deal import assign_folds
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from support import ROOT, assert_same_model, csv_text, families, fit, limit_the_sample
from test_reference_sets import RELABEL, split

import beam_nb
from beam_nb.learn.trees.learner import tree_count
from beam_nb.model.model import Model


def with_folds(write, rows, count):
    path = write("folds.csv", b"")
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([n % count, *row] for n, row in enumerate(rows))
    return path, "--fold-column", "1", "--header", "no"


@pytest.mark.parametrize("flags", [[], ["--plain"], ["--weight", "6"]], ids=str)
def test_each_row_is_scored_by_the_model_of_the_other_folds(nb, write, flags):
    rng = np.random.default_rng(0)
    labels = [*rng.choice(list("ab"), 299), "rare"]
    rows = [
        [
            label,
            rng.lognormal(label == "a"),
            f"k{rng.zipf(2)}",
            " ".join(f"w{n}" for n in rng.zipf(1.5, 5) + (label == "a")),
            rng.integers(1, 9) / 4,
        ]
        for label in labels
    ]
    result = nb.json("cv", *with_folds(write, rows, 3), "--target", "2", *flags, "--model", "all.nb")
    assert beam_nb.load("all.nb").schema.fitted == ("temperature" not in result) == ("--plain" not in flags)
    scores = []
    for fold in range(3):
        for name, is_tested in (("train.csv", False), ("test.csv", True)):
            write(
                name,
                "".join(f"0,{','.join(map(str, row))}\n" for n, row in enumerate(rows) if (n % 3 == fold) == is_tested),
            )
        scores.append(nb.json("train", "train.csv", "--like", "all.nb", "--test", "test.csv")["evaluation"])
    assert result["folds"] == [score["accuracy"] for score in scores]
    assert result["log_loss"] == pytest.approx(np.mean([score["log_loss"] for score in scores]))
    expected = pytest.approx(sum(score["classes"]["rare"]["expected"] for score in scores))
    assert result["classes"]["rare"]["expected"] == expected
    assert [result["classes"]["rare"][name] for name in ("recall", "support")] == [0, 1]


def test_noise_gives_chance(nb, write):
    rng = np.random.default_rng(0)
    result = nb.json(
        "cv", write("a.csv", csv_text(rng.integers(0, 2, 1500), rng.normal(size=(1500, 30)))), "--target", 1
    )
    assert result["accuracy"] == pytest.approx(0.5, abs=0.04)
    assert result["log_loss"] < 0.72


def test_shares_of_a_class_that_one_fold_holds(nb, write):
    path = write("a.csv", "c,label\n" + "u,a\nv,b\n" * 15 + "w,c\n")
    assert nb.json("cv", path, "--prior", "a=1,b=1,c=1", "--folds", "3")["correct"] == 30


def exclusive_or(write):
    """Write rows that only the fitted model can learn, with a text."""
    rng = np.random.default_rng(0)
    lines = [
        f"{'ab'[x ^ y]},{'pq'[x]},{'rs'[y]},Well w{rng.integers(9)} I say w{rng.integers(40)} w{rng.integers(9)}!\n"
        for x, y in rng.integers(0, 2, (400, 2))
    ]
    return write("a.csv", "label,x,y,text\n" + "".join(lines)), "--target", "label", "--column", "text=text"


@pytest.mark.parametrize(("flags", "sampled"), [([], 50_000), (["--tune"], 250)], ids=str)
def test_the_fitted_model_of_all_rows_is_that_of_train(nb, write, monkeypatch, flags, sampled):
    limit_the_sample(monkeypatch, sampled)
    arguments = exclusive_or(write)
    out = nb.ok("cv", *arguments, "--folds", "3", *flags, "--model", "won.nb").out
    assert "Wrote won.nb, trained on all rows." in out
    nb.ok("train", *arguments, "--model", "trained.nb")
    won, trained = beam_nb.load("won.nb"), beam_nb.load("trained.nb")
    assert (won.schema, won.settings, won.history) == (trained.schema, trained.settings, trained.history)
    assert_same_model(won, trained)
    rows = list(csv.DictReader(arguments[0].read_text().splitlines()))
    np.testing.assert_allclose(won.predict_joint(rows), trained.predict_joint(rows), atol=1e-6)


def test_tuning_recommends_trees_but_writes_them_only_if_asked(nb, write):
    cells = np.random.default_rng(0).integers(0, 2, (900, 3))
    noise = np.random.default_rng(1).normal(size=900).round(3)
    lines = [f"{'ab'[x & y ^ z]},{x},{y},{z},{other}\n" for (x, y, z), other in zip(cells, noise, strict=True)]
    arguments = "cv", write("a.csv", "label,p,q,r,other\n" + "".join(lines)), "--folds", 2, "--model", "m.nb"
    result = nb.json(*arguments, "--tune")
    assert (result["recommended"]["boost"], result["settings"]["boost"]) == (True, False)
    assert not tree_count(beam_nb.load("m.nb").fit)
    assert result["log_loss"] == result["trials"][0]["log_loss"] == pytest.approx(nb.json(*arguments)["log_loss"])
    assert nb.json(*arguments, "--tune", "--boost")["log_loss"] == pytest.approx(result["trials"][1]["log_loss"])
    assert tree_count(beam_nb.load("m.nb").fit)


def test_fits_count_towards_the_limit(nb, write, monkeypatch):
    monkeypatch.setattr("beam_nb.limits.MAX_FOLD_MODELS_BYTES", 20_000)
    arguments = "cv", *exclusive_or(write), "--folds", "3"
    nb.ok(*arguments, "--plain")
    assert "Use fewer folds" in nb.error(*arguments)


@pytest.mark.parametrize("count", [2, 7, 150])
def test_folds_are_even_however_the_rows_are_batched(count):
    dealt = assign_folds(3, 0, 1000, count)
    assert np.ptp(np.bincount(dealt)) <= 1
    assert (
        [*assign_folds(3, 0, 333, count), *assign_folds(3, 333, 667, count)]
        == dealt.tolist()
        != assign_folds(4, 0, 1000, count).tolist()
    )


def test_leave_one_out_and_too_many_folds(nb):
    assert len(nb.json("cv", ROOT / "data/mllib.txt", "--folds", "18")["folds"]) == 18
    assert "a row for each" in nb.error("cv", ROOT / "data/mllib.txt", "--folds", "19")


@pytest.mark.parametrize("ngrams", [1, 2])
@pytest.mark.parametrize("name", ["rt-polarity", "subj", "mpqa", "custrev"])
def test_sentence_references(nb, public, write, name, ngrams):
    suffixes, encoding = (("subjective", "objective"), "latin-1") if name == "subj" else (("pos", "neg"), "utf-8")
    texts = {
        suffix: (public / f"sentences/{name}.{suffix}").read_bytes().decode(encoding).removesuffix("\n")
        for suffix in suffixes
    }
    rows = [[suffix, line] for suffix, text in texts.items() for line in text.split("\n")]
    flags = "--target", "2", "--tokens", "whitespace", "--binary", "--ngrams", ngrams, "--prior", "empirical"
    result = nb.json("cv", *with_folds(write, rows, 10), *flags, "--plain")
    expected = {"rt-polarity": (8324, 8394), "subj": (9231, 9303), "mpqa": (9043, 9028), "custrev": (3019, 3011)}
    assert result["correct"] == pytest.approx(expected[name][ngrams - 1], abs=0.0005 * len(rows))


def test_the_winner_is_what_train_gives_with_its_settings(nb, write):
    rng = np.random.default_rng(0)
    orders = {"a": ["up", "down"], "b": ["down", "up"]}  # only pairs tell these apart
    write(
        "a.csv",
        "label,text,n\n"
        + "".join(
            f"{k},w{rng.integers(99)} {' '.join(orders[k])} w{rng.integers(99)},{rng.normal()}\n" for k in "ab" * 60
        ),
    )
    result = nb.json("cv", "a.csv", "--plain", "--tune", "--model", "won.nb")
    assert (result["settings"]["ngrams"], result["accuracy"]) == (2, 1)
    assert result["accuracy"] == max(trial["accuracy"] for trial in result["trials"])
    assert result["trials"][0]["accuracy"] == nb.json("cv", "a.csv", "--plain")["accuracy"] < 0.7
    nb.ok("train", "a.csv", "--plain", "--ngrams", "2", "--model", "trained.nb")
    won, trained = beam_nb.load("won.nb"), beam_nb.load("trained.nb")
    assert (won.schema, won.history) == (trained.schema, trained.history)
    assert_same_model(won, trained)
    out = nb.ok("cv", "a.csv", "--tune", "--alpha", "2", "--ngrams", "1").out
    assert "slightly optimistic" in out
    assert "Compared 24 settings" in out


def test_tuning_mushroom(nb, public):
    result = nb.json("cv", public / "mushroom/agaricus-lepiota.data", "--target", "1", "--plain", "--tune")
    assert result["trials"][0]["accuracy"] < 0.96 < 0.99 <= result["accuracy"]


def test_mdl_cuts_of_iris_are_wekas(nb, public):
    nb.ok("train", public / "arff/iris.arff", "--family", "binned", "--model", "m.nb")
    parts = json.loads(nb.ok("inspect", "m.nb", "--parameters").out)["parts"]
    assert [part["cuts"] for part in parts] == [[5.55, 6.15], [2.95, 3.35], [2.45, 4.75], [0.8, 1.75]]


def test_bins_score_as_categories(write):
    values = np.repeat([1.0, 2.0, 3.0], 40)
    labels = np.where(np.arange(120) % 10 == 0, "c", np.repeat(list("aba"), 40))
    path = write("a.csv", csv_text(labels, values[:, None]))
    binned, categorical = (fit(path, family=family, target="1") for family in ("binned", "categorical"))
    np.testing.assert_allclose(
        binned.predict_joint([[-9], [1.5], [1.51], [9e9], [None]]),
        categorical.predict_joint([[1], [1], [2], [3], [None]]),
    )


def test_auto_keeps_gaussians_where_they_fit(write):
    rng = np.random.default_rng(0)
    shift = rng.integers(0, 2, 5000)
    values = np.column_stack(
        [rng.normal(shift), rng.lognormal(shift, 2), rng.normal(6 * rng.integers(0, 3, 5000) + 2 * shift)]
    )
    assert list(families(fit(write("a.csv", csv_text(shift, values)), target="1", plain=True)).values()) == [
        "gaussian",
        "binned",
        "binned",
    ]


@pytest.mark.parametrize(
    ("name", "separator", "min_accuracy"),
    [("spambase/spambase.data", ",", 0.89), ("wine/winequality-red.csv", ";", 0.56)],
)
def test_auto_beats_the_textbook(nb, public, write, name, separator, min_accuracy):
    rows = list(csv.reader((public / name).read_text().splitlines(), delimiter=separator))[separator == ";" :]
    result = nb.json("cv", *with_folds(write, rows, 5), "--target", "last", "--plain")
    assert result["accuracy"] >= min_accuracy


def test_auto_on_adult(nb, public):
    result = nb.json("train", public / "adult/adult.data", "--test", public / "adult/adult.test", *RELABEL, "--plain")
    assert result["evaluation"]["accuracy"] >= 0.84


@pytest.mark.parametrize("name", ["penguins", "iris", load_wine, load_breast_cancer, load_digits])
def test_auto_is_never_far_behind_gaussian(nb, write, request, name):
    if name == "penguins":
        arguments = ROOT / "data/penguins.csv", "--target", "species"
    elif name == "iris":
        arguments = (request.getfixturevalue("public") / "arff/iris.arff",)
    else:
        arguments = write("a.csv", csv_text(name().target, name().data)), "--target", "1"
    auto, gaussian = (nb.json("cv", *arguments, flag)["accuracy"] for flag in ("--plain", "--family=gaussian"))
    assert auto >= gaussian - 0.03


@pytest.mark.parametrize(
    ("name", "flags", "max_ratio"),
    [
        ("adult/adult.data", [], 0.9),
        ("spambase/spambase.data", [], 0.9),
        ("sms/SMSSpamCollection", [], 1.02),
        ("mushroom/agaricus-lepiota.data", ["--target", "1"], 1.02),
        ("votes/house-votes-84.data", ["--target", "1"], 1.02),
        ("car/car.data", ["--target", "last"], 1.02),
        ("wine/winequality-red.csv", ["--target", "last"], 1.02),
        ("waimai/waimai_10k.csv", [], 1.02),
    ],
)
def test_calibration_lowers_held_out_log_loss(nb, public, write, name, flags, max_ratio):
    train, _, test = split(write, public / name, header=name.endswith(".csv"))
    nb.ok("cv", train, *flags, "--plain", "--model", "warm.nb")
    model = beam_nb.load("warm.nb")
    Model(model, replace(model.settings, temperature=1)).save(Path("plain.nb"))
    warm, plain = (nb.json("evaluate", test, "--model", path) for path in ("warm.nb", "plain.nb"))
    assert warm["confusion"] == plain["confusion"]
    assert warm["log_loss"] <= max_ratio * plain["log_loss"]


def test_folds_with_like(nb, write):
    path = write("a.csv", "c,k,label\n" + "".join(f"{'uv'[n % 2]},{'pqr'[n % 3]},{'ab'[n % 2]}\n" for n in range(30)))
    nb.ok("cv", path, "--fold-column", "k", "--model", "m.nb")
    assert "uses the column 'c'" in nb.error("cv", path, "--like", "m.nb", "--fold-column", "c")
    bare = write("b.csv", "c,label\n" + "u,a\nv,b\n" * 9)
    assert nb.json("cv", bare, "--like", "m.nb", "--folds", "3")["folds"] == [1, 1, 1]
    nb.ok("train", path, "--column", "k=ignore", "--model", "m.nb")
    assert nb.json("cv", path, "--like", "m.nb", "--fold-column", "k")["folds"] == [1, 1, 1]

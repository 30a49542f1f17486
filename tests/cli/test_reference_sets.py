"""Public data as it is, against scikit-learn's results on the same splits."""

import csv
import json

import pytest
from support import families, fit

from beam_nb.options import Options
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.layout import File
from beam_nb.read.files.preview.layouts import preview_file

RELABEL = ["--relabel", "<=50K.=<=50K", "--relabel", ">50K.=>50K"]


def split(write, path, header=False):
    """Every fifth row is for testing."""
    lines = [line + b"\n" for line in path.read_bytes().rstrip().split(b"\n")]
    head, rows = lines[:header], lines[header:]
    train = write("train", b"".join(head + [row for n, row in enumerate(rows) if n % 5]))
    return train, "--test", write("test", b"".join(head + rows[::5]))


@pytest.mark.parametrize(
    ("name", "flags", "correct"),
    [
        ("sms/SMSSpamCollection", [], 1098),
        ("sms/spam.csv", ["--target", "v1"], 1099),
        ("mushroom/agaricus-lepiota.data", ["--target", "1"], 1559),
        ("mushroom/agaricus-lepiota.data", ["--target", "1", "--missing", ""], 1553),
        ("mushroom/agaricus-lepiota.data", ["--target", "1", "--missing", "", "--alpha", "0.01"], 1615),
        ("votes/house-votes-84.data", ["--target", "1"], 74),
        ("votes/house-votes-84.data", ["--target", "1", "--missing", ""], 73),
        ("car/car.data", ["--target", "last"], 292),
        ("waimai/waimai_10k.csv", ["--tokens", "chars", "--ngrams", "2"], 2135),
    ],
)
def test_holdout_rows(nb, public, write, name, flags, correct):
    files = split(write, public / name, header=name.endswith(".csv"))
    assert nb.json("train", *files, "--plain", "--prior", "empirical", *flags)["evaluation"]["correct"] == correct


def test_chinese_with_no_flag(nb, public, write):
    assert (
        nb.json("train", *split(write, public / "waimai/waimai_10k.csv", header=True))["evaluation"]["accuracy"] >= 0.88
    )


def test_adult(nb, public):
    nb.ok("train", public / "adult/adult.data", "--family", "gaussian", "--model", "m.nb")
    error = nb.error("evaluate", public / "adult/adult.test", "--model", "m.nb")
    assert all(word in error for word in ("'<=50K.'", "'<=50K'", "--relabel"))
    found = nb.json("evaluate", public / "adult/adult.test", "--model", "m.nb", *RELABEL)
    assert (found["rows"], round(found["accuracy"], 3)) == (16281, 0.83)


def test_titanic(nb, public):
    out = nb.ok("train", public / "titanic/train.csv", "--target", "Survived", "--model", "m.nb").out
    assert "PassengerId  left out: an id" in out
    assert nb.ok("predict", public / "titanic/train.csv", "--model", "m.nb").out.startswith(
        "PassengerId,label,prediction,probability,p_1\n1,0,"
    )


@pytest.mark.parametrize(
    ("name", "target", "rows"),
    [
        ("sentences/rt-polarity.*", "@suffix", 10662),
        ("sentences/latin1", "@suffix", 10662),
        ("sentences/subj.*", "@suffix", 10000),
        ("sentences/mpqa.*", "@suffix", 10603),
        ("sentences/custrev.*", "@suffix", 3771),
        ("spambase/spambase.data", None, 4601),
        ("wine/winequality-red.csv", "quality", 1599),
        ("spark/sample_naive_bayes_data.txt", None, 12),
        ("arff/iris.arff", None, 150),
        ("arff/labor.arff", None, 57),
        ("arff/vote.arff", None, 435),
        ("arff/weather.nominal.arff", None, 14),
        ("arff/ReutersCorn-test.arff", None, 604),
    ],
)
def test_files_train_as_they_are(public, name, target, rows):
    model = fit(public / name, target=target)
    assert model.rows["used"] == model.rows["read"] == rows
    assert "ignore" not in families(model).values()


def test_arff_and_csv_copies_agree(public):
    arff, plain = fit(public / "arff/vote.arff"), fit(public / "votes/house-votes-84.data", target="1")
    assert arff.to_arrow().drop("column") == plain.to_arrow().drop("column")


def test_csv_spectrum(public):
    paths = sorted((public / "csv-spectrum/csvs").iterdir())
    assert len(paths) == 11
    for path in paths:
        [frame] = preview_file(File(0, str(path), path.stat().st_size), Expected(Options(header=True))).frames
        found = [
            {name: source.text(row, index) for name, source, index in frame.columns()} for row in range(frame.rows)
        ]
        assert found == json.loads((public / f"csv-spectrum/json/{path.stem}.json").read_text())
        assert found == list(csv.DictReader(path.open(newline="")))


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("titanic/train.csv", "Survived"),
        ("telco/Telco-Customer-Churn.csv", "Churn"),
        ("adult/adult.data", "last"),
        ("mushroom/agaricus-lepiota.data", "1"),
        ("votes/house-votes-84.data", "1"),
        ("car/car.data", "last"),
        ("spambase/spambase.data", "last"),
        ("wine/winequality-red.csv", "quality"),
        ("arff/iris.arff", "last"),
        ("arff/labor.arff", "last"),
    ],
)
def test_a_clean_set_raises_no_warning(nb, public, name, target):
    assert nb.json("train", public / name, "--target", target, "--holdout", "0.2", "--model", "m.nb")["warnings"] == []
    [flattered] = nb.json("evaluate", public / name, "--model", "m.nb")["warnings"]
    assert "trained on a file that it is tested on" in flattered["message"]

"""Scores that flatter, model files that are damaged, and rows that would count twice."""

import io
import shutil
import subprocess
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import ROOT, fit

import beam_nb
from beam_nb.errors import InputError
from beam_nb.export.sklearn import to_sklearn
from beam_nb.export.sql import to_sql
from beam_nb.model import file

pytestmark = pytest.mark.usefixtures("nb")
PENGUINS = pd.read_csv(ROOT / "data/penguins.csv")


def saved(table, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    getattr(pd.DataFrame(table), f"to_{path.rpartition('.')[2]}")(path, index=False)
    return path


def messages(result):
    return " ".join(warning["message"] for warning in result["warnings"])


@pytest.mark.parametrize("spellings", [("émile{}", "ÉMILE{}"), ("straße{}", "STRASSE{}"), ("zoe\u0308{}", "ZOË{}")])
def test_groups_are_folded_as_categories_are(nb, spellings):
    labels = np.random.default_rng(0).choice(["a", "b"], 200)
    rows = [(own.format(n), f"c{n}", label) for n, label in enumerate(labels) for own in spellings * 3]
    path = saved(pd.DataFrame(rows, columns=["who", "clue", "y"]), "a.csv")
    assert nb.json("train", path, "--group=who", "--holdout=0.3")["evaluation"]["accuracy"] < 0.65


@pytest.mark.parametrize("path", ["a.csv", "a.parquet"])
def test_a_test_on_the_training_file(nb, path):
    shutil.copy(saved(PENGUINS, path), f"copy-{path}")
    assert "flatter" in messages(nb.json("train", path, "--target=species", "--model=m.nb", "--test", path))
    assert "flatter" in messages(nb.json("evaluate", f"copy-{path}", "--model=m.nb"))
    assert not messages(nb.json("evaluate", saved(PENGUINS[::2], f"other-{path}"), "--model=m.nb"))


LEAKS = {
    "a price of 0": (lambda t, noise: (t.assign(a=np.exp(3 * noise) * (t.a > 0)), t.a > 0), "Column 'a' all but"),
    "a band": (lambda t, _: (t, t.a.abs() < 0.6), "Column 'a' all but"),
    "one of three": (lambda t, _: (t.assign(a=t.a.where(t.index % 3 == 0)), t.index % 3), "just for the class '0'"),
    "exclusive or": (lambda t, _: (t > 0, (t.a > 0) ^ (t.b > 0)), "Together, columns 'a' and 'b'"),
    "both": (lambda t, _: (t > 0, (t.a > 0) & (t.b > 0)), "Together, columns 'a' and 'b'"),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_columns_that_give_the_label_away(nb, kind):
    random, (make, message) = np.random.default_rng(0), LEAKS[kind]
    table, labels = make(pd.DataFrame(random.normal(size=(600, 3)), columns=list("abc")), random.normal(size=600))
    assert message in messages(nb.json("train", saved(table.assign(y=labels), "a.csv"), "--model=m.nb"))


def test_several_thresholds(nb, write):
    rows = write("a.txt", "__label__a one\n__label__b two\n__label__c three\n__label__a __label__c four\n" * 20)
    nb.ok("train", rows, "--model=m.nb", "--threshold=a=0", "--threshold=b=0")
    model = beam_nb.load("m.nb")
    assert sorted(model.predict_one("three")) == ["a", "b", "c"]
    assert model.deciding(threshold={"a": 1, "b": 1}).predict(["one", "three"]) == [[], ["c"]]
    assert model.deciding(cost={"c": 1e-9}, threshold={"a": 1, "b": 1}).predict(["three"]) == [["c"]]
    flags = "--target=species", "--model=m.nb", "--threshold=Adelie=0.1", "--threshold=Gentoo=0.1"
    assert "give one threshold" in nb.error("train", ROOT / "data/penguins.csv", *flags)


@pytest.mark.parametrize(
    ("trained", "scored"),
    [
        (["0.2", "0.7", "10", "2.5"], [Decimal("0.2000"), Decimal("0.7000"), Decimal("10.0000"), Decimal("3.0000")]),
        (["0.20", "007", "1.1", "1.10"], ["0.2", "7.00", "1.1", "1.10"]),
        (["İstanbul", "Istanbul", "ısparta", "Ankara"], ["İSTANBUL", "istanbul", "ISPARTA", "İstanbul"]),
    ],
)
@pytest.mark.parametrize("plain", [False, True])
def test_exports_match_categories_as_predict_does(trained, scored, plain):
    rows = [(value, "ab"[row > 5 * place]) for place, value in enumerate(trained) for row in range(20)]
    model = fit(saved(pd.DataFrame(rows, columns=["c", "y"]), "a.csv"), columns={"c": "categorical"}, plain=plain)
    table = pa.table({"c": scored, "n": range(4)})
    expected = model.predict_proba(table)
    in_sql = duckdb.sql(to_sql(model.additive, "table", "duckdb", ["a", "b"])).df().sort_values("n")
    np.testing.assert_allclose(in_sql[["a", "b"]], expected, atol=1e-7)
    np.testing.assert_allclose(to_sklearn(model.additive).predict_proba(table.to_pandas()), expected, atol=1e-7)


def is_refused_or_unchanged(data, expected):
    try:
        model = file.read(io.BytesIO(data), "m.nb")
    except InputError:
        return True
    return (model.predict_proba(["win cash now please"]) == expected).all()


def test_no_damage_to_the_directory_changes_a_score(write):
    model = fit(write("a.txt", "__label__a win cash now\n__label__b see you now\n" * 5))
    data, expected = file.to_bytes(model), model.predict_proba(["win cash now please"])
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members, start = {name: archive.read(name) for name in archive.namelist()}, archive.start_dir
    for place in range(start, len(data)):  # one bit of each byte, to be quick
        flipped = bytes([data[place] ^ 1 << place % 8])
        assert is_refused_or_unchanged(data[:place] + flipped + data[place + 1 :], expected), place
    for removed in members:
        with zipfile.ZipFile(rest := io.BytesIO(), "w") as archive:
            for name in members.keys() - {removed}:
                archive.writestr(name, members[name])
        with pytest.raises(InputError, match="damaged"):
            file.read(rest, "m.nb")


@pytest.mark.parametrize("command", ["update", "forget"])
def test_the_draft_of_a_killed_process_is_removed(nb, command):
    nb.ok("train", saved(PENGUINS, "a.csv"), "--target=species", "--model=m.nb")
    program = (
        "from beam_nb.read import storage\n"
        "with storage.replacing('m.nb') as f: f.write(b'x'); f.flush(); print(); input()"
    )
    with subprocess.Popen([sys.executable, "-uc", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        nb.ok("update", "a.csv", "--model=m.nb")
        assert len(list(Path().glob(".*.tmp"))) == 1
        writer.kill()
    nb.ok(command, saved(PENGUINS[:9], "b.csv"), "--model=m.nb")
    assert not list(Path().glob(".*.tmp"))


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("folder", "parts", "message"),
    [
        ("lake", [PENGUINS[::2], PENGUINS[1::2]], "exactly as many rows"),
        ("lake/day=1", [PENGUINS[5:]], "written anew"),
        ("lake", [PENGUINS[::2], PENGUINS[1::2], PENGUINS[:20]], None),
        ("lake", [PENGUINS[::-1]], None),
    ],
)
def test_a_folder_that_was_rewritten(nb, form, folder, parts, message):
    saved(PENGUINS, f"{folder}/old.{form}")
    nb.ok("train", "lake", "--target=species", "--model=m.nb")
    Path(f"{folder}/old.{form}").unlink()
    for number, part in enumerate(parts):
        saved(part, f"{folder}/new-{number}.{form}")
    if message:
        assert message in nb.error("update", "lake", "--model=m.nb")
    else:
        assert "they count twice" in messages(nb.json("update", "lake", "--model=m.nb"))


@pytest.mark.parametrize("name", ["lake/{}.csv", "lake/day={}/hour=0/rows.csv"])
def test_a_folder_that_keeps_the_last_days(nb, name):
    for day in range(6):
        saved(PENGUINS[day::6][: 50 - day], name.format(day))
        Path(name.format(day - 3)).unlink(missing_ok=True)
        command = ["train", "--target=species", "--column=sex=ignore"] if day == 2 else ["update"]
        if day >= 2:
            assert "twice" not in messages(summary := nb.json(*command, "lake", "--model=m.nb"))
    assert summary["rows"]["used"] == 285


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_what_an_update_cannot_add(nb, form):
    first = saved(PENGUINS[::2].assign(k=np.nan), f"a.{form}")
    nb.ok("train", first, "--target=species", "--holdout=0.25", "--model=m.nb")
    assert "held 43 rows out" in messages(nb.json("update", first, "--model=m.nb"))
    later = saved(PENGUINS[1::2].assign(k="b"), f"b.{form}")
    assert "Only retraining will use it" in messages(nb.json("update", later, "--model=m.nb"))


@pytest.mark.parametrize(
    ("cell", "told"),
    [
        (lambda n: 0 if n % 3 == 0 else 5 + n % 7, "is 0 just for the class 'a'"),
        (lambda n: f"left over the price of item {n}" if n % 3 == 0 else "", "is filled just for the class 'a'"),
        (lambda n: f"{'€' if n == 5 else '$'}{n % 40}.50", "mixes the currencies $ and €"),
    ],
)
def test_a_column_that_marks_one_class_or_mixes_currencies_is_warned_of(nb, write, cell, told):
    lines = [f"{cell(n)},{n % 11},{'abc'[n % 3]}\n" for n in range(300)]
    assert told in " ".join(
        nb.ok("train", write("a.csv", "x,z,label\n" + "".join(lines)), "--model", "m.nb").err.split()
    )


@pytest.mark.parametrize("name", ["response_time_ns", "elapsed_time"])
def test_a_length_of_time_is_no_date(write, name):
    lines = [f"{1_000_000_000 + 3_000_017 * n},{'ab'[n > 100]}\n" for n in range(200)]
    assert fit(write("a.csv", f"{name},label\n" + "".join(lines))).schema.columns[0].kind == "number"


@pytest.mark.parametrize("form", ["{month:02}.{year}", "{day:02}{month:02}20{year}1030", "20{year}.{week}"])
def test_time_refuses_dates_that_are_out_of_order_as_numbers(nb, write, form):
    times = [form.format(year=22 + n // 100, month=1 + n % 12, day=1 + n % 28, week=1 + n % 52) for n in range(300)]
    path = write("a.csv", "when,x,label\n" + "".join(f"{time},{n % 5},{n % 2}\n" for n, time in enumerate(times)))
    assert "out of order" in nb.error("train", path, "--time", "when", "--holdout", 0.25)


def test_a_small_number_matches_its_category_in_any_notation(write):
    model = fit(write("a.csv", "dose,label\n" + "0.1,a\n1e-05,b\n" * 20), columns=(("dose", "categorical"),))
    assert model.predict([{"dose": "0.00001"}, {"dose": 0.1}]) == ["b", "a"]

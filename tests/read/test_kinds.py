"""Columns, rows and labels that look like something else, each in two forms or more."""

import io
import json
import lzma
import tarfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import dump_svmlight_file, load_breast_cancer, make_multilabel_classification
from sklearn.preprocessing import minmax_scale
from support import ROOT, assert_same_counts, fit

import beam_nb
from beam_nb.errors import InputError, InputWarning
from beam_nb.estimator import NaiveBayesClassifier
from beam_nb.options import Options
from beam_nb.read.detect.rows import schema_of_rows
from beam_nb.read.files.preview.survey import survey

pytestmark = [pytest.mark.usefixtures("nb"), pytest.mark.filterwarnings("error::beam_nb.errors.InputWarning")]
PENGUINS = ROOT / "data/penguins.csv"
FORMS = ("csv", "jsonl", "parquet")


@pytest.fixture
def random():
    return np.random.default_rng(0)


def saved(table, form, name="rows"):
    table, path = pd.DataFrame(table), f"{name}.{form}"
    if form == "jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        getattr(table, f"to_{form}")(path, index=False)
    return path


def kinds(path, **options):
    return {column.name: column.kind for column in survey([str(path)], Options(**options), "train").schema.columns}


def accuracy(model, table):
    return np.mean(np.array(model.predict(table)) == table["y"])


@pytest.mark.parametrize("form", FORMS)
def test_names_that_differ_in_case_are_two_columns(nb, random, form):
    table = pd.DataFrame({"t": random.normal(size=300), "T": random.normal(size=300)})
    table["y"] = np.where(table["T"] + random.normal(size=300) / 2 > 0, "hot", "cold")
    nb.ok("train", saved(table, form), "--model=m.nb")
    swapped = nb.lines("predict", saved(table[["T", "t"]], form, "swapped"), "--model=m.nb", "--keep=all")
    np.testing.assert_allclose([[float(row["t"]), float(row["T"])] for row in swapped], table[["t", "T"]], atol=1e-9)
    model = beam_nb.load("m.nb")
    assert [row["prediction"] for row in swapped] == model.predict(table) == model.predict(table.to_dict("records"))
    assert accuracy(model, table) > 0.8
    only_one = fit(saved(table[["T", "y"]], form, "one"))
    assert only_one.predict(table[["T", "t"]].to_dict("records")) == only_one.predict(table[["T"]])
    assert [c.name for c in schema_of_rows(table.to_dict("records"), Options(), 1).columns] == ["t", "T", "y"]


def test_a_name_twice_is_refused_where_a_column_would_be_lost(nb, write):
    twice = pa.table([[1, 2], [3, 4], ["a", "b"]], ["x", "x", "y"])
    pq.write_table(twice, "twice.parquet")
    assert "two columns are called 'x'" in nb.error("train", "twice.parquet", "--model=m.nb")
    lines = write("twice.jsonl", '{"x": 1, "y": "a"} / {"x": 1, "x": 2, "y": "b"}')
    assert "line 2: the key 'x' comes twice" in nb.error("train", lines, "--model=m.nb")
    with pytest.raises(InputError, match="two columns are called 'x'"):
        fit(write("one.csv", "x,y / 1,a / 2,b")).predict(twice.to_pandas())
    assert list(kinds(write("twice.csv", "x,x,y / 1,2,a / 2,1,b"))) == ["x", "c2", "y"]


@pytest.mark.parametrize("form", FORMS)
def test_versions_are_categories_and_ratings_are_numbers(random, form):
    versions = random.choice(["1.1", "1.10", "1.2", "1.20", "1.3"], 300)
    ratings = [
        f"{value:.{digits}f}" for value, digits in zip(random.integers(2, 10, 300) / 2, [1, 2] * 150, strict=True)
    ]
    table = {"version": versions, "rating": ratings, "y": np.where(np.char.endswith(versions, "0"), "crash", "fine")}
    assert kinds(saved(table, form)) == {"version": "category", "rating": "number", "y": "target"}


@pytest.mark.parametrize(("form", "is_sorted"), [("csv", False), ("csv", True), ("parquet", False)])
def test_an_id_is_a_feature_if_its_values_have_many_rows(random, form, is_sorted):
    def path(values):
        ids = 10_000 + random.integers(values, size=200_000)
        ids = np.sort(ids) if is_sorted else ids
        return saved({"merchant_id": ids, "x": random.random(len(ids)), "y": ids % 2}, form)

    assert kinds(path(300))["merchant_id"] == "category"
    assert kinds(path(10_000))["merchant_id"] == "id"
    with pytest.warns(InputWarning, match="--column merchant_id=categorical.* --group merchant_id"):
        assert kinds(path(2000))["merchant_id"] == "id"


@pytest.mark.parametrize("shape", ["{}", "https://example.org/{}/17", "{}_3.pdf"])
def test_names_that_are_all_new_are_read_by_their_characters(random, shape):
    def word():
        return "".join(random.choice(list("bdklmnprst")) + random.choice(list("aeiou")) for _ in range(3))

    labels = random.choice(["north", "south"], 500)
    table = pd.DataFrame({"name": [shape.format(word() + ("berg" if y == "north" else "ucci")) for y in labels]})
    table = table.assign(key=[word() + word() for _ in labels], mail=[f"{word()}@{y}.org" for y in labels], y=labels)
    model = fit(saved(table[:400].assign(x=random.random(400)), "csv"))
    assert [column.kind for column in model.schema.columns[:3]] == ["text", "id", "id"]
    warnings.filterwarnings("ignore", "Column 'x' .* Is it stuck")  # The names alone must decide.
    assert accuracy(model, table[400:].assign(x=0.5)) > 0.95
    assert (
        NaiveBayesClassifier().fit(table[["name"]][:400], labels[:400]).score(table[["name"]][400:], labels[400:])
        > 0.95
    )


@pytest.mark.parametrize(("usual", "odd"), [("{} kmpl", "{} km/kg"), ("USD {}", "JPY {}"), ("{}kg", "about {}")])
def test_a_few_cells_in_another_unit_are_bad_rows(nb, random, usual, odd):
    cells = [
        (odd if row % 100 == 50 else usual).format(round(x, 2)) for row, x in enumerate(random.uniform(9, 30, 300))
    ]
    path = saved({"amount": cells, "y": ["a", "b"] * 150}, "csv")
    assert "line 52: column amount" in nb.error("train", path, "--model=m.nb")
    summary = nb.json("train", path, "--model=m.nb", "--rejects=bad.csv")
    assert (summary["columns"][0]["kind"], summary["rows"]["rejected"]) == ("number", 3)


@pytest.mark.parametrize(("name", "odd"), [("place", "58302-6308"), ("postal_code", "K1A 0B1")])
def test_longer_codes_among_numbers(random, name, odd):
    codes = [odd, *map(str, random.choice(random.integers(10_000, 99_999, 40), 199))]
    assert kinds(saved({name: codes, "y": ["a", "b"] * 100}, "csv"))[name] == "category"


@pytest.mark.parametrize("units", [",-,-,", "[-],[-],,[-]", "—,—,—,—"])
def test_dashes_for_units(write, units):
    rows = "".join(f"{n},{n % 2},{n / 7},{'blue' if n % 3 else 'red'}\n" for n in range(40))
    assert fit(write("a.csv", f"id,y,weight,colour\n{units}\n{rows}")).labels == ["0", "1"]
    assert fit(write("b.csv", "x,y / -,- / 1,+ / -,- / 2,+ / 3,-")).class_counts == {"+": 2, "-": 3}


@pytest.mark.parametrize(("labels", "warns"), [("F M NA", True), ("yes no null", True), ("EU APAC NA", False)])
def test_a_label_that_may_be_a_gap(nb, labels, warns):
    path = saved({"x": [1.5, None, 3, 4] * 9, "y": labels.split() * 12}, "csv")
    summary = nb.json("train", path, "--model=m.nb")
    assert len(summary["classes"]) == 3
    assert ["kept as a class" in warning["message"] for warning in summary["warnings"]] == [True] * warns
    assert not nb.json("train", path, "--model=m.nb", "--missing=")["warnings"]


@pytest.mark.parametrize("form", FORMS)
def test_a_target_that_is_an_amount(nb, random, form):
    table = pd.DataFrame({"x": random.integers(5, size=60), "target": random.random(60).round(5)})
    assert "--column target=categorical" in nb.error("train", saved(table, form), "--model=m.nb")
    assert len(nb.json("train", saved(table, form), "--model=m.nb", "--column=target=categorical")["classes"]) == 60
    with pytest.raises(InputError, match="is an amount"):
        schema_of_rows(table.to_dict("records"), Options(target="target", columns={"x": "auto"}), 1)


@pytest.mark.parametrize(
    ("between", "line"),
    [("", "{0} {1}"), (",", "{0} {1}"), (";", "{0} {1}"), (" , ", "{0} {1}"), (" ", "{1}\t{0}"), (",", "{1} {0}")],
)
def test_ways_to_write_fasttext_labels(write, between, line):
    rows = [(["slow_speed"], "lag"), (["slow_speed", "billing"], "lag, charge"), (["login", "billing"], "reset it")] * 9

    def model(between, line):
        lines = (line.format(between.join(f"__label__{own}" for own in labels), text) for labels, text in rows)
        return fit(write("rows.txt", "\n".join(lines)))

    assert_same_counts(model(between, line), model(" ", "{0} {1}"))


@pytest.mark.parametrize("allow_unlabeled", [False, True])
def test_libsvm_with_several_labels(allow_unlabeled):
    rows, labels = make_multilabel_classification(200, n_classes=3, allow_unlabeled=allow_unlabeled, random_state=0)
    dump_svmlight_file(rows, labels, "rows.svm", multilabel=True)
    model = fit("rows.svm")
    assert (model.row_count, list(model.class_counts.values())) == (200, labels.sum(axis=0).tolist())


def test_libsvm_with_negative_values(nb):
    rows, labels = load_breast_cancer(return_X_y=True)
    dump_svmlight_file(rows := minmax_scale(rows, (-1, 1)), labels, "scaled.svm", zero_based=False)
    assert nb.json("train", "scaled.svm", "--holdout=0.3")["evaluation"]["accuracy"] > 0.93
    records = [{"v": dict(enumerate(row, 1)), "y": label} for row, label in zip(rows.tolist(), labels, strict=True)]
    assert schema_of_rows(records, Options(), 1).columns[0].width == 31


@pytest.mark.parametrize("form", FORMS)
def test_an_empty_list_has_none_of_the_labels(nb, random, form):
    table = pd.DataFrame({"x": random.random(1000), "y": [["a"], ["b"], None, *[[]] * 17] * 50})
    summary = nb.json("train", saved(table, form), "--model=m.nb")
    assert (summary["rows"]["used"], summary["rows"]["unlabelled"]) == (950, 50)
    model = beam_nb.load("m.nb")
    np.testing.assert_allclose(model.predict_proba(table).mean(axis=0), 50 / 950, atol=0.01)
    assert model.predict_one({"x": 0.5}) == []
    assert model.update([{"x": 0.1, "y": []}, {"x": 0.2, "y": None}]).row_count == 951
    assert nb.json("evaluate", saved(table[3:20], form, "none"), "--model=m.nb")["accuracy"] == 1


def test_quotes_as_phones_type_them(write):
    straight = "y\ttext\n" + 'a\tI don\'t think "so" today\nb\twe do think it is so\n' * 5
    curly = straight.replace("'", "’").replace('"so"', "“so”")
    assert_same_counts(model := fit(write("a.tsv", straight)), fit(write("b.tsv", curly)))
    np.testing.assert_array_equal(*model.predict_proba(["don’t „so“", 'don\'t "so"']))


def test_archives_are_read_as_folders(nb):
    table = pd.read_csv(PENGUINS)
    Path("rows.csv.xz").write_bytes(lzma.compress(PENGUINS.read_bytes()))
    table.to_csv("rows.csv.zip", index=False)
    with zipfile.ZipFile("several.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("all/a.csv", table[:100].to_csv(index=False))
        archive.writestr("all/b.csv", table[100:200].iloc[:, ::-1].to_csv(index=False, sep=";"))
        archive.writestr("all/c.parquet", table[200:].to_parquet(index=False))
        archive.writestr("__MACOSX/all/._a.csv", b"\0\5\26\7")
    for path in ("rows.csv.xz", "rows.csv.zip", "several.zip"):
        assert_same_counts(fit(path, target="species"), fit(PENGUINS, target="species"))
    nb.ok("train", "several.zip", "--target=species", "--model=m.nb")
    assert not nb.json("update", "several.zip", "--model=m.nb")["changed"]
    with zipfile.ZipFile("mail.zip", "w") as archive:
        for name in ("README", "ham/1", "ham/2", "spam/1"):
            archive.writestr(name, f"the text of {name}")
    assert fit("mail.zip", target="@folder").class_counts == {"ham": 2, "spam": 1}


@pytest.mark.parametrize("name", ["rows.csv.xz", "rows.csv.zip"])
@pytest.mark.parametrize("harm", [lambda data: data[:-200], lambda data: data[:900] + b"\1\2\3" + data[903:]])
def test_damaged_archives_are_refused(nb, name, harm):
    pd.read_csv(PENGUINS).to_csv(name, index=False)
    Path(name).write_bytes(harm(Path(name).read_bytes()))
    assert "cut off or damaged" in nb.error("train", name, "--target=species", "--model=m.nb")


def test_a_tar_archive_is_refused_as_what_it_is(nb):
    with tarfile.open("rows.tar.gz", "w:gz") as archive:
        archive.add(PENGUINS, "penguins.csv")
    assert "a tar archive" in nb.error("train", "rows.tar.gz", "--target=species", "--model=m.nb")


@pytest.mark.parametrize("form", FORMS)
def test_a_folders_column_that_a_scored_file_lacks(nb, form, monkeypatch):
    table = pd.DataFrame({"x": [1, 2, 3, 4] * 10, "y": ["a", "a", "b", "b"] * 10})
    for shop, rows in (("north", table), ("south", table[:30])):
        Path(f"lake/shop={shop}").mkdir(parents=True)
        part = saved(rows, form, f"lake/shop={shop}/rows")
    nb.ok("train", "lake", "--model=m.nb")
    assert "No folder gives 'shop'" in nb.ok("predict", saved(table, form), "--model=m.nb").err
    assert nb.lines("predict", part, "--model=m.nb") == nb.lines("predict", "lake", "--model=m.nb")[40:]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b'{"x": 4}\n')))
    assert nb.lines("predict", "-", "--model=m.nb")[0]["prediction"] == "b"


def test_the_summary_names_every_column(nb, random):
    names = [f"measure {number}" for number in range(60)]
    table = pd.DataFrame(random.random((50, 60)), columns=names).assign(
        area_code=[1, 2, 3, 4, 5] * 10, y=["a", "b"] * 25
    )
    result = nb.ok("train", saved(table, "csv"), "--model=m.nb")
    assert all(f"{name}," in result.out for name in names)
    assert "--column area_code=categorical" in result.err


@pytest.mark.parametrize("flags", [[], ["--rejects=bad.csv"]])
@pytest.mark.parametrize("first", [b'{"x": 1}', b'{"x": '])
def test_each_line_of_stdin_gets_a_reply(nb, write, monkeypatch, flags, first):
    nb.ok("train", write("a.csv", "x,y / 1,a / 2,a / 8,b / 9,b"), "--model=m.nb")
    monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BytesIO(first + b'\n{"x": 9}\nnot JSON\n{"x": "?!"}\n{"x": 1}\n'))
    )
    result = nb("predict", "-", "--model=m.nb", "--json", *flags)
    replies = [json.loads(line) for line in result.out.splitlines()]
    assert ["error" in reply for reply in replies] == [not first.endswith(b"}"), False, True, True, False]
    assert (replies[1]["prediction"], replies[4]["prediction"], result.status) == ("b", "a", 0 if flags else 2)

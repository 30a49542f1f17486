"""Cells that could be taken for something else: numbers, gaps, booleans, codes and ids."""

import gzip
import json
import random
import warnings

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import assert_same_model, fit

import beam_nb
from beam_nb.errors import InputWarning
from beam_nb.options import Options
from beam_nb.read.features.encoder import Encoder
from beam_nb.read.files.preview.lines import PREVIEW_BYTES
from beam_nb.read.files.preview.survey import survey
from beam_nb.read.records import frames_of

pytestmark = pytest.mark.filterwarnings("error::beam_nb.errors.InputWarning")
DECIMALS = [f"{n * 7 % 40 + 30}.5" for n in range(40)]


@pytest.fixture
def column(write):
    """Writes a table of these cells, a constant and a label."""

    def column(cells, name="v", separator=";"):
        rows = [(name, "other", "label"), *((cell, "p", "ab"[n % 2]) for n, cell in enumerate(cells))]
        return write("column.csv", "".join(separator.join(map(str, row)) + "\n" for row in rows))

    return column


def kind_of(path, **options):
    return survey([str(path)], Options(**options), "train").schema.columns[0].kind


def count_and_sum(model):
    rows = [row for row in model.to_arrow().to_pylist() if row["column"] == "v"]
    assert model.schema.columns[0].kind == "number"
    return sum(row["count"] for row in rows), pytest.approx(sum(row["sum"] for row in rows))


def read(model, text):
    [frame] = frames_of([{"v": text}], model.schema)
    return Encoder(model.schema, "predict").encode(frame).numbers.table()[0, 0]


@pytest.mark.parametrize(
    ("cell", "value"), [("<35", 34.65), ("> 90", 90.9), ("≤35", 35), (">=0.5", 0.5), ("<-10", -10.1), ("＜３５", 34.65)]
)
@pytest.mark.parametrize("times", [1, 60])
def test_limits_are_numbers(column, cell, value, times):
    model = fit(column(DECIMALS + [cell] * times), encoding="utf-8")
    assert count_and_sum(model) == (40 + times, sum(map(float, DECIMALS)) + times * value)


@pytest.mark.parametrize("word", ["unknown", "not measured", "n.d.", "不明"])
@pytest.mark.parametrize("times", [1, 90])
def test_a_word_among_measurements_is_a_gap(column, word, times):
    path = column([cell.replace(".", ",") for cell in DECIMALS] + [word] * times)
    with pytest.warns(InputWarning, match=f"'v' has '{word}'.*--missing"):
        model = fit(path)
    assert count_and_sum(model) == (40, sum(map(float, DECIMALS)))
    assert_same_model(model, fit(path, missing=(word,)))
    with pytest.raises(beam_nb.InputError, match="'other word' is not a number"):
        model.predict([{"v": "other word"}])


@pytest.mark.parametrize(
    "cells",
    [
        ["2", "3", "4", "5more"],
        ["2", "4", "more"],
        ["1", "2", "3", ">3"],
        ["<18", "18-25", "26-65", ">65"],
        ["<=50K", ">50K"],
        ["7.5", "8", "S", "M", "L", "XL"],
        ["1", "-"],
        [f"A{n}" for n in range(11, 25)],
        ["Q1", "Q2", "Q3", "Q4"],
        ["Day 1", "Day 2"],
        ["v1.2", "v1.10"],
        ["USD 1.5", "EUR 2.5"],
    ],
)
def test_codes_stay_categories(column, cells):
    assert kind_of(column(cells * 5)) == "category"


@pytest.mark.parametrize(
    ("cells", "total"),
    [
        (["R$ 10.50", "R$ 12.25", "-R$ 2.00"], 20.75),
        (["R$ 10,50", "R$ 1.200,25", "R$ -2,00"], 1208.75),
        (["US$10", "US$12", "US$7"], 29),
        (["CHF 10", "CHF 1'200", "CHF 7"], 1217),
        (["10,5 zł", "2,25 zł", "7 zł"], 19.75),
        (["1.5kg", "2.25kg", "<1kg"], 4.74),
        (["pH 7.5", "pH 6.5", "pH 7"], 21),
        (["１２．５", "－３", "１，２００．５"], 1210),
        (["１００円", "２５０円", "50円"], 400),
    ],
)
def test_written_numbers(column, cells, total):
    assert count_and_sum(fit(column(cells))) == (3, total)


@pytest.mark.parametrize("marker", ["\\N", "None", "<NA>", "-", "."])
def test_markers_are_missing_among_numbers_only(write, marker):
    model = fit(write("a.csv", f"v,k,label / 1.5,p,a / {marker},{marker},b / 2,q,b / 4,p,a"))
    assert count_and_sum(model) == (3, 7.5)
    assert sorted(model.plain().terms[1].tokens.names()) == sorted([marker, "p", "q"])


@pytest.mark.parametrize(
    ("trained", "scored"),
    [
        ("v;label / 8,52;a / 7,1;a / 3,5;b / 2,75;b", "v\tlabel / 7,630\ta / 3,100\tb"),
        ("v;label / 8,52;a / 7,1;a / 3,5;b / 2,75;b", 'v,label / "7,630",a / "3,100",b'),
        ("v;label / 8,52;a / 7,1;a / 3,5;b / 2,75;b", "v,label / 7.630,a / 3.100,b"),
        ("v\tlabel / 8,520.5\ta / 7,100\ta / 3,500\tb / 2,750\tb", "v;label / 7,630;a / 3,100;b"),
        ("v;label / 8.520,5;a / 7.100;a / 3.500;b / 2.750;b", "v,label / 7.630,a / 3.100,b"),
    ],
)
def test_an_ambiguous_file_is_read_as_the_model_was(write, trained, scored):
    model = fit(write("a.csv", trained))
    scale = 1000 if model.schema.thousands else 1
    assert count_and_sum(fit(write("b.csv", scored), like=model)) == (2, 10.73 * scale)


def test_a_thousands_separator_that_the_model_never_met_is_a_warning(write):
    model = fit(write("a.csv", "v,label / 8.52,a / 3.5,b"))
    with pytest.warns(InputWarning, match="'v' has '7,630'.*--decimal"):
        assert count_and_sum(fit(write("b.csv", "v;label / 7,630;a / 3,100;b"), like=model)) == (2, 10730)


@pytest.mark.parametrize(("usual", "late", "mark"), [("45", "4,512", "."), ("4,5", "4.512", ",")])
def test_a_thousands_separator_after_the_preview_is_a_bad_row(write, monkeypatch, usual, late, mark):
    monkeypatch.setattr("beam_nb.read.files.preview.lines._MAX_UNPACKED_BUDGETS", 1)
    row = f"{usual};{'p' * 1000};a\n"
    rows = PREVIEW_BYTES // len(row) + 100
    path = write("a.csv.gz", gzip.compress(f"v;other;label\n{row * rows}{late};p;b\n".encode(), 1))
    with pytest.raises(beam_nb.InputError, match=f"'{late}' reads either way.*--decimal"):
        fit(path)
    assert read(fit(path, decimal=mark), late) == 4512


@pytest.mark.parametrize(
    "text",
    [
        'pos,y / "[40.7, -73.9]",a / "[41.7, -72.9]",a / "[34.0, -118.2]",b / "[35.0, -117.2]",b',
        "a,40.7 -73.9 / a,41.7 -72.9 / b,34 -118.2 / b,35 -117.2",
    ],
)
def test_lists_with_negative_values_are_no_counts(write, text):
    assert fit(write("a.csv", text)).predict([[41, -73], [34.5, -118]]) == ["a", "b"]


def test_full_width_categories(write):
    model = fit(write("a.csv", "k,label / Ａ１,a / A1,a / B2,b / B2,b / B2,b"))
    assert len(model.plain().terms[0].tokens.names()) == 2
    assert model.predict([{"k": "ａ１"}, {"k": "a1"}]) == ["a", "a"]


@pytest.mark.parametrize(
    ("text", "missing", "classes"),
    [
        ("v,label / 1.5,F / NA,M / 2,NA / 3,F", None, ["F", "M"]),
        ("v,label / 1.5,F / None,M / 2,None / 3,F", None, ["F", "M"]),
        ("v,label / 1.5,F / 7,M / 2,NA / 3,F", ("NA",), ["F", "M"]),
        ("v,label / 1.5,0 / 7,1 / 2,NA / 3,0", None, ["0", "1"]),
        ('{"v": 1.5, "label": "a"} / {"v": 2, "label": NaN} / {"v": 3, "label": "b"}', None, ["a", "b"]),
        ("v,label / 1.5,EU / 7,NA / 2,None / ,EU", None, ["EU", "NA", "None"]),
        ("v,label / 1.5,+ / -,- / 2,- / 3,+", None, ["+", "-"]),
        ("v,label / 1.5,0 / 0,1 / 2,1 / 3,0", ("0",), ["0", "1"]),
    ],
)
def test_labels_that_are_gaps(write, text, missing, classes):
    assert fit(write("a.txt", text), missing=missing).labels == classes


@pytest.mark.parametrize("others", [["EU", "APAC"], ["Europe", "Asia"]])
def test_na_that_may_be_a_region(write, others):
    rows = [f"{[*others, 'NA'][n % 3]},{cell},{'ab'[n % 2]}" for n, cell in enumerate([*DECIMALS, "NA"])]
    path = write("a.csv", " / ".join(["region,v,label", *rows]))
    with pytest.warns(InputWarning, match="'region' has 'NA'.*--missing ''"):
        fit(path)
    with pytest.warns(InputWarning, match="'v' has 'NA'"):
        assert "NA" in fit(path, missing=("",)).plain().terms[-1].tokens.names()


@pytest.mark.parametrize("trained", ["Yes No", "Y N", "TRUE FALSE", "t f", "1 0"])
def test_booleans_match_however_they_are_written(write, trained):
    yes, no = trained.split()
    model = fit(write("a.csv", f"v,label / {yes},a / {yes},a / {no},b / {no},b / {no},b"))
    expected = model.predict_proba([{"v": yes}, {"v": no}]).tolist()
    assert expected[0][0] > 0.5 > expected[1][0]
    for pair in ([True, False], ["yes", "no"], ["Y", "N"], ["True", "False"], ["t", "f"], [1, 0], [1.0, 0.0]):
        assert model.predict_proba(pa.table({"v": pair})).tolist() == expected


def test_added_booleans_count_with_yes_and_no(write):
    model = fit(write("a.csv", "v,label / Yes,a / Yes,a / true,a / No,b / No,b / false,b"))
    assert sorted(model.plain().terms[0].tokens.names()) == ["No", "Yes"]


@pytest.mark.parametrize(
    ("known", "value", "same_as"),
    [
        (["02134", "94107"], 2134, "02134"),
        (["02134", "94107"], "2134.0", "02134"),
        (["2134", "K1A"], "02134", "2134"),
        (["02134", "002134"], "2134", None),
        (["F", "M"], False, None),
        (["0", "1", "2", "more"], True, None),
        (["yes", "y", "no"], True, None),
    ],
)
def test_a_retyped_value_matches_only_where_one_fits(write, known, value, same_as):
    warnings.filterwarnings("ignore", ".*the model never saw")  # the module's mark would override a mark here
    rows = [f"{cell},c{n}" for n, cell in enumerate(known)]
    model = fit(write("a.csv", " / ".join(["v,label", *rows * 3])))
    assert model.predict_proba([{"v": value}]).tolist() == model.predict_proba([{"v": same_as}]).tolist()


def test_a_boolean_is_no_measurement(column):
    with pytest.raises(beam_nb.InputError, match="'yes' is not a number"):
        fit(column(DECIMALS)).predict([{"v": "yes"}])


@pytest.mark.parametrize(("no", "yes"), [("False", "True"), ("FALSE", "TRUE")])
def test_boolean_labels_keep_the_models_spelling(nb, write, tmp_path, no, yes):
    nb.ok("train", write("a.csv", f"v,label / 1.5,{no} / 6.5,{yes} / 1.1,{no} / 7.2,{yes}"), "--model", "m.nb")
    pq.write_table(pa.table({"v": [1.2, 7.0], "label": [False, True]}), tmp_path / "b.parquet")
    assert nb.json("evaluate", "b.parquet", "--model", "m.nb")["correct"] == 2
    assert [row["label"] for row in nb.lines("predict", "b.parquet", "--model", "m.nb")] == [no, yes]
    nb.ok("update", write("c.jsonl", json.dumps({"v": 7.1, "label": True})), "--model", "m.nb")
    assert beam_nb.load("m.nb").class_counts == {no: 2, yes: 3}


def shuffled(cells):
    return random.Random(0).sample(cells, len(cells))


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("customer_id", [f"C{n // 3}" for n in range(120)], "id"),
        ("AccountID", shuffled([n // 3 * 17 for n in range(120)]), "id"),
        ("ID number", shuffled([n // 3 * 17 for n in range(120)]), "id"),
        ("", [0, 1, 2, 0, 1, 2], "id"),
        ("Unnamed: 0", [5, 1, 5, 9], "id"),
        ("contact", [f"u{n % 99}@example.org" for n in range(100)], "id"),
        ("contact", [f"u{n % 30}@example.org" for n in range(90)], "id"),
        ("token", [f"é{n % 58}x{n % 58}" for n in range(60)] + [""] * 30, "id"),
        ("n", [*range(50), 49], "id"),
        ("customer", [n // 3 for n in range(400)], "id"),
        ("paid", shuffled([n // 3 * 17 for n in range(120)]), "number"),
        ("VALID", shuffled([n // 3 * 17 for n in range(120)]), "number"),
        ("store_id", [f"S{n % 5}" for n in range(120)], "category"),
        ("id_score", [n + 0.5 for n in range(120)], "number"),
        ("hour", [n % 24 for n in range(240)], "number"),
        ("id note", [f"a note on case {n}" for n in range(40)], "text"),
    ],
)
def test_ids(column, name, cells, kind):
    assert kind_of(column(cells, name), target="label") == kind


def test_an_id_can_be_brought_back(column):
    path = column([f"C{n // 3}" for n in range(120)], "customer_id")
    assert kind_of(path, columns=(("customer_id", "categorical"),)) == "category"


def test_full_width_letters_and_digits_in_labels(write):
    model = fit(write("a.csv", "x,label / 1.5,ham / 2.5,ｈａｍ / 3.5,１ / 4.5,1 / 5.5,好（高）"))
    assert model.class_counts == {"1": 2, "ham": 2, "好（高）": 1}

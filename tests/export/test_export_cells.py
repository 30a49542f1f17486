"""An export reads each cell as the model does, however the table that it is given was loaded."""

import io
import pickle
from itertools import product

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from exports import assert_agrees, plain, scored_by_duckdb
from sklearn.naive_bayes import MultinomialNB

from beam_nb.errors import InputWarning
from beam_nb.export.sklearn import to_sklearn
from beam_nb.export.sql import to_sql

# Cells, and the numbers that they stand for.
WRITTEN = {
    "comma": {"(3,5)": -3.5, "1,250": 1.25, "7,5": 7.5, "1.250": 1250, "1 300,5": 1300.5, "1.200.000": 1.2e6},
    "point": {"−$4": -4, "12.5%": 0.125, "1.250": 1.25, "$1,200": 1200, "1,300.5 €": 1300.5, "12,34,567": 1234567},
    "unit": {"-2 kg": -2, "1.5 kg": 1.5, "7 kg": 7, ".5 kg": 0.5, "1,200 kg": 1200, "1300.5 kg": 1300.5},
}


def exported(model):
    return pickle.loads(pickle.dumps(to_sklearn(model.additive)))


def assert_pipeline_agrees(model, rows, table):
    pipeline = exported(model)
    assert_agrees(model, rows, pipeline.predict(table), pipeline.predict_proba(table))


@pytest.mark.parametrize(
    ("notation", "family"), [*product(WRITTEN, ["binned"]), *product(["comma", "unit"], ["gaussian"])]
)
def test_numbers_as_the_training_file_wrote_them(write, notation, family):
    cells = WRITTEN[notation]
    lines = [f"{cell};{'aaabbb'[n]}\n" for n, cell in enumerate(cells)]
    model = plain(write("a.csv", "x;label\n" + "".join(lines * 20)), family=family, encoding="utf-8")
    rows = [{"x": value} for value in cells.values()]
    for table in pa.table({"x": list(cells)}), pa.Table.from_pylist(rows):
        assert_pipeline_agrees(model, rows, table)
        assert_agrees(model, rows, *scored_by_duckdb(to_sql(model.additive, "rows", "duckdb"), table))


def test_values_beyond_a_limit(write):
    model = plain(write("a.csv", "x,n,label\n" + "1.5,1,a\n,3,a\n8.5,1,b\n9.5,2,b\n" * 10), family="multinomial")
    cells = {"<3": 2.97, "> 2.5": 2.525, "<=3": 3, "≥1": 1, ">0": 0.01}
    rows = [{"x": value, "n": 1} for value in cells.values()]
    table = pa.table({"x": list(cells), "n": [1] * len(cells)})
    assert_pipeline_agrees(model, rows, table)
    assert_agrees(model, rows, *scored_by_duckdb(to_sql(model.additive, "rows", "duckdb"), table))


@pytest.mark.parametrize("cell", ["1,5", "0,125", "1,2345", "12 lb", "1.5.2", "2*3", "<x", "a:1"])
def test_what_the_model_takes_for_no_number_is_an_error(write, cell):
    model = plain(write("a.csv", "x,label\n" + "1.5,a\n2.5,a\n8.5,b\n9.5,b\n" * 10), family="binned")
    with pytest.raises(ValueError, match="could not convert"):
        exported(model).predict(pa.table({"x": [cell]}))
    with pytest.raises(duckdb.ConversionException):
        scored_by_duckdb(to_sql(model.additive, "rows", "duckdb"), pa.table({"x": [cell]}))


@pytest.mark.parametrize("family", ["binned", "multinomial", "bernoulli"])
@pytest.mark.parametrize("gap", ["", " ", "#N/A"])
def test_a_pipeline_skips_the_gaps_of_its_own_rows(write, gap, family):
    path = write("a.csv", "x,n,label\n" + f"0,4,a\n1,3,a\n{gap},0,b\n8,1,b\n9,0,b\n" * 10)
    model = plain(path, family=family)
    texts = pd.read_csv(path, dtype=str, keep_default_na=False).drop(columns="label")
    typed = pd.read_csv(path).drop(columns="label")
    for table in texts, typed, typed.convert_dtypes(), pl.read_csv(path).drop("label"):
        assert_pipeline_agrees(model, texts.to_dict("records"), table)


@pytest.mark.parametrize("text", ["x;n;label / 0,5;4;a / 8,5;1;b", "x,n,label / 0.5,4,a / 8.5,1,b / ,1,b"])
def test_a_pipeline_of_numbers_takes_a_matrix_and_minds_the_order(write, text):
    pipeline = exported(plain(write("a.csv", text), family="multinomial"))
    with pytest.warns(UserWarning, match="feature names"):
        assert list(pipeline.predict([[0.5, 4], [8.5, 1]])) == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        pipeline.predict(pd.DataFrame({"n": [4], "x": [0.5]}))


@pytest.mark.parametrize("table", [pa.table, pd.DataFrame, pl.DataFrame])
def test_a_mixed_pipeline_finds_its_columns_by_name(write, table):
    model = plain(write("a.csv", "x,c,label\n" + "1.5,u,a\n2.5,v,a\n8.5,v,b\n9.5,w,b\n" * 10), family="binned")
    columns = {"c": ["u", "w", None], "other": [1, 2, 3], "x": [None, 9.0, 2.0]}
    assert_pipeline_agrees(model, pa.table(columns), table(columns))


def test_plain_numbers_stay_one_estimator(write):
    assert isinstance(exported(plain(write("a.csv", "x,n,label / 0,4,a / 8,1,b"), family="multinomial")), MultinomialNB)


def test_booleans_are_numbers_in_a_column_of_0_and_1(write):
    model = plain(write("a.csv", "x,c,label\n" + "1,u,a\n0,u,b\n" * 5))
    table = pa.table({"x": [True, False, None], "c": ["u"] * 3})
    assert_pipeline_agrees(model, [{"x": x, "c": "u"} for x in (1, 0, None)], table)


@pytest.mark.parametrize("word", ["NA", "None", "null"])
def test_a_category_that_pandas_reads_as_a_gap(write, word):
    path = write("a.csv", "region,label\n" + f"{word},a\nEU,b\nAS,b\n" * 5)
    model = plain(path)
    assert list(exported(model).predict(pd.read_csv(path))) == ["a", "b", "b"] * 5
    assert list(exported(model).predict(pa.table({"region": [word, None, ""]}))) == ["a", "b", "b"]


def test_such_a_category_beside_real_gaps_is_a_warning(write):
    path = write("a.csv", "region,label\n" + "NA,a\nEU,b\n,b\n" * 5)
    with pytest.warns(InputWarning, match="'region'.*'NA'.*keep_default_na=False"):
        pipeline = exported(plain(path))
    assert list(pipeline.predict(pd.read_csv(path, keep_default_na=False))) == ["a", "b", "b"] * 5
    assert list(pipeline.predict(pd.DataFrame({"region": [np.nan]}))) == ["b"]


@pytest.mark.parametrize("trained_on", [[1, 15, 16], [1, 15, 16, np.nan]])
@pytest.mark.parametrize("scored", [[1, 15], [1, 15, np.nan]])
def test_intervals_of_pd_cut(write, trained_on, scored):
    frame = pd.DataFrame({"age": pd.cut(trained_on, [0, 10, 20]), "label": list("abbb")[: len(trained_on)]})
    frame.to_csv(text := io.StringIO(), index=False)
    pipeline = exported(plain(write("a.csv", text.getvalue()), family="categorical"))
    assert list(pipeline.predict(pd.DataFrame({"age": pd.cut(scored, [0, 10, 20])}))) == list("abb")[: len(scored)]


def test_categories_held_as_32_bit_floats(write):
    model = plain(write("a.csv", "size,label\n" + "1.1,a\n2.2,b\n2.2,b\n" * 5), family="categorical")
    assert list(exported(model).predict(pd.DataFrame({"size": np.float32([1.1, 2.2])}))) == ["a", "b"]


def test_full_width_categories_are_the_plain_ones(write):
    model = plain(write("a.csv", "code,label\n" + "A1,a\nB2,b\nB2,b\n" * 5))
    table = pa.table({"code": ["Ａ１", "Ｂ２"]})
    assert list(exported(model).predict(table)) == ["a", "b"]
    assert scored_by_duckdb(to_sql(model.additive, "rows", "duckdb"), table)[0] == ["a", "b"]

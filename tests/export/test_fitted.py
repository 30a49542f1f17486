"""Each target gives the probabilities of the fitted model, on rows that it was not trained on."""

import csv
import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlglot
from exports import assert_agrees, nasty_rows, paired_case, scored_by_duckdb
from scipy.sparse import csr_matrix
from scipy.special import softmax
from sklearn.datasets import load_svmlight_file
from support import ROOT, assembled, libsvm_text, source_of, summed

import beam_nb
from beam_nb.errors import InputWarning
from beam_nb.export.sklearn import to_sklearn
from beam_nb.export.sql import to_sql

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")

TEXTS = [
    "",
    " ",
    "?",
    "a",
    "EDGE edge",
    "Free!! £5 ❤️ 👍🏽x",
    " हिन्दी CAFE\u0301 ดีมาก ",
    "\u0301a \u0301",
    "好吃，ok很快",
    "İ ΟΔΟΣ",
]
TEXTS += ["call\0now\tor\xa0txt_2\nu", "unheardofword calling {0}"]
TEXTS += ["TV는 정말 좋아요! ㅋㅋ", "\u110c\u1169\u11c2\u110b\u1161 好吃좋\u0301아"]


def trained(nb, path, *flags):
    nb.ok("train", path, "--model", "m.nb", *flags)
    model = beam_nb.load("m.nb")
    assert model.fit
    return model


def json_lines(write, rows):
    return write("a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def assert_pipeline_agrees(model, rows, *inputs):
    pickled = pickle.dumps(to_sklearn(model.additive))
    assert b"beam_nb" not in pickled
    pipeline = pickle.loads(pickled)
    for given in inputs or [rows]:
        assert_agrees(model, rows, pipeline.predict(given), pipeline.predict_proba(given))


def assert_both_agree(model, rows):
    table = pa.Table.from_pylist(rows)
    assert_pipeline_agrees(model, rows, table)
    assert_agrees(model, rows, *scored_by_duckdb(to_sql(model.additive, "rows", "duckdb"), table))


@pytest.mark.parametrize("options", [{}, {"case": "keep", "missing": ("", "?", "#N/A", "-999")}])
def test_pairs_with_gaps_and_unseen_values(write, options):
    model, rows = paired_case(write, **options)
    assert_both_agree(model, rows)
    assert_pipeline_agrees(model, rows, pd.DataFrame(rows), pl.DataFrame(rows, infer_schema_length=None))


def test_bigquery_in_translation(write):
    model, rows = paired_case(write)
    [query] = sqlglot.transpile(to_sql(model.additive, "rows", "bigquery"), "bigquery", "duckdb")
    assert_agrees(model, rows, *scored_by_duckdb(query, pa.Table.from_pylist(rows)))


def test_a_public_table_under_another_prior(nb, public, write):
    head, *lines = (public / "titanic/train.csv").read_text().splitlines()
    flags = "--target", "Survived", "--column", "Name=ignore", "--prior", "uniform"
    model = trained(nb, write("a.csv", "\n".join([head, *lines[::2]])), *flags)
    assert_both_agree(model, list(csv.DictReader([head, *lines[1::2]])))


def test_awkward_text_stays_text(nb, write):
    model = trained(nb, json_lines(write, nasty_rows()))
    assert "\x1b" not in to_sql(model.additive, "rows", "duckdb").replace("CHR(27)", "")
    assert_both_agree(model, nasty_rows())


def test_categories_that_a_reader_retyped(nb, write):
    model = trained(nb, write("a.csv", "ok,code,label\n" + "y,1,a\nn,2,b\n,,c\n" * 9), "--column", "code=categorical")
    assert_both_agree(model, [{"ok": ok, "code": code} for ok in (True, False, None) for code in (1.0, 7.0, np.nan)])


def test_a_category_that_pandas_reads_as_a_gap(nb, write):
    path = write("a.csv", "region,label\n" + "NA,a\nEU,b\nAS,b\n" * 9)
    assert list(to_sklearn(trained(nb, path).additive).predict(pd.read_csv(path))) == ["a", "b", "b"] * 9
    model = trained(nb, write("b.csv", "region,label\n" + "NA,a\nEU,b\n,b\n" * 9))
    with pytest.warns(InputWarning, match="keep_default_na=False"):
        to_sklearn(model.additive)


def test_a_table_of_numbers_goes_by_name_or_by_place(nb, write):
    values = np.random.default_rng(0).normal(size=(400, 3)) * [1, 0, 1]
    frame = pd.DataFrame(values, columns=["a", "same", "b"]).assign(label=values[:, 0] * values[:, 2] > 0)
    model = trained(nb, write("a.csv", frame[:300].to_csv(index=False)))
    assert_pipeline_agrees(model, values, values, values.tolist(), frame.iloc[:, ::-1], pa.Table.from_pandas(frame))
    assert_both_agree(model, frame[300:].to_dict("records"))
    with pytest.raises(ValueError, match="3 features"):
        to_sklearn(model.additive).predict(np.zeros((3, 4)))


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("sms", []),
        ("sms", ["--tokens", "whitespace", "--min-count", "2"]),
        ("sms", ["--tokens", "words"]),
        ("sms", ["--ngrams", "2"]),
        ("waimai", []),
    ],
)
def test_text(nb, public, write, name, flags):
    path, separator = {"sms": ("sms/SMSSpamCollection", "\t"), "waimai": ("waimai/waimai_10k.csv", ",")}[name]
    rows = [line.split(separator, 1) for line in (public / path).read_text().split("\n")[1:-1:8]]
    odd = [[rows[0][0], text] for text in TEXTS * 2 if not flags or text.isascii()]
    path = json_lines(write, [{"label": label, "text": text} for label, text in rows[::2] + odd])
    model = trained(nb, path, "--column", "text=text", *flags)
    assert_pipeline_agrees(model, [text for _, text in rows[1::2]] + TEXTS)


def test_korean_ngrams(nb, write):
    path = write("a.csv", "text,label / 정말 좋아요,a / 좋아 ok,a / 정말 싫어요,b / 싫어 no,b")
    model = trained(nb, path, "--column", "text=text", "--ngrams", "2")
    assert_pipeline_agrees(model, ["좋아요 정말", "싫어", "ok 好 싫어요", *TEXTS])


def test_a_list_is_not_read_as_its_printed_form(nb, write):
    model = trained(nb, write("a.csv", "text,label / [ok],a / no,b"), "--column", "text=text")
    assert_pipeline_agrees(model, ["[ok]", "list: no", None])
    with pytest.raises(TypeError):
        to_sklearn(model.additive).predict([["ok"], ["no", "ok"]])


def test_text_beside_other_columns(nb, public, write):
    head, *lines = (public / "titanic/train.csv").read_text().splitlines()
    path = write("a.csv", "\n".join([head, *lines[::2]]))
    model = trained(nb, path, "--target", "Survived", "--column", "Name=text", "--column", "Cabin=text")
    rows = list(csv.DictReader([head, *lines[1::2]]))
    assert_pipeline_agrees(model, rows, pd.read_csv(write("b.csv", "\n".join([head, *lines[1::2]]))))


def assert_spark_files_agree(nb, model, values):
    """Spark itself reads the folder under runners/."""
    nb.ok("export", "m.nb", "--to", "spark", "--output", "spark")
    [data] = pq.read_table("spark/data").to_pylist()
    assert json.loads(Path("spark/metadata/part-00000").read_text())["paramMap"]["modelType"] == "multinomial"
    scores = values @ np.reshape(data["theta"]["values"], (len(model.labels), -1)).T + data["pi"]["values"]
    np.testing.assert_allclose(softmax(scores, axis=1), model.predict_proba(values), atol=1e-9)


def test_libsvm(nb, public):
    model = trained(nb, public / "libsvm/a1a")
    values = load_svmlight_file(public / "libsvm/a1a.t")[0][:2000, :119]
    assert_pipeline_agrees(model, values)
    assert_spark_files_agree(nb, model, values)


def test_a_list_of_counts(nb, write):
    values = np.random.default_rng(0).poisson(np.tile(np.eye(3, 5) * 2 + 1, (100, 1)))
    path = json_lines(write, [{"v": vector, "label": "abc"[n % 3]} for n, vector in enumerate(values[:200].tolist())])
    model = trained(nb, path, "--column", "v=multinomial")
    assert_pipeline_agrees(model, values)
    assert_spark_files_agree(nb, model, values)


def test_a_list_of_measurements(nb, write):
    values = np.random.default_rng(0).normal(size=(300, 3))
    model = trained(
        nb, json_lines(write, [{"v": vector, "label": int(vector[0] > vector[2])} for vector in values[:200].tolist()])
    )
    assert_pipeline_agrees(model, values)
    assert "--plain" in nb.error("export", "m.nb", "--to", "spark", "--output", "out")


def test_libsvm_measurements(write):
    values = np.random.default_rng(0).normal(size=(300, 3)).round()
    source = source_of(write("a.svm", libsvm_text((values[:200, 0] > values[:200, 2]).astype(int), values[:200])))
    dense = {"kind": "number", "family": "gaussian", "width": 4}
    columns = tuple(replace(column, **dense) if column.pairs else column for column in source.schema.columns)
    model = assembled(summed(source.with_schema(replace(source.schema, columns=columns))))
    assert model.fit
    assert_pipeline_agrees(model, values, values, csr_matrix(values))


@pytest.mark.parametrize(
    ("flags", "target", "column"),
    [
        ([], "spark", "island"),
        (["--column", "island=ignore", "--column", "sex=ignore", "--column", "year=ignore"], "spark", "bill_length_mm"),
        (["--column", "island=text"], "sql", "island"),
        (["--column", "island=text", "--hash-bits", "8"], "sklearn", "island"),
        (["--column", "island=text", "--tokens", "chars"], "sklearn", "island"),
    ],
)
def test_a_refusal_names_the_column_and_plain(nb, flags, target, column):
    trained(nb, ROOT / "data/penguins.csv", "--target", "species", *flags)
    message = nb.error("export", "m.nb", "--to", target, "--output", "out")
    assert f"column '{column}'" in message
    assert "--plain" in message
    assert not Path("out").exists()


def test_joined_characters_are_refused(nb, write):
    trained(nb, write("a.csv", "text,label / 很好吃,a / 太慢了,b"), "--column", "text=text", "--ngrams", "2")
    assert "--plain" in nb.error("export", "m.nb", "--to", "sklearn", "--output", "out")

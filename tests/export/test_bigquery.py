"""A query for BigQuery reads columns that can exist there, and is no longer than BigQuery allows."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import sqlglot
from exports import NASTY, assert_agrees, moments, scored_by_duckdb
from support import fit

from beam_nb import limits
from beam_nb.errors import InputError, InputWarning
from beam_nb.export.sql import categories, probability_columns, renamed_columns, to_sql

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")
BOTH_MODELS = pytest.mark.parametrize("is_plain", [False, True])


def trained(write, rows, **options):
    return fit(write("a.jsonl", "".join(json.dumps(row) + "\n" for row in rows)), target="label", **options)


def assert_translation_agrees(model, query, rows, renamed=None):
    table = pa.Table.from_pylist(rows)
    table = table.rename_columns([(renamed or {}).get(name, name) for name in table.column_names])
    [translated] = sqlglot.transpile(query, "bigquery", "duckdb")
    assert_agrees(model, rows, *scored_by_duckdb(translated, table))


def shops(write, count, is_plain):
    random = np.random.default_rng(0)
    numbers = np.arange(count * 6) % count
    labels = np.where(random.random(len(numbers)) < 0.7, numbers % 3, random.integers(3, size=len(numbers)))
    rows = [{"shop": f"Shop {number}", "label": "abc"[label]} for number, label in zip(numbers, labels, strict=True)]
    return trained(write, rows, plain=is_plain, columns=(("shop", "categorical"),))


@BOTH_MODELS
def test_columns_are_read_by_names_that_can_exist(nb, write, is_plain):
    renamed = {"Sepal.Length": "Sepal_Length", "a/b": "a_b_2", "x`; --": "x__ --", "_FILE_NAME": "c_FILE_NAME"}
    renamed |= {"KIN.": "KIN__2", "n" * 301: "n" * 300}
    names = ["kin_", "é" * 200, "two words", *renamed, "a_b"]
    random = np.random.default_rng(0)
    rows = [
        {name: str(random.integers(3) + n % 2) + "uv"[n % 2] * (len(name) < 5) for name in names} for n in range(90)
    ]
    model = trained(write, [row | {"label": "ab"[n % 2]} for n, row in enumerate(rows)], plain=is_plain)
    model.save("m.nb")
    result = nb.json("export", "m.nb", "--to", "sql", "--dialect", "bigquery", "--table", "rows", "--output", "q.sql")
    assert result["renamed_columns"] == renamed
    assert "'Sepal.Length' from 'Sepal_Length'" in result["warnings"][0]["message"]
    assert_translation_agrees(model, Path("q.sql").read_text(), rows, renamed)
    assert renamed_columns(model, "duckdb") == renamed_columns(model, "postgres") == {}


def test_a_date_column_is_renamed_too(write):
    rows = [{"sent.at": f"{at:%Y-%m-%d %H:%M}", "label": "ab"[at.weekday() > 3]} for at in moments(300)]
    model = trained(write, rows)
    with pytest.warns(InputWarning, match="'sent.at' from 'sent_at'"):
        query = to_sql(model.additive, "rows", "bigquery")
    assert_translation_agrees(model, query, rows[:30], {"sent.at": "sent_at"})


def test_a_class_does_not_take_the_name_of_a_renamed_column(write):
    model = trained(write, [{"p.a": "u", "label": "a"}, {"p.a": "v", "label": "b"}] * 3)
    with pytest.warns(InputWarning, match="p_a_2"):
        assert probability_columns(model, "bigquery") == ["p_a_2", "p_b"]


@BOTH_MODELS
def test_a_category_of_5000_values_fits_with_room_to_spare(write, is_plain):
    model = shops(write, 5000, is_plain)
    query = to_sql(model.additive, "rows", "bigquery")
    assert len(query.encode()) < limits.MAX_BIGQUERY_QUERY_BYTES / 3
    cells = [*(f"Shop {number}" for number in range(0, 5000, 37)), "SHOP\xa07", "Ｓｈｏｐ ８", "new", "", None]
    rows = [{"shop": cell} for cell in cells]
    assert_translation_agrees(model, query, rows)
    assert_agrees(model, rows, *scored_by_duckdb(to_sql(model.additive, "rows", "duckdb"), pa.Table.from_pylist(rows)))


@BOTH_MODELS
@pytest.mark.parametrize("case", ["fold", "keep"])
def test_awkward_categories_stay_text(write, is_plain, case):
    texts = [*NASTY, "end\\", "a',1),('b", "{0}", "two\nlines", "'''", "İzmir", "ÉTÉ", "ΟΔΟΣ", "Ａ１", "a\xa0b"]
    rows = [{"c": text, "label": "abc"[n % 3]} for n, text in enumerate(texts)] * 9
    model = trained(write, rows, plain=is_plain, case=case, columns=(("c", "categorical"),))
    query = to_sql(model.additive, "rows", "bigquery")
    assert "\x1b" not in query
    assert_translation_agrees(model, query, rows[: len(texts)])


@BOTH_MODELS
def test_a_query_past_the_limit_is_refused_before_it_is_built(nb, write, monkeypatch, is_plain):
    model = shops(write, 600, is_plain)
    model.save("m.nb")
    monkeypatch.setattr(limits, "MAX_BIGQUERY_QUERY_BYTES", 4000)
    assert len(to_sql(model.additive, "rows", "duckdb")) > 4000
    monkeypatch.setattr(categories, "category_codes", None)
    message = nb.error("export", "m.nb", "--to", "sql", "--dialect", "bigquery", "--output", "q.sql")
    assert all(part in message for part in ("limit on a query's length", "'shop'", "--column NAME=ignore"))
    assert not Path("q.sql").exists()


def test_indentation_goes_before_a_query_is_refused(write, monkeypatch):
    rows = [{"x": n + 0.5, "c": "uv"[n % 2], "label": "ab"[n > 9]} for n in range(20)]
    model = trained(write, rows)
    monkeypatch.setattr(limits, "MAX_BIGQUERY_QUERY_BYTES", len(to_sql(model.additive, "rows", "bigquery").encode()))
    query = to_sql(model.additive, "rows", "bigquery")
    assert "\n" not in query
    assert_translation_agrees(model, query, rows)
    monkeypatch.setattr(limits, "MAX_BIGQUERY_QUERY_BYTES", len(query.encode()) + 1)
    assert to_sql(model.additive, "rows", "bigquery") == query
    monkeypatch.setattr(limits, "MAX_BIGQUERY_QUERY_BYTES", len(query.encode()))
    with pytest.raises(InputError, match="2 classes and 2 columns"):
        to_sql(model.additive, "rows", "bigquery")


@pytest.mark.parametrize("dialect", ["bigquery", "postgres"])
def test_no_column_is_cast_straight_to_a_number(write, dialect):
    """Either database would refuse the whole query if the column were a boolean."""
    rows = [{"paid": n % 3 == 0, "x": n / 7, "label": "ab"[n % 3 == 0]} for n in range(60)]
    model = trained(write, [row | {"paid": int(row["paid"])} for row in rows], family="gaussian")
    query = to_sql(model.additive, "rows", dialect)
    casts = [cast for cast in sqlglot.parse_one(query, dialect).find_all(sqlglot.exp.Cast) if cast.to.is_type("double")]
    assert casts
    assert not [cast for cast in casts if isinstance(cast.this, sqlglot.exp.Column) and cast.this.table == "t"]
    if dialect == "bigquery":
        assert_translation_agrees(model, query, rows)

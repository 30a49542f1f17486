"""The scikit-learn export restates how cells are read. These tests give it and the model the same messy cells."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from beam_nb.read.frames._dates import BAD, CLOCK, DAY, NO_OFFSET
from exports import DATE_SPELLINGS, dated_case, moments, plain
from support import fit

from beam_nb.errors import InputError
from beam_nb.export.sklearn import to_sklearn
from beam_nb.export.sklearn.columns import Readers
from beam_nb.export.sklearn.standalone import InputTable, _parse_dates
from beam_nb.read.frames.dates import DateStyle
from beam_nb.read.frames.frame import NumberStyle

pytestmark = pytest.mark.filterwarnings("ignore::beam_nb.InputWarning")


def with_typos(texts, pieces, count):
    """Return the texts, and `count` more in which up to three characters are replaced, added or removed."""
    random = np.random.default_rng(0)
    damaged = []
    for number in range(count):
        text = texts[number % len(texts)]
        for _ in range(random.integers(1, 4)):
            start = random.integers(len(text) + 1)
            text = text[:start] + ["", *pieces][random.integers(len(pieces) + 1)] + text[start + random.integers(2) :]
        damaged.append(text)
    return [*texts, *damaged]


def assert_agrees_or_refuses(model, rows):
    try:
        probabilities = to_sklearn(model.additive).predict_proba(rows)
    except ValueError:
        with pytest.raises(InputError):
            model.predict_proba(rows)
    else:
        np.testing.assert_allclose(probabilities, model.predict_proba(rows), atol=1e-8)


@pytest.mark.parametrize("training", ["1.5 kg;a / 2.5 kg;b", "1,5 kg;a / 2,5 kg;b"])
def test_numbers(write, training):
    model = plain(write("a.csv", f"x;label / {training}"), family="binned")
    texts = ["1,200.5", "1.200,5", "(15.50)", "-$4", "€ −4", "12 %", "7 KG", "<35", ">= 1e3", "12,34,567", "1'000"]
    texts += ["1 300", "0,125", "１２．５", "NA", " - ", "", "1_0", "nan", "0x1", "٣"]
    cells = with_typos(texts, [*"0123456789.,'-+−()%$<>=≤e \xa0\u3000５", "kg", "000"], 20_000)
    schema = model.schema
    style = NumberStyle(schema.dialect.decimal or ".", schema.missing_numbers, schema.units, limits=True)
    reader = Readers(model.additive).number(0)
    for cell, expected in zip(cells, style.values(cells), strict=True):
        try:
            [number] = reader.read(InputTable({"x": [cell]}))
        except ValueError:
            assert not np.isfinite(expected), cell
        else:
            assert number == expected or (np.isnan(number) and np.isnan(expected)), cell


@pytest.mark.parametrize("order", ["", "dmy", "mdy", "ymd"])
def test_dates(order):
    spellings = [*DATE_SPELLINGS, "%m/%d/%y", "%y.%m.%d", "%Y%m%d%H%M%S", "%Y%m%d%H", "%s", "%s.%f", "%s123", "%s%f000"]
    texts = [f"{at:{spelling}}" for seed, spelling in enumerate(spellings) for at in moments(9, seed)]
    cells = with_typos(texts, [*"0123456789" * 3, *"-/.,: +TZ[]()", "pm", "AM", "UTC", "EST", "st"], 20_000)
    expected = DateStyle(order).read_texts(cells)
    times, is_read = _parse_dates(cells, order, needs_day=False)

    is_same = (
        ~expected.having(BAD)
        & (times.moments == expected.moments)
        & (times.has_day == expected.having(DAY))
        & (times.has_clock == expected.having(CLOCK))
        & (np.where(times.has_offset, times.offsets, NO_OFFSET) == expected.offsets)
    )
    assert np.compress(is_read & ~is_same, cells).tolist() == []
    is_date = expected.having(DAY | CLOCK) & ~expected.having(BAD)
    assert is_read[: len(texts)][is_date[: len(texts)]].all()
    assert is_read[is_date].mean() > 0.99


@pytest.mark.parametrize("case", ["fold", "keep"])
@pytest.mark.parametrize(
    "categories", [["Yes", "No"], ["Y", "N", ""], ["F", "M"], ["02134", "1", "01", "0.00001"], ["Straße", "É", "a b"]]
)
def test_categories(write, categories, case):
    lines = [f"{value},{'ab'[row > 4 * number]}" for number, value in enumerate(categories) for row in range(20)]
    model = plain(write("a.csv", "\n".join(["c,label", *lines])), family="categorical", case=case)
    texts = [
        *categories,
        "true",
        "FALSE",
        "0",
        "1.0",
        "2134",
        "1e-05",
        "STRASSE",
        "E\u0301",
        "ａ\u3000ｂ",
        "？",
        "#n/a",
    ]
    assert_agrees_or_refuses(model, pa.table({"c": with_typos(texts, [*"01.+- \t\xa0\ufeffＹ"], 2000)}))
    for typed in [True, False, None], [1, 0, 2134, None], [1.0, 1e-5, np.nan]:
        assert_agrees_or_refuses(model, pa.table({"c": typed}))


def test_long_ids_beside_a_gap_keep_their_digits(write):
    first, second = 2**60 + 1, 2**60 + 2
    model = plain(write("a.csv", "c,label\n" + f"{first},a\n{second},b\n" * 5), columns=(("c", "categorical"),))
    for table in pa.table({"c": [first, second, None]}), pd.DataFrame({"c": pd.array([first, second, None], "Int64")}):
        assert list(to_sklearn(model.additive).predict(table))[:2] == ["a", "b"]


@pytest.mark.parametrize("ngrams", [1, 3])
@pytest.mark.parametrize("tokens", ["words", "symbols", "whitespace", "chars"])
def test_plain_text(write, tokens, ngrams):
    texts = ["Free!! £5 ❤️ it’s", "हिन्दी CAFE\u0301 ดีมาก", "好吃，ok很快 !好", "İ ΟΔΟΣ a_b  c\td"]
    cells = with_typos(texts, [*"ab !好\u0301\t\xa0"], 400)
    pd.DataFrame({"text": cells[:200], "label": [*"ab"] * 100}).to_parquet(path := write("a.parquet", ""))
    model = plain(path, columns=(("text", "text"),), tokens=tokens, ngrams=ngrams)
    for rows in [*cells, "a\0b ok", None], pd.DataFrame({"text": [["OK", "好"], []]}):
        np.testing.assert_allclose(to_sklearn(model.additive).predict_proba(rows), model.predict_proba(rows), atol=1e-8)


def test_an_offset_of_the_wrong_season_is_an_error(write):
    at = pd.date_range("2024-01-01", periods=900, freq="11h", tz="America/New_York")
    pd.DataFrame({"at": at, "label": at.hour > 12}).to_parquet(path := write("a.parquet", ""))
    model = fit(path)
    right = pd.DataFrame({"at": ["2025-03-09 01:59-05:00", "2025-03-09 03:00-04:00", "2025-07-01 12:30-04:00"]})
    np.testing.assert_allclose(to_sklearn(model.additive).predict_proba(right), model.predict_proba(right), atol=1e-8)
    with pytest.raises(ValueError, match="those of America/New_York"):
        to_sklearn(model.additive).predict(pd.DataFrame({"at": ["2025-07-01 12:30-05:00"]}))


@pytest.mark.parametrize("cells", [{"size": ["inf"]}, {"size": [np.inf]}, {"size": ["true"]}, {"at": ["2025-01-02\0"]}])
def test_other_cells_that_the_model_may_refuse(write, cells):
    assert_agrees_or_refuses(dated_case(write), pd.DataFrame({"at": ["2025-01-02"], "size": [2.5]} | cells))

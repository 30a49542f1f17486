"""One row read by itself must score as it does in a batch."""

from datetime import timedelta, timezone

import numpy as np
import pytest
from customers import customers, records
from support import ROOT, fit

import beam_nb

WORDS = ["win", "cash", "lunch", "winner", "cashier", "später", "!", "lunches", "你", "好"]


@pytest.mark.parametrize(
    "options", [{}, {"boost": True}, {"plain": True}, {"alpha": 0}, {"plain": True, "binary": True}]
)
@pytest.mark.filterwarnings("ignore:In column")
def test_a_table_with_a_text(write, options):
    rng, rows = np.random.default_rng(0), []
    for _ in range(400):
        x, n, town = round(rng.normal(), 2), int(rng.integers(5)), str(rng.choice(["Oslo", "Rome", "7"]))
        note = " ".join(rng.choice(WORDS[: 6 + 4 * (x > 0)], rng.integers(3, 9)))
        rows.append({"label": "abc"[(x > 0) + (n > 2 and town == "Rome")], "x": x, "n": n, "town": town, "note": note})
    lines = ["label,x,n,town,note", *(",".join(map(str, row.values())) for row in rows)]
    model = fit(write("a.csv", "\n".join(lines)), columns=(("note", "text"),), **options)
    odd = [
        {"x": None},
        {"x": float("nan")},
        {"x": "1.5"},
        {"n": True},
        {"town": 7},
        {"town": " ROME"},
        {"town": "Bern"},
    ]
    odd += [{"town": None}, {"town": "?"}, {"note": ""}, {"note": "winning WINNERS cash cash"}, {"other": 3}]
    tried = [*rows[:30], *(rows[0] | change for change in odd), {"x": 1}, {"X": 1, "Town": "Rome"}]
    reader, _ = model.single_row_reader()
    assert sum(reader.read(row) is None for row in tried) == 3
    singly = np.concatenate([model.predict_proba([row]) for row in tried])
    np.testing.assert_allclose(singly, model.predict_proba(tried), rtol=1e-12)
    assert list(map(model.predict_one, tried)) == model.predict(tried)


def assert_singly_as_in_a_batch(model, rows, n_slow):
    reader, _ = model.single_row_reader()
    assert sum(reader.read(row) is None for row in rows) == n_slow
    singly = np.concatenate([model.predict_proba([row]) for row in rows])
    np.testing.assert_allclose(singly, model.predict_proba(rows * 3)[: len(rows)], rtol=1e-11)


@pytest.mark.filterwarnings("ignore::beam_nb.InputWarning")
@pytest.mark.parametrize("options", [{}, {"boost": True}, {"missing": "1900-01-01"}])
def test_dates_and_the_days_between_them(options):
    table = customers(1200, dates=True)
    model = beam_nb.train(table, "label", **options)
    assert {feature.column.part for feature in model.schema.features} >= {"weekday", "hour", "days"}
    rows = records(table[:60])
    usual = [None, "", "NaT", "1969-12-31T23:59:59.5", "5 March 1970 7:15 pm", "1970-03-05T10:00+02:00"]
    rows += [rows[0] | {"called": value} for value in (*usual, "1970-03-05", 5_000_000_000_000, "1900-01-01 00:00")]
    assert_singly_as_in_a_batch(model, rows, n_slow=2 + ("missing" in options))
    with pytest.raises(beam_nb.InputError, match="is not a date"):
        model.predict_one(rows[0] | {"called": "soon"})
    with pytest.raises(beam_nb.InputError, match="day or the month first"):
        model.predict_one(rows[0] | {"called": "01/02/1970 10:00"})


@pytest.mark.filterwarnings("ignore::beam_nb.InputWarning")
def test_a_date_on_another_clock_is_converted():
    table = customers(600, dates=True).drop(columns="called")
    for zone in ("Europe/Paris", timezone(timedelta(hours=1))):
        model = beam_nb.train(table.assign(joined=table.joined.dt.tz_localize("UTC").dt.tz_convert(zone)), "label")
        rows = [{"age": 30, "joined": f"1970-03-07T23:30{offset}"} for offset in ("", "+01:00", "+09:00", "-08:00")]
        assert_singly_as_in_a_batch(model, rows, n_slow=3 if zone == "Europe/Paris" else 2)


@pytest.mark.filterwarnings("ignore::beam_nb.InputWarning")
@pytest.mark.parametrize("options", [{}, {"plain": True}, {"plain": True, "binary": True}])
def test_hashed_words(options):
    table = customers(200, text=True)
    model = beam_nb.train(table, "label", hash_bits=8, **options)
    rows = records(table[:10])
    assert_singly_as_in_a_batch(model, [*rows, *(rows[0] | {"note": note} for note in ("", "new new words"))], n_slow=0)


@pytest.mark.filterwarnings("ignore::beam_nb.InputWarning")
@pytest.mark.parametrize("name", ["vector", "multinomial", "list", "embedding"])
def test_vectors_and_lists(name):
    model = beam_nb.load(ROOT / f"tests/models/format-4/{name}.nb")
    column = model.schema.features[0].column
    if column.pairs:
        values = [{1: 2, 5: 1.5}, {6: 1, 2: 3}, {3: 1, 900: 2}, {1: 0, 2: 1}, "1:2 3:1"]
    else:
        numbers = np.arange(column.width) % 3
        values = [numbers.tolist(), (numbers / 2).tolist(), numbers / 4, [None, *numbers[1:].tolist()], []]
    assert_singly_as_in_a_batch(model, [{column.name: value} for value in (*values, None)], n_slow=2)


def test_a_vector_value_too_large_for_a_float_is_refused():
    model = beam_nb.load(ROOT / "tests/models/format-4/vector.nb")
    with pytest.raises(beam_nb.InputError):
        model.predict_one({model.schema.features[0].column.name: {1: 10**400, 2: 1.0}})

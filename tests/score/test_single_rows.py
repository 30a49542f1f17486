"""One row read by itself must score as it does in a batch."""

import numpy as np
import pytest
from support import fit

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

"""After forget, a kept sample holds no value of a forgotten row, whatever the size of its group."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from stores import STORED_FLAGS, STORED_SIZES, marked_sales
from support import limit_the_sample

import beam_nb
from beam_nb.learn.sample import selection

STORED = Path(__file__).parents[1] / "models" / "large-groups"  # written by 362376e


def values_left(path, forgotten):
    content = Path(path).read_bytes()  # the members are not compressed
    marks = [mark for mark in forgotten.mark if mark.encode() in content]
    return marks + [amount for amount in forgotten.amount if np.float64(amount).tobytes() in content]


def assert_counts_every_row(model):
    kept = model.sample
    assert kept.copies.sum() + kept.remainders.copies.sum() == model.row_count
    assert (kept.copies == 1).all()


def trained(nb, table):
    table.to_csv("sales.csv", index=False)
    nb.ok("train", "sales.csv", "--model", "m.nb", *STORED_FLAGS)
    return beam_nb.load("m.nb")


@pytest.mark.parametrize("seed", range(6))
def test_planted_values_are_gone_after_any_changes(nb, monkeypatch, seed):
    limit_the_sample(monkeypatch, 200)
    monkeypatch.setattr(selection, "GROUP_ROWS", 10)
    rng = np.random.default_rng(seed)
    table = marked_sales(rng.integers(1, 150, size=[3, 8, 30][seed % 3]))
    steps = rng.choice(4, len(table), p=rng.dirichlet([3] * 4))
    model = trained(nb, table[steps < 3])
    model.save("m.nb")
    assert values_left("m.nb", table[steps == 0])
    model = model.forget(table[steps == 0]).update(table[steps == 3]).forget(table[steps == 1])
    model.save("m.nb")
    assert values_left("m.nb", table[steps < 2]) == []
    if (model.sample.limits == selection.NO_LIMIT).all():
        assert_counts_every_row(beam_nb.load("m.nb"))


def test_large_groups_that_fit_in_the_sample_equal_retraining(nb):
    table = marked_sales(STORED_SIZES)
    model = trained(nb, table).forget(table[::3])
    assert model.predict_proba(table) == pytest.approx(trained(nb, table.drop(table.index[::3])).predict_proba(table))


@pytest.mark.parametrize("name", ["trained.nb", "third-forgotten.nb"])
def test_a_sample_of_format_3_loses_its_forgotten_rows_too(nb, name):
    table = marked_sales(STORED_SIZES)
    shutil.copy(STORED / name, "m.nb")
    is_gone = (table.index % 3 == 0) & (name == "third-forgotten.nb")
    for remainder in range(5):
        is_forgotten = ~is_gone & (table.index % 6 == remainder)
        if is_forgotten.any():
            beam_nb.load("m.nb").forget(table[is_forgotten]).save("m.nb")
            is_gone |= is_forgotten
            assert values_left("m.nb", table[is_gone]) == []
            assert_counts_every_row(beam_nb.load("m.nb"))

"""A learner needs one module, and one line that registers it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from toy_learner import ParityLearner, ParityPart

import beam_nb
from beam_nb.learn.learners import LEARNERS


@pytest.fixture(autouse=True)
def registered():
    LEARNERS.append(ParityLearner())
    yield
    LEARNERS.pop()


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"amount": rng.integers(1000, size=n_rows), "x": rng.normal(size=n_rows).round(3)})
    log_odds = 4 * (rows.amount % 2) - 2 + rows.x
    return rows.assign(label=np.where(rng.logistic(size=n_rows) < log_odds, "yes", "no"))


TEST = table(3000, 9)
BEST_LOSS = log_loss(TEST.label, 1 / (1 + np.exp(2 - 4 * (TEST.amount % 2) - TEST.x)))


def loss(model):
    return log_loss(TEST.label, model.predict_proba(TEST))


@pytest.fixture
def trained(nb):
    def train(rows, *flags):
        rows.to_csv("rows.csv", index=False)
        nb.ok("train", "rows.csv", "--model", "m.nb", *flags)
        return beam_nb.load("m.nb")

    return train


def test_it_is_fitted_blended_stored_opened_and_explained(trained, nb):
    model = trained(table(2000, 0))
    assert model.fit.find(ParityPart).factor == pytest.approx(1, abs=0.35)
    assert loss(model) < 1.05 * BEST_LOSS < 0.5
    row = {"amount": 7, "x": 0.5}
    why = model.explain(row)
    assert (why["features"][0]["column"], why["features"][0]["value"]) == ("parity", "odd")
    no, yes = model.predict_proba([row])[0]
    assert why["prior"] + sum(feature["weight"] for feature in why["features"]) == pytest.approx(np.log(yes / no))
    assert nb.json("cv", "rows.csv", "--folds", 3)["log_loss"] < 0.45


def test_it_is_blended_with_trees_too(trained):
    assert loss(trained(table(2000, 0), "--boost")) < 1.05 * BEST_LOSS


def test_it_follows_update_merge_and_forget(trained):
    first, second = table(2000, 0), table(1000, 1)
    model = trained(first)
    updated = model.update(second)
    merged = model.merge(trained(second))
    for changed, n_rows in ((updated, 3000), (merged, 3000), (updated.forget(second), 2000)):
        assert changed.fit.find(ParityPart).counts.sum() == n_rows
        assert loss(changed) < 1.1 * BEST_LOSS
    with pytest.warns(UserWarning, match="parities cannot be taken out"):
        assert merged.forget(model).fit.find(ParityPart) is None

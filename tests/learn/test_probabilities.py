"""The fitted model's probabilities are true where the truth is known, and beat logistic regression's."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize, rosen, rosen_der
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import limit_the_sample

import beam_nb
from beam_nb import NaiveBayesClassifier
from beam_nb.learn.solver.lbfgs import minimise
from beam_nb.learn.weights import softmax_design


def fitted(X, y, **more):
    return NaiveBayesClassifier().fit(X, y, **more)


@pytest.fixture
def small_sample(monkeypatch):
    """A sample of 2,000 rows, so that a small table is already too long for it."""
    limit_the_sample(monkeypatch, 2000)


def test_the_optimiser_agrees_with_scipy_at_a_bound():
    def shifted(x):
        return rosen(x + 1.2), rosen_der(x + 1.2)

    expected = minimize(shifted, np.ones(5), jac=True, method="L-BFGS-B", bounds=[(0, None), *[(None, None)] * 4]).x
    assert minimise(shifted, np.ones(5), np.ones(5), np.arange(1), 1e-14, 500) == pytest.approx(expected, abs=1e-3)


def test_copied_columns_count_once(nb, public):
    nb.ok("train", public.parent / "cases/copied-columns.csv", "--target", "y", "--model", "m.nb")
    assert beam_nb.load("m.nb").predict_proba([dict.fromkeys("abcdef", "v")])[0, 1] == pytest.approx(0.41, abs=0.02)


def test_telcos_expected_churners_are_the_real_ones(nb, public):
    path = public / "telco/Telco-Customer-Churn.csv"
    nb.ok("train", path, "--target", "Churn", "--model", "m.nb")
    rows = pd.read_csv(path, dtype=str)
    assert beam_nb.load("m.nb").predict_proba(rows)[:, 1].sum() == pytest.approx((rows.Churn == "Yes").sum(), rel=0.05)


def test_digits_beat_logistic_regression():
    X, y = load_digits(return_X_y=True)
    test = np.arange(len(y)) % 5 == 0
    peer = make_pipeline(StandardScaler(), LogisticRegression()).fit(X[~test], y[~test])
    assert fitted(X[~test], y[~test]).score(X[test], y[test]) >= peer.score(X[test], y[test])


def test_noise_is_not_learnt_and_doubled_rows_teach_nothing_more():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 30)), rng.integers(0, 2, 3000)
    once = fitted(X[:1500], y[:1500]).predict_proba(X[1500:])
    assert log_loss(y[1500:], once) < 0.72
    doubled = fitted(np.tile(X[:1500], (2, 1)), np.tile(y[:1500], 2))
    assert doubled.predict_proba(X[1500:]) == pytest.approx(once, abs=1e-3)


@pytest.mark.parametrize("columns", [2, 100])
def test_an_exclusive_or_is_learnt_from_sorted_rows(small_sample, columns):
    X = np.random.default_rng(0).integers(0, 2, (10_000, columns))
    X = X[np.lexsort(X.T[:2])]
    y = X[:, 0] ^ X[:, 1]
    assert log_loss(y, fitted(X, y).predict_proba(X)) < 0.05


def test_many_rows_of_few_kinds_give_their_frequencies():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (400_000, 2))
    truth = np.array([0.1, 0.7, 0.4, 0.5])
    y = rng.random(len(X)) < truth[X @ [2, 1]]
    assert fitted(X, y).predict_proba([[0, 0], [0, 1], [1, 0], [1, 1]])[:, 1] == pytest.approx(truth, abs=0.01)


def test_a_table_of_frequencies_is_its_rows():
    X, y = [[0], [0], [1], [1]], [0, 1, 0, 1]
    model = fitted(X, y, sample_weight=[9000, 1000, 3000, 7000])
    assert model.predict_proba([[0], [1]])[:, 1] == pytest.approx([0.1, 0.7], abs=0.01)


@pytest.mark.parametrize("scale", [1e-4, 1e5])
def test_the_scale_of_weights_does_not_matter(scale):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(500, 4)), rng.uniform(0.5, 2, 500)
    y = X[:, 0] + rng.normal(size=500) > 0
    expected = fitted(X, y, sample_weight=weights).predict_proba(X)
    assert fitted(X, y, sample_weight=scale * weights).predict_proba(X) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_is_expected_as_often_as_it_comes(seed):
    y = np.arange(400_000) % 10_000 == 0
    X = np.random.default_rng(seed).normal(size=(len(y), 3)) + 1.5 * y[:, None]
    probabilities = fitted(X, y).predict_proba(X)[:, 1]
    assert probabilities.sum() == pytest.approx(40, rel=0.35)
    assert probabilities[y].mean() > 100 * probabilities[~y].mean()


@pytest.mark.parametrize(("classes", "columns"), [(300, 8), (2, 300)])
def test_past_the_budget_a_few_weights_still_beat_plain(monkeypatch, classes, columns):
    monkeypatch.setattr(softmax_design, "_MAX_VALUES", 400_000)
    rng = np.random.default_rng(0)
    y = np.arange(4800) % classes
    X = (rng.normal(size=(classes, 4))[y] + rng.normal(size=(len(y), 4))).repeat(columns // 4, axis=1)
    losses = [
        log_loss(y[3600:], NaiveBayesClassifier(plain=plain).fit(X[:3600], y[:3600]).predict_proba(X[3600:]))
        for plain in (False, True)
    ]
    assert losses[0] < losses[1]


def correlated(count, seed):
    """Two columns that say nothing alone, and whose small difference sets the log odds."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 1)) + 0.2 * rng.normal(size=(count, 2))
    return X, (rng.logistic(size=count) < 10 * (X[:, 0] - X[:, 1])).astype(int)


def test_the_difference_of_two_close_columns_is_learnt_as_by_logistic_regression():
    train, (X, y) = correlated(3000, 0), correlated(3000, 1)
    peer = log_loss(y, LogisticRegression(C=100).fit(*train).predict_proba(X))
    assert log_loss(y, fitted(*train).predict_proba(X)) < 1.1 * peer


def test_a_few_odd_rows_hardly_move_the_weights():
    train, (X, y) = correlated(3000, 0), correlated(3000, 1)
    before = log_loss(y, fitted(*train).predict_proba(X))
    odd = np.argsort(X[:, 0] - X[:, 1])[:10]  # the clearest rows of class 0
    updated = fitted(*train).partial_fit(X[odd], np.ones(10, int))
    assert log_loss(y, updated.predict_proba(X)) < 1.05 * before


def test_a_shard_of_one_class_has_no_say_in_merged_weights():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 6000)
    X = np.repeat(y[:, None] + rng.normal(size=(6000, 1)), 6, axis=1)  # plain weights would count it six times
    part, of_class = np.arange(6000) // 2000, [y == 0, y == 1]
    mixed = fitted(X[part == 0], y[part == 0]).model_
    zeros, ones = (fitted(X[own & (part == 1)], y[own & (part == 1)]).model_ for own in of_class)
    losses = [log_loss(y[part == 2], m.predict_proba(X[part == 2])) for m in (mixed, zeros.merge(mixed).merge(ones))]
    assert losses[1] < 1.05 * losses[0]
    with pytest.raises(ValueError, match="keep_sample=True"):
        zeros.merge(ones)


def test_a_sample_is_shared_evenly_and_a_small_class_is_whole(monkeypatch):
    limit_the_sample(monkeypatch, 1000)
    labels = np.repeat(["large", "middle", "rare"], [4000, 3000, 200])
    values = np.random.default_rng(0).random((len(labels), 1))
    drawn = NaiveBayesClassifier(keep_sample=True).fit(values, labels).model_.sample
    assert np.bincount(drawn.labels).tolist() == [400, 400, 200]


def test_a_value_that_a_rare_class_never_had_is_weak_evidence():
    random = np.random.default_rng(0)
    shops = random.integers(300, size=30_000)
    is_fraud = random.random(len(shops)) < np.where(shops < 30, 0.03, 0.003)
    rows = pd.DataFrame({"shop": [f"s{shop}" for shop in shops], "label": is_fraud})
    model = NaiveBayesClassifier(columns={"shop": "categorical"}).fit(rows[["shop"]], is_fraud)
    risks = model.predict_proba(pd.DataFrame({"shop": [f"s{shop}" for shop in range(300)]}))[:, 1]
    assert risks[:30].mean() > 3 * risks[30:].mean()
    assert risks.min() > 0.001

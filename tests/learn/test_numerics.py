"""Each loss's gradient against finite differences, and each leave-one-out predictor against counting anew."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

from beam_nb.learn.predictors import numbers
from beam_nb.learn.predictors.labels import FUNCTIONS, LabelCounts, label_shares
from beam_nb.learn.predictors.left_out import LeftOutCounts
from beam_nb.learn.predictors.pairs import PairCounts
from beam_nb.learn.predictors.tokens import SmoothedCounts
from beam_nb.learn.solver.losses import Coefficients, SigmoidLoss, SoftmaxLoss
from beam_nb.learn.solver.regression import Objective, Penalties, fit_coefficients
from beam_nb.read.features.batch import Bag
from beam_nb.score.axes import Axis, Bins
from beam_nb.score.tables import ClassTable

N_CLASSES, N_ROWS, N_PREDICTORS = 3, 40, 4
CLASSES = np.arange(N_CLASSES)
random = np.random.default_rng(0)
TRUTH = random.integers(N_CLASSES, size=N_ROWS).astype(np.int32)
WEIGHTS = random.uniform(0.5, 2, N_ROWS)
LEFT_OUT = (CLASSES[:, None] == TRUTH) * WEIGHTS
SCORES = random.normal(size=(N_CLASSES, N_ROWS))
HAS_LABEL = random.random((N_CLASSES, N_ROWS)) < 0.4
CELLS = random.integers(6, size=(2, N_ROWS))
TOKENS = random.poisson(0.7, (N_ROWS, 8)).astype(float)  # row by token

SOFTMAX = SoftmaxLoss(TRUTH, WEIGHTS, random.normal(size=N_CLASSES))
SIGMOID = SigmoidLoss(
    np.repeat(CLASSES[:, None], N_ROWS, 1), HAS_LABEL * 1.0, np.tile(WEIGHTS, (N_CLASSES, 1)), SOFTMAX.log_prior
)
IN_ONE_LINE = SigmoidLoss(TRUTH[None], HAS_LABEL[:1] * 1.0, WEIGHTS[None], SOFTMAX.log_prior)


def test_the_losses_are_scikit_learns():
    assert SOFTMAX(SCORES)[0] == pytest.approx(
        log_loss(TRUTH, softmax(SCORES.T, axis=1), sample_weight=WEIGHTS, normalize=False)
    )
    by_label = [
        log_loss(has, expit(scores), sample_weight=WEIGHTS, normalize=False)
        for has, scores in zip(HAS_LABEL, SCORES, strict=True)
    ]
    assert SIGMOID(SCORES)[0] == pytest.approx(sum(by_label))


@pytest.mark.parametrize("n_earlier", [0, 1.5])
@pytest.mark.parametrize(("loss", "height"), [(SOFTMAX, N_CLASSES), (SIGMOID, N_CLASSES), (IN_ONE_LINE, 1)])
def test_gradients_match_finite_differences(loss, height, n_earlier):
    rng = np.random.default_rng(1)
    loss = loss.with_pseudo_rows(SCORES[:height], n_earlier) if n_earlier else loss
    centre = Coefficients(rng.normal(size=(N_PREDICTORS, 1)).repeat(height, 1), rng.normal(size=N_CLASSES))
    penalties = Penalties(rng.uniform(1, 5, N_PREDICTORS), np.array([0, 10.0, 0, 3.0]), np.zeros(N_PREDICTORS, bool))
    objective = Objective(rng.normal(size=(height, N_PREDICTORS, N_ROWS)), loss, centre, penalties)
    point = objective.flatten(centre) + rng.normal(size=len(objective.flatten(centre))) / 3
    np.testing.assert_allclose(objective(point)[1], approx_fprime(point, lambda at: objective(at)[0], 1e-7), atol=1e-3)


@pytest.fixture(params=[None, np.arange(N_ROWS) // 3], ids=["rows", "groups"])
def groups(request):
    return request.param


def others(row, groups):
    """Mark the rows that stay when this one leaves."""
    groups = np.arange(N_ROWS) if groups is None else groups
    return groups != groups[row]


def offsets_of(groups):
    return np.arange(N_ROWS + 1) if groups is None else np.append(np.unique(groups, return_index=True)[1], N_ROWS)


def counted(cells, shape, staying=True):
    counts = np.zeros((N_CLASSES, *shape))
    np.add.at(counts, (TRUTH, *cells), WEIGHTS * staying)
    return counts


@pytest.mark.parametrize("name", numbers.NUMBER_PREDICTORS)
def test_a_numbers_predictors(name, monkeypatch, groups):
    whole = numbers.BinCounts(
        Bins(0, 0, np.arange(4.0), (0, 5)), counted(CELLS[:1], [6]), np.array([-2, -1, 0, 1, 2, 0.0])
    )
    class_weights = whole.counts.sum(axis=1)
    found = whole.leave_one_out(name, class_weights, 1.2, CLASSES, CELLS[0], LeftOutCounts(LEFT_OUT, groups))
    # The smoother and the variance are documented to stay those of all rows.
    smoother, (_, variance) = (
        numbers.smoothing_matrix(whole.counts.sum(axis=0), 0.1),
        whole._gaussian_statistics(class_weights, 1.2),
    )
    monkeypatch.setattr(numbers, "smoothing_matrix", lambda *_: smoother)
    monkeypatch.setattr(numbers.BinCounts, "_gaussian_statistics", lambda self, *_: (self.counts @ self.z, variance))
    for row in range(N_ROWS):
        rest = replace(whole, counts=counted(CELLS[:1], [6], others(row, groups)))
        np.testing.assert_allclose(
            found[:, row], rest.table(name, rest.counts.sum(axis=1), 1.2)[:, CELLS[0, row]], atol=1e-12
        )


def test_a_pairs_predictor(groups):
    axes = (Axis(None, np.arange(6), np.ones(6)),) * 2
    found = PairCounts(axes, counted(CELLS, [6, 6]), 1.2).leave_one_out(
        CLASSES, *CELLS, LeftOutCounts(LEFT_OUT, groups)
    )
    for row in range(N_ROWS):
        expected = PairCounts(axes, counted(CELLS, [6, 6], others(row, groups)), 1.2).table()[:, *CELLS[:, row]]
        np.testing.assert_allclose(found[:, row], expected, atol=1e-12)


ROWS = Bag(
    np.append(0, np.cumsum((TOKENS > 0).sum(axis=1))), np.nonzero(TOKENS)[1].astype(np.int32), TOKENS[TOKENS > 0]
)


def test_the_predictors_of_tokens(groups):
    whole = SmoothedCounts.from_table(ClassTable.of(LEFT_OUT @ TOKENS), 1.0)
    ratios, votes, _ = whole.leave_one_out(ROWS, None, TRUTH, WEIGHTS, offsets_of(groups), CLASSES.astype(np.int32))
    for row in range(N_ROWS):
        rest = SmoothedCounts.from_table(ClassTable.of(LEFT_OUT * others(row, groups) @ TOKENS), 1.0)
        np.testing.assert_allclose(votes[:, row], rest.scores(np.zeros(N_CLASSES), 1).dense() @ TOKENS[row], atol=1e-12)
        # The total of all classes, which only sets how strong the smoothing is, stays that of all rows.
        vars(rest)["inverse_pseudo_counts"] = (
            rest.inverse_pseudo_counts * whole.class_totals.sum() / rest.class_totals.sum()
        )
        expected = rest.scores(np.ones(N_CLASSES), 0).dense() - np.log1p(rest.totals / rest.pseudo_count)
        np.testing.assert_allclose(ratios[:, row], expected @ TOKENS[row], atol=1e-12)


@pytest.mark.parametrize("is_dense", [True, False])
def test_the_predictors_of_several_labels(is_dense, groups):
    def counts_of(table):
        sparse = SmoothedCounts.from_table(ClassTable.of(table), 1.0)
        entries = sparse.offsets, sparse.classes, sparse.values, len(table)
        return (
            LabelCounts.from_dense(table, 1.0)
            if is_dense
            else LabelCounts(*entries, all_rows=table[0], is_dense=False, unit=1.0)
        )

    added = np.vstack([np.ones(N_ROWS), HAS_LABEL]) * WEIGHTS  # class by row
    staying = np.array([added @ others(row, groups) for row in range(N_ROWS)])
    found, _ = counts_of(added @ TOKENS).leave_one_out(
        ROWS, None, added.T.copy(), label_shares(staying, 1.0), offsets_of(groups)
    )
    for row in range(N_ROWS):
        rest = counts_of(added * others(row, groups) @ TOKENS)
        for function, weights in enumerate(np.eye(len(FUNCTIONS))):
            expected = rest.scores(staying[row], weights[:, None].repeat(len(added), 1)).dense() @ TOKENS[row]
            np.testing.assert_allclose(found[row, 1:, function], expected, atol=1e-10)


def test_a_search_that_starts_below_a_bound_still_finds_the_least_loss():
    predictors = np.random.default_rng(1).normal(size=(N_CLASSES, N_PREDICTORS, N_ROWS))
    predictors[:, 0] += CLASSES[:, None] == TRUTH
    loss, penalties = SoftmaxLoss(TRUTH, WEIGHTS, np.zeros(N_CLASSES)), Penalties.uniform(N_PREDICTORS, 1.0)
    zeros = Coefficients(np.zeros((N_PREDICTORS, N_CLASSES)), np.zeros(N_CLASSES))
    best = fit_coefficients(predictors, loss, zeros, penalties, zeros)
    from_below = fit_coefficients(predictors, loss, zeros, penalties, best._replace(weights=best.weights * 0.5 - 0.6))
    assert best.weights[0, 0] > 0.3
    np.testing.assert_allclose(from_below.weights, best.weights, atol=0.02)

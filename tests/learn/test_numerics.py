"""Each loss's gradient against finite differences, and each left-out term against counting again without the rows."""

from dataclasses import replace

import numpy as np
import pytest
from beam_nb.learn.fitted.kernels._label_terms import left_out as label_terms_left_out
from scipy.optimize import approx_fprime
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

from beam_nb.learn.fitted import bins
from beam_nb.learn.fitted.label_counts import FUNCTIONS, LabelCounts, label_shares
from beam_nb.learn.fitted.left_out import LeftOut
from beam_nb.learn.fitted.losses import SigmoidLoss, SoftmaxLoss, Weights
from beam_nb.learn.fitted.pairs import PairCounts
from beam_nb.learn.fitted.regression import Limits, Objective, fitted_weights
from beam_nb.learn.fitted.token_counts import TokenCounts
from beam_nb.score.axes import Axis, Bins
from beam_nb.score.tables import ClassTable
from beam_nb.score.views import TokenRows

N_CLASSES, N_ROWS, N_TERMS = 3, 40, 4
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
    loss = loss.with_earlier_rows(SCORES[:height], n_earlier) if n_earlier else loss
    centre = Weights(rng.normal(size=(N_TERMS, 1)).repeat(height, 1), rng.normal(size=N_CLASSES))
    limits = Limits(rng.uniform(1, 5, N_TERMS), np.array([0, 10.0, 0, 3.0]), np.zeros(N_TERMS, bool))
    objective = Objective(rng.normal(size=(height, N_TERMS, N_ROWS)), loss, centre, limits)
    point = objective.packed(centre) + rng.normal(size=len(objective.packed(centre))) / 3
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


@pytest.mark.parametrize("name", bins.NUMBER_TERMS)
def test_a_numbers_terms(name, monkeypatch, groups):
    whole = bins.BinCounts(
        Bins(0, 0, np.arange(4.0), (0, 5)), counted(CELLS[:1], [6]), np.array([-2, -1, 0, 1, 2, 0.0])
    )
    class_weights = whole.counts.sum(axis=1)
    found = whole.left_out(name, class_weights, 1.2, CLASSES, CELLS[0], LeftOut(LEFT_OUT, groups))
    # The smoother and the variance are documented to stay those of all rows.
    smoother, (_, variance) = bins.smoother(whole.counts.sum(axis=0), 0.1), whole._gaussian(class_weights, 1.2)
    monkeypatch.setattr(bins, "smoother", lambda *_: smoother)
    monkeypatch.setattr(bins.BinCounts, "_gaussian", lambda self, *_: (self.counts @ self.deviations, variance))
    for row in range(N_ROWS):
        rest = replace(whole, counts=counted(CELLS[:1], [6], others(row, groups)))
        np.testing.assert_allclose(
            found[:, row], rest.term(name, rest.counts.sum(axis=1), 1.2)[:, CELLS[0, row]], atol=1e-12
        )


def test_a_pairs_term(groups):
    axes = (Axis(None, np.arange(6), np.ones(6)),) * 2
    found = PairCounts(axes, counted(CELLS, [6, 6]), 1.2).left_out(CLASSES, *CELLS, LeftOut(LEFT_OUT, groups))
    for row in range(N_ROWS):
        expected = PairCounts(axes, counted(CELLS, [6, 6], others(row, groups)), 1.2).term()[:, *CELLS[:, row]]
        np.testing.assert_allclose(found[:, row], expected, atol=1e-12)


ROWS = TokenRows(
    np.append(0, np.cumsum((TOKENS > 0).sum(axis=1))), np.nonzero(TOKENS)[1].astype(np.int32), TOKENS[TOKENS > 0]
)


def test_the_terms_of_tokens(groups):
    whole = TokenCounts.smoothing(ClassTable.of(LEFT_OUT @ TOKENS), 1.0)
    ratios, votes, _ = whole.left_out(ROWS, TRUTH, WEIGHTS, offsets_of(groups), CLASSES.astype(np.int32))
    for row in range(N_ROWS):
        rest = TokenCounts.smoothing(ClassTable.of(LEFT_OUT * others(row, groups) @ TOKENS), 1.0)
        np.testing.assert_allclose(votes[:, row], rest.scores(np.zeros(N_CLASSES), 1).dense() @ TOKENS[row], atol=1e-12)
        # The total of all classes, which only sets how strong the smoothing is, stays that of all rows.
        vars(rest)["strengths"] = rest.strengths * whole.class_totals.sum() / rest.class_totals.sum()
        expected = rest.scores(np.ones(N_CLASSES), 0).dense() - np.log1p(rest.totals / rest.pseudo)
        np.testing.assert_allclose(ratios[:, row], expected @ TOKENS[row], atol=1e-12)


@pytest.mark.parametrize("is_dense", [True, False])
def test_the_terms_of_several_labels(is_dense, groups):
    def counts_of(table):
        sparse = TokenCounts.smoothing(ClassTable.of(table), 1.0)
        entries = sparse.offsets, sparse.classes, sparse.values, len(table)
        return (
            LabelCounts.of_table(table, 1.0)
            if is_dense
            else LabelCounts(*entries, all_rows=table[0], is_dense=False, unit=1.0)
        )

    added = np.vstack([np.ones(N_ROWS), HAS_LABEL]) * WEIGHTS  # class by row
    staying = np.array([added @ others(row, groups) for row in range(N_ROWS)])
    found, _ = label_terms_left_out(
        counts_of(added @ TOKENS), ROWS, added.T.copy(), label_shares(staying, 1.0), offsets_of(groups)
    )
    for row in range(N_ROWS):
        rest = counts_of(added * others(row, groups) @ TOKENS)
        for function, weights in enumerate(np.eye(len(FUNCTIONS))):
            expected = rest.scores(staying[row], weights[:, None].repeat(len(added), 1)).dense() @ TOKENS[row]
            np.testing.assert_allclose(found[row, 1:, function], expected, atol=1e-10)


def test_a_search_that_starts_below_a_bound_still_finds_the_least_loss():
    terms = np.random.default_rng(1).normal(size=(N_CLASSES, N_TERMS, N_ROWS))
    terms[:, 0] += CLASSES[:, None] == TRUTH
    loss, limits = SoftmaxLoss(TRUTH, WEIGHTS, np.zeros(N_CLASSES)), Limits.of(N_TERMS, 1.0)
    zeros = Weights(np.zeros((N_TERMS, N_CLASSES)), np.zeros(N_CLASSES))
    best = fitted_weights(terms, loss, zeros, limits, zeros)
    from_below = fitted_weights(terms, loss, zeros, limits, best._replace(terms=best.terms * 0.5 - 0.6))
    assert best.terms[0, 0] > 0.3
    np.testing.assert_allclose(from_below.terms, best.terms, atol=0.02)

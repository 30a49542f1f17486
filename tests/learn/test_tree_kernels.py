"""The kernels that grow and walk trees, against plain NumPy."""

import numpy as np
import pytest
from beam_nb.learn.trees._growing import add_tree, best_splits, partition, sum_by_leaf
from beam_nb.score.kernels._forest import add_trees, leaves_of
from scipy.special import expit, softmax

N_ROWS, N_INPUTS, PENALTY, MIN_LEAF_ROWS = 600, 5, 0.4, 5
NODE_OFFSETS = np.array([0, 7, 7, 300, N_ROWS])  # a node that is too small, an empty one, and two that can be split


@pytest.fixture(params=[1, 3, 6])
def n_outputs(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def bins(rng):
    return (3 * rng.integers(20, size=(N_INPUTS, N_ROWS))).astype(np.uint8)  # with empty bins in between


@pytest.fixture
def stats(rng, n_outputs):
    columns = [rng.normal(size=(N_ROWS, n_outputs)), rng.uniform(0.01, 0.25, (N_ROWS, n_outputs)), np.ones((N_ROWS, 1))]
    return np.pad(np.hstack(columns), ((0, 0), (0, -(2 * n_outputs + 1) % 4))).astype(np.float32)


def gain_of(stats, goes_left, n_outputs):
    def score(rows):
        sums = rows.sum(axis=0, dtype=float)
        return (sums[:n_outputs] ** 2 / (sums[n_outputs : 2 * n_outputs] + PENALTY)).sum()

    is_allowed = min(goes_left.sum(), (~goes_left).sum()) >= MIN_LEAF_ROWS
    return max(score(stats[goes_left]) + score(stats[~goes_left]) - score(stats), 0) if is_allowed else 0


@pytest.mark.parametrize("seed", [0, 12345], ids=["best", "random"])
def test_splits_have_the_gains_that_an_exhaustive_search_finds(rng, bins, stats, n_outputs, seed):
    rows = rng.permutation(N_ROWS).astype(np.int32)
    inputs = np.array([3, 0, 4], np.int32)
    gains, cuts = best_splits(bins, inputs, rows, stats, NODE_OFFSETS, n_outputs, PENALTY, MIN_LEAF_ROWS, seed)
    best_gains = np.zeros(gains.shape)
    for position, node in np.ndindex(gains.shape):
        in_node = slice(*NODE_OFFSETS[node : node + 2])
        node_bins = bins[inputs[position], rows[in_node]]
        gain_by_cut = [gain_of(stats[in_node], node_bins <= cut, n_outputs) for cut in range(60)]
        best_gains[position, node] = max(gain_by_cut)
        if gains[position, node]:
            assert gains[position, node] == pytest.approx(gain_by_cut[cuts[position, node]], rel=1e-3, abs=1e-3)
    assert gains[:, 2:].any()
    assert np.allclose(gains, best_gains, rtol=1e-3) == (seed == 0)


def test_a_partition_keeps_the_order_of_each_side(rng, bins, stats):
    rows = rng.permutation(N_ROWS).astype(np.int32)
    splits = np.array([255, 1 << 8 | 10, 2 << 8 | 30, 4 << 8 | 5], np.uint32)
    new_rows, new_stats, offsets = partition(bins, splits, rows, stats, NODE_OFFSETS)
    children = []
    for node, split in enumerate(splits):
        positions = np.arange(*NODE_OFFSETS[node : node + 2]) if split != 255 else np.arange(0)
        goes_left = bins[split >> 8, rows[positions]] <= split & 255
        children += [positions[goes_left], positions[~goes_left]]
    assert np.diff(offsets).tolist() == list(map(len, children))
    np.testing.assert_array_equal(new_rows[: offsets[-1]], rows[np.concatenate(children)])
    np.testing.assert_array_equal(new_stats[: offsets[-1]], stats[np.concatenate(children)])


def test_rows_reach_their_leaves_and_are_summed_there(rng, bins, stats, n_outputs):
    splits = (rng.integers(N_INPUTS, size=(2, 256)) << 8 | rng.integers(60, size=(2, 256))).astype(np.uint32)
    nodes = np.ones((2, N_ROWS), int)
    for _ in range(8):
        chosen = np.take_along_axis(splits, nodes, axis=1)
        nodes = 2 * nodes + (bins[chosen >> 8, np.arange(N_ROWS)] > chosen & 255)
    leaves = nodes - 256
    np.testing.assert_array_equal(leaves_of(bins, splits[0], 3, N_ROWS), leaves[0, 3:])

    sums = np.eye(256)[leaves[0]].T @ stats
    np.testing.assert_allclose(sum_by_leaf(leaves[0].astype(np.uint8), stats), sums, atol=1e-4)

    values = rng.normal(size=(2, 256, n_outputs)).astype(np.float32)
    scores = np.zeros((N_ROWS, n_outputs))
    add_trees(bins, splits, values, scores)
    np.testing.assert_allclose(scores, values[0, leaves[0]] + values[1, leaves[1]], atol=1e-6)


@pytest.mark.parametrize(("n_outputs", "is_softmax"), [(1, False), (3, False), (3, True)])
def test_gradients_hessians_and_loss(rng, stats, n_outputs, is_softmax):
    before = rng.normal(size=(N_ROWS, n_outputs)).astype(np.float32)
    leaves = rng.integers(256, size=N_ROWS).astype(np.uint8)
    values = rng.normal(size=(256, n_outputs)).astype(np.float32)
    truths = np.eye(n_outputs)[rng.integers(n_outputs, size=N_ROWS)] if is_softmax else rng.random(before.shape) < 0.4
    weights = rng.uniform(0.5, 2, (N_ROWS, 1))
    scores = before.copy()
    loss = add_tree(
        scores, leaves, values, truths.astype(np.uint8), weights[:, 0].astype("f4"), is_softmax, stats, True
    )

    np.testing.assert_array_equal(scores, before + values[leaves])
    probabilities = softmax(scores, axis=1) if is_softmax else expit(scores)
    expected = [weights * (truths - probabilities), weights * probabilities * (1 - probabilities), np.ones((N_ROWS, 1))]
    np.testing.assert_allclose(stats[:, : 2 * n_outputs + 1], np.hstack(expected), atol=1e-5)
    likelihoods = np.where(truths, probabilities, 1 if is_softmax else 1 - probabilities)
    assert loss == pytest.approx(-(weights * np.log(likelihoods)).sum(), rel=1e-5)

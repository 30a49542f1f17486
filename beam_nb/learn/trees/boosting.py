"""Histogram gradient boosting with Newton steps and early stopping.

One tree serves all classes, with a vector in each leaf. Every second tree takes random splits, which smooths the steps.
Threads share the work by inputs and by fixed chunks of rows, so the result does not depend on their number.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.trees._growing import add_tree, best_splits, partition, sum_by_leaf
from beam_nb.learn.trees.inputs import tree_inputs
from beam_nb.score.forest import DEPTH, LEAVES, NO_CUT, Trees
from beam_nb.score.kernels._forest import leaves_of
from beam_nb.threads import cores

# These were chosen by the mean log loss on the public tables of docs/performance.md, among others.
_MAX_TREES = 500
_LEARNING_RATE = 0.15
_LEAF_PENALTY = 0.4  # the ridge penalty on a leaf's value
_MIN_LEAF_ROWS = 5
_NOISE_GAIN = 12.0  # what a split is taken to gain by chance, while the labels are still uncertain
_ROW_SUBSAMPLE = 0.6  # the share of the rows that choose one tree's splits; all rows set its leaf values
_INPUT_SUBSAMPLE = 0.7
_PATIENCE = 15  # trees without a gain in validation loss, after which boosting stops

# These bound time and memory.
_MAX_SPLIT_ROWS = 100_000
_MAX_SPLIT_INPUTS = 64
_MAX_SPLIT_OUTPUTS = 24  # more are sketched down to this many for choosing splits
_MAX_NOISE_ROWS = 4000  # on which the noise level is estimated
_MAX_LEAF_VALUES = 4_000_000  # in all trees together
_MAX_SCORES = 20_000_000  # rows times outputs
_SMALL_SAMPLE_ROWS = 20_000  # up to here, patience is tripled, and the trees are regrown with the validation rows
_CHUNK_ROWS = 1 << 15
_MIN_WORK_FOR_THREADS = 100_000  # values that are summed in one step

# Each is told the number of every tree that is grown in this process. A launcher that shows progress adds its own.
tree_listeners: list[Callable[[int], None]] = []


class BoostedTrees(NamedTuple):
    trees: Trees
    validation_rows: np.ndarray  # their positions in the sample
    validation_scores: np.ndarray  # (n_validation_rows, n_classes), from trees that were grown without those rows


class _Tree(NamedTuple):
    splits: np.ndarray  # (LEAVES,), by node; see score/kernels/_forest.pyx
    values: np.ndarray  # (LEAVES, n_outputs)
    support: np.ndarray  # (LEAVES,), the rows in each leaf


def output_count(n_classes: int, several_labels: bool) -> int:
    """Return the number of scores that a leaf holds. Class 0 gets none if it counts every row, or is one of two."""
    return n_classes - 1 if several_labels or n_classes == 2 else n_classes


def _sketch_outputs(stats: np.ndarray, n_outputs: int, random: np.random.Generator) -> np.ndarray:
    """Reduce rows' stats to fewer outputs by a count sketch: sum the outputs in random buckets, with random signs."""
    projection = np.zeros((stats.shape[1], 2 * _MAX_SPLIT_OUTPUTS + 4), np.float32)
    outputs = np.arange(n_outputs)
    buckets = random.permutation(n_outputs) % _MAX_SPLIT_OUTPUTS
    projection[outputs, buckets] = random.choice([-1, 1], n_outputs)  # the gradients
    projection[n_outputs + outputs, _MAX_SPLIT_OUTPUTS + buckets] = 1  # the Hessians
    projection[2 * n_outputs, 2 * _MAX_SPLIT_OUTPUTS] = 1  # the count
    return stats @ projection


def leaf_values(leaf_stats: np.ndarray, row_stats: np.ndarray, n_outputs: int) -> np.ndarray:
    """Return the leaves' Newton steps, with hierarchical shrinkage, of shape (LEAVES, n_outputs).

    A node's step is gradient / (Hessian + penalty). From the root down, each split's change to that step is multiplied
    by gain / (gain + noise), so weak splits fade. The noise is _NOISE_GAIN * dispersion ** 2. The dispersion is the sum
    of squared gradients over that of Hessians in `row_stats`: near 1 while the labels are uncertain, and 0 once learnt.
    """
    gradients = slice(n_outputs)
    hessians = slice(n_outputs, 2 * n_outputs)
    dispersion = np.square(row_stats[:, gradients]).sum() / (row_stats[:, hessians].sum() + 1e-9)
    noise = _NOISE_GAIN * dispersion**2

    levels = [leaf_stats]
    while len(levels[0]) > 1:
        levels.insert(0, levels[0][::2] + levels[0][1::2])
    nodes = np.concatenate(levels)  # the root is node 0 here, and node n has the children 2n + 1 and 2n + 2
    steps = nodes[:, gradients] / (nodes[:, hessians] + _LEAF_PENALTY)
    parent_steps = steps[: LEAVES - 1].repeat(2, axis=0)
    changes = (steps[1:] - parent_steps).reshape(LEAVES - 1, 2, n_outputs)  # by split, side and output
    gains = (changes**2 * nodes[1:, hessians].reshape(changes.shape)).sum(axis=(1, 2), keepdims=True)
    changes *= gains / (gains + noise + 1e-9)

    values = steps[:1]
    for first_node in 2 ** np.arange(DEPTH) - 1:
        values = (values[:, None] + changes[first_node : 2 * first_node + 1]).reshape(-1, n_outputs)
    return values


class _Booster:
    """Grows trees on the first rows of its arrays, and validates them on the rest."""

    def __init__(
        self, bins: np.ndarray, truths: np.ndarray, row_weights: np.ndarray, is_softmax: bool, pool: ThreadPoolExecutor
    ) -> None:
        self._bins = bins  # (n_inputs, n_rows)
        self._truths = truths  # (n_rows, n_outputs)
        self._row_weights = row_weights
        self._is_softmax = is_softmax
        self._pool = pool
        self._n_rows, self._n_outputs = truths.shape
        shares = (row_weights @ truths + 1) / (row_weights.sum() + 2)
        self._prior = np.log(shares if is_softmax else shares / (1 - shares)).astype(np.float32)

    def _map(self, function: Callable[[Any], Any], items: Iterable[Any], work: int) -> list[Any]:
        return list((self._pool.map if work >= _MIN_WORK_FOR_THREADS else map)(function, items))

    def _choose_splits(self, stats: np.ndarray, random: np.random.Generator, randomised: bool) -> np.ndarray:
        """Grow the shape of one tree, level by level, on a subsample of the inputs and of these rows' stats."""
        row_share = min(_ROW_SUBSAMPLE, _MAX_SPLIT_ROWS / len(stats))
        rows = np.flatnonzero(random.random(len(stats), np.float32) < row_share).astype(np.int32)
        n_inputs = min(max(4, round(_INPUT_SUBSAMPLE * len(self._bins))), _MAX_SPLIT_INPUTS)
        inputs = random.permutation(len(self._bins))[:n_inputs].astype(np.int32)
        inputs_by_thread = np.array_split(inputs, min(cores(), len(inputs)))
        stats = stats.take(rows, axis=0)
        if self._n_outputs > _MAX_SPLIT_OUTPUTS:
            stats = _sketch_outputs(stats, self._n_outputs, random)

        splits = np.full(LEAVES, NO_CUT, np.uint32)
        node_offsets = np.array([0, len(rows)])
        for n_nodes in 2 ** np.arange(DEPTH):
            search = partial(
                best_splits,
                self._bins,
                rows=rows,
                stats=stats,
                node_offsets=node_offsets,
                n_outputs=min(self._n_outputs, _MAX_SPLIT_OUTPUTS),
                penalty=_LEAF_PENALTY,
                min_leaf_rows=_MIN_LEAF_ROWS,
                seed=int(random.integers(1, 2**62)) if randomised else 0,
            )
            results = self._map(
                search, inputs_by_thread, work=int(node_offsets[-1]) * len(inputs) * stats.shape[1] // 4
            )
            gains, cuts = map(np.concatenate, zip(*results, strict=True))
            best = gains.argmax(axis=0)
            nodes = np.arange(n_nodes)
            level = slice(n_nodes, 2 * n_nodes)
            splits[level] = np.where(gains[best, nodes] > 0, inputs[best] << 8 | cuts[best, nodes], NO_CUT)
            if 2 * n_nodes < LEAVES:
                rows, stats, node_offsets = partition(self._bins, splits[level], rows, stats, node_offsets)
        return splits

    def boost(self, n_training: int, max_trees: int) -> tuple[list[_Tree], np.ndarray]:
        """Return the trees up to the one with the least validation loss, and what they add for the validation rows.

        Without validation rows, all `max_trees` are grown.
        """
        n_rows = self._n_rows
        n_outputs = self._n_outputs
        random = np.random.default_rng(0)
        bounds = [*range(0, n_training, _CHUNK_ROWS), *range(n_training, n_rows, _CHUNK_ROWS), n_rows]
        chunks = [slice(start, end) for start, end in pairwise(bounds)]
        scores = np.tile(self._prior, (n_rows, 1))
        stats = np.zeros((n_rows, -(-(2 * n_outputs + 1) // 4) * 4), np.float32)  # see _growing.pyx
        leaves = np.zeros(n_rows, np.uint8)

        def assign_leaves(splits: np.ndarray, chunk: slice) -> np.ndarray | int:
            """Return the stats of a chunk's rows by leaf, or 0 for validation rows."""
            leaves[chunk] = leaves_of(self._bins, splits, chunk.start, chunk.stop)
            return sum_by_leaf(leaves[chunk], stats[chunk]) if chunk.start < n_training else 0

        def add_values(values: np.ndarray, chunk: slice) -> float:
            """Return the loss of a chunk's rows, or 0 for training rows."""
            truths = self._truths[chunk]
            weights = self._row_weights[chunk]
            is_validation = chunk.start >= n_training
            return add_tree(
                scores[chunk], leaves[chunk], values, truths, weights, self._is_softmax, stats[chunk], is_validation
            )

        best_loss = sum(add_values(np.zeros((LEAVES, n_outputs), np.float32), chunk) for chunk in chunks)
        best_scores = scores[n_training:].copy()
        n_best = 0
        patience = _PATIENCE * (3 if n_rows <= _SMALL_SAMPLE_ROWS else 1)  # the loss of a few rows is erratic
        trees: list[_Tree] = []
        while n_training and len(trees) < max_trees and len(trees) - n_best <= patience:
            splits = self._choose_splits(stats[:n_training], random, randomised=len(trees) % 2 == 1)
            leaf_stats = np.asarray(sum(self._map(partial(assign_leaves, splits), chunks, work=4 * n_rows)))
            some_rows = stats[: n_training : 1 + n_training // _MAX_NOISE_ROWS]
            values = _LEARNING_RATE * leaf_values(leaf_stats, some_rows, n_outputs)
            trees.append(_Tree(splits, values, leaf_stats[:, 2 * n_outputs]))
            loss = sum(self._map(partial(add_values, values), chunks, work=4 * n_rows * n_outputs))
            if n_training == n_rows or loss < best_loss - 1e-5 * (n_rows - n_training):
                best_loss = loss
                best_scores = scores[n_training:].copy()
                n_best = len(trees)
            for listener in tree_listeners:
                listener(len(trees))
        return trees[:n_best], best_scores - self._prior


def grow_trees(sample: EncodedSample, is_validation: np.ndarray) -> BoostedTrees | None:
    """Boost from the class priors, or return None if no tree lowers the validation loss."""
    tables = sample.tables
    n_outputs = output_count(tables.n_classes, tables.schema.several_labels)
    first_output = tables.n_classes - n_outputs
    rows = sample.all_rows[: _MAX_SCORES // n_outputs]
    n_training = int(np.count_nonzero(~is_validation[rows]))
    rows = rows[np.argsort(is_validation[rows], kind="stable")]  # the training rows first
    inputs = list(tree_inputs(sample))
    with ThreadPoolExecutor(cores()) as pool:
        booster = _Booster(
            bins=np.array([tree_input.bin_of_row[rows] for tree_input in inputs]),
            truths=np.ascontiguousarray(sample.truths(rows)[:, first_output:]),
            row_weights=(sample.row_weights[rows] / sample.unit).astype(np.float32),
            is_softmax=first_output == 0,
            pool=pool,
        )
        grown, scores = booster.boost(n_training, min(_MAX_TREES, _MAX_LEAF_VALUES // (LEAVES * n_outputs)))
        if not grown:
            return None
        if len(rows) <= _SMALL_SAMPLE_ROWS:
            grown, _ = booster.boost(len(rows), len(grown))
    trees = Trees(
        features=np.array([tree_input.feature for tree_input in inputs]),
        bins=[tree_input.bin_of_cell for tree_input in inputs],
        splits=np.array([tree.splits for tree in grown]),
        values=np.array([tree.values for tree in grown]),
        support=np.array([tree.support for tree in grown]),
    )
    return BoostedTrees(trees, rows[n_training:], np.pad(scores, ((0, 0), (first_output, 0))))

"""Gradient-boosted trees. One tree serves all classes, and every other tree cuts at random, which smooths the steps.

Work is shared among threads by columns and by fixed runs of rows, so the result does not depend on their number.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from beam_nb.learn.fitted.kernels._trees import advance, best_cuts, leaf_sums, parted
from beam_nb.learn.fitted.tree_inputs import inputs_of
from beam_nb.learn.sample.encoded import Observations
from beam_nb.score.forest import LEAVES, NO_CUT, Trees
from beam_nb.score.kernels._forest import leaves_of
from beam_nb.threads import cores

_ROUNDS, _PATIENCE, _RATE, _DEPTH = 500, 15, 0.15, 8
_PENALTY, _LEAF_ROWS, _NOISE_GAIN = 0.4, 5, 12.0
_NOISE_ROWS = 4000  # on which the noise is measured
_ROW_SHARE, _COLUMN_SHARE = 0.6, 0.7  # that choose a tree's cuts
_MOST_CUTTING_ROWS = 100_000
_MOST_COLUMNS = 64  # for one tree
_REFIT_ROWS = 20_000  # up to here, the trees are grown again with the held-out rows
_MOST_OUTPUTS = 24  # more are folded into this many for choosing cuts
_MOST_VALUES = 4_000_000  # of all the leaves
_MOST_SCORES = 20_000_000  # rows times outputs
_RUN = 1 << 15  # rows
_WORK_FOR_THREADS = 100_000  # values that are added up in one step

# Told the number of each tree that is grown in this process. A launcher that shows progress adds its own.
tree_listeners: list[Callable[[int], None]] = []


def _folded(sums: np.ndarray, n_outputs: int, random: np.random.Generator) -> np.ndarray:
    """Add the outputs up in a few random sets, with random signs."""
    fold = np.zeros((sums.shape[1], 2 * _MOST_OUTPUTS + 4), np.float32)
    outputs, sets = np.arange(n_outputs), random.permutation(n_outputs) % _MOST_OUTPUTS
    fold[outputs, sets], fold[n_outputs + outputs, _MOST_OUTPUTS + sets] = random.choice([-1, 1], n_outputs), 1
    fold[2 * n_outputs, 2 * _MOST_OUTPUTS] = 1
    return sums @ fold


def _leaf_values(totals: np.ndarray, sums: np.ndarray, n_outputs: int) -> np.ndarray:
    """Return the Newton steps of a tree's leaves, whose rows add up to `totals`. `sums` are those of some rows.

    From the root down, each cut counts for gain / (gain + what noise would gain), so weak ones fade. The noise goes by
    the squared gradients over the Hessians, which is near 1 while the labels are uncertain, and 0 once they are learnt.
    """
    gradients, hessians = slice(n_outputs), slice(n_outputs, 2 * n_outputs)
    noise = _NOISE_GAIN * (np.square(sums[:, gradients]).sum() / (sums[:, hessians].sum() + 1e-9)) ** 2
    levels = [totals]
    while len(levels[0]) > 1:
        levels.insert(0, levels[0][::2] + levels[0][1::2])
    nodes = np.concatenate(levels)  # those under node n are 2n + 1 and 2n + 2
    steps = nodes[:, gradients] / (nodes[:, hessians] + _PENALTY)
    changes = (steps[1:] - steps[: LEAVES - 1].repeat(2, axis=0)).reshape(LEAVES - 1, 2, n_outputs)
    gains = (changes**2 * nodes[1:, hessians].reshape(changes.shape)).sum(axis=(1, 2), keepdims=True)
    changes *= gains / (gains + noise + 1e-9)
    values = steps[:1]
    for first in 2 ** np.arange(_DEPTH) - 1:
        values = (values[:, None] + changes[first : 2 * first + 1]).reshape(-1, n_outputs)
    return values


class Booster:
    """Grows trees on a sample. `scores` has what they add for its held-out rows, as row by class."""

    def __init__(self, sample: Observations, is_held: np.ndarray) -> None:
        basis = sample.basis
        self._is_softmax = not basis.schema.several_labels and basis.n_classes > 2
        first = int(not self._is_softmax)  # the first class that has an output
        self._n_outputs = basis.n_classes - first
        rows = sample.everyone[: _MOST_SCORES // self._n_outputs]
        rows, n_fitted = rows[np.argsort(is_held[rows], kind="stable")], int(np.count_nonzero(~is_held[rows]))
        features, of_cells, of_rows = zip(*inputs_of(sample), strict=True)
        self._bins = np.array([bins[rows] for bins in of_rows])
        self._truths = np.ascontiguousarray(sample.truths(rows)[:, first:])
        self._weights = (sample.weights[rows] / sample.unit).astype(np.float32)
        shares = (self._weights @ self._truths + 1) / (self._weights.sum() + 2)
        self._start = np.log(shares if self._is_softmax else shares / (1 - shares)).astype(np.float32)
        self._n_threads = cores()
        with ThreadPoolExecutor(self._n_threads) as self._pool:
            grown, scores = self._boosted(n_fitted, min(_ROUNDS, _MOST_VALUES // (LEAVES * self._n_outputs)))
            if grown and len(rows) <= _REFIT_ROWS:
                grown, _ = self._boosted(len(rows), len(grown))
        self.held_rows, self.scores = rows[n_fitted:], np.pad(scores - self._start, ((0, 0), (first, 0)))
        self.trees = (
            Trees(np.array(features), list(of_cells), *map(np.array, zip(*grown, strict=True))) if grown else None
        )

    def _each(self, work: int, function: Callable[[Any], Any], parts: Iterable[Any]) -> list[Any]:
        return list((self._pool.map if work >= _WORK_FOR_THREADS else map)(function, parts))

    def _splits(self, sums: np.ndarray, n_fitted: int, random: np.random.Generator, at_random: bool) -> np.ndarray:
        rows = np.flatnonzero(
            random.random(n_fitted, np.float32) < min(_ROW_SHARE, _MOST_CUTTING_ROWS / n_fitted)
        ).astype(np.int32)
        n_columns = min(max(4, round(_COLUMN_SHARE * len(self._bins))), _MOST_COLUMNS)
        columns = random.permutation(len(self._bins))[:n_columns].astype(np.int32)
        sums, n_outputs, offsets = (
            sums.take(rows, axis=0),
            min(self._n_outputs, _MOST_OUTPUTS),
            np.array([0, len(rows)]),
        )
        if self._n_outputs > _MOST_OUTPUTS:
            sums = _folded(sums, self._n_outputs, random)
        splits, shares = np.full(LEAVES, NO_CUT, np.uint32), np.array_split(columns, min(self._n_threads, len(columns)))
        for first in 2 ** np.arange(_DEPTH):
            arguments = (
                rows,
                sums,
                offsets,
                n_outputs,
                _PENALTY,
                _LEAF_ROWS,
                int(random.integers(1, 2**62)) if at_random else 0,
            )
            work = int(offsets[-1]) * len(columns) * sums.shape[1] // 4
            found = self._each(work, lambda some, arguments=arguments: best_cuts(self._bins, some, *arguments), shares)  # type: ignore[misc]
            gains, cuts = map(np.concatenate, zip(*found, strict=True))
            best, nodes = gains.argmax(axis=0), np.arange(first)
            splits[first : 2 * first] = np.where(gains[best, nodes] > 0, columns[best] << 8 | cuts[best, nodes], NO_CUT)
            if 2 * first < LEAVES:
                rows, sums, offsets = parted(self._bins, splits[first : 2 * first], rows, sums, offsets)
        return splits

    def _boosted(self, n_fitted: int, n_rounds: int) -> tuple[list[tuple[np.ndarray, ...]], np.ndarray]:
        """Return the trees up to the one that is best for the rows after `n_fitted`, and those rows' scores then."""
        n_rows, n_outputs, random = len(self._weights), self._n_outputs, np.random.default_rng(0)
        runs = [slice(*ends) for ends in pairwise([*range(0, n_fitted, _RUN), *range(n_fitted, n_rows, _RUN), n_rows])]
        scores, sums = (
            np.tile(self._start, (n_rows, 1)),
            np.zeros((n_rows, -(-(2 * n_outputs + 1) // 4) * 4), np.float32),
        )
        leaves, values = np.zeros(n_rows, np.uint8), np.zeros((LEAVES, n_outputs), np.float32)

        def sum_leaves(run: slice) -> np.ndarray | int:
            leaves[run] = leaves_of(self._bins, splits, run.start, run.stop)
            return leaf_sums(leaves[run], sums[run]) if run.start < n_fitted else 0

        def add_leaves(run: slice) -> float:
            truths, weights = self._truths[run], self._weights[run]
            return advance(
                scores[run], leaves[run], values, truths, weights, self._is_softmax, sums[run], run.start >= n_fitted
            )

        grown: list[tuple[np.ndarray, ...]] = []
        least_loss, n_best, best_scores = sum(map(add_leaves, runs)), 0, scores[n_fitted:].copy()
        patience = _PATIENCE * (3 if n_rows <= _REFIT_ROWS else 1)  # the loss of a few held-out rows is erratic
        while n_fitted and len(grown) < n_rounds and len(grown) - n_best <= patience:
            splits = self._splits(sums, n_fitted, random, at_random=len(grown) % 2 == 1)
            totals = np.asarray(sum(self._each(4 * n_rows, sum_leaves, runs)))
            values = _RATE * _leaf_values(totals, sums[: n_fitted : 1 + n_fitted // _NOISE_ROWS], n_outputs)
            grown.append((splits, values, totals[:, 2 * n_outputs]))
            loss = sum(self._each(4 * n_rows * n_outputs, add_leaves, runs))
            if n_fitted == n_rows or loss < least_loss - 1e-5 * (n_rows - n_fitted):
                least_loss, n_best, best_scores = loss, len(grown), scores[n_fitted:].copy()
            for listener in tree_listeners:
                listener(len(grown))
        return grown[:n_best], best_scores

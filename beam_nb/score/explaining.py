"""Why a row got its class: how far each feature moved the log odds against the runner-up."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from beam_nb.read.frames.texts import joined
from beam_nb.score.explanations import Explanations, RowExplanations
from beam_nb.score.kernels._heaviest import heaviest_few
from beam_nb.score.links import Scores
from beam_nb.score.model import AdditiveModel
from beam_nb.score.term import NOTHING, BatchRows, Contributions, difference

_CELLS = 1 << 18  # rows times features explained at once
_FEW = 32  # features for each row, which are found faster than all can be sorted
_MOST_ROWS = 8192  # so that a row's place fits 16 bits, which NumPy sorts by radix


def _weights(pieces: list[Contributions]) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(piece.weights for piece in pieces)])


def _heaviest(row_of_entry: np.ndarray, weights: np.ndarray, most: int | None, supporting: bool) -> np.ndarray:
    """Choose the `most` entries of each row that weigh most. They come by row, the heaviest first.

    With `supporting`, all those above 0 come before any below it.
    """
    if most is not None and 0 <= most <= _FEW:
        return heaviest_few(row_of_entry, weights, row_of_entry.max(initial=-1) + 1, most, supporting)
    order = np.argsort(-np.abs(weights), kind="stable")[: np.count_nonzero(weights)]
    if supporting:
        order = order[np.argsort(weights[order] < 0, kind="stable")]
    order = order[np.argsort(row_of_entry[order].astype(np.int16), kind="stable")]
    if most is None:
        return order
    sizes = np.bincount(row_of_entry[order])
    return order[np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes) < most]


class Explainer:
    """Lists the features that weigh most either way, or with `supporting` first those that speak for the prediction.

    Costs, thresholds and several labels a row imply `supporting`: they predict unlikely classes, whose heaviest
    features may speak against them.
    """

    def __init__(self, model: AdditiveModel, supporting: bool = False) -> None:
        self._supporting = supporting or bool(model.decision) or model.schema.several_labels
        self._model = model
        self._labels = pa.array(model.labels, pa.string())

    def explain(self, rows: BatchRows, scores: Scores, most: int | None) -> RowExplanations:
        """Explain the rows that a Session scored.

        `prior`, the weights of the `most` features listed, and `others`, which sums the rest, add up to `log_odds`.
        """
        if scores.chosen is not None:
            return self._of_labels(rows, scores, most)
        best, ranks = np.asarray(scores.shown, np.int32), scores.ranks
        against = np.where(np.arange(ranks.shape[1]) == best[:, None], -np.inf, ranks).argmax(axis=1).astype(np.int32)
        return RowExplanations(self._in_steps(rows, best, against, most))

    def _of_labels(self, rows: BatchRows, scores: Scores, most: int | None) -> RowExplanations:
        """Explain each row's likeliest label, and then the others that are predicted."""
        assert scores.chosen is not None
        shown = scores.chosen.copy()
        shown[np.arange(len(shown)), scores.best] = True
        labels = scores._replace(chosen=shown).chosen_labels()
        rows, best = rows._replace(positions=rows.positions[labels.row_of_entries()]), labels.ids.astype(np.int32)
        return RowExplanations(self._in_steps(rows, best, np.full_like(best, NOTHING), most), labels.offsets)

    def _in_steps(self, rows: BatchRows, best: np.ndarray, against: np.ndarray, most: int | None) -> Explanations:
        size = min(_MOST_ROWS, 1 + _CELLS // max(1, len(self._model.schema.features)))
        steps = (slice(first, first + size) for first in range(0, len(best), size))
        return Explanations.joined(
            [self._explained(rows._replace(positions=rows.positions[s]), best[s], against[s], most) for s in steps]
        )

    def _explained(self, rows: BatchRows, best: np.ndarray, against: np.ndarray, most: int | None) -> Explanations:
        model = self._model
        pieces = model.scorer.contributions(rows, best, against)
        row_of_entry = np.concatenate([np.zeros(0, np.int64), *(piece.rows for piece in pieces)])
        weights = _weights(pieces) / model.link.temperature

        def by_row(values: np.ndarray) -> np.ndarray:
            return np.bincount(row_of_entry, values, len(best)).astype(float)

        if model.vanishing_scorer:  # with alpha = 0, some features may rule one of the two classes out
            orders = _weights(model.vanishing_scorer.contributions(rows, best, against))
            net = by_row(orders)[row_of_entry]
            weights = np.where((np.abs(net) > 1e-9) & (orders * net > 1e-18), np.copysign(np.inf, net), weights)
        priors = difference(model.intercept.take, best, against) / model.link.temperature
        log_odds = priors + by_row(weights)
        listed = _heaviest(row_of_entry, weights, most, self._supporting)
        features = *self._described(pieces, listed), weights[listed]
        weights[listed] = 0
        sizes = np.bincount(row_of_entry[listed], minlength=len(best))
        predictions = self._labels.take(best)
        others = joined("not ", predictions) if against[0] == NOTHING else self._labels.take(against)
        return Explanations(predictions, others, log_odds, priors, by_row(weights), sizes, *features)

    def _described(self, pieces: list[Contributions], listed: np.ndarray) -> tuple[pa.Array, pa.Array]:
        """Return the columns and the values of the listed entries, which are numbered through all the pieces."""
        bounds = np.cumsum([0, *(len(piece.rows) for piece in pieces)]).tolist()
        described: list[tuple[Any, Any]] = [([], [])]
        positions, done = np.empty(len(listed), np.int64), 0
        for piece, (first, end) in zip(pieces, pairwise(bounds), strict=True):
            if len(inside := np.flatnonzero((listed >= first) & (listed < end))):
                described.append(piece.describe(listed[inside] - first, self._model.schema))
                positions[inside] = np.arange(done, done := done + len(inside))
        columns, values = ([pa.array(part, pa.string()) for part in texts] for texts in zip(*described, strict=True))
        return pa.concat_arrays(columns).take(positions), pa.concat_arrays(values).take(positions)

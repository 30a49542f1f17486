"""Why a row got its class: how far each feature moved the log odds against the runner-up."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from beam_nb.families.factor import Contributions
from beam_nb.features.batch import Batch
from beam_nb.frames.texts import joined
from beam_nb.model._heaviest import heaviest_few
from beam_nb.model.explanations import Explanations, RowExplanations
from beam_nb.model.scorer import Scores, Tables
from beam_nb.model.state import ModelState

_CELLS = 1 << 18  # rows times features explained at once
_FEW = 32  # features for each row, which are found faster than all can be sorted
_MOST_ROWS = 8192  # so that a row's place fits 16 bits, which NumPy sorts by radix


def _contributions(tables: Tables, *rows_and_classes: Any) -> list[Contributions]:
    return [piece for table in tables.tables for piece in table.contributions(*rows_and_classes)]


def _weights(pieces: list[Contributions]) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(piece.weights for piece in pieces)])


def _heaviest(owners: np.ndarray, weights: np.ndarray, most: int | None, supporting: bool) -> np.ndarray:
    """Choose the `most` entries of each row that weigh most. They come by row, the heaviest first.

    With `supporting`, all those above 0 come before any below it.
    """
    if most is not None and 0 <= most <= _FEW:
        return heaviest_few(owners, weights, owners.max(initial=-1) + 1, most, supporting)
    order = np.argsort(-np.abs(weights), kind="stable")[: np.count_nonzero(weights)]
    if supporting:
        order = order[np.argsort(weights[order] < 0, kind="stable")]
    order = order[np.argsort(owners[order].astype(np.int16), kind="stable")]
    if most is None:
        return order
    sizes = np.bincount(owners[order])
    return order[np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes) < most]


class Explainer:
    """Lists the features that weigh most either way, or with `supporting` first those that speak for the prediction.

    Costs, thresholds and several labels a row imply `supporting`: they predict unlikely classes, whose heaviest
    features may speak against them.
    """

    def __init__(self, model: ModelState, supporting: bool = False) -> None:
        self._supporting = supporting or bool(model.settings.decision) or model.schema.several_labels
        self._schema = model.schema
        self._labels = pa.array(model.totals.labels, pa.string())
        self._scorer = model.scorer
        self._temperature = model.settings.temperature

    def explain(self, batch: Batch, known: np.ndarray, scores: Scores, most: int | None) -> RowExplanations:
        """Explain the rows of a batch that a Session scored.

        `prior`, the weights of the `most` features listed, and `others`, which sums the rest, add up to `log_odds`.
        """
        if scores.chosen is not None:
            return self._of_labels(batch, known, scores, most)
        best, ranks = np.asarray(scores.shown, np.int32), scores.ranks
        against = np.where(np.arange(ranks.shape[1]) == best[:, None], -np.inf, ranks).argmax(axis=1).astype(np.int32)
        return RowExplanations(self._in_steps(batch, known, scores.rows, best, against, most))

    def _of_labels(self, batch: Batch, known: np.ndarray, scores: Scores, most: int | None) -> RowExplanations:
        """Explain each row's likeliest label, and then the others that are predicted."""
        assert scores.chosen is not None
        shown = scores.chosen.copy()
        shown[np.arange(len(shown)), scores.best] = True
        labels = scores._replace(chosen=shown).chosen_labels()
        classes = labels.ids.astype(np.int32) + 1  # a label's log odds are its class's score less that of class 0
        each = self._in_steps(batch, known, scores.rows[labels.owners()], classes, np.zeros_like(classes), most)
        return RowExplanations(each._replace(against=joined("not ", each.prediction)), labels.starts)

    def _in_steps(
        self, batch: Batch, known: np.ndarray, rows: np.ndarray, best: np.ndarray, against: np.ndarray, most: int | None
    ) -> Explanations:
        step = min(_MOST_ROWS, 1 + _CELLS // max(1, len(self._schema.features)))
        steps = (slice(first, first + step) for first in range(0, len(rows), step))
        return Explanations.joined([self._explained(batch, known, rows[s], best[s], against[s], most) for s in steps])

    def _explained(
        self, batch: Batch, known: np.ndarray, rows: np.ndarray, best: np.ndarray, against: np.ndarray, most: int | None
    ) -> Explanations:
        pieces = _contributions(self._scorer.tables, batch, known, rows, best, against)
        owners = np.concatenate([np.zeros(0, np.int64), *(piece.rows for piece in pieces)])
        weights = _weights(pieces) / self._temperature

        def by_row(values: np.ndarray) -> np.ndarray:
            return np.bincount(owners, values, len(rows)).astype(float)

        if self._scorer.vanishing:  # with alpha = 0, some features may rule one of the two classes out
            orders = _weights(_contributions(self._scorer.vanishing, batch, known, rows, best, against))
            net = by_row(orders)[owners]
            weights = np.where((np.abs(net) > 1e-9) & (orders * net > 1e-18), np.copysign(np.inf, net), weights)
        priors = (self._scorer.start[best] - self._scorer.start[against]) / self._temperature
        log_odds = priors + by_row(weights)
        listed = _heaviest(owners, weights, most, self._supporting)
        features = *self._described(pieces, listed), weights[listed]
        weights[listed] = 0
        sizes = np.bincount(owners[listed], minlength=len(rows))
        classes = self._labels.take(best), self._labels.take(against)
        return Explanations(*classes, log_odds, priors, by_row(weights), sizes, *features)

    def _described(self, pieces: list[Contributions], listed: np.ndarray) -> tuple[pa.Array, pa.Array]:
        """Return the columns and the values of the listed entries, which are numbered through all the pieces."""
        bounds = np.cumsum([0, *(len(piece.rows) for piece in pieces)]).tolist()
        described: list[tuple[Any, Any]] = [([], [])]
        places, done = np.empty(len(listed), np.int64), 0
        for piece, (first, end) in zip(pieces, pairwise(bounds), strict=True):
            if len(own := np.flatnonzero((listed >= first) & (listed < end))):
                described.append(piece.describe(listed[own] - first, self._schema))
                places[own] = np.arange(done, done := done + len(own))
        columns, values = ([pa.array(own, pa.string()) for own in texts] for texts in zip(*described, strict=True))
        return pa.concat_arrays(columns).take(places), pa.concat_arrays(values).take(places)

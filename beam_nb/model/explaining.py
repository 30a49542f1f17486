"""Why a row got its class: how far each feature moved the log odds against the runner-up."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from beam_nb.families import FIT_NUMBERS
from beam_nb.families._score import LINEAR, PRESENCE
from beam_nb.families.binned import fit_bins
from beam_nb.families.weights import NumberWeights, Smoothing
from beam_nb.features.batch import Batch
from beam_nb.model.parts import BinPart, NumberPart
from beam_nb.model.scorer import Tables, uses_prior

if TYPE_CHECKING:
    from beam_nb.model.model import Model

ABSENT = "(terms that are absent)"
Move = tuple[int, str, float]  # a feature, its value in the row, and what it adds


def _cell_scores(weights: NumberWeights, values: np.ndarray, pair: list[int]) -> np.ndarray:
    """The forms of score.h, for two classes and cell by cell."""
    first, second, constant = (np.broadcast_to(table, weights.first.shape)[pair] for table in weights[1:4])
    values = np.clip(values, weights.low, weights.high)
    if weights.form == LINEAR:
        return first * values
    return first * (values > 0) + constant if weights.form == PRESENCE else constant - ((values - first) * second) ** 2


class _Moves:
    """Under one smoothing."""

    def __init__(self, model: "Model", tables: Tables, log: Smoothing) -> None:
        self._features, self._tables = model.schema.features, tables
        self._numbers = [(p, FIT_NUMBERS[p.family](p.moments, log)) for p in model.parts if isinstance(p, NumberPart)]
        self._bins = [(p, fit_bins(p.bins, log)) for p in model.parts if isinstance(p, BinPart) and len(p.bins.cuts)]

    def _of_terms(self, batch: Batch, known: np.ndarray, row: int, pair: list[int]) -> Iterator[Move]:
        for starts, ids, values in batch.bags if self._tables.terms else ():
            own = slice(starts[row], starts[row + 1])
            distinct, places = np.unique(ids[own], return_inverse=True)
            amounts, seen = (
                np.bincount(places, None if values is None else np.minimum(values[own], 1e290)),
                known[distinct] >= 0,
            )
            gaps = self._tables.terms.gaps(known[distinct[seen]], *pair) * amounts[seen]  # type: ignore[union-attr]
            terms = batch.vocabulary.take(distinct[seen])
            if len(terms):
                column = self._features[terms.features[0]].column
                names = map(str, terms.numbers().tolist()) if column.counts_ids else map(str.strip, terms.texts())
                yield from zip(terms.features.tolist(), names, gaps.tolist(), strict=True)
        for feature, absent in self._tables.absent.items():
            yield feature, ABSENT, absent[pair[0]] - absent[pair[1]]

    def of(self, batch: Batch, known: np.ndarray, row: int, pair: list[int]) -> Iterator[Move]:
        cells = batch.numbers[row]
        for part, weights in self._numbers:
            scores = _cell_scores(weights, values := cells[part.slots], pair)
            moves = zip(part.features, values.tolist(), (scores[0] - scores[1]).tolist(), strict=True)
            yield from ((feature, f"{value:.10g}", gap) for feature, value, gap in moves if value == value)
        for binned, logs in self._bins:
            if (value := cells[binned.slot]) == value:
                own = logs[pair, binned.bins.cuts.searchsorted(value)]
                yield binned.feature, f"{value:.10g}", own[0] - own[1]
        yield from self._of_terms(batch, known, row, pair)


class Explainer:
    def __init__(self, model: "Model") -> None:
        self._model, scorer = model, model.scorer
        self._finite = _Moves(model, scorer.tables, Smoothing(model.settings.alpha))
        self._vanishing = scorer.vanishing and _Moves(model, scorer.vanishing, Smoothing(0, vanishing=True))
        self._log_prior = model.log_prior * uses_prior(model.parts)

    def explain(
        self, batch: Batch, known: np.ndarray, row: int, best: int, ranks: np.ndarray, most: int | None = None
    ) -> dict[str, Any]:
        """`prior`, the features' weights and `others`, which sums those not listed, add up to `log_odds`."""
        model, temperature = self._model, self._model.settings.temperature
        pair = [best, int(np.argmax(np.where(np.arange(len(ranks)) == best, -np.inf, ranks)))]
        moves = list(self._finite.of(batch, known, row, pair))
        weights = np.array([gap for _, _, gap in moves], float) / temperature
        if self._vanishing:
            orders = np.array([gap for _, _, gap in self._vanishing.of(batch, known, row, pair)], float)
            if abs(orders.sum()) > 1e-9:  # with alpha = 0, these features rule one of the two out
                weights[orders * orders.sum() > 1e-18] = np.copysign(np.inf, orders.sum())
        prior = float(self._log_prior[pair[0]] - self._log_prior[pair[1]]) / temperature
        order = [place for place in np.argsort(-np.abs(weights), kind="stable").tolist() if weights[place]]
        features = [
            {
                "column": model.schema.features[moves[place][0]].name,
                "value": moves[place][1],
                "weight": float(weights[place]),
            }
            for place in order[:most]
        ]
        return {
            "prediction": model.totals.labels[best],
            "against": model.totals.labels[pair[1]],
            "log_odds": prior + float(weights.sum()),
            "prior": prior,
            "features": features,
            "others": float(weights[order[len(features) :]].sum()),
        }

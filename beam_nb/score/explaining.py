"""Explains predictions: how much each feature contributed to the log odds of the prediction against the runner-up."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from beam_nb.read.frames.texts import concatenate_texts
from beam_nb.score.explanations import Explanations, RowExplanations
from beam_nb.score.kernels._heaviest import heaviest_few, sum_by_row
from beam_nb.score.links import Scores
from beam_nb.score.model import AdditiveModel
from beam_nb.score.term import NOTHING, BatchRows, Contributions, difference

_MAX_CELLS_AT_ONCE = 1 << 18  # rows times features, which bounds the memory
_MAX_ROWS_AT_ONCE = 8192  # a row's position must fit 16 bits, which NumPy sorts by radix
_MAX_SELECTED = 32  # up to this many features a row, selecting them is faster than sorting all


def _concatenate_values(pieces: list[Contributions]) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(piece.values for piece in pieces)])


def _largest_entries(row_of_entry: np.ndarray, values: np.ndarray, most: int | None, supporting: bool) -> np.ndarray:
    """Return the `most` nonzero entries of each row that have the largest magnitude, by row and then largest first.

    With `supporting`, a row's positive entries all come before its negative ones.
    """
    if most is not None and 0 <= most <= _MAX_SELECTED:
        return heaviest_few(row_of_entry, values, row_of_entry.max(initial=-1) + 1, most, supporting)
    order = np.argsort(-np.abs(values), kind="stable")[: np.count_nonzero(values)]
    if supporting:
        order = order[np.argsort(values[order] < 0, kind="stable")]
    order = order[np.argsort(row_of_entry[order].astype(np.int16), kind="stable")]
    if most is None:
        return order
    sizes = np.bincount(row_of_entry[order])
    rank_in_row = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return order[rank_in_row < most]


class Explainer:
    """Lists each row's largest contributions of either sign, or with `supporting` the positive ones first.

    Costs, thresholds and multi-label models imply `supporting`. They can predict an unlikely class, whose largest
    contributions may speak against it.
    """

    def __init__(self, model: AdditiveModel, supporting: bool = False) -> None:
        self._supporting = supporting or bool(model.decision) or model.schema.several_labels
        self._model = model
        self._labels = pa.array(model.labels, pa.string())

    def explain(self, rows: BatchRows, scores: Scores, most: int | None) -> RowExplanations:
        """Explain the rows that a Session scored, with up to `most` features each, or all for None."""
        if scores.chosen is not None:
            return self._explain_labels(rows, scores, most)
        best = np.asarray(scores.shown, np.int32)
        is_best = np.arange(scores.ranks.shape[1]) == best[:, None]
        runner_up = np.where(is_best, -np.inf, scores.ranks).argmax(axis=1).astype(np.int32)
        return RowExplanations(self._explain_in_chunks(rows, best, runner_up, most))

    def _explain_labels(self, rows: BatchRows, scores: Scores, most: int | None) -> RowExplanations:
        """For a multi-label model, explain each row's likeliest label, and then its other predicted labels."""
        assert scores.chosen is not None
        is_shown = scores.chosen.copy()
        is_shown[np.arange(len(is_shown)), scores.best] = True
        labels = scores._replace(chosen=is_shown).chosen_labels()
        row_per_label = rows._replace(positions=rows.positions[labels.row_of_entries()])
        best = labels.ids.astype(np.int32)
        explanations = self._explain_in_chunks(row_per_label, best, np.full_like(best, NOTHING), most)
        return RowExplanations(explanations, labels.offsets)

    def _explain_in_chunks(
        self, rows: BatchRows, best: np.ndarray, against: np.ndarray, most: int | None
    ) -> Explanations:
        step = min(_MAX_ROWS_AT_ONCE, 1 + _MAX_CELLS_AT_ONCE // max(1, len(self._model.schema.features)))
        parts = []
        for first in range(0, len(best), step):
            chunk = slice(first, first + step)
            chunk_rows = rows._replace(positions=rows.positions[chunk])
            parts.append(self._explain_chunk(chunk_rows, best[chunk], against[chunk], most))
        return Explanations.joined(parts)

    def _explain_chunk(self, rows: BatchRows, best: np.ndarray, against: np.ndarray, most: int | None) -> Explanations:
        model = self._model
        pieces = model.scorer.contributions(rows, best, against)
        row_of_entry = np.concatenate([np.zeros(0, np.int64), *(piece.rows for piece in pieces)])
        contributions = _concatenate_values(pieces)
        contributions /= model.link.temperature
        if model.vanishing_scorer:
            # With alpha = 0, a row's features may rule one of the two classes out. Those that do contribute infinity.
            orders = _concatenate_values(model.vanishing_scorer.contributions(rows, best, against))
            row_order = sum_by_row(row_of_entry, orders, len(best))[row_of_entry]
            rules_out = (np.abs(row_order) > 1e-9) & (orders * row_order > 1e-18)
            contributions = np.where(rules_out, np.copysign(np.inf, row_order), contributions)
        priors = difference(model.intercept.take, best, against) / model.link.temperature

        shown = _largest_entries(row_of_entry, contributions, most, self._supporting)
        columns, values = self._describe(pieces, shown)
        shown_contributions = contributions[shown]
        contributions[shown] = 0  # the rest are summed as `others`
        others = sum_by_row(row_of_entry, contributions, len(best))
        log_odds = priors + others + sum_by_row(row_of_entry[shown], shown_contributions, len(best))
        predictions = self._labels.take(best)
        return Explanations(
            prediction=predictions,
            against=concatenate_texts("not ", predictions) if against[0] == NOTHING else self._labels.take(against),
            log_odds=log_odds,
            prior=priors,
            others=others,
            sizes=np.bincount(row_of_entry[shown], minlength=len(best)),
            columns=columns,
            values=values,
            weights=shown_contributions,
        )

    def _describe(self, pieces: list[Contributions], entries: np.ndarray) -> tuple[pa.Array, pa.Array]:
        """Return the column name and the value of some entries, which are numbered through all the pieces."""
        offsets = np.cumsum([0, *(len(piece.rows) for piece in pieces)]).tolist()
        columns = [pa.array([], pa.string())]
        values = [pa.array([], pa.string())]
        positions = np.empty(len(entries), np.int64)  # of each entry in the concatenated texts
        n_described = 0
        for piece, (first, end) in zip(pieces, pairwise(offsets), strict=True):
            in_piece = np.flatnonzero((entries >= first) & (entries < end))
            if not len(in_piece):
                continue
            piece_columns, piece_values = piece.describe(entries[in_piece] - first, self._model.schema)
            columns.append(pa.array(piece_columns, pa.string()))
            values.append(pa.array(piece_values, pa.string()))
            positions[in_piece] = np.arange(n_described, n_described + len(in_piece))
            n_described += len(in_piece)
        return pa.concat_arrays(columns).take(positions), pa.concat_arrays(values).take(positions)

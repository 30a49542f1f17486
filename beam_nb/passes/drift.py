"""The drift pass: rows, which need no labels, against the spread of a model's training rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_nb.errors import InputError
from beam_nb.lifecycle.moves import Comparison, Move, least_surprise
from beam_nb.lifecycle.spreads import NumberSpread, Spreads, TokenSpread
from beam_nb.lifecycle.state import ModelState
from beam_nb.passes.evaluate import prepare_model
from beam_nb.passes.protocol import Result
from beam_nb.read.features._runs import occurrences
from beam_nb.read.features.batch import Batch, TokenMap, offsets_of
from beam_nb.read.features.keys import GroupKey
from beam_nb.read.features.row_hashes import RowHasher
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.features.token_list import TokenList
from beam_nb.read.files.audit import Ledger, Receipt, lost
from beam_nb.read.files.scan import Consumer, Used
from beam_nb.schema import Schema
from beam_nb.score.axes import CellFinder
from beam_nb.score.links import Scores

_SKETCHED_ROWS = 256
_FEWEST_INDEPENDENT = 50  # however often rows repeat, since a table may have few possible rows
_CALENDAR = ("weekday", "month")  # of which a day's file has only one


@dataclass(frozen=True, eq=False)
class Repeats:
    """The rows or groups of least hash, with their copies. Rows that come k times are worth 1 / k of their number."""

    hashes: np.ndarray
    copies: np.ndarray

    @classmethod
    def total(cls, parts: Sequence["Repeats"]) -> "Repeats":
        hashes, places = np.unique(np.concatenate([part.hashes for part in parts]), return_inverse=True)
        copies = np.bincount(places, np.concatenate([part.copies for part in parts]))
        return cls(hashes[:_SKETCHED_ROWS], copies[:_SKETCHED_ROWS])

    @classmethod
    def none(cls) -> "Repeats":
        return cls(np.zeros(0, np.uint64), np.zeros(0))

    @property
    def usual_copies(self) -> float:
        """The mean over the rows of how many there are of each."""
        return float(self.copies @ self.copies / self.copies.sum()) if len(self.copies) else 1.0

    def with_rows(self, hashes: np.ndarray) -> "Repeats":
        hashes = hashes[hashes <= self.hashes[-1]] if len(self.hashes) == _SKETCHED_ROWS else hashes
        return Repeats.total([self, Repeats(hashes, np.ones(len(hashes)))]) if len(hashes) else self


@dataclass(eq=False)
class DriftSums:
    """The cells of all the features' spreads lie end to end."""

    rows: int
    cells: np.ndarray
    powers: np.ndarray  # by feature: the sums of distances from a number's mean or of a text's lengths, and of squares
    scored: np.ndarray  # the rows that were scored, their chances of being right, and each class's probabilities
    repeats: Repeats
    groups: Repeats

    @classmethod
    def total(cls, parts: Sequence["DriftSums"]) -> "DriftSums":
        sums: list[Any] = [sum(getattr(part, name) for part in parts) for name in ("rows", "cells", "powers", "scored")]
        sums += [Repeats.total([getattr(part, name) for part in parts]) for name in ("repeats", "groups")]
        return cls(*sums)


def _starts(spreads: Spreads) -> dict[int, int]:
    sizes = np.array([len(spread.shares) for spread in spreads.by_feature.values()])
    return dict(zip([*spreads.by_feature, -1], offsets_of(sizes).tolist(), strict=True))


def _row_shares(model: ModelState) -> np.ndarray:
    return model.additive.training.class_rows / model.additive.training.n_rows


def _to_row_shares(model: ModelState) -> np.ndarray | None:
    """Weights and --prior make probabilities that of another mix of classes. Return the factors that undo that."""
    if model.schema.several_labels:
        return None
    return _row_shares(model) / np.exp(model.settings.log_prior(model.labels, model.additive.training.class_weights))


def _promised(scores: Scores, factors: np.ndarray | None) -> np.ndarray:
    """Return the sums that are `scored`. With several labels, a row is right if its likeliest label is."""
    chances, best = scores.probabilities, scores.best
    if factors is None:
        best = chances.argmax(axis=1)
    else:
        chances = chances * factors
        chances /= np.maximum(chances.sum(axis=1, keepdims=True), 1e-300)
    return np.r_[len(best), chances[np.arange(len(best)), best][best >= 0].sum(), chances.sum(axis=0)]


class _Counter:
    """Only one thread may use it."""

    def __init__(self, model: ModelState, stride: int) -> None:
        spreads, index = model.spreads, model.additive.index
        self._spreads, self._index, self._stride = spreads, index, stride
        self._session, self._hasher, self._spelling = (
            model.additive.session(),
            RowHasher(model.schema),
            Spelling(model.schema),
        )
        starts = _starts(spreads)
        self._finder = CellFinder([spread.bins for spread in spreads.numbers], [], index)
        self._number_starts = np.array([[starts[spread.feature]] for spread in spreads.numbers], np.int32)
        self._normals = [spread for spread in spreads.numbers if spread.normal]
        self._cell_of_token = np.zeros(sum(map(len, index.tokens.values())) + 1, np.int32)
        self._unseen_cell = np.zeros(len(model.schema.features), np.int32)
        for spread in spreads.tokens:
            first = index.firsts[spread.feature]
            self._cell_of_token[first : first + len(spread.counts)] = starts[spread.feature] + spread.cell_of_token
            self._unseen_cell[spread.feature] = starts[spread.feature] + len(spread.shares) - 2
        self._is_category = np.array([feature.column.kind == "category" for feature in model.schema.features])
        self._cells = TokenMap(self._cells_of)
        self._group = GroupKey(model.schema.group, ("",)) if model.schema.group else None
        self._to_row_shares = _to_row_shares(model)
        self._n_read = 0
        self.sums = DriftSums(
            0,
            np.zeros(starts[-1], np.int64),
            np.zeros((2, len(model.schema.features))),
            np.zeros(2 + len(model.labels)),
            Repeats.none(),
            Repeats.none(),
        )

    def _cells_of(self, terms: TokenList) -> np.ndarray:
        numbers = self._index.find(terms)
        cells = np.where(numbers < 0, self._unseen_cell[terms.features], self._cell_of_token[numbers])
        unknown = (numbers < 0) & self._is_category[terms.features]
        cells[unknown] += np.array(
            [self._spelling.category(text) is None for text in terms.where(unknown).texts()], bool
        )
        return cells

    def add(self, batch: Batch, used: np.ndarray) -> None:
        sums, rows = self.sums, np.flatnonzero(used).astype(np.int32)
        sums.rows += len(rows)
        sums.repeats = sums.repeats.with_rows(self._hasher.of(batch)[rows])
        if self._group and batch.frame.find(self._group.name):
            lots = self._group.read(batch.frame)[rows]
            sums.groups = sums.groups.with_rows((lots[~np.isnan(lots)] * 2**63).astype(np.uint64))
        rows, self._n_read = rows[-self._n_read % self._stride :: self._stride].copy(), self._n_read + len(rows)
        if not len(rows):
            return
        if self._spreads.numbers:
            cells = self._finder.cells(batch.numbers, (), None, rows) + self._number_starts
            sums.cells += occurrences(cells.reshape(-1), len(sums.cells))
        if self._normals:
            table = batch.numbers.table(rows)[:, [spread.bins.slot for spread in self._normals]]
            distances = np.clip(np.nan_to_num(table - [spread.values[1] for spread in self._normals]), -1e120, 1e120)
            sums.powers[:, [spread.feature for spread in self._normals]] += (
                distances.sum(axis=0),
                (distances**2).sum(axis=0),
            )
        cell_of = self._cells.of(batch.vocabulary)
        for position, bag in enumerate(batch.bags):
            starts, ids, _ = bag.take(rows)
            sums.cells += occurrences(cell_of.take(ids), len(sums.cells))
            if (feature := batch.many_tokens.get(position)) is not None:
                lengths = np.diff(starts)
                sums.powers[:, feature] += lengths.sum(), lengths @ lengths
                sums.cells[self._unseen_cell[feature] + 1] += np.count_nonzero(lengths == 0)
        wanted = np.zeros(len(used), bool)
        wanted[rows] = True
        for scores in self._session.scores(batch, wanted):
            sums.scored += _promised(scores, self._to_row_shares)

    def start_block(self) -> None:
        self._n_read = 0


class _Watching:
    def __init__(self, model: ModelState, stride: int) -> None:
        self._model, self._stride = model, stride
        self._counters: list[_Counter] = []

    def consumer(self) -> Consumer:
        self._counters.append(counter := _Counter(self._model, self._stride))

        def consume(batches: Iterator[Used], receipt: Receipt) -> None:
            counter.start_block()
            for batch, used, _ in batches:
                counter.add(batch, used)

        return consume

    def sums(self) -> Iterable[tuple[str, Any]]:
        if self._counters:
            yield "drift", DriftSums.total([counter.sums for counter in self._counters])


def _move(
    comparison: Comparison, spread: NumberSpread | TokenSpread, counts: np.ndarray, powers: np.ndarray, n_rows: float
) -> tuple[Move, np.ndarray]:
    """Return a feature's move, and the shares of its cells now."""
    if isinstance(spread, TokenSpread) and spread.length is not None:
        now, (length, squares) = np.append(counts[:-1] / max(counts[:-1].sum(), 1), 0), powers / n_rows
        return comparison.of_tokens(spread, now, length, squares - length**2), now
    now = counts / n_rows
    if isinstance(spread, NumberSpread) and spread.normal:
        distance, squares = powers / max(counts[:-1].sum(), 1)
        return comparison.of_normal(spread, now, spread.normal[0] + distance, max(squares - distance**2, 0) ** 0.5), now
    return comparison.of_cells(spread, now), now


def _chart(spread: NumberSpread | TokenSpread, now: np.ndarray, powers: np.ndarray, n_present: float) -> dict[str, Any]:
    if isinstance(spread, TokenSpread):
        shown = np.argsort(-np.maximum(spread.shares, now), kind="stable")[:10]
        return {"cells": [[spread.names[cell], spread.shares[cell], now[cell]] for cell in shown.tolist()]}
    runs, names = spread.shown_runs()
    cells = [list(cell) for cell in zip(names, np.bincount(runs, spread.shares), np.bincount(runs, now), strict=True)]
    means = [spread.normal[0], spread.normal[0] + powers[0] / n_present] if spread.normal and n_present else None
    return {"cells": cells, "means": means}


@dataclass(frozen=True)
class DriftPass:
    """It looks at one row in `stride`, which is ample in a large input. `detail` adds the charts of a report."""

    stride: int = 1
    detail: bool = False
    purpose: str = "predict"

    def start(self, schema: Schema, model: ModelState, threads: int) -> _Watching:
        prepare_model(model, schema)
        _ = model.spreads.by_feature
        return _Watching(model, self.stride)

    def _columns(self, sums: DriftSums, model: ModelState) -> Iterator[dict[str, Any]]:
        spreads, starts, n_rows = model.spreads, _starts(model.spreads), sums.scored[0]
        group_size, least = sums.groups.usual_copies, least_surprise(len(spreads.by_feature))
        n_distinct = max(sums.rows / sums.repeats.copies.min(), _FEWEST_INDEPENDENT)
        comparison = Comparison(spreads, min(n_distinct, sums.rows / group_size, n_rows), group_size)
        for feature, spread in sorted(spreads.by_feature.items()):
            counts, powers = sums.cells[starts[feature] :][: len(spread.shares)], sums.powers[:, feature]
            move, now = _move(comparison, spread, counts, powers, n_rows)
            is_number, missing = isinstance(spread, NumberSpread), counts[-1] / n_rows
            alarming = move
            if model.schema.features[feature].column.part in _CALENDAR:
                alarming = comparison.of_cell(spread, -1, missing)
            elif spreads.holds_years(spread):  # which is bound to rise
                alarming = comparison.of_cell(spread, *((0, now[0]) if now[0] > missing else (-1, missing)))
            yield {
                "name": model.schema.features[feature].name,
                "missing": float(missing),
                "missing_in_training": spreads.empty_share(feature),
                "unseen": 0.0 if is_number else float(now[-2]),
                "unseen_in_training": 0.0 if is_number else float(spread.shares[-2]),
                "out_of_range": float(now[0] + now[-2]) if is_number else 0.0,
                "out_of_range_in_training": 0.0,
                "shift": float(move.shift),
                "effect": float(move.effect),
                "moved": bool(move.surprise > least),
                "drifted": bool(alarming.surprise > least and comparison.matters(feature, alarming)),
            } | ({"chart": _chart(spread, now, powers, counts[:-1].sum())} if self.detail else {})

    def finish(self, sums: Mapping[str, Any], ledger: Ledger, schema: Schema, model: ModelState) -> Result:
        if not ledger.rows["used"]:
            raise InputError("There are no rows to compare with the model's.")
        if "drift" not in sums or (summed := sums["drift"]).rows != ledger.rows["used"]:
            raise lost(f"the rows compared are not the {ledger.rows['used']:,} that were read")
        columns = sorted(self._columns(summed, model), key=lambda column: (-column["effect"], -column["shift"]))
        accuracy, *shares = (summed.scored[1:] / summed.scored[0]).tolist()
        return Result(
            {
                "rows": summed.rows,
                "drifted": any(column["drifted"] for column in columns),
                "columns": columns,
                "expected": dict(zip(model.labels, shares, strict=True)),
                "expected_in_training": dict(zip(model.labels, _row_shares(model).tolist(), strict=True)),
                "expected_accuracy": accuracy,
                "several_labels": schema.several_labels,
            }
        )

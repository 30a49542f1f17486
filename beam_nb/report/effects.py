"""What each column and each pair of a fitted model does to the log odds.

A value's push for a class is what it adds to that class's score, less what it adds to the other classes on average.
Between two classes, that is its weight in an explanation.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from beam_nb.families.evidence import Evidence
from beam_nb.families.factor import MISSING
from beam_nb.families.numbers import NumberFactor
from beam_nb.families.terms import TermFactor
from beam_nb.families.weights import Smoothing
from beam_nb.features.batch import Bag, ranges, starts_of
from beam_nb.fitted.bins import Bins, equal_bins
from beam_nb.fitted.sparse import places_in
from beam_nb.fitted.table_scores import Curve, Grid
from beam_nb.fitted.term_counts import TermScores
from beam_nb.fitted.text import GRAMS, PAIRS, WORDS, Sequences
from beam_nb.fitted.text_scores import Text
from beam_nb.model.model import Model
from beam_nb.model.parameters import named_weights

_RANGES = 8


@dataclass(frozen=True, eq=False)
class Effect:
    """One column of a fitted model."""

    evidence: Evidence
    pushes: np.ndarray  # for each entry of the evidence
    size: float  # the standard deviation, over the training rows, of what it adds to the log odds of two classes
    weight: float  # where plain Naive Bayes has 1
    curve: Curve | None = None
    scores: TermScores | None = None  # of a category


def class_shares(model: Model) -> np.ndarray:
    """Return each class's share of the training rows' weight."""
    return model.totals.rows.weight / model.totals.rows.weight.sum()


def pushes_of(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Turn scores into pushes. Both are class by cell."""
    return (scores - shares @ scores) / np.maximum(1 - shares, 1e-12)[:, None]


def short_numbers(values: Sequence[float]) -> list[str]:
    """Write numbers with four significant digits, or as many more as it takes to show the steps between them."""
    values = [value if abs(value) > 1e-300 else 0.0 for value in values]  # the bucket of 0 is a little wider than 0
    least = np.diff(values).min(initial=np.inf)
    for digits in range(4, 18):
        rounded = [float(f"{value:.{digits}g}") for value in values]
        if np.abs(np.subtract(rounded, values)).max(initial=0) <= least / 10:
            break
    return [f"{value:.15g}" for value in rounded]


def range_names(bins: Bins, groups: np.ndarray) -> list[str]:
    """Name runs of neighbouring bins, given the run of each bin, and then the gaps."""
    edges = short_numbers(bins.cuts[np.flatnonzero(np.diff(groups))].tolist())
    if len(edges) == 1 == len(bins.cuts) and short_numbers(bins.centres.tolist()) == short_numbers(bins.extent):
        return [*short_numbers(bins.extent), MISSING]
    inner = [f"{low} to {high}" for low, high in pairwise(edges)]
    return [f"up to {edges[0]}", *inner, f"over {edges[-1]}", MISSING] if edges else ["any value", MISSING]


def joined_bins(curve: Curve, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join a curve's bins into runs. Return each bin's run, and the counts and mean scores of the runs and the gaps."""
    rows = curve.bins.counts.sum(axis=0)
    groups = equal_bins(rows[:-1], most)
    firsts = np.flatnonzero(np.diff(groups, prepend=-1, append=-1))
    counts = np.add.reduceat(curve.bins.counts, firsts, axis=1)
    return groups, counts, np.add.reduceat(curve.scores * rows, firsts, axis=1) / np.maximum(counts.sum(axis=0), 1e-300)


def _owners(scores: TermScores) -> np.ndarray:
    return Bag(scores.starts, scores.classes).owners()


def _sparse(table: np.ndarray) -> TermScores:
    terms, classes = np.nonzero(table.T)
    return TermScores(starts_of(np.count_nonzero(table, axis=0)), classes, table[classes, terms])


def _pushes_at(scores: TermScores, shares: np.ndarray, terms: np.ndarray, classes: np.ndarray) -> np.ndarray:
    owners = _owners(scores).astype(np.int64)
    means = np.bincount(owners, shares[scores.classes] * scores.scores, len(scores.starts) - 1)
    places = places_in(owners * len(shares) + scores.classes, terms.astype(np.int64) * len(shares) + classes)
    return (np.append(scores.scores, 0)[places] - means[terms]) / np.maximum(1 - shares[classes], 1e-12)


def _variance(scores: TermScores, shares: np.ndarray, rates: np.ndarray, one_of: bool = True) -> float:
    """Return the variance of the log odds of two classes drawn by their shares, given how often a row has each term.

    A row has `one_of` the terms, or else each independently of the others.
    """
    owners, weighted = _owners(scores), shares[scores.classes] * scores.scores
    means = np.bincount(owners, weighted, len(rates))
    variance = rates @ (np.bincount(owners, weighted * scores.scores, len(rates)) - means**2)
    if one_of:
        usual = np.bincount(scores.classes, rates[owners] * scores.scores, len(shares))
        variance -= shares @ (usual - shares @ usual) ** 2
    return max(float(2 * variance / max(1 - shares @ shares, 1e-12)), 0)


class _Columns:
    """Makes the Effect of each kind of column."""

    def __init__(self, model: Model) -> None:
        self._schema = model.schema
        self._basis = model.basis
        self._shares = class_shares(model)
        self._rows = float(model.totals.rows.count.sum())
        self._scale = self._rows / float(model.totals.rows.weight.sum())
        self._weights = {
            feature: float(sum(self._shares @ own for kind, own in kinds.items() if kind not in ("votes", "line")))
            for feature, kinds in named_weights(model).items()
        }

    def curve(self, curve: Curve) -> Effect:
        feature = curve.features[0]
        rows = curve.bins.counts.sum(axis=0)
        groups, counts, scores = joined_bins(curve, _RANGES)
        name = self._schema.features[feature].name
        names = range_names(curve.bins, groups)
        evidence = Evidence.of_table(name, "curve", names, self._scale * counts, ordered=True)
        pushes = pushes_of(scores, self._shares)[evidence.classes, evidence.values]
        variance = _variance(_sparse(curve.scores), self._shares, rows / rows.sum())
        return Effect(evidence, pushes, variance**0.5, self._weights[feature], curve)

    def _size(self, evidence: Evidence, pushes: np.ndarray, scores: TermScores, rest: float = 0) -> float:
        """Leave one row out of each value, since a value that was seen once is unlikely to come again."""
        seen = np.bincount(evidence.values, evidence.sums, len(scores.starts) - 1)
        again = np.maximum(seen - 1, 0)
        variance = rest + _variance(scores, self._shares, again / self._rows, not evidence.many)
        if evidence.many:  # the terms of a row go together, which is mostly because of its class
            rates = evidence.sums * (again / np.maximum(seen, 1))[evidence.values] / self._rows
            apart = max(1 - self._shares @ self._shares, 1e-12)
            variance += 2 * float(rates @ (pushes * (1 - self._shares[evidence.classes]))) ** 2 / apart
        return float(variance**0.5)

    def _counted(self, feature: int, form: str) -> Evidence:
        factor = self._basis.counted[feature]
        counted = next(factor.evidence(self._schema, self._scale, np.zeros(0, bool)))

        def names(values: np.ndarray) -> list[str]:
            return [name or MISSING for name in counted.names(values)]

        return Evidence(counted.column, form, names, counted.values, counted.classes, counted.sums, counted.many)

    def terms(self, factor: TermFactor) -> Effect:
        evidence = self._counted(factor.feature, "categorical" if factor.one_hot else "counts")
        scores = TermScores(starts_of(factor.sums.listed), factor.sums.classes, factor.sums.sums)
        pushes = _pushes_at(scores, self._shares, evidence.values, evidence.classes)
        size = self._size(evidence, pushes, scores)
        return Effect(evidence, pushes, size, self._weights[factor.feature], scores=scores if factor.one_hot else None)

    def counts(self, factor: NumberFactor) -> Effect:
        feature, sums = factor.features[0], self._scale * factor.moments.sum
        name = self._schema.features[feature].column.name
        evidence = Evidence.of_table(name, "counts", factor.names(self._schema), sums, many=True)
        scores = _sparse(factor.weights(Smoothing(1)).first)
        pushes = _pushes_at(scores, self._shares, evidence.values, evidence.classes)
        return Effect(evidence, pushes, self._size(evidence, pushes, scores), self._weights[feature])

    def text(self, text: Text) -> Effect:
        """A word's push is that in a text of the usual length, with its grams and without its pairs."""
        counts, scores, evidence = text.counts, text.scores(), self._counted(text.features[0], "text")
        each = {kind: own.sums.sum() * self._scale / self._rows for kind, own in counts.counts.items()}
        each[PAIRS] = each[WORDS] + 1  # its counts are only those of the sample
        scores = {kind: own._replace(scores=own.scores * counts.scales(each[kind])) for kind, own in scores.items()}
        pushes = _pushes_at(scores[WORDS], self._shares, evidence.values, evidence.classes)
        numbers = np.arange(len(counts.words), dtype=np.int32)
        alone = Sequences(Bag(np.arange(len(numbers) + 1), numbers), counts.words, numbers)
        for grams in (view.rows for view in counts.views(alone) if view.kind == GRAMS):
            starts, places = ranges(grams.starts, evidence.values)
            entries = Bag(starts, places).owners()
            of_grams = _pushes_at(scores[GRAMS], self._shares, grams.ids[places], evidence.classes[entries])
            pushes += np.bincount(entries, of_grams, len(pushes))
        rest = 0.0
        for kind in scores.keys() - {WORDS}:
            seen = counts.counts[kind].totals
            rest += _variance(scores[kind], self._shares, seen * (each[kind] / (seen.sum() or 1)), one_of=False)
        size = self._size(evidence, pushes, scores[WORDS], rest)
        return Effect(evidence, pushes, size, self._weights[text.features[0]])


def effects_of(model: Model) -> Iterator[Effect]:
    """Describe every column that a fitted model uses."""
    columns, texts = _Columns(model), set(model.basis.texts)
    for part in model.scored:
        if isinstance(part, Curve):
            yield columns.curve(part)
        elif isinstance(part, Text):
            yield columns.text(part)
        elif isinstance(part, NumberFactor):
            yield columns.counts(part)
        elif isinstance(part, TermFactor) and part.feature not in texts:
            yield columns.terms(part)


@dataclass(frozen=True, eq=False)
class PairEffect:
    """One pair of columns."""

    columns: list[str]
    grid: Grid
    rows: np.ndarray  # of the sample, as cell by cell
    size: float
    weight: float

    def to_json(self) -> dict[str, Any]:
        return {"columns": self.columns, "effect": self.size, "weight": self.weight}


def pairs_of(model: Model) -> list[PairEffect]:
    """List the pairs of columns that have any effect, the strongest first."""
    if not model.fit or not model.fit.pairs:
        return []
    shares, pairs = class_shares(model), []
    for pair, grid in zip(model.fit.pairs, (part for part in model.scored if isinstance(part, Grid)), strict=True):
        rows = pair.counts.sum(axis=0)
        variance = _variance(_sparse(grid.scores.reshape(len(shares), -1)), shares, rows.ravel() / (rows.sum() or 1))
        names = [model.schema.features[feature].name for feature in grid.features]
        pairs.append(PairEffect(names, grid, rows, variance**0.5, float((shares * pair.weights).sum())))
    return sorted((pair for pair in pairs if pair.size), key=lambda pair: -pair.size)

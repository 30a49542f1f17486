"""What the weights are fitted on: pairs of a sampled row and a label, each with the row's own counts left out."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from beam_nb.fitted.basis import Basis
from beam_nb.fitted.fit import MOST_CLASSES_APART, Fit
from beam_nb.fitted.kernels._label_terms import left_out
from beam_nb.fitted.multilabel.counts import FUNCTIONS, VIEW_OF, VIEWS, LabelCounts, number_views, shares_of
from beam_nb.fitted.observations import Observations
from beam_nb.fitted.term_counts import TermRows
from beam_nb.fitted.text import TextCounts

_MOST_TERMS = 400  # past this, the columns of a kind share their weights
_MOST_VALUES = 10_000_000  # cells times terms
_MOST_SQUARES = 1_000_000_000  # cells times terms squared, which is the cost of one Newton step
_MOST_SCORES = 4_000_000  # rows times classes
_MOST_PRODUCTS = 100_000_000  # entries of the counts that all the rows meet
_FEWEST_ROWS = 300
_CHUNK = 1 << 21  # rows times classes times terms, worked out at once
_LEAST_CHANCE = 0.02  # of keeping a cell whose row lacks the label, where nothing speaks for the label
_STRENGTH = 2  # the function of the counts that says how much does


class View(NamedTuple):
    feature: int
    number: int
    counts: LabelCounts
    rows: TermRows
    functions: int = FUNCTIONS  # how many of them are used
    text: TextCounts | None = None

    @property
    def kinds(self) -> slice:
        return slice(self.number * FUNCTIONS, self.number * FUNCTIONS + self.functions)


class Cells(NamedTuple):
    classes: np.ndarray
    truths: np.ndarray  # 1 where the row has the label
    masses: np.ndarray  # how many independent cells each stands for
    evidence: np.ndarray  # what the features add to the log odds under the earlier weights
    terms: np.ndarray  # cell by term


def _views(
    basis: Basis, seen: Observations, rows: np.ndarray, unit: float, texts: Mapping[int, TextCounts]
) -> Iterator[View]:
    starts = np.arange(len(rows) + 1)
    for feature, bins in basis.bins.items():
        for number, counts in enumerate(number_views(bins, unit)):
            yield View(feature, number, counts, TermRows(starts, seen.cells[feature][rows]), functions=1)
    for feature in basis.categories:
        counts = LabelCounts.of(basis.counts(feature, unit))
        own = TermRows(starts, seen.cells[feature][rows])
        yield View(feature, 0, counts, own, FUNCTIONS if len(basis.sizes) > MOST_CLASSES_APART else 1)
    for feature in basis.vectors:
        yield View(feature, 0, LabelCounts.of(basis.counts(feature, unit)), seen.vectors(feature, rows))
    for feature, text in texts.items():
        for kind, own, _ in text.views(seen.sequences(feature, rows)):
            yield View(feature, VIEW_OF[kind], LabelCounts.of(text.counts[kind]), own, text=text)


class CellSampler:
    """Keeps every cell whose row has the label. Among many labels it keeps a weighted sample of the others."""

    def __init__(self, basis: Basis, seen: Observations, unit: float, texts: Mapping[int, TextCounts]) -> None:
        self._basis = basis
        self._seen = seen
        self._unit = unit
        self._rows = seen.everyone[: max(_FEWEST_ROWS, _MOST_SCORES // len(basis.sizes))]
        self.views = list(_views(basis, seen, self._rows, unit, texts))
        self.is_pooled = sum(view.functions for view in self.views) > _MOST_TERMS
        self.term_of = np.full((len(basis.schema.features), VIEWS * FUNCTIONS), -1)
        firsts: dict[object, int] = {}
        self.count = 0
        for view in self.views:
            kind = basis.schema.features[view.feature].column.kind, view.functions
            key = kind if self.is_pooled else view.feature, view.number
            first = firsts.setdefault(key, self.count)
            self.term_of[view.feature, view.kinds] = range(first, first + view.functions)
            self.count = max(self.count, first + view.functions)

    def _affordable_rows(self) -> int:
        products = sum(int(np.diff(view.counts.starts)[view.rows.ids].sum()) for view in self.views)
        return min(len(self._rows), max(_FEWEST_ROWS, len(self._rows) * _MOST_PRODUCTS // max(products, 1)))

    def _chunk(self, first: int, end: int, before: Fit, draws: np.ndarray) -> Cells:
        seen, sizes = self._seen, self._basis.sizes
        rows = self._rows[first:end]
        listed = seen.classes_of.take(rows)
        truths = np.zeros((len(rows), len(sizes)), bool)
        truths[listed.owners(), listed.ids] = True
        own = truths * seen.own[rows, None]
        shares = shares_of(np.maximum(sizes - own, 0), self._unit)
        terms = np.zeros((*truths.shape, self.count))
        evidence, strength = np.zeros((2, *truths.shape))
        for view in self.views:
            sums, known = left_out(
                view.counts, view.rows._replace(starts=view.rows.starts[first : end + 1]), own, shares
            )
            sums *= view.text.scales(known)[:, None, None] if view.text else 1
            strength += sums[:, :, _STRENGTH]
            sums = sums[:, :, : view.functions]
            evidence += np.einsum("rkf,fk->rk", sums, before.weights_of(view.feature)[view.kinds])
            place = self.term_of[view.feature, view.kinds.start]
            terms[:, :, place : place + view.functions] += sums
        # A label whose only row is left out has no counts, and would teach that nothing speaks for a label.
        usable = (sizes > 1.001 * self._unit) & (sizes > own * (1 + 1e-9))
        usable[:, 0] = False
        chances = np.ones(truths.shape)
        if len(sizes) > MOST_CLASSES_APART and (truths & usable).any():
            usual = strength[truths & usable].mean() + 1e-300
            chances = np.where(truths, 1, np.minimum(1, _LEAST_CHANCE + (strength / usual) ** 2))
        kept = usable & (draws < chances)
        masses = seen.weights[rows, None] / seen.unit / chances
        return Cells(np.nonzero(kept)[1], truths[kept].astype(float), masses[kept], evidence[kept], terms[kept])

    def cells(self, before: Fit) -> Cells:
        """Go through the rows in the order of their hashes, until time or memory is used up."""
        classes, rows, terms = len(self._basis.sizes), self._affordable_rows(), self.count + 2
        room = min(_MOST_VALUES // terms, _MOST_SQUARES // terms**2)
        step = max(1, _CHUNK // (classes * max(terms, FUNCTIONS)))
        random, chunks = np.random.default_rng(0), []
        for first in range(0, rows, step):
            end = min(first + step, rows)
            chunks.append(self._chunk(first, end, before, random.random((end - first, classes))))
            room -= len(chunks[-1].classes)
            if room <= 0:
                break
        return Cells(*map(np.concatenate, zip(*chunks, strict=True)))

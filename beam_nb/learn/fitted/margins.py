"""A weight for each token and class of the texts, from passive-aggressive updates on the sample.

A token's value is its inverse document frequency, over the square root of the row's tokens in that view. So the
weights can be added to the tables that the counts give, and scoring needs nothing new.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from beam_nb.learn.fit import Fit
from beam_nb.learn.fitted.corrections import with_corrections
from beam_nb.learn.fitted.kernels._margins import MarginRows
from beam_nb.learn.fitted.sparse import Sparse
from beam_nb.learn.fitted.text import TextCounts
from beam_nb.learn.sample.encoded import Observations
from beam_nb.read.features._runs import mapped, occurrences
from beam_nb.threads import each

_AGGRESSIVENESS = 0.3
_FEWEST_EPOCHS, _MOST_EPOCHS, _MOST_VISITS = 3, 8, 64_000_000  # of a token, in all the epochs
_MOST_WEIGHTS = 12_000_000  # tokens times classes
_MOST_PRODUCTS = 400_000_000  # in one pass over the rows
_MOST_ENTRIES = 1_000_000  # that are kept
_LEAST_WEIGHT = 0.002


class _View(NamedTuple):
    feature: int
    name: str
    tokens: np.ndarray  # those that get weights
    rarities: np.ndarray
    scale: float


class Margins:
    """`scores` has what they add for the held-out rows of a sample, as row by class."""

    def __init__(self, sample: Observations, texts: Mapping[int, TextCounts], is_held: np.ndarray) -> None:
        self._texts, self._first = texts, int(sample.basis.schema.several_labels)
        n_classes, n_words = sample.basis.n_classes, len(sample.drawn.bag.ids) / len(sample.everyone)
        rows = sample.everyone[: max(1, int(_MOST_PRODUCTS / (n_classes * (5 * n_words + 20))))]
        self._views: list[_View] = []
        bags, n_tokens = [], 0
        for feature, text in texts.items():
            for view, (starts, ids, *_), _ in text.views.of(sample.sequences(feature, rows)):
                n_rows = occurrences(ids, len(text.counts[view]))
                most = min(int(np.count_nonzero(n_rows)), _MOST_WEIGHTS // (n_classes * len(texts) * len(text.counts)))
                kept = np.argsort(-n_rows, kind="stable")[
                    :most
                ]  # the commonest side by side, where they share the cache
                rarities = np.log(len(rows) / np.maximum(n_rows, 1)) + 1
                rarities /= np.sqrt(n_rows @ rarities**2 / max(n_rows.sum(), 1)) or 1
                numbers = np.full(len(n_rows), -1, np.int32)
                numbers[kept] = n_tokens + np.arange(len(kept))
                scales = (np.maximum(np.diff(starts), 1) ** -0.5).astype(np.float32)
                bags.append((*mapped(starts, ids, numbers), scales))
                self._views.append(_View(feature, view, kept, rarities[kept], text.views.scale))
                n_tokens += len(kept)
        self._rarities = np.concatenate([view.rarities for view in self._views])
        n_entries = sum(len(ids) for _, ids, _ in bags)
        n_epochs = int(np.clip(_MOST_VISITS // max(n_entries, 1), _FEWEST_EPOCHS, _MOST_EPOCHS))
        table, truths = MarginRows(bags, self._rarities), np.ascontiguousarray(sample.truths(rows)[:, self._first :])
        caps = _AGGRESSIVENESS * sample.weights[rows] / sample.unit

        def fitted_on(some: np.ndarray) -> np.ndarray:
            random = np.random.default_rng(0)
            return table.fitted(truths, caps, np.concatenate([random.permutation(some) for _ in range(n_epochs)]))

        self.held_rows = np.flatnonzero(is_held[rows])
        parts = np.flatnonzero(~is_held[rows]), np.arange(len(rows))
        without_held, weights = each(fitted_on, parts, work=n_entries * n_epochs)
        self._weights = weights[:-1, : truths.shape[1]]
        scores = table.scores(self.held_rows, without_held)[:, : truths.shape[1]]
        self.scores = np.pad(scores, ((0, 0), (self._first, 0)))

    def added_to(self, fit: Fit, factor: float) -> Fit:
        """Add the largest weights, times a factor, to a fit's corrections."""
        sizes = np.abs(self._weights) * (factor / self._rarities).astype(np.float32)[:, None]
        entries = np.flatnonzero(sizes > _LEAST_WEIGHT)
        if len(entries) > _MOST_ENTRIES:
            sizes = sizes.ravel()[entries]
            entries = entries[sizes > np.partition(sizes, -_MOST_ENTRIES)[-_MOST_ENTRIES]]
        numbers, classes = np.divmod(entries, self._weights.shape[1])
        first = 0
        for view in self._views:
            part = slice(*numbers.searchsorted([first, first + len(view.tokens)]))
            values = np.float32(factor / view.scale) * self._weights[numbers[part], classes[part]]
            more = Sparse.of(view.tokens[numbers[part] - first], classes[part] + self._first, values.astype(float))
            fit = with_corrections(fit, view.feature, view.name, self._texts.get(view.feature), more)
            first += len(view.tokens)
        return fit

"""A weight for each token and class of the texts, from passive-aggressive updates on the sample.

A token's value is its inverse document frequency, over the square root of the row's tokens in that view. So the
weights can be added to the tables that the counts give, and scoring needs nothing new.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from beam_nb.features.batch import Bag
from beam_nb.learn.fitted.corrections import with_corrections
from beam_nb.learn.fitted.fit import Fit
from beam_nb.learn.fitted.kernels._margins import margins, scores_of
from beam_nb.learn.fitted.observations import Observations
from beam_nb.learn.fitted.sparse import Sparse
from beam_nb.learn.fitted.text import TextCounts

_EPOCHS, _AGGRESSIVENESS = 8, 0.3
_MOST_WEIGHTS = 12_000_000  # tokens times classes
_MOST_PRODUCTS = 400_000_000  # in one pass over the rows
_MOST_ENTRIES = 1_000_000  # that are kept
_LEAST_WEIGHT = 0.002


class Margins:
    """`scores` has what they add for the held-out rows of a sample, as row by class."""

    def __init__(self, sample: Observations, texts: Mapping[int, TextCounts], is_held: np.ndarray) -> None:
        self._texts, self._first = texts, int(sample.basis.schema.several_labels)
        n_classes, n_words = sample.basis.n_classes, len(sample.drawn.bag.ids) / len(sample.everyone)
        rows = sample.everyone[: max(1, int(_MOST_PRODUCTS / (n_classes * (5 * n_words + 20))))]
        self._views: list[tuple[int, str, np.ndarray, np.ndarray]] = []  # with its tokens and their factors
        bags, n_tokens = [], 0
        for feature, text in texts.items():
            for view, tokens, _ in text.views.of(sample.sequences(feature, rows)):
                n_rows = np.bincount(tokens.ids, minlength=len(text.counts[view]))
                most = min(int(np.count_nonzero(n_rows)), _MOST_WEIGHTS // (n_classes * len(texts) * len(text.counts)))
                kept = np.sort(np.argsort(-n_rows, kind="stable")[:most])
                rarities = np.log(len(rows) / np.maximum(n_rows, 1)) + 1
                rarities /= np.sqrt(n_rows @ rarities**2 / max(n_rows.sum(), 1)) or 1
                numbers, lengths = np.full(len(n_rows), -1, np.int32), np.diff(tokens.starts)
                numbers[kept] = n_tokens + np.arange(len(kept))
                bag = Bag(
                    tokens.starts,
                    numbers[tokens.ids],
                    rarities[tokens.ids] * np.repeat(np.maximum(lengths, 1) ** -0.5, lengths),
                )
                bags.append(bag.where(bag.ids >= 0) if most < np.count_nonzero(n_rows) else bag)
                self._views.append((feature, view, kept, rarities[kept] / text.views.scale))
                n_tokens += len(kept)
        bag, truths = Bag.side_by_side(bags, len(rows)), np.ascontiguousarray(sample.truths(rows)[:, self._first :])
        caps = _AGGRESSIVENESS * sample.weights[rows] / sample.unit

        def fitted_on(some: np.ndarray) -> np.ndarray:
            random = np.random.default_rng(0)
            return margins(
                bag, truths, caps, np.concatenate([random.permutation(some) for _ in range(_EPOCHS)]), n_tokens
            )

        self.held_rows = np.flatnonzero(is_held[rows])
        with ThreadPoolExecutor(2) as pool:
            without_held, self._weights = pool.map(fitted_on, [np.flatnonzero(~is_held[rows]), np.arange(len(rows))])
        self.scores = np.pad(scores_of(bag.take(self.held_rows), without_held), ((0, 0), (self._first, 0)))

    def added_to(self, fit: Fit, factor: float) -> Fit:
        """Add the largest weights, times a factor, to a fit's corrections."""
        entries = np.flatnonzero(np.abs(self._weights) * factor > _LEAST_WEIGHT)
        if len(entries) > _MOST_ENTRIES:
            sizes = np.abs(self._weights.ravel()[entries])
            entries = entries[sizes > np.partition(sizes, -_MOST_ENTRIES)[-_MOST_ENTRIES]]
        numbers, classes = np.divmod(entries, self._weights.shape[1])
        first = 0
        for feature, view, tokens, factors in self._views:
            part = slice(*numbers.searchsorted([first, first + len(tokens)]))
            positions, first = numbers[part] - first, first + len(tokens)
            values = factor * factors[positions] * self._weights.ravel()[entries[part]]
            more = Sparse(
                tokens[positions],
                (classes[part] + self._first).astype(np.int32),
                values.astype(np.float32).astype(float),
            )
            fit = with_corrections(fit, feature, view, self._texts.get(feature), more)
        return fit

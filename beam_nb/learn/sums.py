"""The sums that the families' formulas are given, and how they are smoothed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beam_nb.counts.totals import Totals
from beam_nb.read.features.batch import offsets_of
from beam_nb.read.features.token_list import TokenList, narrowed
from beam_nb.score.tables import ClassTable

Values = np.ndarray | float
_STEP = 1 << 17


@dataclass(frozen=True)
class Smoothing:
    """log(count + pseudo_counts * alpha): every counting family is a sum of such logs.

    With alpha = 0 a zero count gives log(pseudo_counts) + log(alpha). The two parts are scored apart: the finite
    one, and with `vanishing` how many times log(alpha) occurs, negated. That gives the limit as alpha goes to 0.
    """

    alpha: float
    vanishing: bool = False

    def __call__(self, count: Values, pseudo_counts: Values = 1) -> np.ndarray:
        whole = isinstance(count, np.ndarray) and count.dtype.kind == "u"
        if whole and np.size(count) > 4 * (most := int(np.max(count, initial=0))) + 4:
            return self(np.arange(most + 1.0), pseudo_counts).take(np.asarray(count))  # far fewer logs
        count, pseudo_counts = np.asarray(count, np.float64), np.maximum(pseudo_counts, 1)
        if self.vanishing:
            return np.where(count > 0, 0.0, -1.0)
        if self.alpha:
            return np.log(count + pseudo_counts * self.alpha)
        return np.log(np.where(count > 0, count, pseudo_counts))


def rest(whole: Values, part: Values) -> np.ndarray:
    """Return whole - part, where a difference that is only rounding is zero."""
    difference = np.subtract(whole, part, dtype=np.float64)
    return np.where(difference > 1e-13 * np.asarray(whole), difference, 0)


@dataclass(frozen=True, eq=False)
class TokenSums:
    """One feature's tokens. Token t has `entries_per_token[t]` entries, each with a class and a sum."""

    tokens: TokenList
    entries_per_token: np.ndarray
    classes: np.ndarray
    sums: np.ndarray
    class_weights: np.ndarray
    width: int  # the tokens that the feature can have: more than were seen, where LIBSVM ids have gaps
    totals_of_all: np.ndarray | None = None  # by class, if these are only some of the feature's tokens

    @property
    def class_totals(self) -> np.ndarray:
        """By class, the sum over all of the feature's tokens."""
        return self.by_class(self.sums) if self.totals_of_all is None else self.totals_of_all

    @cached_property
    def offsets(self) -> np.ndarray:
        return offsets_of(self.entries_per_token)

    def table(self, values: np.ndarray, base: Values = 0.0, common: Values = 0.0) -> ClassTable:
        """Return a table that has one of the `values` for each of these entries."""
        return ClassTable(self.offsets, self.classes, values, len(self.class_weights), base, common)

    @cached_property
    def token_totals(self) -> np.ndarray:
        """By token, the sum over the classes. Whole sums stay whole, so that their logs can be looked up."""
        totals = self.by_token(self.sums)
        return narrowed(totals) if self.sums.dtype.kind == "u" and totals.max(initial=0) < 2**53 else totals

    @cached_property
    def others(self) -> np.ndarray:
        """By entry, its token's sum over the other classes."""
        everyone = np.repeat(self.token_totals, self.entries_per_token)
        return everyone - self.sums if everyone.dtype.kind == "u" else rest(everyone, self.sums)

    def token_of_entries(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.entries_per_token), dtype=np.int32), self.entries_per_token)

    def by_class(self, values: np.ndarray) -> np.ndarray:
        totals = np.zeros(len(self.class_weights))
        for first in range(0, len(values), _STEP):  # in steps, since bincount widens all that it is given
            totals += np.bincount(self.classes[first : first + _STEP], values[first : first + _STEP], len(totals))
        return totals

    def by_token(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.token_of_entries(), values, len(self.entries_per_token))

    def only(self, wanted: np.ndarray) -> "TokenSums":
        entries = np.repeat(wanted, self.entries_per_token)
        tokens, entries_per_token = self.tokens.where(wanted), self.entries_per_token[wanted]
        return TokenSums(
            tokens, entries_per_token, self.classes[entries], self.sums[entries], self.class_weights, len(tokens)
        )

    def regrouped(self, new_ids: np.ndarray, tokens: TokenList) -> "TokenSums":
        """Return the sums with token t counted as tokens[new_ids[t]]."""
        classes = len(self.class_weights)
        keys, places = np.unique(new_ids[self.token_of_entries()] * classes + self.classes, return_inverse=True)
        entries_per_token = np.bincount(keys // classes, minlength=len(tokens))
        return TokenSums(
            tokens, entries_per_token, keys % classes, np.bincount(places, self.sums), self.class_weights, len(tokens)
        )


def token_sums(totals: Totals, features: tuple[int, ...]) -> Iterator[tuple[int, TokenSums, np.ndarray]]:
    """Yield each feature with its run of the sorted tokens, and its entries' counts."""
    if not features:
        return
    tokens = totals.tokens
    bytes_at, entries_at = tokens.offsets(), offsets_of(totals.entries_per_token)
    bounds = np.searchsorted(tokens.features, np.add.outer([0, 1], features)).T.tolist()
    for feature, (first, end) in zip(features, bounds, strict=True):
        keys = TokenList(
            tokens.data[bytes_at[first] : bytes_at[end]], tokens.sizes[first:end], tokens.features[first:end]
        )
        entries = totals.entries[entries_at[first] : entries_at[end]]
        entries_per_token = totals.entries_per_token[first:end].astype(np.int64)
        yield (
            feature,
            TokenSums(keys, entries_per_token, entries.classes, entries.sums, totals.rows.weight, end - first),
            entries.counts,
        )

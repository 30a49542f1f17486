"""The sums by token and class that models are compiled from, and additive smoothing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from beam_nb.counts.totals import Totals
from beam_nb.read.features.batch import offsets_of
from beam_nb.read.features.token_list import TokenList, narrow_integers
from beam_nb.score.tables import ClassTable

Values = np.ndarray | float

# Part of the model format: changing this would change the scores of stored models.
_ROUNDING_TOLERANCE = 1e-13  # relative to the number that is subtracted from


@dataclass(frozen=True)
class Smoothing:
    """Additive smoothing, as the function log(count + pseudo_counts * alpha).

    The log probabilities of every counting family are sums and differences of such logs.

    With alpha = 0 the model is the limit as alpha goes to 0. A count of zero then gives log(pseudo_counts) +
    log(alpha), and the two summands are scored separately. `Smoothing(0)` gives the finite part. With `vanishing`,
    it gives -1 for each log(alpha), so that classes can be compared by how fast their probabilities vanish.
    """

    alpha: float
    vanishing: bool = False

    # Part of the model format: changing this would change the scores of stored models.
    def __call__(self, count: Values, pseudo_counts: Values = 1) -> np.ndarray:
        if isinstance(count, np.ndarray) and count.dtype.kind == "u":
            n_possible_counts = int(count.max(initial=0)) + 1
            if count.size > 4 * n_possible_counts:  # A lookup table then needs far fewer logs.
                return self(np.arange(n_possible_counts, dtype=float), pseudo_counts).take(count)
        count = np.asarray(count, np.float64)
        pseudo_counts = np.maximum(pseudo_counts, 1)
        if self.vanishing:
            return np.where(count > 0, 0.0, -1.0)
        if self.alpha:
            return np.log(count + pseudo_counts * self.alpha)
        return np.log(np.where(count > 0, count, pseudo_counts))


def remainder(total: Values, part: Values) -> np.ndarray:
    """Return total - part, or zero where the difference is only rounding error."""
    difference = np.subtract(total, part, dtype=np.float64)
    return np.where(difference > _ROUNDING_TOLERANCE * np.asarray(total), difference, 0)


@dataclass(frozen=True, eq=False)
class TokenSums:
    """The weighted count of each token of one feature in each class.

    An entry is a pair of a token and a class that occurred together in training.
    """

    tokens: TokenList
    sum_table: ClassTable  # has a cell for each token
    class_weights: np.ndarray  # (n_classes,): the total row weight of each class
    # The size of the vocabulary, for smoothing. It exceeds len(tokens) where LIBSVM ids have gaps, and in a subset.
    vocabulary_size: int
    # If `tokens` is only a subset of the vocabulary, this has the `class_totals` of the whole vocabulary.
    vocabulary_totals: np.ndarray | None = None

    @classmethod
    def from_entries(
        cls,
        tokens: TokenList,
        entries_per_token: np.ndarray,
        classes: np.ndarray,
        sums: np.ndarray,
        class_weights: np.ndarray,
    ) -> "TokenSums":
        """Build the sums of a whole vocabulary, from entries that are sorted by token."""
        sum_table = ClassTable(offsets_of(entries_per_token), classes, sums, len(class_weights))
        return cls(tokens, sum_table, class_weights, len(tokens))

    @property
    def classes(self) -> np.ndarray:
        """The class of each entry."""
        return self.sum_table.classes

    @property
    def sums(self) -> np.ndarray:
        """The weighted count of each entry."""
        return self.sum_table.values

    @property
    def entries_per_token(self) -> np.ndarray:
        return np.diff(self.sum_table.offsets)

    @property
    def is_subset(self) -> bool:
        return self.vocabulary_totals is not None

    @property
    def class_totals(self) -> np.ndarray:
        """Each class's sum over the whole vocabulary, with shape (n_classes,)."""
        return self.by_class(self.sums) if self.vocabulary_totals is None else self.vocabulary_totals

    @cached_property
    def token_totals(self) -> np.ndarray:
        """Each token's sum over the classes. Integers stay integers, so that `Smoothing` can look up their logs."""
        totals = self.by_token(self.sums)
        is_integer = self.sums.dtype.kind == "u" and totals.max(initial=0) < 2**53
        return narrow_integers(totals) if is_integer else totals

    @cached_property
    def complement_sums(self) -> np.ndarray:
        """For each entry, the sum of its token over all the other classes."""
        totals = np.repeat(self.token_totals, self.entries_per_token)
        return totals - self.sums if totals.dtype.kind == "u" else remainder(totals, self.sums)

    def table(self, values: np.ndarray, base: Values = 0.0, common: Values = 0.0) -> ClassTable:
        """Return a table with the same entries as the sums, holding `values`."""
        return replace(self.sum_table, values=values, base=base, common=common)

    def token_of_entries(self) -> np.ndarray:
        return self.sum_table.cell_of_entries()

    def by_class(self, values: np.ndarray) -> np.ndarray:
        """Sum one value per entry into shape (n_classes,)."""
        return self.sum_table.by_class(values)

    def by_token(self, values: np.ndarray) -> np.ndarray:
        """Sum one value per entry into shape (n_tokens,)."""
        return self.sum_table.by_cell(values)

    def keep_tokens(self, token_mask: np.ndarray) -> "TokenSums":
        """Shrink the vocabulary to the marked tokens."""
        entry_mask = np.repeat(token_mask, self.entries_per_token)
        return TokenSums.from_entries(
            self.tokens.where(token_mask),
            self.entries_per_token[token_mask],
            self.classes[entry_mask],
            self.sums[entry_mask],
            self.class_weights,
        )

    def merge_tokens(self, new_ids: np.ndarray, new_tokens: TokenList) -> "TokenSums":
        """Add up the sums of tokens that mean the same: token t is counted as new_tokens[new_ids[t]]."""
        n_classes = len(self.class_weights)
        pairs = new_ids[self.token_of_entries()] * n_classes + self.classes
        distinct_pairs, new_entries = np.unique(pairs, return_inverse=True)
        return TokenSums.from_entries(
            new_tokens,
            np.bincount(distinct_pairs // n_classes, minlength=len(new_tokens)),
            distinct_pairs % n_classes,
            np.bincount(new_entries, self.sums),
            self.class_weights,
        )


def token_sums(totals: Totals, features: tuple[int, ...]) -> Iterator[tuple[int, TokenSums, np.ndarray]]:
    """Yield each feature, its sums, and the unweighted count of each of its entries."""
    if not features:
        return
    all_tokens = totals.tokens  # sorted by feature
    byte_offsets = all_tokens.offsets()
    entry_offsets = offsets_of(totals.entries_per_token)
    starts = np.searchsorted(all_tokens.features, features).tolist()
    ends = np.searchsorted(all_tokens.features, features, "right").tolist()
    for feature, start, end in zip(features, starts, ends, strict=True):
        data = all_tokens.data[byte_offsets[start] : byte_offsets[end]]
        tokens = TokenList(data, all_tokens.sizes[start:end], all_tokens.features[start:end])
        entries = totals.entries[entry_offsets[start] : entry_offsets[end]]
        entries_per_token = totals.entries_per_token[start:end]
        sums = TokenSums.from_entries(tokens, entries_per_token, entries.classes, entries.sums, totals.rows.weight)
        yield feature, sums, entries.counts

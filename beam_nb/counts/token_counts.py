"""Sparse counts of tokens in one class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from beam_nb.counts.entries import Entries, compact_sums
from beam_nb.counts.kernels._packed import pack_numbers, pack_tokens, unpack_numbers, unpack_tokens
from beam_nb.counts.kernels._union import union
from beam_nb.read.features.token_list import TokenList, narrow_integers


def _union_all(lists: Sequence[TokenList]) -> tuple[TokenList, list[np.ndarray]]:
    """Return the union of sorted token lists, and for each list the positions of its tokens in the union."""
    if len(lists) == 1:
        return lists[0], [np.arange(len(lists[0]), dtype=np.uint32)]
    middle = len(lists) // 2
    left, positions_in_left = _union_all(lists[:middle])
    right, positions_in_right = _union_all(lists[middle:])
    tokens, left_to_union, right_to_union = union(left, right)
    positions = [left_to_union[old] for old in positions_in_left] + [right_to_union[old] for old in positions_in_right]
    return tokens, positions


@dataclass(frozen=True, eq=False)
class SortedTokens:
    """A sorted token list that all the classes of one task share."""

    tokens: TokenList

    @cached_property
    def _kernel_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.tokens.data, self.tokens.offsets(), self.tokens.features.astype(np.uint32)

    def pack(self, positions: np.ndarray) -> tuple[bytes, int, int]:
        """Compress the tokens at these increasing positions, into the arguments of `unpack_tokens`."""
        return pack_tokens(*self._kernel_arrays, positions)


@dataclass(frozen=True, eq=False)
class TokenCounts:
    """How often each token occurred in one class, and the sum of value * row weight over its occurrences.

    The integer count alone decides whether a token is present.
    """

    shared: SortedTokens
    positions: np.ndarray  # of this class's tokens in the shared list, increasing
    counts: np.ndarray  # in the smallest type that fits
    sums: np.ndarray | None = None  # None if they equal the counts

    @classmethod
    def of(cls, tokens: TokenList, counts: np.ndarray, sums: np.ndarray | None = None) -> "TokenCounts":
        """Build counts from one count for each of the sorted tokens."""
        positions = np.arange(len(tokens), dtype=np.uint32)
        return cls(SortedTokens(tokens), positions, narrow_integers(counts), compact_sums(sums, counts))

    @classmethod
    def empty(cls) -> "TokenCounts":
        return _EMPTY

    @classmethod
    def total(cls, parts: Sequence["TokenCounts"]) -> "TokenCounts":
        if not any(len(part.positions) for part in parts):
            return _EMPTY
        tokens, entries_per_token, entries = side_by_side([part._detach() for part in parts])
        starts = np.cumsum(entries_per_token, dtype=np.int64) - entries_per_token
        counts = np.add.reduceat(entries.counts, starts, dtype=np.int64)
        if entries.packed_sums is None:
            return cls.of(tokens, counts)
        return cls.of(tokens, counts, np.add.reduceat(entries.packed_sums, starts, dtype=np.float64))

    def _detach(self) -> "TokenCounts":
        """Copy this class's tokens out of the shared list if they are under half of it.

        Otherwise adding up each class would take time in proportion to the whole vocabulary.
        """
        if 2 * len(self.positions) >= len(self.shared.tokens):
            return self
        return TokenCounts.of(unpack_tokens(*self.shared.pack(self.positions)), self.counts, self.sums)

    @property
    def nbytes(self) -> int:
        """The size of the arrays, with this class's share of the token list."""
        tokens = self.shared.tokens
        token_bytes = tokens.nbytes * len(self.positions) // max(len(tokens), 1)
        sum_bytes = 0 if self.sums is None else self.sums.nbytes
        return token_bytes + self.positions.nbytes + self.counts.nbytes + sum_bytes

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only this class's tokens, compressed, since Beam copies an element about 12 times in a combine."""
        sums: bytes | np.ndarray | None = self.sums
        if self.sums is not None and self.sums.dtype.kind == "u":
            sums = pack_numbers(np.asarray(self.sums, np.uint64))
        return _unpickle, (self.shared.pack(self.positions), pack_numbers(self.counts.astype(np.uint64)), sums)


_EMPTY = TokenCounts.of(TokenList.of([]), np.zeros(0, np.uint8))


def _unpickle(packed: tuple[bytes, int, int], counts: bytes, sums: bytes | np.ndarray | None) -> TokenCounts:
    tokens = unpack_tokens(*packed)
    sums = unpack_numbers(sums, len(tokens)) if isinstance(sums, bytes) else sums
    return TokenCounts.of(tokens, unpack_numbers(counts, len(tokens)), sums)


def side_by_side(parts: Sequence[TokenCounts]) -> tuple[TokenList, np.ndarray, Entries]:
    """Join counts into one table, in which parts[c] becomes class c.

    Return the sorted tokens, the number of entries of each token, and the entries.
    """
    lists = list(dict.fromkeys(part.shared for part in parts))
    if len(lists) == 1:
        tokens = lists[0].tokens
        positions = [part.positions for part in parts]
    else:
        tokens, positions_by_list = _union_all([shared.tokens for shared in lists])
        to_union = dict(zip(lists, positions_by_list, strict=True))
        positions = [to_union[part.shared][part.positions] for part in parts]
    counts_and_sums = [(part.counts, part.sums) for part in parts]
    entries_per_token, entries = Entries.from_classes(positions, counts_and_sums, len(tokens))
    if not entries_per_token.all():  # some tokens occurred only in rows that were not used
        has_entries = entries_per_token > 0
        tokens = tokens.where(has_entries)
        entries_per_token = entries_per_token[has_entries]
    return TokenList.packed(tokens.data, tokens.sizes, tokens.features), narrow_integers(entries_per_token), entries

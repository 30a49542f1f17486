"""Sparse counts of tokens in one class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from beam_nb.counts.entries import Entries, compact
from beam_nb.counts.kernels._packed import pack_numbers, pack_tokens, unpack_numbers, unpack_tokens
from beam_nb.counts.kernels._union import union
from beam_nb.read.features.token_list import TokenList, narrowed


def _united(lists: Sequence[TokenList]) -> tuple[TokenList, list[np.ndarray]]:
    """Return all the tokens of some sorted lists, and for each list the places that its tokens have there."""
    if len(lists) == 1:
        return lists[0], [np.arange(len(lists[0]), dtype=np.uint32)]
    (first, before), (second, after) = _united(lists[: len(lists) // 2]), _united(lists[len(lists) // 2 :])
    tokens, of_first, of_second = union(first, second)
    return tokens, [*(of_first[places] for places in before), *(of_second[places] for places in after)]


@dataclass(frozen=True, eq=False)
class SortedTokens:
    """Sorted tokens, which the classes of one task share."""

    tokens: TokenList

    @cached_property
    def for_packing(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.tokens.data, self.tokens.offsets(), self.tokens.features.astype(np.uint32)


@dataclass(frozen=True, eq=False)
class TokenCounts:
    """For each token, how often it was met and the sum of its values and weights.

    The integer count alone says whether a token is there.
    """

    among: SortedTokens
    places: np.ndarray  # in that list, rising
    counts: np.ndarray  # narrowed
    sums: np.ndarray | None = None  # compact

    @classmethod
    def of(cls, tokens: TokenList, counts: np.ndarray, sums: np.ndarray | None = None) -> "TokenCounts":
        """Build counts from one count for each of the sorted tokens."""
        return cls(
            SortedTokens(tokens), np.arange(len(tokens), dtype=np.uint32), narrowed(counts), compact(sums, counts)
        )

    @classmethod
    def empty(cls) -> "TokenCounts":
        return _EMPTY

    @classmethod
    def total(cls, parts: Sequence["TokenCounts"]) -> "TokenCounts":
        if not any(len(part.places) for part in parts):
            return _EMPTY
        tokens, entries_per_token, entries = side_by_side([part.alone() for part in parts])
        starts, sums = np.cumsum(entries_per_token, dtype=np.int64) - entries_per_token, entries.packed_sums
        sums = None if sums is None else np.add.reduceat(sums, starts, dtype=np.float64)
        return cls.of(tokens, np.add.reduceat(entries.counts, starts, dtype=np.int64), sums)

    def alone(self) -> "TokenCounts":
        """Cut loose from a list that is mostly of other classes' tokens, which would cost each class its length."""
        if 2 * len(self.places) >= len(self.among.tokens):
            return self
        return TokenCounts.of(unpack_tokens(*pack_tokens(*self.among.for_packing, self.places)), self.counts, self.sums)

    @property
    def nbytes(self) -> int:
        tokens = self.among.tokens
        own = tokens.nbytes * len(self.places) // max(len(tokens), 1)
        return own + self.places.nbytes + self.counts.nbytes + (0 if self.sums is None else self.sums.nbytes)

    def __reduce__(self) -> tuple[Any, ...]:
        """Packed, with its own tokens alone. Beam copies an element about a dozen times in a CombinePerKey."""
        tokens = pack_tokens(*self.among.for_packing, self.places)
        whole = self.sums is not None and self.sums.dtype.kind == "u"
        sums = pack_numbers(np.asarray(self.sums, np.uint64)) if whole else self.sums
        return _unpacked, (tokens, pack_numbers(self.counts.astype(np.uint64)), sums)


_EMPTY = TokenCounts.of(TokenList.of([]), np.zeros(0, np.uint8))


def _unpacked(packed: tuple[bytes, int, int], counts: bytes, sums: bytes | np.ndarray | None) -> TokenCounts:
    tokens = unpack_tokens(*packed)
    sums = unpack_numbers(sums, len(tokens)) if isinstance(sums, bytes) else sums
    return TokenCounts.of(tokens, unpack_numbers(counts, len(tokens)), sums)


def side_by_side(parts: Sequence[TokenCounts]) -> tuple[TokenList, np.ndarray, Entries]:
    """Return the tokens of all parts, how many parts have each, and their entries, with the part as class."""
    lists = list(dict.fromkeys(part.among for part in parts))
    tokens, places = lists[0].tokens, [part.places for part in parts]
    if len(lists) > 1:
        tokens, moves = _united([among.tokens for among in lists])
        moves_of = dict(zip(lists, moves, strict=True))
        places = [moves_of[part.among][part.places] for part in parts]
    entries_per_token, entries = Entries.interleaved(places, [(part.counts, part.sums) for part in parts], len(tokens))
    if not entries_per_token.all():  # the rows that held these tokens were not used
        tokens, entries_per_token = tokens.where(entries_per_token > 0), entries_per_token[entries_per_token > 0]
    return TokenList.packed(tokens.data, tokens.sizes, tokens.features), narrowed(entries_per_token), entries

"""A sample taken apart for a cluster, so that no element of the pipeline is large.

The tasks first merge outlines, which say which rows they have but hold no values. Only the rows that stay in the merged
outline are then sent, in small pieces.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from beam_nb.counts.entries import compact_sums
from beam_nb.learn.sample.sample import Sample, Selection, gather_values, merge_selections, row_keys
from beam_nb.read.features.batch import Bag
from beam_nb.read.features.token_list import TokenList, narrow_integers

PIECE_BYTES = 2 << 20  # of the values in one piece, to which their tokens add


def _ranges(row_bytes: np.ndarray) -> np.ndarray:
    """Cut the rows into consecutive ranges of about PIECE_BYTES, and return each row's range number."""
    return np.cumsum(row_bytes.astype(np.int64) + 32) // PIECE_BYTES


@dataclass(frozen=True, eq=False)
class Piece:
    """The values of some sampled rows."""

    keys: np.ndarray
    numbers: np.ndarray
    bag: Bag
    tokens: TokenList

    @classmethod
    def total(cls, parts: Sequence["Piece"]) -> "Piece":
        keys, rows = np.unique(np.concatenate([part.keys for part in parts]), return_index=True)
        return cls(keys, *gather_values(parts, rows))

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.numbers.nbytes + self.bag.ids.nbytes + self.tokens.nbytes

    def split(self, rows: np.ndarray, ranges: np.ndarray) -> Iterator[tuple[int, "Piece"]]:
        """Split `rows` into smaller pieces, and yield each with its number. rows[i] goes into piece ranges[i]."""
        for number in np.unique(ranges).tolist():
            in_range = rows[ranges == number]
            yield number, Piece(self.keys[in_range], *gather_values([self], in_range))


@dataclass(frozen=True, eq=False)
class Outline(Selection):
    """Each row has one holder: the task that is to send its values, however many tasks met it."""

    sizes: np.ndarray
    holders: np.ndarray  # positions in `holder_ids`
    holder_ids: np.ndarray

    @classmethod
    def of(cls, selection: Selection, sizes: np.ndarray, holder_ids: np.ndarray) -> "Outline":
        """Narrow the arrays, so that a row takes about 14 bytes."""
        whole_weights = compact_sums(selection.row_weights, np.zeros(0))
        distinct, holders = np.unique(holder_ids, return_inverse=True)
        return cls(
            selection.label_names,
            selection.limits,
            selection.hashes,
            narrow_integers(selection.labels),
            narrow_integers(selection.copies),
            selection.row_weights if whole_weights is None else whole_weights,
            narrow_integers(sizes),
            narrow_integers(holders),
            distinct,
            remainders=selection.remainders,
            is_large=selection.is_large,
            id_sketch=selection.id_sketch,
        )

    @classmethod
    def total(cls, parts: Sequence["Outline"]) -> "Outline":
        selection, rows = merge_selections(parts)
        sizes = np.concatenate([part.sizes for part in parts])
        holder_ids = np.concatenate([part.holder_ids[part.holders] for part in parts])
        return cls.of(selection, sizes[rows], holder_ids[rows])

    def row_bytes(self) -> np.ndarray:
        return self.sizes

    @property
    def nbytes(self) -> int:
        return 16 * len(self.hashes)

    def share_of(self, holder: int, piece: Piece) -> Iterator[tuple[int, Piece]]:
        """Yield the rows of a piece that stay and that its holder is to send, by their range of the whole sample."""
        held = np.flatnonzero((self.holder_ids == np.uint64(holder))[self.holders])
        _, rows, positions = np.intersect1d(piece.keys, row_keys(self)[held], return_indices=True)
        return piece.split(rows, _ranges(self.sizes)[held[positions]])

    def filled(self, pieces: Sequence[Piece]) -> Sample | None:
        """Give the rows their values, or return None if the pieces lack any."""
        own_keys = row_keys(self)
        keys, rows = np.unique(np.concatenate([own_keys[:0], *(piece.keys for piece in pieces)]), return_index=True)
        if not np.isin(own_keys, keys).all():
            return None
        return Sample.of(self, *gather_values(pieces, rows[keys.searchsorted(own_keys)]))


def taken_apart(sample: Sample, task: object) -> tuple[Outline, int, list[Piece]]:
    """Return a task's outline, its id as a holder, and its rows. A second try of the task gets the same id."""
    content = repr(task).encode() + sample.hashes.tobytes() + sample.copies.tobytes()
    holder = int.from_bytes(hashlib.blake2b(content, digest_size=7).digest())  # Beam encodes only signed 64 bits
    sizes = sample.row_bytes()
    whole = Piece(row_keys(sample), sample.numbers, sample.bag, sample.tokens)
    pieces = [piece for _, piece in whole.split(np.arange(len(sizes)), _ranges(sizes))]
    return Outline.of(sample, sizes, np.full(len(sizes), holder, np.uint64)), holder, pieces

"""A sample taken apart into an outline and small pieces, so that no element of a pipeline is large.

An outline says which rows a sample has, but holds no values. The merged outline tells which rows of each piece stay.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from beam_nb.counts.entries import compact_sums
from beam_nb.learn.sample.sample import Sample, gather_values
from beam_nb.learn.sample.selection import Selection, merge_selections, row_keys
from beam_nb.read.features.batch import Bag
from beam_nb.read.features.token_list import TokenList, narrow_integers

_PIECE_BYTES = 2 << 20  # of the values in one piece, to which their tokens add
_BYTES_PER_KEY = 8
_BYTES_PER_OUTLINED_ROW = 16  # roughly: a hash and five narrow integers


@dataclass(frozen=True, eq=False)
class Piece:
    """The values of some sampled rows."""

    keys: np.ndarray
    numbers: np.ndarray
    bag: Bag
    tokens: TokenList

    def with_keys(self, keys: np.ndarray) -> "Piece":
        """Return the rows that have these keys."""
        rows = np.flatnonzero(np.isin(self.keys, keys))
        return Piece(self.keys[rows], *gather_values([self], rows))


@dataclass(frozen=True, eq=False)
class Outline(Selection):
    """A selection that knows where its rows' values lie. Each row names one piece, however many bundles met it."""

    sizes: np.ndarray  # by row: the bytes of its values
    pieces: np.ndarray  # by row: a position in `piece_ids`
    piece_ids: np.ndarray

    @classmethod
    def of(cls, selection: Selection, sizes: np.ndarray, piece_of_row: np.ndarray) -> "Outline":
        """Make an outline, with its arrays in the narrowest types that hold them."""
        whole_weights = compact_sums(selection.row_weights, np.zeros(0))
        piece_ids, pieces = np.unique(piece_of_row, return_inverse=True)
        return cls(
            selection.label_names,
            selection.limits,
            selection.hashes,
            narrow_integers(selection.labels),
            narrow_integers(selection.copies),
            selection.row_weights if whole_weights is None else whole_weights,
            narrow_integers(sizes),
            narrow_integers(pieces),
            piece_ids,
            remainders=selection.remainders,
            size=selection.size,
            id_sketch=selection.id_sketch,
        )

    @classmethod
    def total(cls, parts: Sequence["Outline"]) -> "Outline":
        selection, rows = merge_selections(parts)
        sizes = np.concatenate([part.sizes for part in parts])
        piece_of_row = np.concatenate([part.piece_ids[part.pieces] for part in parts])
        return cls.of(selection, sizes[rows], piece_of_row[rows])

    def row_bytes(self) -> np.ndarray:
        return self.sizes

    @property
    def nbytes(self) -> int:
        return _BYTES_PER_OUTLINED_ROW * len(self.hashes)

    def keys_by_piece(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the id of each piece that holds rows of the outline, and the keys of those rows."""
        keys = row_keys(self)[np.argsort(self.pieces)]
        ends = np.cumsum(np.bincount(self.pieces))
        return zip(self.piece_ids.tolist(), np.split(keys, ends[:-1]), strict=True)

    def filled(self, pieces: Sequence[Piece]) -> Sample | None:
        """Give the rows their values, or return None if the pieces lack any."""
        own_keys = row_keys(self)
        keys, rows = np.unique(np.concatenate([own_keys[:0], *(piece.keys for piece in pieces)]), return_index=True)
        if not np.isin(own_keys, keys).all():
            return None
        return Sample.of(self, *gather_values(pieces, rows[keys.searchsorted(own_keys)]))


def take_apart(sample: Sample, task: object) -> tuple[Outline, dict[int, Piece]]:
    """Return a sample's outline, and its pieces by their ids.

    The ids depend on the sample and on the repr of `task`, so a second try of the same task gets the same ids.
    """
    content = repr(task).encode() + sample.hashes.tobytes() + sample.labels.tobytes() + sample.copies.tobytes()
    content += repr(sample.label_names).encode()
    first_id = int.from_bytes(hashlib.blake2b(content, digest_size=7).digest())  # Beam encodes only signed 64 bits
    sizes = sample.row_bytes()
    piece_of_row = first_id + np.cumsum(sizes + _BYTES_PER_KEY, dtype=np.int64) // _PIECE_BYTES
    keys = row_keys(sample)
    pieces = {}
    for piece_id in np.unique(piece_of_row).tolist():
        rows = np.flatnonzero(piece_of_row == piece_id)
        pieces[piece_id] = Piece(keys[rows], *gather_values([sample], rows))
    return Outline.of(sample, sizes, piece_of_row), pieces

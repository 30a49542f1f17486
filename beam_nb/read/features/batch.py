"""The Batch, which holds encoded rows in the form that counting and scoring take, and helpers for ragged arrays."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from beam_nb.errors import warn
from beam_nb.read.features._runs import count_marks_before, renumber_densely, take_runs
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.token_list import TokenList
from beam_nb.read.frames._typed import Numbers
from beam_nb.read.frames.frame import Frame

EMPTY_LISTS = "empty_lists"  # the key under which labelled rows with an empty list of labels are counted


@lru_cache(maxsize=4)
def _even_offsets(n_rows: int, row_length: int) -> np.ndarray:
    offsets = np.arange(n_rows + 1) * row_length
    offsets.flags.writeable = False
    return offsets


class Bag(NamedTuple):
    """The tokens of some rows, as a CSR matrix. Row r has ids[offsets[r]:offsets[r + 1]], which may repeat."""

    offsets: np.ndarray
    ids: np.ndarray
    values: np.ndarray | None = None  # how many times each entry counts; None means once

    @classmethod
    def even(cls, ids: np.ndarray, n_rows: int) -> "Bag":
        """Build a bag in which every row has the same number of ids."""
        return cls(_even_offsets(n_rows, len(ids) // max(n_rows, 1)), ids)

    @classmethod
    def stacked(cls, bags: Sequence["Bag"]) -> "Bag":
        """Return the rows of all the bags, one bag after another."""
        offsets = offsets_of(np.concatenate([np.diff(bag.offsets) for bag in bags]))
        ids = np.concatenate([bag.ids for bag in bags])
        if all(bag.values is None for bag in bags):
            return cls(offsets, ids)
        values = np.concatenate([np.ones(len(bag.ids)) if bag.values is None else bag.values for bag in bags])
        return cls(offsets, ids, values)

    @classmethod
    def side_by_side(cls, bags: Sequence["Bag"], n_rows: int) -> "Bag":
        """Return one bag in which each row has its tokens from all the bags."""
        if len(bags) < 2:
            return bags[0] if bags else cls.even(np.zeros(0, np.int32), n_rows)
        # Row 0 of every bag, then row 1 of every bag, and so on. Dropping the offsets between them joins them.
        order = np.arange(len(bags) * n_rows).reshape(-1, n_rows).T.reshape(-1)
        interleaved = cls.stacked(bags).take(order)
        return interleaved._replace(offsets=interleaved.offsets[:: len(bags)].copy())

    def take(self, rows: np.ndarray) -> "Bag":
        """Return a bag of these rows."""
        rows = np.ascontiguousarray(rows, np.int64)
        offsets = offsets_of(self.offsets[1:][rows] - self.offsets[rows])
        ids = take_runs(self.offsets, rows, self.ids, offsets[-1])
        values = None if self.values is None else take_runs(self.offsets, rows, self.values, offsets[-1])
        return Bag(offsets, ids, values)

    def where(self, keep: np.ndarray) -> "Bag":
        """Return the same rows, with only the entries that the mask keeps."""
        offsets = count_marks_before(self.offsets, keep.view(np.uint8))
        return Bag(offsets, self.ids[keep], None if self.values is None else self.values[keep])

    def named(self, names: np.ndarray) -> list[list[Any]]:
        """Return each row as a list of the names of its ids."""
        flat = names[self.ids].tolist()
        return [flat[start:end] for start, end in pairwise(self.offsets.tolist())]

    def row_of_entries(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    """Return the CSR offsets of runs of these sizes: 0, and then their cumulative sums."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:], dtype=np.int64)
    return offsets


def compact_ids(ids: np.ndarray, n_ids: int) -> tuple[np.ndarray, np.ndarray]:
    """Return np.unique(ids, return_inverse=True), for ids from 0 to n_ids - 1."""
    if 16 * len(ids) < n_ids:  # sorting a few ids is cheaper than a table of all
        distinct, inverse = np.unique(ids, return_inverse=True)
        return distinct, inverse.astype(np.int32)
    return renumber_densely(np.ascontiguousarray(ids, np.int32), n_ids)


def select_runs(offsets: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Select rows of a CSR layout. Return their new offsets, and the old position of each of their entries."""
    sizes = offsets[chosen + 1] - offsets[chosen]
    new_offsets = offsets_of(sizes)
    entries = np.repeat(offsets[chosen] - new_offsets[:-1], sizes)
    entries += np.arange(len(entries))
    return new_offsets, entries


@dataclass
class Batch:
    """The encoded rows of one frame. A row that has a fault in the frame holds no meaningful values."""

    frame: Frame
    numbers: Numbers
    bags: list[Bag]
    vocabulary: Vocabulary  # the tokens that the bags' ids stand for, spelt as in the input
    label_names: list[str]
    labels: np.ndarray | None  # positions in label_names, or -1 if unlabelled; None without a target column
    weights: np.ndarray | None = None  # the row weights
    folds: np.ndarray | None = None  # positions in fold_names
    fold_names: Sequence[str] = ()
    keys: np.ndarray | None = None  # under --group or --time: each row's uniform hash of its group, or its time
    # For each text feature: its position in `bags`, and its tokens in their order and with their repeats.
    texts: dict[int, tuple[int, Bag]] = field(default_factory=dict)
    # For each position in `bags` that holds a text or a sparse vector: its feature.
    many_tokens: dict[int, int] = field(default_factory=dict)
    # Each row's labels, if a row may have several. `labels` is then the class EVERY_ROW for all labelled rows.
    label_sets: Bag | None = None
    warnings: list[tuple[str, str]] = field(default_factory=list)  # (message, column)

    def truth(self, rows: np.ndarray) -> list[Any]:
        """Return each row's true label or list of labels, or None if it is unlabelled. Without a target, return []."""
        if self.labels is None:
            return []
        names = np.array([*self.label_names, None], object)
        if not self.label_sets:
            return names[self.labels[rows]].tolist()
        lists = zip(self.label_sets.take(rows).named(names), self.labels[rows].tolist(), strict=True)
        return [None if label < 0 else labels for labels, label in lists]

    def warn(self) -> None:
        for message, column in self.warnings:
            warn(message, column)


def mark_usable_rows(batch: Batch, rows: Counter[str], labelled: bool) -> np.ndarray:
    """Return a mask of the rows that can be used, and count the others in `rows`, by reason."""
    frame = batch.frame
    used = frame.good()
    rows.update(read=frame.rows - len(frame.aside), rejected=len(frame.faults))
    rows.update(frame.aside.values())

    def keep_only(keep: np.ndarray, reason: str) -> None:
        rows[reason] += int(np.count_nonzero(used & ~keep))
        np.logical_and(used, keep, out=used)

    if labelled and batch.labels is not None:
        keep_only(batch.labels >= 0, "unlabelled")
    if batch.weights is not None:
        keep_only(batch.weights > 0, "weightless")
    if labelled and batch.label_sets:
        rows[EMPTY_LISTS] += int(np.count_nonzero(used & (np.diff(batch.label_sets.offsets) == 0)))
    return used


class TokenMap:
    """Caches a translation from the ids of a growing vocabulary to other ids, so that each token is translated once."""

    def __init__(self, translate: Callable[[TokenList], np.ndarray]) -> None:
        self._translate = translate
        self._vocabulary: Vocabulary | None = None
        self._ids = np.zeros(0, np.int32)
        self._n_translated = 0

    def of(self, vocabulary: Vocabulary) -> np.ndarray:
        """Return the translation of each of the vocabulary's ids. The array may be longer than the vocabulary."""
        if vocabulary is not self._vocabulary:
            self._vocabulary = vocabulary
            self._n_translated = 0
        size = len(vocabulary)
        if size > len(self._ids):
            self._ids = np.resize(self._ids, 2 * size)
        if size > self._n_translated:
            self._ids[self._n_translated : size] = self._translate(vocabulary.since(self._n_translated))
            self._n_translated = size
        return self._ids


def look_up_respelt(
    tokens: TokenList,
    is_category: np.ndarray,
    spell: Callable[[str], str | None],
    ids_of: Callable[[TokenList], np.ndarray],
) -> np.ndarray:
    """Return `ids_of(tokens)`, with each category respelt by `spell` first. One that it maps to None gets -1.

    `is_category` is indexed by feature.
    """
    are_categories = is_category[tokens.features]
    if not are_categories.any():
        return ids_of(tokens)
    categories = tokens.where(are_categories)
    spellings = [spell(text) for text in categories.texts()]
    is_present = np.array([spelling is not None for spelling in spellings])
    respelt = TokenList.of([text.encode() for text in spellings if text is not None], categories.features[is_present])
    ids = np.full(len(tokens), -1, np.int32)
    ids[np.flatnonzero(are_categories)[is_present]] = ids_of(respelt)
    ids[~are_categories] = ids_of(tokens.where(~are_categories))
    return ids

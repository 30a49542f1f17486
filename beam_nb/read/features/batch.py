"""Some rows, as the statistics and the scorers take them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from beam_nb.errors import warn
from beam_nb.read.features._runs import marked_before, renumbered, runs_taken
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.token_list import TokenList
from beam_nb.read.frames._typed import Numbers
from beam_nb.read.frames.frame import Frame

EMPTY_LISTS = "empty_lists"  # among the counts of rows: those that are labelled, and have none of the labels


@lru_cache(maxsize=4)
def _even_offsets(rows: int, width: int) -> np.ndarray:
    offsets = np.arange(rows + 1) * width
    offsets.flags.writeable = False
    return offsets


class Bag(NamedTuple):
    """Row r holds the tokens ids[offsets[r]:offsets[r + 1]], each once or `values` times."""

    offsets: np.ndarray
    ids: np.ndarray
    values: np.ndarray | None = None

    @classmethod
    def even(cls, ids: np.ndarray, rows: int) -> "Bag":
        return cls(_even_offsets(rows, len(ids) // max(rows, 1)), ids)

    @classmethod
    def stacked(cls, bags: Sequence["Bag"]) -> "Bag":
        """Return the rows of all the bags, one bag after another."""
        offsets = offsets_of(np.concatenate([np.diff(bag.offsets) for bag in bags]))
        ids = np.concatenate([bag.ids for bag in bags])
        if all(bag.values is None for bag in bags):
            return cls(offsets, ids)
        return cls(offsets, ids, np.concatenate([np.ones(len(b.ids)) if b.values is None else b.values for b in bags]))

    @classmethod
    def side_by_side(cls, bags: Sequence["Bag"], rows: int) -> "Bag":
        """Join the tokens that each row has in each of the bags."""
        if len(bags) < 2:
            return bags[0] if bags else cls.even(np.zeros(0, np.int32), rows)
        joined = cls.stacked(bags).take(np.arange(len(bags) * rows).reshape(-1, rows).T.reshape(-1))
        return joined._replace(offsets=joined.offsets[:: len(bags)].copy())

    def take(self, rows: np.ndarray) -> "Bag":
        """Return a bag of these rows."""
        rows = np.ascontiguousarray(rows, np.int64)
        offsets = offsets_of(self.offsets[1:][rows] - self.offsets[rows])
        return Bag(
            offsets, *(runs_taken(self.offsets, rows, data, offsets[-1]) for data in self[1:] if data is not None)
        )

    def where(self, wanted: np.ndarray) -> "Bag":
        """Return the same rows, with only the marked entries."""
        offsets = marked_before(self.offsets, wanted.view(np.uint8))
        return Bag(offsets, *(data[wanted] for data in self[1:] if data is not None))

    def named(self, names: np.ndarray) -> list[list[Any]]:
        """Return each row as a list of the names of its ids."""
        flat = names[self.ids].tolist()
        return [flat[start:end] for start, end in pairwise(self.offsets.tolist())]

    def row_of_entries(self) -> np.ndarray:
        """Return the row of each entry."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    """Return where runs of these sizes start when laid end to end, and where the last ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:], dtype=np.int64)
    return offsets


def compacted(ids: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct ones among ids below `width`, and each id's place among those."""
    if 16 * len(ids) < width:
        distinct, places = np.unique(ids, return_inverse=True)
        return distinct, places.astype(np.int32)
    return renumbered(np.ascontiguousarray(ids, np.int32), width)


def ranges(offsets: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay the chosen runs end to end. Return their new offsets, and where each of their entries was."""
    sizes = offsets[chosen + 1] - offsets[chosen]
    new_offsets = offsets_of(sizes)
    entries = np.repeat(offsets[chosen] - new_offsets[:-1], sizes)
    entries += np.arange(len(entries))
    return new_offsets, entries


@dataclass
class Batch:
    """Rows that have a fault in the frame hold no meaningful values."""

    frame: Frame
    numbers: Numbers
    bags: list[Bag]
    vocabulary: Vocabulary  # of the ids in the bags, spelt as in the input
    label_names: list[str]
    labels: np.ndarray | None  # places in label_names, -1 if unlabelled; None without a target column
    weights: np.ndarray | None = None
    folds: np.ndarray | None = None  # places in fold_names
    fold_names: Sequence[str] = ()
    keys: np.ndarray | None = None  # under --group or --time: each row's lot or time
    texts: dict[int, tuple[int, Bag]] = field(default_factory=dict)  # by feature: its place in `bags`, and its sequence
    many_tokens: dict[int, int] = field(default_factory=dict)  # by place in `bags`: the feature, of a text or vector
    label_sets: Bag | None = None  # if a row may have several labels. `labels` then has the class of every row.
    warnings: list[tuple[str, str]] = field(default_factory=list)  # each a message and its column

    def truth(self, rows: np.ndarray) -> list[Any]:
        """Return the label or the list of labels of these rows, or None for one that has none; without a target, []."""
        names = np.array([*self.label_names, None], object)
        if self.labels is None:
            return []
        if not self.label_sets:
            return names[self.labels[rows]].tolist()
        lists = zip(self.label_sets.take(rows).named(names), self.labels[rows].tolist(), strict=True)
        return [None if label < 0 else labels for labels, label in lists]

    def warn(self) -> None:
        for message, column in self.warnings:
            warn(message, column)


def usable(batch: Batch, rows: Counter[str], labelled: bool) -> np.ndarray:
    """Mark the rows that can be used, and count the rest in `rows` by their reason."""
    frame, used = batch.frame, batch.frame.good()
    rows.update(read=frame.rows - len(frame.aside), rejected=len(frame.faults))
    rows.update(frame.aside.values())
    for reason, values, least in (
        ("unlabelled", batch.labels if labelled else None, 0),
        ("weightless", batch.weights, 5e-324),
    ):
        if values is not None:
            before = np.count_nonzero(used)
            used &= values >= least
            rows[reason] += int(before - np.count_nonzero(used))
    if labelled and batch.label_sets:
        rows[EMPTY_LISTS] += int(np.count_nonzero(used & (np.diff(batch.label_sets.offsets) == 0)))
    return used


class TokenMap:
    """Follows a growing vocabulary, and translates each of its tokens to some other id just once."""

    def __init__(self, translate: Callable[[TokenList], np.ndarray]) -> None:
        self._translate = translate
        self._vocabulary: Vocabulary | None = None
        self._ids, self._known = np.zeros(0, np.int32), 0

    def of(self, vocabulary: Vocabulary) -> np.ndarray:
        if vocabulary is not self._vocabulary:
            self._vocabulary, self._known = vocabulary, 0
        size = len(vocabulary)
        if size > len(self._ids):
            self._ids = np.resize(self._ids, 2 * size)
        if size > self._known:
            self._ids[self._known : size] = self._translate(vocabulary.since(self._known))
            self._known = size
        return self._ids


def translated(
    tokens: TokenList,
    is_category: np.ndarray,
    spell: Callable[[str], str | None],
    ids_of: Callable[[TokenList], np.ndarray],
) -> np.ndarray:
    """Return the ids of tokens, after categories are respelt; -1 for a category that `spell` calls missing."""
    wanted = is_category[tokens.features]
    if not wanted.any():
        return ids_of(tokens)
    ids, categories = np.full(len(tokens), -1, np.int32), tokens.where(wanted)
    spellings = [spell(text) for text in categories.texts()]
    present = np.array([spelling is not None for spelling in spellings])
    respelt = TokenList.of([text.encode() for text in spellings if text is not None], categories.features[present])
    ids[np.flatnonzero(wanted)[present]] = ids_of(respelt)
    ids[~wanted] = ids_of(tokens.where(~wanted))
    return ids

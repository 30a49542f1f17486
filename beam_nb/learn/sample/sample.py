"""The distinct rows of least hash, each with its copies. Samples merge like any other sum, in any order.

A row's hash is of its features alone, so a table of few distinct rows is held whole, however long it is. If the row
has a group, the upper half of its hash is the group's, so that a group's rows are chosen together. Each class
also keeps its own rows of least hash, so that a rare class is not lost. Rows that may have several labels are all of
one class here, and their labels are the tokens of one more feature after the last.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Bag, compacted, offsets_of
from beam_nb.read.features.token_list import TokenList

ROWS = 50_000
LARGE_ROWS, _LARGE_BYTES = 1_000_000, 256 << 20  # of a sample for trees
ANY_HASH = np.uint64(2**64 - 1)
ROW_BITS = 32  # the part of a hash that is never a group's
GROUP_ROWS = 200  # of one group and class that are kept; more, if the groups are too few to fill the sample
_BYTES = 32 << 20
_CLASS_ROWS = 1000
_CLASS_SHARE = 0.4  # of the rows and bytes, which all classes may keep besides


def first_rows(labels: np.ndarray, cost: np.ndarray, classes: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Choose among rows that are in the order of their hashes, and that each `cost` as much as one row or more.

    Return a mark for each row that stays, and for each class the last place that it may keep, or -1 for any.
    """
    spent = np.cumsum(cost)
    if not len(cost) or spent[-1] < rows:
        return np.ones(len(labels), bool), np.full(classes, -1)
    last = np.full(classes, spent.searchsorted(rows))
    order = np.argsort(labels, kind="stable")
    starts, spent = offsets_of(np.bincount(labels, minlength=classes)), np.append(0, np.cumsum(np.ceil(cost[order])))
    if allowance := min(_CLASS_ROWS, int(_CLASS_SHARE * rows) // classes):
        ends = spent.searchsorted(spent[starts[:-1]] + allowance)
        last = np.where(ends <= starts[1:], np.maximum(last, order.take(ends - 1, mode="clip")), -1)
    return np.arange(len(labels)) <= (last % len(labels))[labels], last


@dataclass(frozen=True, eq=False)
class Selection:
    """Which rows a sample has, sorted by hash and then by label."""

    label_names: tuple[str, ...]  # sorted
    limits: np.ndarray  # by label: every row up to this hash is here
    hashes: np.ndarray
    labels: np.ndarray
    copies: np.ndarray
    weights: np.ndarray  # of all the copies
    is_large: bool = field(default=False, kw_only=True)

    def row_bytes(self) -> np.ndarray:
        """Return the size of each row's values."""
        raise NotImplementedError


def _by_hash(hashes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the stable order by hash and then by label. If no two hashes are equal, a quicker sort finds it."""
    order = np.argsort(hashes)
    return order if np.diff(hashes[order]).all() else np.lexsort((labels, hashes))


def _bounded(order: np.ndarray, hashes: np.ndarray, labels: np.ndarray, room: int) -> tuple[np.ndarray, np.ndarray]:
    """Return sorted rows in a new order, and where each run of them starts that is to be one row.

    Copies are one row. A large group keeps its rows of least hash, and the last of those takes in all the others.
    """
    groups = hashes[order] >> ROW_BITS
    if (groups[GROUP_ROWS:] != groups[:-GROUP_ROWS]).all():
        return order, np.flatnonzero(starts_a_run(hashes[order], labels[order]))
    order = order[np.lexsort((labels[order], groups))]
    firsts = np.flatnonzero(starts_a_run(hashes[order], labels[order]))
    group_starts = np.flatnonzero(starts_a_run(groups[firsts], labels[order[firsts]]))
    ranks = np.arange(len(firsts)) - np.repeat(group_starts, np.diff(group_starts, append=len(firsts)))
    return order, firsts[ranks < max(GROUP_ROWS, room // len(group_starts))]


def row_keys(selection: Selection) -> np.ndarray:
    """Return a number for each row that stands for its hash and its label."""
    label_hashes = [zlib.crc32(name.encode(errors="replace")) for name in selection.label_names]
    return selection.hashes + np.array(label_hashes, np.uint64)[selection.labels]


def selected(
    parts: Sequence[Selection], names: Sequence[Sequence[str | None]] | None = None
) -> tuple[Selection, np.ndarray]:
    """Choose among the rows of several parts, which need not be sorted. `names` renames each one's labels.

    Return the selection, and the first place of each of its rows, counted through all the parts.
    """
    names = names or [part.label_names for part in parts]
    label_names = tuple(sorted({name for own in names for name in own if name is not None}))
    number_of: dict[str | None, int] = {name: number for number, name in enumerate(label_names)}
    numbered = [np.array([number_of.get(name, -1) for name in own], np.int32) for own in names]
    limits = np.full(len(label_names) + 1, ANY_HASH)
    for part, numbers in zip(parts, numbered, strict=True):
        np.minimum.at(limits, numbers, part.limits)
    labels = np.concatenate([numbers[part.labels] for part, numbers in zip(parts, numbered, strict=True)])
    hashes = np.concatenate([part.hashes for part in parts])
    order = np.flatnonzero((labels >= 0) & (hashes <= limits[labels]))
    order = order[_by_hash(hashes[order], labels[order])]
    is_large = all(part.is_large for part in parts)
    most_rows, most_bytes = (LARGE_ROWS, _LARGE_BYTES) if is_large else (ROWS, _BYTES)
    order, firsts = _bounded(order, hashes, labels, most_rows // 2 if (limits == ANY_HASH).all() else 0)
    copies = np.add.reduceat(np.concatenate([part.copies for part in parts], dtype=np.int64)[order], firsts)
    weights = np.add.reduceat(np.concatenate([part.weights for part in parts], dtype=float)[order], firsts)
    by_hash = _by_hash(hashes[order[firsts]], labels[order[firsts]])
    rows, copies, weights = order[firsts[by_hash]], copies[by_hash], weights[by_hash]
    sizes = np.concatenate([part.row_bytes() for part in parts], dtype=np.int64)
    kept, last = first_rows(
        labels[rows], np.maximum(sizes[rows] * (most_rows / most_bytes), 1), len(label_names), most_rows
    )
    limits = np.minimum(limits[:-1], np.where(last < 0, ANY_HASH, np.append(hashes[rows], ANY_HASH)[last]))
    kept |= hashes[rows] == limits[labels[rows]]
    rows = rows[kept]
    return Selection(
        label_names, limits, hashes[rows], labels[rows], copies[kept], weights[kept], is_large=is_large
    ), rows


@dataclass(frozen=True, eq=False)
class Sample(Selection):
    numbers: np.ndarray
    bag: Bag  # the categories, vector ids and words of each row, the words in their order
    tokens: TokenList  # of the ids in the bag

    @classmethod
    def total(cls, parts: Sequence["Sample"], names: Sequence[Sequence[str | None]] | None = None) -> "Sample":
        """Merge samples, whose rows need not be sorted. `names` renames each one's labels; None leaves one out."""
        selection, rows = selected(parts, names)
        return cls(
            selection.label_names,
            selection.limits,
            selection.hashes,
            selection.labels,
            selection.copies,
            selection.weights,
            *gathered(parts, rows),
            is_large=selection.is_large,
        )

    def row_bytes(self) -> np.ndarray:
        return 8 * self.numbers.shape[1] + np.diff(self.bag.offsets) * (4 if self.bag.values is None else 12)

    @property
    def nbytes(self) -> int:
        return int(self.row_bytes().sum()) + 32 * len(self.hashes) + self.tokens.nbytes

    @property
    def is_whole(self) -> bool:
        return bool((self.limits == ANY_HASH).all())

    def usual_part(self) -> "Sample":
        """Return the sample that would have been drawn without trees."""
        return Sample.total([replace(self, is_large=False)]) if self.is_large else self

    def without(self, other: "Sample") -> "Sample | None":
        """Take the rows of another sample out. Return None if this one should have had a row that it lacks."""
        number_of = {name: number for number, name in enumerate(self.label_names)}
        numbers = np.array([number_of.get(name, len(number_of)) for name in other.label_names], np.int32)
        limits, labels = np.append(self.limits, ANY_HASH), numbers[other.labels]
        np.minimum.at(limits, numbers, other.limits)  # past the other's limit, any row may be one of its own
        ours, theirs = (
            np.rec.fromarrays(keys, "u8,i4") for keys in ([self.hashes, self.labels], [other.hashes, labels])
        )
        rows = np.minimum(ours.searchsorted(theirs), len(ours) - 1)
        is_held = ours[rows] == theirs
        # A row that a large group has taken in leaves its last row.
        last_rows = (
            {(int(key) >> ROW_BITS, label): row for row, (key, label) in enumerate(ours.tolist())}
            if not is_held.all()
            else {}
        )
        for row in np.flatnonzero(~is_held & (other.hashes <= limits[labels])).tolist():
            last = last_rows.get((int(other.hashes[row]) >> ROW_BITS, int(labels[row])), -1)
            if last < 0 or self.hashes[last] > other.hashes[row]:
                return None
            rows[row], is_held[row] = last, True
        copies = self.copies - np.bincount(rows[is_held], other.copies[is_held], len(ours)).astype(np.int64)
        weights = self.weights - np.bincount(rows[is_held], other.weights[is_held], len(ours))
        kept = np.flatnonzero((copies > 0) & (weights > 0) & (self.hashes <= limits[self.labels]))
        present, labels = np.unique(self.labels[kept], return_inverse=True)
        names = tuple(self.label_names[label] for label in present.tolist())
        values = gathered([self], kept)
        return Sample(
            names,
            limits[present],
            self.hashes[kept],
            labels.astype(np.int32),
            copies[kept],
            weights[kept],
            *values,
            is_large=self.is_large,
        )

    def renamed(self, names: Sequence[str | None]) -> "Sample":
        """Return the sample with other names for its labels, and without the rows whose name is None."""
        return Sample.total([self], [names])

    def with_features(self, features: np.ndarray, slots: np.ndarray) -> "Sample":
        """Return the sample for a schema in which feature f is features[f], and slot s is slots[s]."""
        tokens = replace(self.tokens, features=np.append(features, len(features))[self.tokens.features])
        return replace(self, tokens=tokens, numbers=np.ascontiguousarray(self.numbers[:, np.argsort(slots)]))

    def without_feature(self, feature: int) -> tuple["Sample", Bag, TokenList]:
        """Split off one feature. Return the rest of the sample, and the feature's own bag and tokens."""
        own = self.tokens.features == feature
        places = np.where(own, np.cumsum(own), np.cumsum(~own)).astype(np.int32) - 1
        bag, is_own = self.bag._replace(ids=places[self.bag.ids]), own[self.bag.ids]
        rest = replace(self, bag=bag.where(~is_own), tokens=self.tokens.where(~own))
        return rest, bag.where(is_own), self.tokens.where(own)


def starts_a_run(*keys: np.ndarray) -> np.ndarray:
    """Mark the places of sorted keys at which any of them differs from the one before."""
    marks = np.arange(len(keys[0])) == 0
    for own in keys:
        marks[1:] |= own[1:] != own[:-1]
    return marks


class RowValues(Protocol):
    @property
    def numbers(self) -> np.ndarray: ...
    @property
    def bag(self) -> Bag: ...
    @property
    def tokens(self) -> TokenList: ...


def picked(
    numbers: Sequence[np.ndarray], bags: Sequence[Bag], rows: np.ndarray
) -> tuple[np.ndarray, list[Bag], np.ndarray]:
    """Pick some rows, which are numbered through all the parts.

    Return their numbers, each part's bag of them, and the order that puts those bags' rows as they were asked for.
    """
    out, order = np.empty((len(rows), numbers[0].shape[1])), np.argsort(rows)
    firsts = offsets_of(np.array(list(map(len, numbers))))
    taken = []
    for part, bag, first, places in zip(
        numbers, bags, firsts, np.split(order, rows[order].searchsorted(firsts[1:-1])), strict=False
    ):
        out[places] = part[rows[places] - first]
        taken.append(bag.take(rows[places] - first))
    return out, taken, np.argsort(order)


def gathered(parts: Sequence[RowValues], rows: np.ndarray) -> tuple[np.ndarray, Bag, TokenList]:
    """Collect the values of some rows, which are numbered through all the parts."""
    numbers, taken, order = picked([part.numbers for part in parts], [part.bag for part in parts], rows)
    vocabulary, bags = Vocabulary(), []
    for part, bag in zip(parts, taken, strict=True):
        distinct, ids = compacted(bag.ids, len(part.tokens))
        wanted = np.zeros(len(part.tokens), bool)
        wanted[distinct] = True
        bags.append(bag._replace(ids=vocabulary.add(part.tokens.where(wanted))[ids]))
    return numbers, Bag.stacked(bags).take(order), vocabulary.since(0)


def with_labels(bag: Bag, tokens: TokenList, label_sets: Bag, labels: TokenList) -> tuple[Bag, TokenList]:
    """Add each row's labels to its bag."""
    shifted = Bag(label_sets.offsets, label_sets.ids + np.int32(len(tokens)))
    return Bag.side_by_side([bag, shifted], len(bag.offsets) - 1), tokens.followed_by(labels)

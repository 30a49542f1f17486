"""A bottom-k sample: the distinct rows with the smallest hashes, each with its number of copies.

Which rows it holds depends only on the rows, so samples merge in any order, like any other sum. A row's hash is of its
features alone, so a table of few distinct rows is held whole, however long it is. If the row belongs to a group, the
upper half of its hash is the group's, so a group's rows are sampled together. Each class also keeps some rows of its
own with the smallest hashes, so that a rare class is not lost.

Rows that may have several labels are all of one class here. Their labels are the tokens of one extra feature, which
comes after the schema's last.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Bag, compact_ids, offsets_of
from beam_nb.read.features.token_list import TokenList

# The size of a sample. A larger one gives better weights, but takes longer to fit and to send.
ROWS = 50_000
_BYTES = 32 << 20
LARGE_ROWS = 1_000_000  # under --boost, since trees gain much more from rows
_LARGE_BYTES = 256 << 20
_CLASS_ROWS = 1000  # that each class keeps, however rare it is
_CLASS_SHARE = 0.4  # of the sample's size: the most that those rows may add, over all classes
GROUP_ROWS = 200  # of one group and class that are kept; more, if the groups are too few to fill the sample

# Part of the model format: a model that keeps its sample stores these hashes.
ROW_BITS = 32  # the lower bits of a hash, which are the row's own even if it has a group
NO_LIMIT = np.uint64(2**64 - 1)  # the hash limit of a class all of whose rows are in the sample


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """Mark the positions of sorted arrays at which any of them differs from the position before."""
    is_start = np.arange(len(keys[0])) == 0
    for key in keys:
        is_start[1:] |= key[1:] != key[:-1]
    return is_start


def choose_rows(labels: np.ndarray, costs: np.ndarray, n_classes: int, budget: int) -> tuple[np.ndarray, np.ndarray]:
    """Take rows from the start until their costs reach the budget, and further rows until each class has its own share.

    The rows are in the order of their hashes, and a row of the usual size costs 1. Return the mask of the chosen rows,
    and for each class the last position at which its rows are chosen, or -1 if all are.
    """
    cumulative_costs = np.cumsum(costs)
    if not len(costs) or cumulative_costs[-1] < budget:
        return np.ones(len(labels), bool), np.full(n_classes, -1)
    last_positions = np.full(n_classes, cumulative_costs.searchsorted(budget))
    class_budget = min(_CLASS_ROWS, int(_CLASS_SHARE * budget) // n_classes)
    if class_budget:
        by_class = np.argsort(labels, kind="stable")
        class_offsets = offsets_of(np.bincount(labels, minlength=n_classes))
        costs_before = np.append(0, np.cumsum(np.ceil(costs[by_class])))
        class_ends = costs_before.searchsorted(costs_before[class_offsets[:-1]] + class_budget)
        fills_its_budget = class_ends <= class_offsets[1:]
        last_of_class = by_class.take(class_ends - 1, mode="clip")
        last_positions = np.where(fills_its_budget, np.maximum(last_positions, last_of_class), -1)
    return np.arange(len(labels)) <= (last_positions % len(labels))[labels], last_positions


@dataclass(frozen=True, eq=False)
class Selection:
    """Which rows a sample holds, without their values. They are sorted by hash and then by label."""

    label_names: tuple[str, ...]  # sorted
    limits: np.ndarray  # by label: every row whose hash is at most this is in the sample
    hashes: np.ndarray  # by row, as are the rest
    labels: np.ndarray  # positions in `label_names`
    copies: np.ndarray
    row_weights: np.ndarray  # summed over the copies
    is_large: bool = field(default=False, kw_only=True)  # it has the size for --boost

    def row_bytes(self) -> np.ndarray:
        """Return the size of each row's values."""
        raise NotImplementedError


def row_keys(selection: Selection) -> np.ndarray:
    """Return a number for each row that identifies it by its hash and its label, in any sample."""
    label_hashes = [zlib.crc32(name.encode(errors="replace")) for name in selection.label_names]
    return selection.hashes + np.array(label_hashes, np.uint64)[selection.labels]


def _argsort_rows(hashes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the stable order by hash and then by label. If no two hashes are equal, a quicker sort finds it."""
    order = np.argsort(hashes)
    return order if np.diff(hashes[order]).all() else np.lexsort((labels, hashes))


def _collapse_runs(
    order: np.ndarray, hashes: np.ndarray, labels: np.ndarray, room: int
) -> tuple[np.ndarray, np.ndarray]:
    """Divide sorted rows into runs that each become one row. Return the rows in a new order, and each run's start.

    The copies of a row are one run. A large group keeps its rows of the smallest hashes, and the last of those takes in
    all the others. Groups may keep more than GROUP_ROWS, as long as they all fit in `room` rows.
    """
    groups = hashes[order] >> ROW_BITS
    has_large_group = (groups[GROUP_ROWS:] == groups[:-GROUP_ROWS]).any()
    if not has_large_group:
        return order, np.flatnonzero(run_starts(hashes[order], labels[order]))
    order = order[np.lexsort((labels[order], groups))]
    starts = np.flatnonzero(run_starts(hashes[order], labels[order]))
    group_starts = np.flatnonzero(run_starts(groups[starts], labels[order[starts]]))
    ranks_in_group = np.arange(len(starts)) - np.repeat(group_starts, np.diff(group_starts, append=len(starts)))
    return order, starts[ranks_in_group < max(GROUP_ROWS, room // len(group_starts))]


def merge_selections(
    parts: Sequence[Selection], new_names: Sequence[Sequence[str | None]] | None = None
) -> tuple[Selection, np.ndarray]:
    """Select the sample of the union of several parts, whose rows need not be sorted.

    `new_names` renames each part's labels, and drops the rows of a label whose new name is None. Return the selection,
    and the position of each of its rows in the parts laid end to end.
    """
    new_names = new_names or [part.label_names for part in parts]
    label_names = tuple(sorted({name for names in new_names for name in names if name is not None}))
    label_numbers: dict[str | None, int] = {name: number for number, name in enumerate(label_names)}
    new_labels = [np.array([label_numbers.get(name, -1) for name in names], np.int32) for names in new_names]
    limits = np.full(len(label_names) + 1, NO_LIMIT)  # the last is for the label -1
    for part, numbers in zip(parts, new_labels, strict=True):
        np.minimum.at(limits, numbers, part.limits)
    labels = np.concatenate([numbers[part.labels] for part, numbers in zip(parts, new_labels, strict=True)])
    hashes = np.concatenate([part.hashes for part in parts])
    is_large = all(part.is_large for part in parts)
    max_rows = LARGE_ROWS if is_large else ROWS
    max_bytes = _LARGE_BYTES if is_large else _BYTES

    # Sum the copies of each row that is within every part's limit.
    order = np.flatnonzero((labels >= 0) & (hashes <= limits[labels]))
    order = order[_argsort_rows(hashes[order], labels[order])]
    order, starts = _collapse_runs(order, hashes, labels, room=max_rows // 2 if (limits == NO_LIMIT).all() else 0)
    copies = np.add.reduceat(np.concatenate([part.copies for part in parts], dtype=np.int64)[order], starts)
    row_weights = np.add.reduceat(np.concatenate([part.row_weights for part in parts], dtype=float)[order], starts)
    runs = _argsort_rows(hashes[order[starts]], labels[order[starts]])
    rows = order[starts[runs]]

    # Keep as many as there is room for, and lower the limits to match.
    row_bytes = np.concatenate([part.row_bytes() for part in parts], dtype=np.int64)[rows]
    costs = np.maximum(row_bytes * (max_rows / max_bytes), 1)
    is_kept, last_positions = choose_rows(labels[rows], costs, len(label_names), max_rows)
    limits = np.minimum(limits[:-1], np.append(hashes[rows], NO_LIMIT)[last_positions])
    is_kept |= hashes[rows] == limits[labels[rows]]  # the same features under another label tie with the last row
    rows = rows[is_kept]
    runs = runs[is_kept]
    selection = Selection(
        label_names, limits, hashes[rows], labels[rows], copies[runs], row_weights[runs], is_large=is_large
    )
    return selection, rows


class RowValues(Protocol):
    """The values of some rows, as a Sample holds them."""

    @property
    def numbers(self) -> np.ndarray: ...
    @property
    def bag(self) -> Bag: ...
    @property
    def tokens(self) -> TokenList: ...


def take_from_parts(parts: Sequence[RowValues], rows: np.ndarray) -> tuple[np.ndarray, list[Bag], np.ndarray]:
    """Take some rows, given their positions in the parts laid end to end.

    Return their numbers, a bag from each part, and the order that puts the rows of those bags, stacked, as in `rows`.
    """
    numbers = np.empty((len(rows), parts[0].numbers.shape[1]))
    order = np.argsort(rows)
    part_offsets = offsets_of(np.array([len(part.numbers) for part in parts]))
    positions_by_part = np.split(order, rows[order].searchsorted(part_offsets[1:-1]))
    bags = []
    for part, offset, positions in zip(parts, part_offsets[:-1], positions_by_part, strict=True):
        numbers[positions] = part.numbers[rows[positions] - offset]
        bags.append(part.bag.take(rows[positions] - offset))
    return numbers, bags, np.argsort(order)


def gather_values(parts: Sequence[RowValues], rows: np.ndarray) -> tuple[np.ndarray, Bag, TokenList]:
    """Return the numbers, bag and tokens of some rows, given their positions in the parts laid end to end."""
    numbers, bags, order = take_from_parts(parts, rows)
    vocabulary = Vocabulary()
    renumbered_bags = []
    for part, bag in zip(parts, bags, strict=True):
        distinct, ids = compact_ids(bag.ids, len(part.tokens))
        is_used = np.zeros(len(part.tokens), bool)
        is_used[distinct] = True
        renumbered_bags.append(bag._replace(ids=vocabulary.add(part.tokens.where(is_used))[ids]))
    return numbers, Bag.stacked(renumbered_bags).take(order), vocabulary.since(0)


@dataclass(frozen=True, eq=False)
class Sample(Selection):
    """A selection of rows with their values."""

    numbers: np.ndarray  # (n_rows, n_number_features)
    bag: Bag  # each row's categories, vector ids and words, with the words in the order of the text
    tokens: TokenList  # that the bag's ids stand for

    @classmethod
    def of(cls, selection: Selection, numbers: np.ndarray, bag: Bag, tokens: TokenList) -> "Sample":
        return cls(
            selection.label_names,
            selection.limits,
            selection.hashes,
            selection.labels.astype(np.int32, copy=False),
            selection.copies.astype(np.int64, copy=False),
            selection.row_weights.astype(float, copy=False),
            numbers,
            bag,
            tokens,
            is_large=selection.is_large,
        )

    @classmethod
    def total(cls, parts: Sequence["Sample"], new_names: Sequence[Sequence[str | None]] | None = None) -> "Sample":
        """Merge samples, as `merge_selections` describes."""
        selection, rows = merge_selections(parts, new_names)
        return cls.of(selection, *gather_values(parts, rows))

    def row_bytes(self) -> np.ndarray:
        bytes_per_token = 4 if self.bag.values is None else 12
        return 8 * self.numbers.shape[1] + np.diff(self.bag.offsets) * bytes_per_token

    @property
    def nbytes(self) -> int:
        return int(self.row_bytes().sum()) + 32 * len(self.hashes) + self.tokens.nbytes

    @property
    def is_whole(self) -> bool:
        """Whether no row was left out for its hash."""
        return bool((self.limits == NO_LIMIT).all())

    def usual_part(self) -> "Sample":
        """Return the sample that would have been drawn without --boost."""
        return Sample.total([replace(self, is_large=False)]) if self.is_large else self

    def without(self, other: "Sample") -> "Sample | None":
        """Take the rows of another sample out. Return None if this one should have had a row that it lacks."""
        label_numbers = {name: number for number, name in enumerate(self.label_names)}
        other_classes = np.array([label_numbers.get(name, len(label_numbers)) for name in other.label_names], np.int32)
        other_labels = other_classes[other.labels]
        limits = np.append(self.limits, NO_LIMIT)
        np.minimum.at(limits, other_classes, other.limits)  # beyond the other's limit, any row may be one of its own
        ours = np.rec.fromarrays([self.hashes, self.labels], "u8,i4")
        theirs = np.rec.fromarrays([other.hashes, other_labels], "u8,i4")
        rows = np.minimum(ours.searchsorted(theirs), len(ours) - 1)
        is_held = ours[rows] == theirs

        # A row that a large group has taken in is subtracted from that group's last row.
        missing = np.flatnonzero(~is_held & (other.hashes <= limits[other_labels])).tolist()
        last_rows = {(key >> ROW_BITS, label): row for row, (key, label) in enumerate(ours.tolist())} if missing else {}
        for row in missing:
            last = last_rows.get((int(other.hashes[row]) >> ROW_BITS, int(other_labels[row])), -1)
            if last < 0 or self.hashes[last] > other.hashes[row]:
                return None
            rows[row] = last
            is_held[row] = True

        copies = self.copies - np.bincount(rows[is_held], other.copies[is_held], len(ours)).astype(np.int64)
        row_weights = self.row_weights - np.bincount(rows[is_held], other.row_weights[is_held], len(ours))
        kept = np.flatnonzero((copies > 0) & (row_weights > 0) & (self.hashes <= limits[self.labels]))
        classes, labels = np.unique(self.labels[kept], return_inverse=True)
        names = tuple(self.label_names[label] for label in classes.tolist())
        selection = Selection(
            names, limits[classes], self.hashes[kept], labels, copies[kept], row_weights[kept], is_large=self.is_large
        )
        return Sample.of(selection, *gather_values([self], kept))

    def renamed(self, new_names: Sequence[str | None]) -> "Sample":
        """Rename the labels, and drop the rows of those whose new name is None."""
        return Sample.total([self], [new_names])

    def with_features(self, features: np.ndarray, slots: np.ndarray) -> "Sample":
        """Renumber the sample for a schema in which feature f is features[f], and number slot s is slots[s]."""
        features = np.append(features, len(features))  # the feature of the labels stays last
        tokens = replace(self.tokens, features=features[self.tokens.features])
        return replace(self, tokens=tokens, numbers=np.ascontiguousarray(self.numbers[:, np.argsort(slots)]))

    def without_feature(self, feature: int) -> tuple["Sample", Bag, TokenList]:
        """Split off one feature. Return the rest of the sample, and that feature's bag and tokens."""
        is_its_token = self.tokens.features == feature
        new_ids = np.where(is_its_token, np.cumsum(is_its_token), np.cumsum(~is_its_token)).astype(np.int32) - 1
        bag = self.bag._replace(ids=new_ids[self.bag.ids])
        is_its_entry = is_its_token[self.bag.ids]
        rest = replace(self, bag=bag.where(~is_its_entry), tokens=self.tokens.where(~is_its_token))
        return rest, bag.where(is_its_entry), self.tokens.where(is_its_token)


def with_labels(bag: Bag, tokens: TokenList, label_sets: Bag, labels: TokenList) -> tuple[Bag, TokenList]:
    """Add each row's labels to its bag, as further tokens."""
    shifted = Bag(label_sets.offsets, label_sets.ids + np.int32(len(tokens)))
    return Bag.side_by_side([bag, shifted], len(bag.offsets) - 1), tokens.followed_by(labels)

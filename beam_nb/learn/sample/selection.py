"""Selects a bottom-k sample: the distinct rows with the smallest hashes, each with its number of copies.

Which rows are selected depends only on the rows, so selections merge in any order, like any other sum. A row's hash
is of its features alone, so a table of few distinct rows is held whole, however long it is.

If a row belongs to a group, the upper half of its hash is the group's, so a group's rows are sampled together. Of a
very large group, the rows with the larger hashes are only counted, and that count is the group's *remainder*.

The classes get even shares of the sample, so that every row of a rare class is learnt from. As in a case-control study,
the learners take the sample's own class shares for their prior, and the model has the true one.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from beam_nb.learn.sample.id_sketch import IdSketch
from beam_nb.read.features.batch import offsets_of
from beam_nb.schema import Schema


class SampleSize(NamedTuple):
    """The most that a sample holds, apart from its random share. A larger one takes longer to fit and to send."""

    n_rows: int
    n_bytes: int


USUAL_SIZE = SampleSize(50_000, 32 << 20)
_EMBEDDINGS_SIZE = SampleSize(50_000, 256 << 20)  # The usual bytes would hold only 5,000 rows of 768 values.
_BOOSTED_SIZE = SampleSize(1_000_000, 256 << 20)  # Trees gain much more from rows.
# Rows of this share of the size are taken whatever their class. Among thousands of classes, an even share would leave
# the largest, which have most of the rows to predict, only a few.
_RANDOM_SHARE = 0.4
GROUP_ROWS = 200  # of one group and class that are kept; more, if the groups are too few to fill the sample

# Part of the model format: a model that keeps its sample stores these hashes.
ROW_BITS = 32  # the lower bits of a hash, which are the row's own even if it has a group
NO_LIMIT = np.uint64(2**64 - 1)  # the hash limit of a class all of whose rows are in the sample


def usual_size(schema: Schema) -> SampleSize:
    """Return the size of the sample that all learners but the trees are fitted on."""
    return _EMBEDDINGS_SIZE if schema.embedded_slots else USUAL_SIZE


def drawn_size(schema: Schema) -> SampleSize:
    return _BOOSTED_SIZE if schema.boosted else usual_size(schema)


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """Mark the positions of sorted arrays at which any of them differs from the position before."""
    is_start = np.arange(len(keys[0])) == 0
    for key in keys:
        is_start[1:] |= key[1:] != key[:-1]
    return is_start


def _even_share(class_costs: np.ndarray, budget: int) -> int:
    """Return the least share s with Σ min(cost of a class, s) ≥ budget. Small classes leave theirs to the rest."""
    sorted_costs = np.sort(class_costs)
    left_over = budget - (np.cumsum(sorted_costs) - sorted_costs)
    n_sharing = np.arange(len(sorted_costs), 0, -1)
    shares_rounded_up = (left_over + n_sharing - 1) // n_sharing
    return int(shares_rounded_up.max())


def choose_rows(labels: np.ndarray, costs: np.ndarray, n_classes: int, budget: int) -> tuple[np.ndarray, np.ndarray]:
    """Share the budget evenly among the classes, each of which takes its first rows. Also take the first rows of all.

    The rows are in the order of their hashes, and their costs are whole numbers. Return the mask of the chosen rows,
    and for each class the last position at which its rows are chosen, or -1 if all are.
    """
    cumulative_costs = np.cumsum(costs)
    if not len(costs) or cumulative_costs[-1] < budget:
        return np.ones(len(labels), bool), np.full(n_classes, -1)
    by_class = np.argsort(labels, kind="stable")
    class_offsets = offsets_of(np.bincount(labels, minlength=n_classes))
    costs_before = offsets_of(costs[by_class])
    share = _even_share(np.diff(costs_before[class_offsets]), budget)
    class_ends = costs_before.searchsorted(costs_before[class_offsets[:-1]] + share)
    fills_its_share = class_ends <= class_offsets[1:]
    last_of_class = by_class.take(class_ends - 1, mode="clip")
    last_of_all = cumulative_costs.searchsorted(_RANDOM_SHARE * budget)
    last_positions = np.where(fills_its_share, np.maximum(last_of_class, last_of_all), -1)
    is_chosen = ~fills_its_share[labels] | (np.arange(len(labels)) <= last_positions[labels])
    return is_chosen, last_positions


class RowCounts(NamedTuple):
    """How often some rows came, by hash and label."""

    hashes: np.ndarray
    labels: np.ndarray
    copies: np.ndarray
    row_weights: np.ndarray  # summed over the copies

    def take(self, positions: np.ndarray) -> "RowCounts":
        return RowCounts(*(array[positions] for array in self))

    def summed(self, starts: np.ndarray) -> "RowCounts":
        """Make one row of each run that begins at one of these positions."""
        copies = np.add.reduceat(self.copies, starts)
        return RowCounts(self.hashes[starts], self.labels[starts], copies, np.add.reduceat(self.row_weights, starts))


NO_ROWS = RowCounts(np.zeros(0, np.uint64), np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Selection:
    """Which rows a sample holds, without their values. They are sorted by hash and then by label."""

    label_names: tuple[str, ...]  # sorted
    limits: np.ndarray  # by label: every row whose hash is at most this is in the sample, or in a remainder
    hashes: np.ndarray  # by row, as are the next three
    labels: np.ndarray  # positions in `label_names`
    copies: np.ndarray
    row_weights: np.ndarray  # summed over the copies
    # One for each large group and class. It counts that group's rows whose hashes are above its own, and has no values.
    remainders: RowCounts = field(default=NO_ROWS, kw_only=True)
    size: SampleSize = field(default=USUAL_SIZE, kw_only=True)
    id_sketch: IdSketch | None = field(default=None, kw_only=True)  # of all the rows that the sample was drawn from

    @property
    def counts(self) -> RowCounts:
        return RowCounts(self.hashes, self.labels, self.copies, self.row_weights)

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


def _group_cap(ranks: np.ndarray, costs: np.ndarray, room: int) -> int:
    """Return how many rows each group can keep, so that all fit in the `room`. A rank is a row's place in its group."""
    return int(np.cumsum(np.bincount(ranks, costs)).searchsorted(room))


def _sum_large_groups(
    entries: RowCounts, positions: np.ndarray, costs: np.ndarray, room: int | None
) -> tuple[RowCounts, np.ndarray, RowCounts]:
    """Sum the copies of each row, and move the later rows of each large group and class into its remainder.

    The entries have these `positions`, of which those past the end of `costs` are remainders. Groups keep as many rows
    as fit in the `room`, and at least GROUP_ROWS; without one, they keep all that no remainder covers. Return the rows,
    their positions, and the remainders.
    """
    is_remainder = positions >= len(costs)
    order = np.lexsort((is_remainder, entries.hashes, entries.labels))
    starts = np.flatnonzero(run_starts(entries.labels[order], entries.hashes[order], is_remainder[order]))
    entries = entries.take(order).summed(starts)
    positions = positions[order[starts]]
    is_remainder = positions >= len(costs)

    is_group_start = run_starts(entries.labels, entries.hashes >> ROW_BITS)
    groups = np.cumsum(is_group_start) - 1
    ranks = np.arange(len(groups)) - np.flatnonzero(is_group_start)[groups]
    n_complete = np.bincount(groups)  # by group: its rows before the first remainder, of which none can be missing
    np.minimum.at(n_complete, groups[is_remainder], ranks[is_remainder])
    is_held = ranks < n_complete[groups]
    if room is not None:
        cap = _group_cap(ranks[is_held], costs[positions[is_held]], room)
        is_held &= ranks < max(GROUP_ROWS, n_complete[groups[is_remainder]].min(initial=cap))

    # A remainder takes the hash of its group's last held row, so that it cannot identify a row that it counts.
    rest = np.flatnonzero(~is_held)
    rest_starts = np.flatnonzero(run_starts(groups[rest]))
    remainders = entries.take(rest).summed(rest_starts)
    first_of_rest = rest[rest_starts]
    hashes = np.where(
        ranks[first_of_rest], entries.hashes[first_of_rest - 1], remainders.hashes >> ROW_BITS << ROW_BITS
    )

    held = np.flatnonzero(is_held)
    held = held[_argsort_rows(entries.hashes[held], entries.labels[held])]
    return entries.take(held), positions[held], remainders._replace(hashes=hashes)


def _sum_rows(
    parts: Sequence[Selection], new_names: Sequence[Sequence[str | None]], costs: np.ndarray, room: int | None
) -> tuple[Selection, np.ndarray]:
    """Sum the copies of each row that is within every part's limit, and return those rows with their positions.

    `costs` go by row, and `room` is what the rows may cost in all. If it is None, no group is cut any shorter.
    """
    label_names = tuple(sorted({name for names in new_names for name in names if name is not None}))
    label_numbers: dict[str | None, int] = {name: number for number, name in enumerate(label_names)}
    new_labels = [np.array([label_numbers.get(name, -1) for name in names], np.int32) for names in new_names]
    limits = np.full(len(label_names) + 1, NO_LIMIT)  # the last is for the label -1
    for part, numbers in zip(parts, new_labels, strict=True):
        np.minimum.at(limits, numbers, part.limits)

    tables = [part.counts for part in parts] + [part.remainders for part in parts]
    labels_of_tables = new_labels + new_labels
    entries = RowCounts(
        np.concatenate([table.hashes for table in tables]),
        np.concatenate([numbers[table.labels] for table, numbers in zip(tables, labels_of_tables, strict=True)]),
        np.concatenate([table.copies for table in tables], dtype=np.int64),
        np.concatenate([table.row_weights for table in tables], dtype=float),
    )
    positions = np.flatnonzero((entries.labels >= 0) & (entries.hashes <= limits[entries.labels]))
    positions = positions[_argsort_rows(entries.hashes[positions], entries.labels[positions])]
    entries = entries.take(positions)
    groups = entries.hashes >> ROW_BITS
    has_large_group = (groups[GROUP_ROWS:] == groups[:-GROUP_ROWS]).any()
    has_remainder = positions.max(initial=-1) >= len(costs)
    if has_large_group or has_remainder:
        if room and (limits != NO_LIMIT).any():  # the groups did not fit even with GROUP_ROWS each
            room = 0
        rows, positions, remainders = _sum_large_groups(entries, positions, costs, room)
    else:
        starts = np.flatnonzero(run_starts(entries.hashes, entries.labels))
        rows, positions, remainders = entries.summed(starts), positions[starts], NO_ROWS
    return Selection(label_names, limits[:-1], *rows, remainders=remainders), positions


def _within(limits: np.ndarray, remainders: RowCounts) -> RowCounts:
    """Drop the remainders of the groups that a limit cuts off, in whole or in part, since their counts are unknown."""
    last_hashes = remainders.hashes | np.uint64(2**ROW_BITS - 1)
    return remainders.take(np.flatnonzero(last_hashes <= limits[remainders.labels]))


def merge_selections(
    parts: Sequence[Selection], new_names: Sequence[Sequence[str | None]] | None = None
) -> tuple[Selection, np.ndarray]:
    """Select the sample of the union of several parts, whose rows need not be sorted.

    `new_names` renames each part's labels, and drops the rows of a label whose new name is None. Return the selection,
    and the position of each of its rows in the parts laid end to end.
    """
    size = min(part.size for part in parts)
    row_bytes = np.concatenate([part.row_bytes() for part in parts], dtype=np.int64)
    min_cost = size.n_bytes // size.n_rows
    costs = np.maximum(row_bytes, min_cost)
    budget = min_cost * size.n_rows
    summed, rows = _sum_rows(parts, new_names or [part.label_names for part in parts], costs, room=budget)

    # Keep as many as there is room for, and lower the limits to match.
    is_kept, last_positions = choose_rows(summed.labels, costs[rows], len(summed.label_names), budget)
    limits = np.minimum(summed.limits, np.append(summed.hashes, NO_LIMIT)[last_positions])
    is_kept |= summed.hashes == limits[summed.labels]  # the same features under another label tie with the last row
    selection = Selection(
        summed.label_names,
        limits,
        *summed.counts.take(np.flatnonzero(is_kept)),
        remainders=_within(limits, summed.remainders),
        size=size,
        id_sketch=IdSketch.total([part.id_sketch for part in parts]),
    )
    return selection, rows[is_kept]


def subtract_selection(whole: Selection, part: Selection) -> tuple[Selection, np.ndarray] | None:
    """Take the rows of `part` out. Return the rest and its positions in `whole`, or None if `whole` lacks a row.

    Beyond the limits of `part`, any row may be one of its own, so those rows are dropped or put in a remainder.
    """

    def negated(counts: RowCounts) -> RowCounts:
        return counts._replace(copies=-counts.copies, row_weights=-counts.row_weights)

    def positive(counts: RowCounts) -> np.ndarray:
        return np.flatnonzero((counts.copies > 0) & (counts.row_weights > 0))

    def add(*parts: Selection) -> tuple[Selection, np.ndarray]:
        costs = np.ones(sum(len(each.hashes) for each in parts))
        return _sum_rows(parts, [each.label_names for each in parts], costs, room=None)

    difference, rows = add(
        whole, Selection(part.label_names, part.limits, *negated(part.counts), remainders=negated(part.remainders))
    )
    limits = difference.limits
    is_in_cut_group = difference.hashes >> ROW_BITS == limits[difference.labels] >> ROW_BITS  # which has no remainder
    if ((rows >= len(whole.hashes)) & ~is_in_cut_group).any():
        return None
    kept = positive(difference.counts)
    counts = difference.counts.take(kept)
    remainders = difference.remainders.take(positive(difference.remainders))

    # A limit is the hash of a row, as is that of a remainder. Lower both to the hashes of rows that stay.
    lowered = np.append(np.uint64(0), counts.hashes)[counts.hashes.searchsorted(limits, "right")]
    limits = np.where(limits == NO_LIMIT, limits, lowered)
    rest, order = add(Selection(difference.label_names, limits, *counts, remainders=_within(limits, remainders)))
    return replace(rest, size=whole.size), rows[kept][order]

"""A sample: the rows of a selection with their values.

Rows that may have several labels are all of one class here. Their labels are the tokens of one extra feature, which
comes after the schema's last.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from beam_nb.learn.sample.selection import NO_LIMIT, Selection, merge_selections, subtract_selection, usual_size
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Bag, compact_ids, offsets_of
from beam_nb.read.features.token_list import TokenList
from beam_nb.schema import Schema

_COPIED_AT_ONCE = 1 << 16  # numbers, so that their temporary copy stays in the cache


def number_type(schema: Schema) -> type:
    """Return the type of a sample's numbers. Embeddings are fitted as float32, which halves their room."""
    return np.float32 if 0 < len(schema.embedded_slots) == len(schema.numbers) else np.float64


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
    numbers = np.empty((len(rows), parts[0].numbers.shape[1]), parts[0].numbers.dtype)
    order = np.argsort(rows)
    part_offsets = offsets_of(np.array([len(part.numbers) for part in parts]))
    positions_by_part = np.split(order, rows[order].searchsorted(part_offsets[1:-1]))
    bags = []
    for part, offset, positions in zip(parts, part_offsets[:-1], positions_by_part, strict=True):
        for chunk in np.array_split(positions, 1 + len(positions) * numbers.shape[1] // _COPIED_AT_ONCE):
            numbers[chunk] = part.numbers[rows[chunk] - offset]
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
            remainders=selection.remainders,
            size=selection.size,
            id_sketch=selection.id_sketch,
        )

    @classmethod
    def total(cls, parts: Sequence["Sample"], new_names: Sequence[Sequence[str | None]] | None = None) -> "Sample":
        """Merge samples, as `merge_selections` describes."""
        selection, rows = merge_selections(parts, new_names)
        return cls.of(selection, *gather_values(parts, rows))

    def row_bytes(self) -> np.ndarray:
        bytes_per_token = 4 if self.bag.values is None else 12
        return self.numbers.itemsize * self.numbers.shape[1] + np.diff(self.bag.offsets) * bytes_per_token

    @property
    def nbytes(self) -> int:
        return int(self.row_bytes().sum()) + 32 * len(self.hashes) + self.tokens.nbytes

    @property
    def is_whole(self) -> bool:
        """Whether no row was left out for its hash."""
        return bool((self.limits == NO_LIMIT).all()) and not len(self.remainders.hashes)

    def usual_part(self, schema: Schema) -> "Sample":
        """Return the sample that would have been drawn without --boost."""
        size = usual_size(schema)
        return Sample.total([replace(self, size=size)]) if self.size > size else self

    def without(self, other: "Sample", labels: Collection[str]) -> "Sample | None":
        """Take the rows of another sample out, after which only these `labels` remain. See `subtract_selection`."""
        difference = subtract_selection(self, other)
        if not difference:
            return None
        selection, rows = difference
        rest = Sample.of(selection, *gather_values([self], rows))
        if all(name in labels for name in rest.label_names):
            return rest
        return rest.renamed([name if name in labels else None for name in rest.label_names])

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

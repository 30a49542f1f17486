"""The nonzero entries of a sparse table of keys by classes, where a key is a token or a histogram bucket."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beam_nb.counts.kernels._interleave import interleave
from beam_nb.read.features.token_list import narrow_integers


def compact_sums(sums: np.ndarray | None, counts: np.ndarray) -> np.ndarray | None:
    """Return the sums in the smallest type that keeps them exact, or None if they equal the counts."""
    if sums is None or np.array_equal(sums, counts):
        return None
    are_whole = 0 <= sums.min() <= sums.max() < 2**53 and (sums.dtype.kind != "f" or (sums == np.floor(sums)).all())
    return narrow_integers(sums) if are_whole else sums


def _to_common_dtype(arrays: list[np.ndarray]) -> list[np.ndarray]:
    dtype = np.result_type(*{array.dtype for array in arrays})
    return [np.ascontiguousarray(array, dtype) for array in arrays]


@dataclass(frozen=True, eq=False)
class Entries:
    """Parallel arrays with one item for each pair of key and class. The owner holds the keys."""

    classes: np.ndarray
    counts: np.ndarray  # how often the key occurred in the class
    packed_sums: np.ndarray | None = None  # the sum of value * row weight over them; None if it equals the count
    slack: np.ndarray | None = None  # a bound on the error that forgetting has left in fractional sums

    @property
    def sums(self) -> np.ndarray:
        return self.counts if self.packed_sums is None else self.packed_sums

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The fields that are not None, by name."""
        return {name: array for name, array in vars(self).items() if array is not None}

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, index: np.ndarray | slice) -> "Entries":
        return Entries(**{name: array[index] for name, array in self.arrays.items()})

    def renumber_classes(self, new_numbers: np.ndarray) -> "Entries":
        """Return the entries with new_numbers[c] in place of class c."""
        return Entries(new_numbers[self.classes], self.counts, self.packed_sums, self.slack)

    @classmethod
    def joined(cls, parts: Sequence["Entries"], signs: Sequence[int] = ()) -> "Entries":
        """Concatenate the parts, in types wide enough for adding. A part whose sign is -1 is negated."""
        signed_parts = list(zip(parts, signs or [1] * len(parts), strict=True))
        classes = np.concatenate([part.classes for part in parts], dtype=np.int32, casting="unsafe")
        counts = np.concatenate([sign * part.counts.astype(np.int64) for part, sign in signed_parts])
        sums = slack = None
        if any(part.packed_sums is not None for part in parts):
            sums = np.concatenate([sign * part.sums.astype(np.float64) for part, sign in signed_parts])
        if any(part.slack is not None for part in parts):
            slack = np.concatenate([np.zeros(len(part)) if part.slack is None else part.slack for part in parts])
        return cls(classes, counts, sums, slack)

    @classmethod
    def from_classes(
        cls, keys_by_class: Sequence[np.ndarray], parts: Sequence[tuple[np.ndarray, np.ndarray | None]], n_keys: int
    ) -> tuple[np.ndarray, "Entries"]:
        """Turn entries that lie class by class into entries sorted by key. Also return how many each key has.

        Class c has the increasing keys keys_by_class[c], all below `n_keys`, and the counts and packed sums parts[c].
        """
        counts = _to_common_dtype([counts for counts, _ in parts])
        sums = []
        if any(sums is not None for _, sums in parts):
            sums = _to_common_dtype([counts if sums is None else sums for counts, sums in parts])
        keys = [np.ascontiguousarray(class_keys, np.uint32) for class_keys in keys_by_class]
        entries_per_key, *fields = interleave(keys, counts, sums, n_keys)
        return entries_per_key, cls(*fields)

    def _order_by_key_and_class(self, keys: np.ndarray) -> np.ndarray | slice:
        """Return the sorting permutation, by the cheapest sort that applies."""
        if not np.ptp(self.classes):  # there is only one class
            return slice(None) if (keys[1:] >= keys[:-1]).all() else np.argsort(keys)
        if (self.classes[1:] >= self.classes[:-1]).all():
            return np.argsort(keys, kind="stable")
        if keys.dtype == np.int32:
            return np.argsort(keys.astype(np.int64) << 32 | self.classes, kind="stable")
        return np.lexsort((self.classes, keys))

    def sum_duplicates(self, keys: np.ndarray) -> tuple[np.ndarray, "Entries"]:
        """Sort by key and class, and add up the entries that share both. Return the new keys and entries."""
        if not len(keys):
            return keys, self
        order = self._order_by_key_and_class(keys)
        keys = keys[order]
        entries = self[order]
        differs = (keys[1:] != keys[:-1]) | (entries.classes[1:] != entries.classes[:-1])
        starts = np.flatnonzero(np.append(True, differs))

        def sum_runs(values: np.ndarray | None) -> np.ndarray | None:
            return None if values is None else np.add.reduceat(values, starts, dtype=np.float64)

        counts = np.add.reduceat(entries.counts, starts, dtype=np.int64)
        summed = Entries(entries.classes[starts], counts, sum_runs(entries.packed_sums), sum_runs(entries.slack))
        return keys[starts], summed

    def narrow(self) -> "Entries":
        """Return the entries in the smallest types that keep them exact."""
        slack = self.slack if self.slack is not None and self.slack.any() else None
        return Entries(
            narrow_integers(self.classes),
            narrow_integers(self.counts),
            compact_sums(self.packed_sums, self.counts),
            slack,
        )

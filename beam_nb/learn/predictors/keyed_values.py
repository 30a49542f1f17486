"""A sparse matrix in coordinate (COO) form, indexed by a 64-bit key and a class."""

from dataclasses import dataclass

import numpy as np

from beam_nb.learn.sample.selection import run_starts


@dataclass(frozen=True, eq=False)
class KeyedValues:
    """Entry i is values[i] at (keys[i], classes[i]). Entries are distinct, and sorted by key and then by class.

    Unlike a ClassTable it takes no room for absent keys, so a key may be a whole word pair.
    """

    keys: np.ndarray
    classes: np.ndarray
    values: np.ndarray

    @classmethod
    def from_entries(cls, keys: np.ndarray, classes: np.ndarray, values: np.ndarray) -> "KeyedValues":
        """Sort entries and sum the duplicates. Entries with a negative key or class are dropped."""
        order = _stable_order(keys, classes, np.flatnonzero((keys >= 0) & (classes >= 0)))
        firsts = np.flatnonzero(run_starts(keys[order], classes[order]))
        sums = np.add.reduceat(values[order], firsts)
        return cls(keys[order[firsts]].astype(np.int64), classes[order[firsts]].astype(np.int32), sums)

    def __len__(self) -> int:
        return len(self.keys)

    def __add__(self, other: "KeyedValues") -> "KeyedValues":
        if not len(other):
            return self
        if not len(self):
            return other
        return KeyedValues.from_entries(
            np.append(self.keys, other.keys),
            np.append(self.classes, other.classes),
            np.append(self.values, other.values),
        )

    def __mul__(self, factors: float | np.ndarray) -> "KeyedValues":
        return KeyedValues(self.keys, self.classes, self.values * factors)

    def where(self, mask: np.ndarray) -> "KeyedValues":
        return KeyedValues(self.keys[mask], self.classes[mask], self.values[mask])

    def offsets(self) -> np.ndarray:
        """Return the CSR offsets of the distinct keys' entries."""
        return np.append(np.flatnonzero(run_starts(self.keys)), len(self))

    def distinct_keys(self) -> np.ndarray:
        return self.keys[run_starts(self.keys)]


def _stable_order(keys: np.ndarray, classes: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """Sort some entry numbers by key, class and entry number."""
    n_entries = max(len(keys), 1)
    n_classes = int(classes.max(initial=0)) + 1
    n_keys = int(keys.max(initial=0)) + 1
    if n_keys * n_classes * n_entries >= 2**63:
        return entries[np.lexsort((classes[entries], keys[entries]))]
    # All three fit in one integer, and sorting integers is much faster than lexsort.
    packed = (keys[entries].astype(np.int64) * n_classes + classes[entries]) * n_entries + entries
    return np.sort(packed) % n_entries


NO_VALUES = KeyedValues(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0))

"""Values under a key and a class, of which most are absent."""

from dataclasses import dataclass

import numpy as np

from beam_nb.learn.sample.sample import starts_a_run


@dataclass(frozen=True, eq=False)
class Sparse:
    """Sorted by key and then by class."""

    keys: np.ndarray
    classes: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, classes: np.ndarray, values: np.ndarray) -> "Sparse":
        """Add up entries that come in any order. Those with a key or class below 0 are left out."""
        order = np.flatnonzero((keys >= 0) & (classes >= 0))
        n_classes = int(classes.max(initial=0)) + 1
        if (int(keys.max(initial=0)) + 1) * n_classes * len(keys) < 2**63:  # then one plain sort is stable
            order = np.sort((keys[order].astype(np.int64) * n_classes + classes[order]) * len(keys) + order) % max(
                len(keys), 1
            )
        else:
            order = order[np.lexsort((classes[order], keys[order]))]
        firsts = np.flatnonzero(starts_a_run(keys[order], classes[order]))
        sums = np.add.reduceat(values[order], firsts)
        return cls(keys[order[firsts]].astype(np.int64), classes[order[firsts]].astype(np.int32), sums)

    def __len__(self) -> int:
        return len(self.keys)

    def __add__(self, other: "Sparse") -> "Sparse":
        if not len(self) or not len(other):
            return self if len(self) else other
        return Sparse.of(*map(np.append, vars(self).values(), vars(other).values()))

    def __mul__(self, factors: float | np.ndarray) -> "Sparse":
        return Sparse(self.keys, self.classes, self.values * factors)

    def where(self, wanted: np.ndarray) -> "Sparse":
        return Sparse(self.keys[wanted], self.classes[wanted], self.values[wanted])

    def offsets(self) -> np.ndarray:
        """Return where each key's entries start, and where the last ends."""
        return np.append(np.flatnonzero(starts_a_run(self.keys)), len(self))


EMPTY = Sparse(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0))

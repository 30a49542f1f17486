"""Sparse counts and sums under whole-number keys."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beam_nb.counts.kernels._interleave import interleave
from beam_nb.read.features.token_list import narrowed


def compact(sums: np.ndarray | None, counts: np.ndarray) -> np.ndarray | None:
    """Sums in the least room that keeps them exact: none at all if they equal the counts."""
    if sums is None or np.array_equal(sums, counts):
        return None
    whole = 0 <= sums.min() <= sums.max() < 2**53 and (sums.dtype.kind != "f" or (sums == np.floor(sums)).all())
    return narrowed(sums) if whole else sums


def _in_one_type(arrays: list[np.ndarray]) -> list[np.ndarray]:
    kind = np.result_type(*{array.dtype for array in arrays})
    return [np.ascontiguousarray(array, kind) for array in arrays]


@dataclass(frozen=True, eq=False)
class Entries:
    """Each entry's class, how often it was met, and the sum of its values and weights."""

    classes: np.ndarray
    counts: np.ndarray
    packed_sums: np.ndarray | None = None  # None if they equal the counts
    slack: np.ndarray | None = None  # a bound on the error that forgetting has left in fractional sums

    @property
    def sums(self) -> np.ndarray:
        return self.counts if self.packed_sums is None else self.packed_sums

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, index: np.ndarray | slice) -> "Entries":
        return Entries(**{name: array[index] for name, array in self.arrays.items()})

    def with_classes(self, classes: np.ndarray) -> "Entries":
        return Entries(classes, self.counts, self.packed_sums, self.slack)

    @classmethod
    def joined(cls, parts: Sequence["Entries"], signs: Sequence[int] = ()) -> "Entries":
        """End to end, in types wide enough for adding; negated where the sign is -1."""
        signs = signs or [1] * len(parts)
        pairs = list(zip(parts, signs, strict=True))
        plain, exact = all(part.packed_sums is None for part in parts), all(part.slack is None for part in parts)
        return cls(
            np.concatenate([part.classes for part in parts], dtype=np.int32, casting="unsafe"),
            np.concatenate([sign * part.counts.astype(np.int64) for part, sign in pairs]),
            None if plain else np.concatenate([sign * part.sums.astype(np.float64) for part, sign in pairs]),
            None if exact else np.concatenate([np.zeros(len(p)) if p.slack is None else p.slack for p in parts]),
        )

    @classmethod
    def interleaved(
        cls, places: Sequence[np.ndarray], parts: Sequence[tuple[np.ndarray, np.ndarray | None]], keys: int
    ) -> tuple[np.ndarray, "Entries"]:
        """From each class's rising places below `keys`, and its counts and sums: how many entries each place has,
        and the entries place by place.
        """
        counts = _in_one_type([counts for counts, _ in parts])
        summed = any(sums is not None for _, sums in parts)
        sums = _in_one_type([counts if sums is None else sums for counts, sums in parts]) if summed else []
        listed, *columns = interleave([np.ascontiguousarray(own, np.uint32) for own in places], counts, sums, keys)
        return listed, cls(*columns)

    def added(self, keys: np.ndarray) -> tuple[np.ndarray, "Entries"]:
        """Sorted by key and class, with the entries that share both added up; and the keys."""
        if not len(keys):
            return keys, self
        order: np.ndarray | slice
        if not np.ptp(self.classes):
            order = slice(None) if (keys[1:] >= keys[:-1]).all() else np.argsort(keys)
        elif (self.classes[1:] >= self.classes[:-1]).all():
            order = np.argsort(keys, kind="stable")
        elif keys.dtype == np.int32:
            order = np.argsort(keys.astype(np.int64) << 32 | self.classes, kind="stable")
        else:
            order = np.lexsort((self.classes, keys))
        keys, ordered = keys[order], self[order]
        firsts = np.flatnonzero(
            np.append(True, (keys[1:] != keys[:-1]) | (ordered.classes[1:] != ordered.classes[:-1]))
        )
        wide = {"counts": np.int64, "packed_sums": np.float64, "slack": np.float64}
        sums = {
            name: np.add.reduceat(array, firsts, dtype=wide[name])
            for name, array in ordered.arrays.items()
            if name in wide
        }
        return keys[firsts], Entries(ordered.classes[firsts], **sums)

    def narrow(self) -> "Entries":
        slack = self.slack if self.slack is not None and self.slack.any() else None
        return Entries(narrowed(self.classes), narrowed(self.counts), compact(self.packed_sums, self.counts), slack)

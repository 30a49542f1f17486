"""The mergeable sums that drift keeps of the new rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from beam_nb.judge.drift.layout import CellLayout
from beam_nb.read import groups
from beam_nb.read.features.token_list import TokenList

_SKETCH_SIZE = 256
_MAX_UNSEEN_VALUES = 100  # that are kept for each feature
# An unseen value is named in a result if it is among the commonest, and has this many rows and this share of them.
_MAX_NAMED_VALUES = 5
_MIN_NAMED_ROWS = 5
_MIN_NAMED_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class DuplicateSketch:
    """A bottom-k sketch: the k smallest distinct hashes, and how often each occurred.

    Hashes are uniform, so this is a random sample of the distinct rows (or groups) with their exact row counts.
    """

    hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # ascending
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def total(cls, parts: Sequence["DuplicateSketch"]) -> "DuplicateSketch":
        hashes, inverse = np.unique(np.concatenate([part.hashes for part in parts]), return_inverse=True)
        counts = np.bincount(inverse, np.concatenate([part.counts for part in parts]))
        return cls(hashes[:_SKETCH_SIZE], counts[:_SKETCH_SIZE])

    def with_rows(self, hashes: np.ndarray) -> "DuplicateSketch":
        if len(self.hashes) == _SKETCH_SIZE:
            hashes = hashes[hashes <= self.hashes[-1]]
        if not len(hashes):
            return self
        return DuplicateSketch.total([self, DuplicateSketch(hashes, np.ones(len(hashes)))])

    @property
    def mean_count(self) -> float:
        """The mean over the rows of how many rows share their hash: Σ count² / Σ count."""
        return float(self.counts @ self.counts / self.counts.sum()) if len(self.counts) else 1.0

    @property
    def made_copies(self) -> float:
        """How many rows there are for each observation: 1, unless someone copied the rows."""
        copies = self.counts.astype(np.int64)
        if not groups.breaks_log_convexity(copies):
            return 1.0
        one_class = np.zeros(len(copies), int)
        return float(copies.sum() / (copies / groups.copies_per_observation(copies, one_class)).sum())


_EMPTY_SKETCH = DuplicateSketch()


@dataclass(eq=False)
class CellSums:
    """The cells of some new rows. In a long input, only one row in several is inspected, and stands for the others."""

    cell_counts: np.ndarray  # by cell of the CellLayout; for a text or vector, the missing cell counts empty rows
    # Both (n_features,), of a Gaussian feature's distance from its training mean, or of a text's or vector's length:
    value_sums: np.ndarray
    square_sums: np.ndarray
    n_rows: int = 0
    n_inspected: int = 0
    inspected_weight: float = 0.0  # the rows that the inspected ones stand for
    unseen_values: dict[int, Counter[str]] = field(default_factory=dict)  # by feature, the commonest
    row_sketch: DuplicateSketch = _EMPTY_SKETCH
    group_sketch: DuplicateSketch = _EMPTY_SKETCH

    @classmethod
    def zeros(cls, layout: CellLayout) -> "CellSums":
        n_features = len(layout.missing_cell)
        return cls(np.zeros(layout.n_cells), np.zeros(n_features), np.zeros(n_features))

    @classmethod
    def total(cls, parts: Sequence["CellSums"]) -> "CellSums":
        total = cls(
            cell_counts=np.sum([part.cell_counts for part in parts], axis=0),
            value_sums=np.sum([part.value_sums for part in parts], axis=0),
            square_sums=np.sum([part.square_sums for part in parts], axis=0),
            n_rows=sum(part.n_rows for part in parts),
            n_inspected=sum(part.n_inspected for part in parts),
            inspected_weight=sum(part.inspected_weight for part in parts),
            row_sketch=DuplicateSketch.total([part.row_sketch for part in parts]),
            group_sketch=DuplicateSketch.total([part.group_sketch for part in parts]),
        )
        for part in parts:
            for feature, counts in part.unseen_values.items():
                total._add_unseen_values(feature, counts)
        return total

    def add_unseen(self, tokens: TokenList, counts: np.ndarray) -> None:
        for feature, text, count in zip(tokens.features.tolist(), tokens.texts(), counts.tolist(), strict=True):
            self._add_unseen_values(feature, {text.strip(): count})

    def _add_unseen_values(self, feature: int, counts: Mapping[str, Any]) -> None:
        values = self.unseen_values.setdefault(feature, Counter())
        values.update(counts)
        if len(values) > 2 * _MAX_UNSEEN_VALUES:
            self.unseen_values[feature] = Counter(dict(values.most_common(_MAX_UNSEEN_VALUES)))

    def new_values(self, feature: int) -> dict[str, float]:
        """Return the commonest unseen values with their shares. A rare one is left out, since it may be personal."""
        row_weight = self.inspected_weight / self.n_inspected
        min_count = max(_MIN_NAMED_ROWS * row_weight, _MIN_NAMED_SHARE * self.inspected_weight)
        counts = sorted(self.unseen_values.get(feature, {}).items(), key=lambda item: (-item[1], item[0]))
        named = [(value, count) for value, count in counts[:_MAX_NAMED_VALUES] if count >= min_count]
        return {value: min(count / self.inspected_weight, 1.0) for value, count in named}

    def moments(self, feature: int, n_values: float) -> tuple[float, float]:
        """Return the mean and the variance of what `value_sums` holds for a feature."""
        mean = self.value_sums[feature] / n_values
        return mean, max(self.square_sums[feature] / n_values - mean**2, 0)

    def odd_cells(self, layout: CellLayout) -> Iterator[tuple[str, int, int]]:
        """Yield a kind of odd cell, a feature that has some, and their number, as metrics count them."""
        counts_by_kind = {
            "missing": self.cell_counts[layout.missing_cell],
            "unseen": self.cell_counts[layout.unseen_cell] * layout.is_category,
            "out_of_range": np.bincount(layout.feature_of_cell, self.cell_counts * layout.is_out_of_range),
        }
        for kind, counts in counts_by_kind.items():
            for feature in np.flatnonzero(counts).tolist():
                yield kind, feature, round(counts[feature])

    @property
    def group_size(self) -> float:
        """The number of rows in a row's group, on average."""
        return self.group_sketch.mean_count

    @property
    def effective_sample_size(self) -> float:
        """How many independent rows were inspected.

        The rows of a group count as one, and so do copies that someone made.
        """
        n_distinct = self.n_rows / self.row_sketch.made_copies
        n_groups = self.n_rows / self.group_size
        return min(n_distinct, n_groups, self.n_inspected)

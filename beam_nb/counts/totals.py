"""The statistics of all classes side by side, as a model holds them."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from beam_nb.counts.entries import Entries
from beam_nb.counts.histograms import Histograms
from beam_nb.counts.moments import Moments
from beam_nb.counts.statistics import Statistics, check_size
from beam_nb.counts.token_counts import side_by_side
from beam_nb.read.features.label_sets import EVERY_ROW
from beam_nb.read.features.labels import check_class_count
from beam_nb.read.features.token_list import TokenList, narrow_integers


@dataclass(frozen=True, eq=False)
class Totals:
    """The counts of a model. Labels and tokens are sorted, so the same data gives the same arrays however it was split.

    Token t has `entries_per_token[t]` entries, one for each class in which it occurred, and the entries are in the
    order of the tokens. Integers are held in the smallest type that fits.
    """

    labels: tuple[str, ...]
    rows: Moments  # by class
    moments: Moments  # by class and slot
    tokens: TokenList
    entries_per_token: np.ndarray
    entries: Entries
    histograms: Histograms

    def __post_init__(self) -> None:
        check_class_count(len(self.labels))
        check_size(self.nbytes)

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, Statistics]]) -> "Totals":
        """Build the totals from one Statistics for each label."""
        labels, parts = zip(*sorted(pairs, key=lambda pair: pair[0]), strict=True)
        return cls(
            labels,
            Moments(np.concatenate([part.rows.cells for part in parts])),
            Moments(np.stack([part.moments.cells for part in parts])),
            *side_by_side([part.counts for part in parts]),
            Histograms.side_by_side([part.histograms for part in parts]),
        )

    @property
    def nbytes(self) -> int:
        arrays = (self.moments.cells, self.entries_per_token, *self.entries.arrays.values())
        return self.tokens.nbytes + self.histograms.nbytes + sum(array.nbytes for array in arrays)

    @property
    def class_counts(self) -> dict[str, int]:
        return dict(zip(self.labels, self.rows.count.astype(np.int64).tolist(), strict=True))

    @property
    def row_count(self) -> int:
        """The number of training rows. A multi-label model counts a row in several classes, and once in EVERY_ROW."""
        return int(self.rows.count[0] if self.labels[0] == EVERY_ROW else self.rows.count.sum())

    def narrow(self) -> "Totals":
        """Return the totals in the smallest types that keep them exact."""
        tokens = TokenList.packed(self.tokens.data, self.tokens.sizes, self.tokens.features)
        histograms = replace(self.histograms, entries=self.histograms.entries.narrow())
        return replace(
            self,
            tokens=tokens,
            entries_per_token=narrow_integers(self.entries_per_token),
            entries=self.entries.narrow(),
            histograms=histograms,
        )

    def digest(self) -> str:
        """Return a digest that is the same for the same rows, in whatever order they were added up."""
        entries = self.entries
        digest = hashlib.sha256(repr(self.labels).encode())
        exact_arrays = [
            self.tokens.data,
            self.tokens.sizes,
            self.entries_per_token,
            entries.classes,
            entries.counts,
            self.histograms.keys,
            self.rows.count,
            self.rows.weight,
            self.moments.count,
            self.moments.sum + 0.0,  # -0 becomes 0
            self.moments.variance,
        ]
        if entries.packed_sums is not None and entries.packed_sums.dtype.kind == "f":
            # The last bits of fractional sums depend on the order of adding, so only four rounded checksums enter.
            # Multiples of the golden ratio give each entry a different factor.
            scaled = entries.packed_sums * (1 + np.arange(len(entries)) * 0.6180339887 % 1)
            digest.update(" ".join(f"{quarter.sum():.8e}" for quarter in np.array_split(scaled, 4)).encode())
        elif entries.packed_sums is not None:
            exact_arrays.append(entries.packed_sums)
        for array in exact_arrays:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:32]

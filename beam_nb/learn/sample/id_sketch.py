"""A count sketch of the rows' ids, which shows whether the entities of a model come back in an update.

Each id has a bucket and a sign, and each label a pseudo-random score. A bucket sums the signs of its rows, and their
signs times their scores. The inner product of two sketches then estimates a sum over the pairs of rows that have the
same id, since the signs of different ids cancel (Alon, Matias and Szegedy, 1996).
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beam_nb.read.groups import MIN_Z_SCORE

# Part of the model format: a model stores its sketch.
_N_BUCKETS = 1024  # enough to notice that a tenth of the entities return
_MIN_IDS_PER_BUCKET = 2  # in a stored sketch; a bucket of one id would confirm a guess at it


def label_scores(names: Sequence[str]) -> np.ndarray:
    """Return each label's pseudo-random score, a whole number below 4,096. Part of the model format."""
    return np.array([zlib.crc32(name.encode(errors="replace")) >> 20 for name in names], float)


@dataclass(frozen=True, eq=False)
class IdSketch:
    """A sketch of some rows' ids. All its sums are whole numbers, so they do not depend on the order of the rows."""

    buckets: np.ndarray  # (2, n_buckets): the sums of the signs, and of the signs times the scores
    moments: np.ndarray  # (3,): the number of ids that were added, and the sums of their scores and squared scores

    @classmethod
    def of(cls, hashes: np.ndarray, scores: np.ndarray) -> "IdSketch":
        """Sketch some rows, given a uniform hash in [0, 1) of each one's id, and the score of each one's label."""
        slots = (hashes * (2 * _N_BUCKETS)).astype(np.intp)  # the upper half has the negative sign
        sums = np.array([np.bincount(slots, weights, 2 * _N_BUCKETS) for weights in (None, scores)], np.int64)
        moments = np.array([len(scores), scores.sum(), scores @ scores], np.int64)
        return cls(sums[:, :_N_BUCKETS] - sums[:, _N_BUCKETS:], moments)

    @classmethod
    def total(cls, parts: Sequence["IdSketch | None"]) -> "IdSketch | None":
        """Add sketches up, at the width of the narrowest. Return None if there are none."""
        sketches = [part for part in parts if part]
        if not sketches:
            return None
        width = min(sketch.width for sketch in sketches)
        buckets = np.sum([sketch._folded(width).buckets for sketch in sketches], axis=0)
        return cls(buckets, np.sum([sketch.moments for sketch in sketches], axis=0))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"id_buckets": self.buckets, "id_moments": self.moments}

    @classmethod
    def from_arrays(cls, buckets: np.ndarray, moments: np.ndarray) -> "IdSketch":
        folded_shapes = [(2, _N_BUCKETS >> n_folds) for n_folds in range(_N_BUCKETS.bit_length() - 2)]
        if buckets.shape not in folded_shapes or moments.shape != (3,):
            raise ValueError("its sketch of ids has the wrong shape")
        return cls(buckets.astype(np.int64), moments.astype(np.int64))

    def __neg__(self) -> "IdSketch":
        return IdSketch(-self.buckets, -self.moments)

    @property
    def width(self) -> int:
        return self.buckets.shape[1]

    def _folded(self, width: int) -> "IdSketch":
        """Add up the buckets whose positions are equal modulo `width`."""
        return IdSketch(self.buckets.reshape(2, -1, width).sum(axis=1), self.moments)

    def for_storing(self) -> "IdSketch | None":
        """Fold the buckets until each has several ids. Return None if too few buckets would remain to show anything."""
        n_rows = float(self.moments[0])
        signs = self.buckets[0].astype(float)
        n_ids = max(n_rows, 0) ** 2 / max(signs @ signs, n_rows, 1)  # exact if all ids have equally many rows
        width = self.width
        while width * _MIN_IDS_PER_BUCKET > n_ids and width > 1:
            width //= 2
        return self._folded(width) if width > MIN_Z_SCORE**2 else None  # a z-score is at most the root of the width

    def _standardised(self, width: int) -> np.ndarray:
        """Return each bucket's sum of sign * (score - mean) / standard deviation."""
        n_rows, total, total_square = self.moments.tolist()
        scaled_variance = n_rows * total_square - total**2
        if scaled_variance <= 0:
            return np.zeros(width)
        signs, signed_scores = self._folded(width).buckets.astype(float)
        return (n_rows * signed_scores - total * signs) / scaled_variance**0.5

    def alike_pairs(self, other: "IdSketch") -> float:
        """Estimate the number of pairs of a row from each side that share an id.

        Each pair counts as much as the labels of such rows are correlated. Return 0 unless the sum is clearly positive.
        """
        width = min(self.width, other.width)
        ours = self._standardised(width)
        theirs = other._standardised(width)
        standard_error = np.sqrt((ours @ ours) * (theirs @ theirs) / width)
        return float(ours @ theirs) if ours @ theirs > MIN_Z_SCORE * standard_error else 0.0

    def design_effect(self, n_rows: int) -> float:
        """Estimate how many of the `n_rows` sketched rows are worth one independent row."""
        sums = self._standardised(self.width)
        n_added = float(self.moments[0])
        alike_pairs = float(sums @ sums) - n_added
        standard_error = n_added * (2 / self.width) ** 0.5
        return 1 + alike_pairs / n_rows if alike_pairs > MIN_Z_SCORE * standard_error else 1.0

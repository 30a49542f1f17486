"""The CombineFn of training, which adds up each class's (count, sum vector).

Naive Bayes needs to know two things about a class c:

    count[c] = the number of rows whose label is c
    sum[c]   = the sum of those rows' feature vectors, of shape (n_features,)

Both are plain sums, so workers can add up any rows in any order, and merge their partial results:

    (count_a, sum_a) + (count_b, sum_b) = (count_a + count_b, sum_a + sum_b)

Training is therefore one CombinePerKey, with the label as its key. `Statistics` (counts/statistics.py) is such a pair,
together with the other sums that some families need, such as those behind a variance. It does the arithmetic; this
module only decides when to do it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
import numpy as np

from beam_nb.beam.coder import ReferenceCoder
from beam_nb.counts.statistics import Statistics
from beam_nb.errors import InputError
from beam_nb.passes.protocol import Mergeable, size_of, total_of

# These bound what an accumulator buffers. Larger buffers mean fewer additions, and more memory.
_MAX_BUFFERED_VECTORS = 1024
_VALUES_PER_VECTOR = 256  # A longer vector counts as several, one for each run of this many values.
_MIN_BUFFER_BYTES = 1 << 20
_MIN_PARTIAL_SUM_BYTES = 1 << 12  # A smaller partial sum counts as this size, which bounds the number of tiny ones.


class NaiveBayesCombineFn(beam.CombineFn):
    """Adds up each key's vectors into Statistics, which have a `.count` and a `.sum`.

    An input is one row's feature vector, or a partial sum of many rows. Train gives partial sums, because its workers
    add up whole batches of rows before the shuffle.

    Example::

        pairs = pipeline | beam.Create([("spam", [1, 2]), ("spam", [3, 0])])
        pairs | beam.CombinePerKey(beam_nb.NaiveBayesCombineFn())  # ("spam", count 2 and sum [4, 2])
    """

    def create_accumulator(self) -> "CountSumAccumulator":
        return CountSumAccumulator()

    def add_input(self, accumulator: "CountSumAccumulator", element: Any) -> "CountSumAccumulator":
        if isinstance(element, Mergeable):
            accumulator.add_partial_sum(element)
        else:
            accumulator.add_vector(element)
        return accumulator

    def merge_accumulators(self, accumulators: Iterable["CountSumAccumulator"]) -> "CountSumAccumulator":
        merged = CountSumAccumulator()
        for accumulator in accumulators:
            if not accumulator.is_empty():
                # Adding up changes an accumulator, and Beam may use the original again.
                merged.add_partial_sum(accumulator.copy().add_up())
        return merged

    def compact(self, accumulator: "CountSumAccumulator") -> "CountSumAccumulator":
        # Beam calls this before a shuffle, so that one (count, sum vector) travels in place of the buffers.
        accumulator.add_up()
        return accumulator

    def extract_output(self, accumulator: "CountSumAccumulator") -> Any:
        return accumulator.add_up()

    def get_accumulator_coder(self) -> beam.coders.Coder:
        return ReferenceCoder()


@dataclass
class CountSumAccumulator:
    """One key's (count, sum vector) so far, held as partial sums and single vectors that are yet to be added up.

    An addition takes time in proportion to the size of the total, which may hold a large vocabulary. So inputs are
    buffered and added up in bulk, which keeps the amortised cost of each input constant.

    A partial sum is usually Statistics. Any other Mergeable, such as the sample or an evaluation, is added up alike.
    """

    partial_sums: list[Any] = field(default_factory=list)
    vectors: list[np.ndarray] = field(default_factory=list)  # Each has the shape (n_features,).
    free_bytes: int = 0  # How many more bytes of partial sums may be buffered before they are added up.

    def is_empty(self) -> bool:
        return not (self.partial_sums or self.vectors)

    def copy(self) -> "CountSumAccumulator":
        return CountSumAccumulator(list(self.partial_sums), list(self.vectors), self.free_bytes)

    def add_vector(self, element: Any) -> None:
        """Add one row, given as a list, an array or a sparse row: count += 1, and sum += its vector. NaN is a gap."""
        dense = element.toarray() if hasattr(element, "toarray") else element
        vector = np.array(dense, np.float64).reshape(-1)
        if np.isinf(vector).any():
            raise InputError("A vector holds a value that is not finite.")
        if self.vectors and len(vector) != len(self.vectors[0]):
            raise InputError(f"Vectors of {len(self.vectors[0])} and of {len(vector)} values cannot be added.")
        self.vectors.append(vector)
        size_in_vectors = max(1, len(vector) // _VALUES_PER_VECTOR)
        if len(self.vectors) * size_in_vectors >= _MAX_BUFFERED_VECTORS:
            self.add_up()

    def add_partial_sum(self, partial_sum: Any) -> None:
        """Add rows that are summed already: count += their count, and sum += their sum."""
        self.partial_sums.append(partial_sum)
        self.free_bytes -= max(size_of(partial_sum), _MIN_PARTIAL_SUM_BYTES)
        if self.free_bytes < 0:
            self.add_up()

    def add_up(self) -> Any:
        """Replace everything that is buffered by its total, and return that total."""
        if self.vectors:
            self.partial_sums.append(Statistics.of_vectors(np.stack(self.vectors)))
            self.vectors = []
        if not self.partial_sums:
            return Statistics.empty()
        total = total_of(self.partial_sums)
        self.partial_sums = [total]
        self.free_bytes = 2 * size_of(total) + _MIN_BUFFER_BYTES
        return total

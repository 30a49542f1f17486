"""The CombineFn of training. Its accumulator is a class's count and sum vector; the arithmetic is in `stats`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
import numpy as np

from beam_nb.beam.coder import ReferenceCoder
from beam_nb.counts.statistics import Statistics
from beam_nb.errors import InputError
from beam_nb.passes.protocol import Mergeable, size_of, total_of

_WAITING_VECTORS = 1024


@dataclass
class CountSumAccumulator:
    """Partial (count, sum vector) statistics, and single vectors, that are yet to be added up.

    Adding them in bulk keeps the cost of each input constant.
    """

    parts: list[Any] = field(default_factory=list)
    vectors: list[np.ndarray] = field(default_factory=list)
    room: int = 0  # the bytes that may still come before the parts are added up

    def add_part(self, part: Any) -> None:
        self.parts.append(part)
        self.room -= max(size_of(part), 1 << 12)
        if self.room < 0:
            self.total()

    def add_vector(self, element: Any) -> None:
        vector = np.array(element.toarray() if hasattr(element, "toarray") else element, np.float64).reshape(-1)
        if np.isinf(vector).any():
            raise InputError("A vector holds a value that is not finite.")
        if self.vectors and len(vector) != len(self.vectors[0]):
            raise InputError(f"Vectors of {len(self.vectors[0])} and of {len(vector)} values cannot be added.")
        self.vectors.append(vector)
        if len(self.vectors) * max(1, len(vector) >> 8) >= _WAITING_VECTORS:
            self.total()

    def total(self) -> Any:
        """Add up all that has come, and return it."""
        if self.vectors:
            self.parts.append(Statistics.of_vectors(np.stack(self.vectors)))
            self.vectors = []
        if not self.parts:
            return Statistics.empty()
        self.parts = [total_of(self.parts)]
        self.room = 2 * size_of(self.parts[0]) + (1 << 20)
        return self.parts[0]


class NaiveBayesCombineFn(beam.CombineFn):
    """Sums each key's vectors into Statistics, which have a `.count` and a `.sum`.

    An input may be a sum already, as it is in Train, whose workers add up whole batches before the shuffle.

    Example::

        pairs = pipeline | beam.Create([("spam", [1, 2]), ("spam", [3, 0])])
        pairs | beam.CombinePerKey(beam_nb.NaiveBayesCombineFn())  # ("spam", count 2 and sum [4, 2])
    """

    def create_accumulator(self) -> CountSumAccumulator:
        return CountSumAccumulator()

    def add_input(self, accumulator: CountSumAccumulator, element: Any) -> CountSumAccumulator:
        if isinstance(element, Mergeable):
            accumulator.add_part(element)
        else:
            accumulator.add_vector(element)
        return accumulator

    def merge_accumulators(self, accumulators: Iterable[CountSumAccumulator]) -> CountSumAccumulator:
        merged = CountSumAccumulator()
        for accumulator in accumulators:
            if accumulator.parts or accumulator.vectors:  # a copy is added up, since Beam may use the original again
                merged.add_part(CountSumAccumulator([*accumulator.parts], accumulator.vectors).total())
        return merged

    def compact(self, accumulator: CountSumAccumulator) -> CountSumAccumulator:
        accumulator.total()
        return accumulator

    def extract_output(self, accumulator: CountSumAccumulator) -> Any:
        return accumulator.total()

    def get_accumulator_coder(self) -> beam.coders.Coder:
        return ReferenceCoder()

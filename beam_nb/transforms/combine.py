"""The CombineFns. Each is a thin adapter: the arithmetic is in `stats`."""

import random
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
import numpy as np

from beam_nb.errors import InputError
from beam_nb.metrics.evaluation import Evaluation
from beam_nb.stats.statistics import Statistics

CLASS_STATISTICS = beam.typehints.Tuple[str, Statistics]
_WAITING_VECTORS = 1024


@dataclass
class CountSumAccumulator:
    """Sums that are yet to be added. Adding them in bulk keeps the cost of each input constant."""

    parts: list[Statistics] = field(default_factory=list)
    vectors: list[np.ndarray] = field(default_factory=list)

    def total(self) -> Statistics:
        if self.vectors:
            widths = sorted({len(vector) for vector in self.vectors})
            if len(widths) > 1:
                raise InputError(f"Vectors of {widths[0]} and of {widths[-1]} values cannot be added.")
            self.parts.append(Statistics.of_vectors(np.stack(self.vectors)))
        self.parts, self.vectors = [Statistics.total(self.parts)], []
        return self.parts[0]

    def add(self, part: Statistics) -> None:
        self.parts.append(part)
        if len(self.parts) > 64 or sum(other.nbytes for other in self.parts[1:]) > 2 * self.parts[0].nbytes + (1 << 20):
            self.total()


@beam.typehints.with_output_types(Statistics)
class NaiveBayesCombineFn(beam.CombineFn):
    """Sums vectors, or statistics that are sums already, into statistics with a `.count` and a `.sum`."""

    def create_accumulator(self) -> CountSumAccumulator:
        return CountSumAccumulator()

    def add_input(self, accumulator: CountSumAccumulator, element: Any) -> CountSumAccumulator:
        if isinstance(element, Statistics):
            accumulator.add(element)
            return accumulator
        vector = np.array(element.toarray() if hasattr(element, "toarray") else element, np.float64).reshape(-1)
        if np.isinf(vector).any():
            raise InputError("A vector holds a value that is not finite.")
        accumulator.vectors.append(vector)
        if len(accumulator.vectors) * max(1, len(vector) >> 8) >= _WAITING_VECTORS:
            accumulator.total()
        return accumulator

    def merge_accumulators(self, accumulators: Iterable[CountSumAccumulator]) -> CountSumAccumulator:
        merged = CountSumAccumulator()
        for accumulator in accumulators:
            merged.add(CountSumAccumulator([*accumulator.parts], accumulator.vectors).total())
        return merged

    def compact(self, accumulator: CountSumAccumulator) -> CountSumAccumulator:
        return CountSumAccumulator([accumulator.total()])

    def extract_output(self, accumulator: CountSumAccumulator) -> Statistics:
        return accumulator.total()


def _scattered(pair: tuple[str, Statistics], fanout: int) -> tuple[str, Statistics]:
    return f"{random.randrange(fanout)} {pair[0]}", pair[1]


def _gathered(key: str, statistics: Statistics) -> tuple[str, Statistics]:
    return key.partition(" ")[2], statistics


class CombineByClass(beam.PTransform):
    """CombinePerKey; with a fanout, in two rounds, so that two classes do not leave all the adding to two workers.

    Beam's with_hot_key_fanout flattens before it groups, which fails on Flink (apache/beam#34647).
    """

    def __init__(self, fanout: int) -> None:
        super().__init__()
        self._fanout = fanout

    def expand(self, pairs: beam.PCollection) -> beam.PCollection:
        if self._fanout > 1:
            pairs |= "Scatter" >> beam.Map(_scattered, self._fanout)
            pairs |= "Combine some" >> beam.CombinePerKey(NaiveBayesCombineFn())
            pairs |= "Gather" >> beam.MapTuple(_gathered)
        return pairs | beam.CombinePerKey(NaiveBayesCombineFn())


@beam.typehints.with_input_types(Evaluation)
@beam.typehints.with_output_types(Evaluation)
class EvaluationCombineFn(beam.CombineFn):
    """Accuracy comes from this Combine and not from metrics, which count retried work twice on some runners."""

    def create_accumulator(self) -> Evaluation:
        return Evaluation()

    def add_input(self, accumulator: Evaluation, element: Evaluation) -> Evaluation:
        return Evaluation.total([accumulator, element])

    def merge_accumulators(self, accumulators: Iterable[Evaluation]) -> Evaluation:
        return Evaluation.total(list(accumulators))

    def extract_output(self, accumulator: Evaluation) -> Evaluation:
        return accumulator

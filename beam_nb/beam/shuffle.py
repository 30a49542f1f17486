"""Adds up the sums of many tasks so that no element, and no key's values together, grow with the number of tasks.

Flink gives a worker all of a key's values as one element, and Beam's Python combines only within a bundle.
"""

import math
import random
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter
from apache_beam.typehints import Tuple

from beam_nb.beam.combine import NaiveBayesCombineFn
from beam_nb.learn.sample.outline import Outline
from beam_nb.passes.protocol import Mergeable, SumsByName

NAMED_SUM = Tuple[str, Mergeable]
KEYED_SUM = Tuple[beam.typehints.Any, Mergeable]
_HELD_PIECE = Tuple[int, Mergeable]
FAN_IN = 16  # the most parts that one key gets in a round
_FIRST_FAN_IN = 4  # on average, in the first round, where the keys are drawn by lot


def rounds_for(tasks: int) -> int:
    """Count the rounds that must come before the last, in which each sum has one key."""
    return 0 if tasks <= FAN_IN else math.ceil(math.log(tasks / _FIRST_FAN_IN, FAN_IN))


def combined(sums: beam.PCollection, label: str) -> beam.PCollection:
    result = sums | label >> beam.CombinePerKey(NaiveBayesCombineFn())
    result.element_type = sums.element_type  # or Beam would pickle the sums just to count their bytes
    return result


def _scattered(keyed: tuple[Any, Any], branches: int) -> tuple[Any, Any]:
    key, part = keyed
    return (random.randrange(branches), key), part


def _one_level_up(keyed: tuple[Any, Any], is_last: bool) -> tuple[Any, Any]:
    (branch, key), part = keyed
    return key if is_last else (branch // FAN_IN, key), part


class CombineInRounds(beam.PTransform):
    """A CombinePerKey that first adds up each key's parts in a tree.

    Beam's with_hot_key_fanout has one such round, and flattens before it groups, which fails on Flink
    (apache/beam#34647).
    """

    def __init__(self, rounds: int) -> None:
        super().__init__()
        self._rounds = rounds

    def expand(self, sums: beam.PCollection) -> beam.PCollection:
        keyed_type = sums.element_type
        if self._rounds:
            sums |= "Scatter" >> beam.Map(_scattered, FAN_IN**self._rounds).with_output_types(KEYED_SUM)
        for number in range(1, self._rounds + 1):
            is_last = number == self._rounds
            rekey = beam.Map(_one_level_up, is_last).with_output_types(keyed_type if is_last else KEYED_SUM)
            sums = combined(sums, f"Round {number}") | f"Rekey {number}" >> rekey
        return combined(sums, "Combine")


class Gather(beam.PTransform):
    """Gathers the named sums into one element, which comes even if there are none when they `may_be_empty`."""

    def __init__(self, may_be_empty: bool) -> None:
        super().__init__()
        self._may_be_empty = may_be_empty

    def expand(self, sums: beam.PCollection) -> beam.PCollection:
        named = sums | "Name" >> beam.Map(lambda pair: (None, SumsByName([pair]))).with_output_types(KEYED_SUM)
        gathered = combined(named, "Gather")
        if not self._may_be_empty:
            return gathered
        or_nothing = beam.Map(lambda _, found: next(iter(found), (None, SumsByName())), AsIter(gathered))
        return sums.pipeline | beam.Create([None]) | "Or nothing" >> or_nothing.with_output_types(KEYED_SUM)


def _named(pair: tuple[str, Any], name: str) -> list[Any]:
    return [pair[1]] if pair[0] == name else []


class _Prune(beam.DoFn):
    def start_bundle(self) -> None:
        self._outlines: list[Outline] = []

    def process(self, held: tuple[int, Any], outlines: Iterable[Any]) -> Iterator[tuple[int, Any]]:
        self._outlines = self._outlines or list(outlines)  # a cluster would decode it for each piece
        for outline in self._outlines:
            yield from outline.share_of(*held)


def _filled(keyed: tuple[Any, Any], name: str, pieces: Iterable[Any]) -> tuple[Any, Any]:
    """Put a sample in the place of its outline. One that lacks rows is left out, which the pass reports."""
    sums = SumsByName(keyed[1])
    if name in sums and (sample := sums.pop(name).filled(list(pieces))):
        sums[name] = sample
    return keyed[0], sums


class FillSample(beam.PTransform):
    """Gives the gathered sums the rows of one sample, of which they hold only the outline.

    Every task's `held` pieces wait until the `combined_sums` have that outline. Only the rows that stay are shuffled.
    """

    def __init__(self, name: str, combined_sums: beam.PCollection, held: beam.PCollection) -> None:
        super().__init__()
        self._name = name
        self._sums = combined_sums
        self._held = held
        held.element_type = _HELD_PIECE

    def expand(self, gathered: beam.PCollection) -> beam.PCollection:
        outline = self._sums | "Outline" >> beam.FlatMap(_named, self._name).with_output_types(Mergeable)
        kept = self._held | "Prune" >> beam.ParDo(_Prune(), AsIter(outline)).with_output_types(_HELD_PIECE)
        pieces = combined(kept, "Combine by range") | "Pieces" >> beam.Values().with_output_types(Mergeable)
        return gathered | "Fill" >> beam.Map(_filled, self._name, AsIter(pieces)).with_output_types(KEYED_SUM)

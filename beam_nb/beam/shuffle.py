"""Adds up the sums of many tasks so that no element, and no key's values together, grow with the number of tasks.

This matters because Flink gives a worker all of a key's values as one element, and Beam's Python SDK combines values
before a shuffle only within a bundle.
"""

import math
import random
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter
from apache_beam.typehints import Tuple

from beam_nb.beam.combine import NaiveBayesCombineFn
from beam_nb.passes.protocol import Mergeable, SumsByName

# Beam's type hints for the elements, by which it chooses ReferenceCoder.
NAMED_SUM = Tuple[str, Mergeable]
KEYED_SUM = Tuple[beam.typehints.Any, Mergeable]

_MAX_FAN_IN = 16  # The most partial sums that one key gets in a round.
_MEAN_FIRST_FAN_IN = 4  # The first round's keys are drawn at random, so their mean must stay well below the maximum.


def count_rounds(n_tasks: int) -> int:
    """Count the rounds that must come before the final combine, in which each sum has a single key."""
    if n_tasks <= _MAX_FAN_IN:
        return 0
    return math.ceil(math.log(n_tasks / _MEAN_FIRST_FAN_IN, _MAX_FAN_IN))


def combine_per_key(sums: beam.PCollection, label: str) -> beam.PCollection:
    """Apply CombinePerKey with NaiveBayesCombineFn, and keep the elements' type hint."""
    totals = sums | label >> beam.CombinePerKey(NaiveBayesCombineFn())
    totals.element_type = sums.element_type  # Without it, Beam would pickle the sums just to count their bytes.
    return totals


class CombineInRounds(beam.PTransform):
    """A CombinePerKey that first adds up each key's partial sums in a tree, with one level for each round.

    Beam's with_hot_key_fanout has only one such round, and flattens before it groups, which fails on Flink
    (apache/beam#34647).
    """

    def __init__(self, n_rounds: int) -> None:
        super().__init__()
        self._n_rounds = n_rounds

    def expand(self, sums: beam.PCollection) -> beam.PCollection:
        input_type = sums.element_type
        if self._n_rounds:
            n_branches = _MAX_FAN_IN**self._n_rounds
            sums |= "Scatter" >> beam.Map(_to_random_branch, n_branches).with_output_types(KEYED_SUM)
        for number in range(1, self._n_rounds + 1):
            is_last = number == self._n_rounds
            rekey = beam.Map(_to_parent_branch, is_last).with_output_types(input_type if is_last else KEYED_SUM)
            sums = combine_per_key(sums, f"Round {number}") | f"Rekey {number}" >> rekey
        return combine_per_key(sums, "Combine")


def _to_random_branch(keyed_sum: tuple[Any, Any], n_branches: int) -> tuple[Any, Any]:
    key, partial_sum = keyed_sum
    return (random.randrange(n_branches), key), partial_sum


def _to_parent_branch(keyed_sum: tuple[Any, Any], is_last: bool) -> tuple[Any, Any]:
    (branch, key), partial_sum = keyed_sum
    if is_last:
        return key, partial_sum
    return (branch // _MAX_FAN_IN, key), partial_sum


class Gather(beam.PTransform):
    """Gathers (name, total) elements into one (None, SumsByName) element.

    If the input `may_be_empty`, that element is given even when there are no totals, so that the pass can report it.
    """

    def __init__(self, may_be_empty: bool) -> None:
        super().__init__()
        self._may_be_empty = may_be_empty

    def expand(self, named_totals: beam.PCollection) -> beam.PCollection:
        under_one_key = beam.Map(lambda named_total: (None, SumsByName([named_total]))).with_output_types(KEYED_SUM)
        gathered = combine_per_key(named_totals | "Name" >> under_one_key, "Gather")
        if not self._may_be_empty:
            return gathered
        first_or_empty = beam.Map(lambda _, elements: next(iter(elements), (None, SumsByName())), AsIter(gathered))
        return named_totals.pipeline | beam.Create([None]) | "Or nothing" >> first_or_empty.with_output_types(KEYED_SUM)

"""The pass that finds quantiles of the split key, so that a split by --time or --group gives each part its share.

A row's key is its time, or a hash of its group.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from beam_nb.counts.key_counts import MAX_RUNS, KeyCounts
from beam_nb.passes.protocol import Result
from beam_nb.read.files.audit import Ledger, Receipt, lost_work_error, no_usable_rows
from beam_nb.read.files.scan import Consumer, UsedBatch
from beam_nb.schema import Schema

_COUNTS_KEY = "keys"
# A thread merges its batches' counts when it holds more than this. Merging less often is faster, but takes more memory.
_MAX_UNMERGED_BATCHES = 512
_MAX_UNMERGED_KEYS = 4 * MAX_RUNS


class _KeyCounter:
    """Counts the rows that have each key."""

    def __init__(self) -> None:
        self._parts_by_thread: list[list[KeyCounts]] = []

    def consumer(self) -> Consumer:
        parts = [KeyCounts.of(np.zeros(0))]
        self._parts_by_thread.append(parts)

        def consume(batches: Iterator[UsedBatch], receipt: Receipt) -> None:
            for batch, used, _ in batches:
                assert batch.keys is not None
                parts.append(KeyCounts.of(batch.keys[used & ~np.isnan(batch.keys)]))
                if len(parts) > _MAX_UNMERGED_BATCHES or sum(len(part.rows) for part in parts) > _MAX_UNMERGED_KEYS:
                    parts[:] = [KeyCounts.total(parts)]

        return consume

    def sums(self) -> Iterator[tuple[str, KeyCounts]]:
        parts = [part for thread_parts in self._parts_by_thread for part in thread_parts]
        if parts:
            yield _COUNTS_KEY, KeyCounts.total(parts)


@dataclass(frozen=True)
class FindCuts:
    """Reports the `cuts`, which are empty if there are too few distinct keys, and the number of distinct `keys`.

    That number is a lower bound if the keys are so many that KeyCounts merges neighbours.
    """

    shares: Sequence[float]  # the share of the rows that is to lie below each cut
    purpose: str = "train"

    def start(self, schema: Schema, model: None, threads: int) -> _KeyCounter:
        return _KeyCounter()

    def finish(self, sums: Mapping[str, KeyCounts], ledger: Ledger, schema: Schema, model: None) -> Result:
        n_used = ledger.rows["used"]
        if not n_used:
            raise no_usable_rows(ledger.rows, schema.name_of_role("target"))
        counts = sums.get(_COUNTS_KEY)
        if counts is None or counts.rows.sum() != n_used - ledger.rows["ungrouped"]:
            raise lost_work_error(f"the rows counted are not the {n_used:,} that were read")
        n_keys = len(counts.rows)
        cuts = counts.cuts(self.shares) if n_keys > len(self.shares) else []
        return Result({"keys": n_keys, "cuts": cuts})

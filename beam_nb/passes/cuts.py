"""The pass that finds where to cut the times or the groups, so that each part has its share of the rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from beam_nb.counts.key_counts import MOST_RUNS, KeyCounts
from beam_nb.passes.protocol import Result
from beam_nb.read.files.audit import Ledger, Receipt, lost, no_usable_rows
from beam_nb.read.files.scan import Consumer, Used
from beam_nb.schema import Schema

_KEYS = "keys"
_MOST_WAITING_PARTS = 512


class _KeyCounter:
    def __init__(self) -> None:
        self._parts: list[list[KeyCounts]] = []  # for each thread

    def consumer(self) -> Consumer:
        parts = [KeyCounts.of(np.zeros(0))]
        self._parts.append(parts)

        def consume(batches: Iterator[Used], receipt: Receipt) -> None:
            for batch, used, _ in batches:
                assert batch.keys is not None
                parts.append(KeyCounts.of(batch.keys[used & ~np.isnan(batch.keys)]))
                if len(parts) > _MOST_WAITING_PARTS or sum(len(part.rows) for part in parts) > 4 * MOST_RUNS:
                    parts[:] = [KeyCounts.total(parts)]

        return consume

    def sums(self) -> Iterator[tuple[str, KeyCounts]]:
        if parts := [part for own in self._parts for part in own]:
            yield _KEYS, KeyCounts.total(parts)


@dataclass(frozen=True)
class FindCuts:
    """Reports the number of distinct `keys`, as far as they were kept apart, and the `cuts` if there are enough."""

    shares: Sequence[float]  # of the rows below each cut
    purpose: str = "train"

    def start(self, schema: Schema, model: None, threads: int) -> _KeyCounter:
        return _KeyCounter()

    def finish(self, sums: Mapping[str, KeyCounts], ledger: Ledger, schema: Schema, model: None) -> Result:
        if not ledger.rows["used"]:
            raise no_usable_rows(ledger.rows, schema.named("target"))
        if _KEYS not in sums or sums[_KEYS].rows.sum() != ledger.rows["used"] - ledger.rows["ungrouped"]:
            raise lost(f"the rows counted are not the {ledger.rows['used']:,} that were read")
        counts = sums[_KEYS]
        enough = len(counts.rows) > len(self.shares)
        return Result({"keys": len(counts.rows), "cuts": counts.cuts(self.shares) if enough else []})

"""Pass one: a task's blocks to statistics by class, and all statistics to a model."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from beam_nb.errors import InputError
from beam_nb.model.model import Model
from beam_nb.model.settings import Settings
from beam_nb.read.blocks import Block
from beam_nb.read.receipts import ROW_COUNTS, Ledger, Receipt, label_checksum, lost
from beam_nb.schema import Schema
from beam_nb.stats.statistics import Statistics
from beam_nb.stats.summer import Summer
from beam_nb.stats.totals import Totals
from beam_nb.work.inputs import Input
from beam_nb.work.scan import Consumer, Used, scan


def sum_blocks(source: Input, blocks: Sequence[Block]) -> tuple[list[Receipt], Iterator[tuple[Hashable, Statistics]]]:
    summer = Summer(source.schema)

    def new_consumer() -> Consumer:
        lane = summer.lane()

        def consume(batches: Iterator[Used], receipt: Receipt) -> None:
            counts, names = np.zeros(0, np.int64), []
            for batch, used in batches:
                assert batch.labels is not None
                lane.add(batch, used)
                names, before = batch.label_names, counts
                counts = np.bincount(batch.labels[used], minlength=len(names))
                counts[: len(before)] += before
            receipt.checksum = label_checksum(dict(zip(names, counts.tolist(), strict=False)))

        return consume

    receipts = scan(source, blocks, new_consumer)
    return receipts, iter(()) if any(receipt.failed for receipt in receipts) else summer.statistics(source.threads)


def row_counts(rows: Mapping[str, int]) -> dict[str, int]:
    return dict.fromkeys(ROW_COUNTS, 0) | dict(sorted((name, count) for name, count in rows.items() if count))


def no_usable_rows(rows: Mapping[str, int]) -> InputError:
    reasons = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in row_counts(rows).items() if count)
    return InputError(f"No row can be used ({reasons or 'there are none'}).")


def audited_model(pairs: Iterable[tuple[str, Statistics]], ledger: Ledger, schema: Schema, settings: Settings) -> Model:
    """The model, if its class counts are those of the rows that the receipts say were used."""
    if not ledger.rows["used"]:
        raise no_usable_rows(ledger.rows)
    if not (classes := list(pairs)):
        raise lost("no statistics arrived")
    totals = Totals.of(classes)
    counted = int(totals.rows.count.sum())
    if counted != ledger.rows["used"] or label_checksum(totals.class_counts) != ledger.checksum:
        raise lost(f"the {counted:,} rows in the statistics are not the {ledger.rows['used']:,} that were read")
    return Model(schema, totals, settings, row_counts(ledger.rows))

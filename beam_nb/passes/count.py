"""Pass one: a task's blocks to statistics by class, and all statistics to totals."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from beam_nb.model.folds import FoldLabels
from beam_nb.model.history import History
from beam_nb.model.model import Model
from beam_nb.model.settings import Settings
from beam_nb.report.doubts import doubts_about
from beam_nb.sources.files.audit import Ledger, Receipt, label_checksum, lost, no_usable_rows, row_counts
from beam_nb.sources.files.blocks import Block
from beam_nb.sources.files.scan import Consumer, Used, scan
from beam_nb.sources.files.source import FileSource
from beam_nb.stats.builder import StatisticsBuilder
from beam_nb.stats.statistics import Statistics
from beam_nb.stats.totals import Totals


def sum_blocks(source: FileSource, blocks: Sequence[Block]) -> tuple[list[Receipt], Iterator[tuple[str, Statistics]]]:
    """Under cross-validation, each class of each fold is summed apart."""
    builder = StatisticsBuilder(source.schema)

    def new_consumer() -> Consumer:
        lane, by_fold = builder.thread_accumulator(), FoldLabels()

        def consume(batches: Iterator[Used], receipt: Receipt) -> None:
            counts, names = np.zeros(0, np.int64), []
            for batch, used, _ in batches:
                batch = batch if batch.folds is None else by_fold.relabelled(batch, used)
                assert batch.labels is not None
                lane.add(batch, used)
                names, before = batch.label_names, counts
                counts = np.bincount(batch.labels[used], minlength=len(names))
                counts[: len(before)] += before
            receipt.checksum = label_checksum(dict(zip(names, counts.tolist(), strict=False)))

        return consume

    receipts = scan(source, blocks, new_consumer)
    return receipts, iter(()) if any(receipt.failed for receipt in receipts) else builder.statistics(source.threads)


def audited_totals(pairs: Iterable[tuple[str, Statistics]], ledger: Ledger) -> Totals:
    """The totals, if their class counts are those of the rows that the receipts say were used."""
    if not ledger.rows["used"]:
        raise no_usable_rows(ledger.rows)
    if not (classes := list(pairs)):
        raise lost("no statistics arrived")
    totals = Totals.of(classes)
    counted = int(totals.rows.count.sum())
    if counted != ledger.rows["used"] or label_checksum(totals.class_counts) != ledger.checksum:
        raise lost(f"the {counted:,} rows in the statistics are not the {ledger.rows['used']:,} that were read")
    return totals


def trained_model(
    totals: Totals, ledger: Ledger, source: FileSource, settings: Settings
) -> tuple[Model, dict[str, Any]]:
    model = Model(source.schema, totals, settings, row_counts(ledger.rows), History(ledger.files))
    return model, model.summary() | {"warnings": [warning.to_json() for warning in doubts_about(model)]}

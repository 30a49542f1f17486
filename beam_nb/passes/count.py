"""The training pass: rows to statistics by class, and those to a model."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from beam_nb.model.folds import FoldLabels
from beam_nb.model.history import History
from beam_nb.model.model import Model
from beam_nb.model.settings import Settings
from beam_nb.passes.protocol import Result
from beam_nb.report.doubts import doubts_about
from beam_nb.schema import Schema
from beam_nb.sources.files.audit import Ledger, Receipt, label_checksum, lost, no_usable_rows, row_counts
from beam_nb.sources.files.scan import Consumer, Used
from beam_nb.stats.builder import StatisticsBuilder
from beam_nb.stats.statistics import Statistics
from beam_nb.stats.totals import Totals


class ClassCounter:
    """Sums batches into Statistics by class. Rows that have folds are summed by class and fold."""

    def __init__(self, schema: Schema, threads: int) -> None:
        self._builder = StatisticsBuilder(schema)
        self._threads = threads

    def consumer(self) -> Consumer:
        accumulator = self._builder.thread_accumulator()
        fold_labels = FoldLabels()

        def consume(batches: Iterator[Used], receipt: Receipt) -> None:
            counts = np.zeros(0, np.int64)
            names: list[str] = []
            for batch, used, _ in batches:
                batch = batch if batch.folds is None else fold_labels.relabelled(batch, used)
                assert batch.labels is not None
                accumulator.add(batch, used)
                names = batch.label_names
                counts = np.pad(counts, (0, len(names) - len(counts)))
                counts += np.bincount(batch.labels[used], minlength=len(names))
            receipt.checksum += label_checksum(dict(zip(names, counts.tolist(), strict=False)))

        return consume

    def sums(self) -> Iterable[tuple[str, Statistics]]:
        return self._builder.statistics(self._threads)


def audited_totals(sums: Mapping[str, Statistics], ledger: Ledger, schema: Schema) -> Totals:
    """Lay the classes side by side, if their counts are those of the rows that were read."""
    if not ledger.rows["used"]:
        raise no_usable_rows(ledger.rows, schema.named("target"))
    if not sums:
        raise lost("no statistics arrived")
    totals = Totals.of(sums.items())
    counted = int(totals.rows.count.sum())
    if counted != ledger.rows["used"] or label_checksum(totals.class_counts) != ledger.checksum:
        raise lost(f"the {counted:,} rows in the statistics are not the {ledger.rows['used']:,} that were read")
    return totals


@dataclass(frozen=True)
class CountPass:
    """Trains a model."""

    settings: Settings
    purpose: str = "train"

    def start(self, schema: Schema, model: None, threads: int) -> ClassCounter:
        return ClassCounter(schema, threads)

    def finish(self, sums: Mapping[str, Statistics], ledger: Ledger, schema: Schema, model: None) -> Result:
        totals = audited_totals(sums, ledger, schema)
        history = History(ledger.files) if ledger.files else None
        trained = Model(schema, totals, self.settings, row_counts(ledger.rows), history)
        return Result(trained.summary(), trained, doubts_about(trained))

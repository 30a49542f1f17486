"""The training pass: rows to statistics by class, and those to a model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from beam_nb.counts.builder import StatisticsBuilder
from beam_nb.counts.statistics import Statistics
from beam_nb.counts.totals import Totals
from beam_nb.learn.folds import FoldLabels, rows_in
from beam_nb.learn.sample.sample import Sample
from beam_nb.learn.sample.sampler import Sampler, sample_of
from beam_nb.learn.settings import Settings
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.history import History
from beam_nb.lifecycle.spelling_warnings import training_warnings
from beam_nb.lifecycle.state import ModelState
from beam_nb.passes.protocol import Handover, Result
from beam_nb.read.files.audit import Ledger, Receipt, label_checksum, lost, no_usable_rows, row_counts
from beam_nb.read.files.scan import Consumer, Used
from beam_nb.schema import Schema

SAMPLE = " sample"  # the key of the Sample among the sums. No label can be this, since labels are trimmed.


class ClassCounter:
    """Sums batches into Statistics by class. Rows that have folds are summed by class and fold."""

    def __init__(self, schema: Schema, threads: int) -> None:
        self._builder = StatisticsBuilder(schema)
        self._threads = threads
        self._samplers: list[Sampler] = []

    def consumer(self) -> Consumer:
        accumulator = self._builder.thread_accumulator()
        fold_labels = FoldLabels()
        sampler = Sampler(self._builder.schema) if self._builder.schema.fitted else None
        self._samplers += [sampler] if sampler else []

        def consume(batches: Iterator[Used], receipt: Receipt) -> None:
            counts = np.zeros(0, np.int64)
            names: list[str] = []
            for batch, used, _ in batches:
                batch = batch if batch.folds is None else fold_labels.relabelled(batch, used)
                assert batch.labels is not None
                accumulator.add(batch, used)
                if sampler:
                    sampler.add(batch, used)
                names = batch.label_names
                counts = np.pad(counts, (0, len(names) - len(counts)))
                counts += np.bincount(batch.labels[used], minlength=len(names))
                if batch.label_sets:
                    counts += np.bincount(batch.label_sets.take(np.flatnonzero(used)).ids, minlength=len(names))
            receipt.checksum += label_checksum(dict(zip(names, counts.tolist(), strict=False)))

        return consume

    def sums(self) -> Iterator[tuple[str, Statistics | Sample]]:
        yield from self._builder.statistics(self._threads)
        if sample := sample_of(self._samplers):
            yield SAMPLE, sample


def audited_totals(sums: Mapping[str, Any], ledger: Ledger, schema: Schema) -> Totals:
    """Lay the classes side by side, if their counts are those of the rows that were read."""
    if not ledger.rows["used"]:
        raise no_usable_rows(ledger.rows, schema.named("target"))
    if not sums:
        raise lost("no statistics arrived")
    if schema.fitted and SAMPLE not in sums:
        raise lost("the sample did not arrive")
    totals = Totals.of(pair for pair in sums.items() if pair[0] != SAMPLE)
    counted = rows_in(totals)
    if counted != ledger.rows["used"] or label_checksum(totals.class_counts) != ledger.checksum:
        raise lost(f"the {counted:,} rows in the statistics are not the {ledger.rows['used']:,} that were read")
    return totals


@dataclass(frozen=True)
class Counted(Handover):
    rows: CountedRows


@dataclass(frozen=True)
class CountPass:
    """Trains a model. Unless it `fits`, it gives the rows as Counted, to be added to a model or taken out of one."""

    settings: Settings
    model_class: type[ModelState] = ModelState  # the class of the result; users get its subclass, Model
    fits: bool = True
    whole: bool = True  # false for one key or window of several, whose rows may lack a class that has a cost
    purpose: str = "train"
    samples = (SAMPLE,)

    def start(self, schema: Schema, model: None, threads: int) -> ClassCounter:
        return ClassCounter(schema, threads)

    def finish(self, sums: Mapping[str, Any], ledger: Ledger, schema: Schema, model: None) -> Result:
        totals = audited_totals(sums, ledger, schema)
        history = History(ledger.files) if ledger.files else History.of_batch(totals)
        settings = self.settings
        if not self.whole:
            known = {label.lower() for label in totals.labels}
            absent = {label for label in settings.decision.named() if label.lower() not in known}
            settings = replace(settings, decision=settings.decision.without(absent))
        rows = CountedRows(schema, totals, row_counts(ledger.rows), history, sums.get(SAMPLE))
        if not self.fits:
            return Result({}, Counted(rows))
        trained, sample = self.model_class.trained(rows, settings)
        return Result(trained.training_report(), trained, training_warnings(trained, sample, trained.fit))

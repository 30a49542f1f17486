"""The training pass: sums the rows into statistics by class, and makes a model of the statistics."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from beam_nb.counts.builder import StatisticsBuilder
from beam_nb.counts.statistics import Statistics
from beam_nb.counts.totals import Totals
from beam_nb.learn.sample.sample import Sample
from beam_nb.learn.sample.sampler import Sampler, sample_of
from beam_nb.learn.settings import Settings
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.history import History
from beam_nb.lifecycle.state import ModelState
from beam_nb.lifecycle.training_warnings import training_warnings
from beam_nb.passes.protocol import Handover, Result
from beam_nb.read.features.batch import Batch
from beam_nb.read.files.audit import Ledger, Receipt, label_checksum, lost_work_error, no_usable_rows, row_counts
from beam_nb.read.files.scan import Consumer, UsedBatch
from beam_nb.schema import Schema

# The key of the Sample among the sums, whose other keys are labels. Labels are trimmed, so none can collide with it.
SAMPLE_KEY = " sample"


def _rows_per_label(batch: Batch, used: np.ndarray) -> np.ndarray:
    """Count the used rows that have each of the batch's `label_names`."""
    assert batch.labels is not None
    n_labels = len(batch.label_names)
    counts = np.bincount(batch.labels[used], minlength=n_labels)
    if batch.label_sets:
        counts += np.bincount(batch.label_sets.take(np.flatnonzero(used)).ids, minlength=n_labels)
    return counts


class ClassCounter:
    """Sums batches into one Statistics for each class, and samples their rows if the model is to be fitted."""

    def __init__(self, schema: Schema, threads: int) -> None:
        self._schema = schema
        self._builder = StatisticsBuilder(schema)
        self._threads = threads
        self._samplers: list[Sampler] = []

    def consumer(self) -> Consumer:
        accumulator = self._builder.thread_accumulator()
        sampler = None
        if self._schema.fitted:
            sampler = Sampler(self._schema)
            self._samplers.append(sampler)

        def consume(batches: Iterator[UsedBatch], receipt: Receipt) -> None:
            # The block's rows are also counted apart from the statistics, so that the audit can compare the two.
            labels: list[str] = []
            rows_per_label = np.zeros(0, np.int64)
            for batch, used, _ in batches:
                accumulator.add(batch, used)
                if sampler:
                    sampler.add(batch, used)
                labels = batch.label_names  # This list only grows from batch to batch.
                rows_per_label = np.pad(rows_per_label, (0, len(labels) - len(rows_per_label)))
                rows_per_label += _rows_per_label(batch, used)
            receipt.checksum += label_checksum(dict(zip(labels, rows_per_label.tolist(), strict=False)))

        return consume

    def sums(self) -> Iterator[tuple[str, Statistics | Sample]]:
        yield from self._builder.statistics(self._threads)
        if sample := sample_of(self._samplers):
            yield SAMPLE_KEY, sample


def audited_totals(
    sums: Mapping[str, Any],
    ledger: Ledger,
    schema: Schema,
    count_rows: Callable[[Totals], int] = lambda totals: totals.row_count,
) -> Totals:
    """Join the classes' statistics into one Totals, and check that they hold exactly the rows that were read."""
    n_used = ledger.rows["used"]
    if not n_used:
        raise no_usable_rows(ledger.rows, schema.name_of_role("target"))
    if not sums:
        raise lost_work_error("no statistics arrived")
    if schema.fitted and SAMPLE_KEY not in sums:
        raise lost_work_error("the sample did not arrive")
    totals = Totals.of((label, statistics) for label, statistics in sums.items() if label != SAMPLE_KEY)
    n_counted = count_rows(totals)
    if n_counted != n_used or label_checksum(totals.class_counts) != ledger.checksum:
        raise lost_work_error(f"the {n_counted:,} rows in the statistics are not the {n_used:,} that were read")
    return totals


@dataclass(frozen=True)
class CountsHandover(Handover):
    """Counted rows that are to be added to a model, or taken out of one."""

    rows: CountedRows


@dataclass(frozen=True)
class CountPass:
    """Trains a model, or with `counts_only` just counts the rows and gives a CountsHandover."""

    settings: Settings
    model_class: type[ModelState] = ModelState  # the class of the result; users get its subclass, Model
    counts_only: bool = False
    whole: bool = True  # whether the rows are the whole input, rather than one key or window of it
    purpose: str = "train"

    def start(self, schema: Schema, model: None, threads: int) -> ClassCounter:
        return ClassCounter(schema, threads)

    def finish(self, sums: Mapping[str, Any], ledger: Ledger, schema: Schema, model: None) -> Result:
        totals = audited_totals(sums, ledger, schema)
        history = History(ledger.files) if ledger.files else History.of_batch(totals)
        rows = CountedRows(schema, totals, row_counts(ledger.rows), history, sums.get(SAMPLE_KEY))
        if self.counts_only:
            return Result({}, CountsHandover(rows))
        trained, sample = self.model_class.trained(rows, self._settings_for(totals))
        return Result(trained.training_report(), trained, training_warnings(trained, sample, trained.fit))

    def _settings_for(self, totals: Totals) -> Settings:
        """Drop the costs and thresholds of classes that one key or window lacks. In a whole input they are an error."""
        if self.whole:
            return self.settings
        decision = self.settings.decision
        present = {label.lower() for label in totals.labels}
        absent = {label for label in decision.named() if label.lower() not in present}
        return replace(self.settings, decision=decision.without(absent))

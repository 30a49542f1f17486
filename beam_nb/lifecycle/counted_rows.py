"""The counts of some rows: the base of every model, and what an update adds to one or a forget removes."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from beam_nb.counts.builder import StatisticsBuilder
from beam_nb.counts.totals import Totals
from beam_nb.errors import InputError, quoted
from beam_nb.learn.sample.sample import Sample
from beam_nb.learn.sample.sampler import Sampler, sample_of
from beam_nb.lifecycle.history import History
from beam_nb.read.features.batch import Batch, mark_usable_rows
from beam_nb.read.features.encoder import Encoder
from beam_nb.read.features.label_sets import EVERY_ROW
from beam_nb.read.files.audit import no_usable_rows, row_counts
from beam_nb.read.frames.frame import Frame
from beam_nb.schema import Schema


def check_case(labels: Sequence[str], case: str | None) -> None:
    """Refuse labels that differ only in case, unless --case says whether they are one class."""
    if case is not None:
        return
    first_spellings: dict[str, str] = {}
    for label in labels:
        other = first_spellings.setdefault(label.lower(), label)
        if other != label:
            raise InputError(
                f"The labels {quoted(other)} and {quoted(label)} differ only in case. "
                "Read the rows with --case fold if they are one class, or --case keep if they are two."
            )


@dataclass(eq=False)
class CountedRows:
    """The sufficient statistics of some rows, with how they were read and where they came from."""

    schema: Schema
    totals: Totals
    rows: dict[str, int]  # how many rows were read, used, and left out for each reason
    history: History
    sample: Sample | None = None  # the rows to fit weights on; a model keeps them only if its settings say so

    def __post_init__(self) -> None:
        check_case(self.totals.labels, self.schema.case)

    @property
    def labels(self) -> list[str]:
        """The classes, sorted. The columns of predict_proba are in this order."""
        return [label for label in self.totals.labels if label != EVERY_ROW]

    @property
    def class_counts(self) -> dict[str, int]:
        return {label: count for label, count in self.totals.class_counts.items() if label != EVERY_ROW}

    @property
    def row_count(self) -> int:
        return self.totals.row_count

    @classmethod
    def of_frames(
        cls, frames: Iterable[Frame], schema: Schema, watch: Callable[[Batch, np.ndarray], None] | None = None
    ) -> "CountedRows":
        """Count and sample rows that a program holds, in this thread. `watch` gets each batch and its used rows.

        The result is that of running passes/count.py on the frames, but no receipts are kept, since no work can be
        lost, and warnings are issued at once.
        """
        encoder = Encoder(schema, "train")
        builder = StatisticsBuilder(schema)
        accumulator = builder.thread_accumulator()
        sampler = Sampler(schema) if schema.fitted else None
        rows = Counter[str]()
        for frame in frames:
            batch = encoder.encode(frame)
            frame.raise_first_fault()
            batch.warn()
            used = mark_usable_rows(batch, rows, labelled=True)
            accumulator.add(batch, used)
            if watch:
                watch(batch, used)
            if sampler:
                sampler.add(batch, used)
            rows["used"] += int(np.count_nonzero(used))
        if not rows["used"]:
            raise no_usable_rows(rows, schema.name_of_role("target"))
        totals = Totals.of(builder.statistics())
        sample = sample_of([sampler]) if sampler else None
        return cls(schema, totals, row_counts(rows), History.of_batch(totals), sample)

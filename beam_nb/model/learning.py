"""A model of rows that a program holds, without a pipeline."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from beam_nb.errors import InputError
from beam_nb.features.batch import Batch
from beam_nb.features.encoder import Encoder
from beam_nb.frames.frame import Frame
from beam_nb.model.model import Model
from beam_nb.model.settings import Settings
from beam_nb.schema import Schema
from beam_nb.sources.files.audit import no_usable_rows, row_counts
from beam_nb.stats.builder import StatisticsBuilder
from beam_nb.stats.totals import Totals


def usable(batch: Batch, rows: Counter[str], labelled: bool) -> np.ndarray:
    """Marks the rows that can be used, and counts the rest in `rows` by their reason."""
    frame, used = batch.frame, batch.frame.good()
    rows.update(read=frame.rows - len(frame.aside), rejected=len(frame.faults))
    rows.update(frame.aside.values())
    for reason, values, least in (
        ("unlabelled", batch.labels if labelled else None, 0),
        ("weightless", batch.weights, 5e-324),
    ):
        if values is not None:
            before = np.count_nonzero(used)
            used &= values >= least
            rows[reason] += int(before - np.count_nonzero(used))
    return used


def learned(frames: Iterable[Frame], schema: Schema, settings: Settings) -> Model:
    encoder, builder, rows = Encoder(schema, "train"), StatisticsBuilder(schema), Counter[str]()
    lane = builder.thread_accumulator()
    for frame in frames:
        batch = encoder.encode(frame)
        frame.raise_first_fault()
        lane.add(batch, used := usable(batch, rows, labelled=True))
        rows["used"] += int(np.count_nonzero(used))
    if not rows["used"]:
        raise InputError(f"{no_usable_rows(rows)} The labels were looked for in {schema.named('target')!r}.")
    return Model(schema, Totals.of(builder.statistics()), settings, row_counts(rows))

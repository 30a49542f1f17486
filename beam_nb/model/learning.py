"""Counts rows that a program holds, without a pipeline."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from beam_nb.features.batch import usable
from beam_nb.features.encoder import Encoder
from beam_nb.frames.frame import Frame
from beam_nb.schema import Schema
from beam_nb.sources.files.audit import no_usable_rows, row_counts
from beam_nb.stats.builder import StatisticsBuilder
from beam_nb.stats.totals import Totals


def count_frames(frames: Iterable[Frame], schema: Schema) -> tuple[Totals, dict[str, int]]:
    """Sum the frames by class. Return the totals, and how many rows were read, used and left out."""
    encoder = Encoder(schema, "train")
    builder = StatisticsBuilder(schema)
    accumulator = builder.thread_accumulator()
    rows = Counter[str]()
    for frame in frames:
        batch = encoder.encode(frame)
        frame.raise_first_fault()
        used = usable(batch, rows, labelled=True)
        accumulator.add(batch, used)
        rows["used"] += int(np.count_nonzero(used))
    if not rows["used"]:
        raise no_usable_rows(rows, schema.named("target"))
    return Totals.of(builder.statistics()), row_counts(rows)

"""Counts rows that a program holds, without a pipeline, and fits a model whose rows are counted."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from beam_nb.features.batch import usable
from beam_nb.features.encoder import Encoder
from beam_nb.fitted.fitting import fitted
from beam_nb.fitted.observations import Observations
from beam_nb.fitted.sample import Sample
from beam_nb.fitted.sampler import Sampler
from beam_nb.frames.frame import Frame
from beam_nb.model.state import ModelState
from beam_nb.schema import Schema
from beam_nb.sources.files.audit import no_usable_rows, row_counts
from beam_nb.stats.builder import StatisticsBuilder
from beam_nb.stats.totals import Totals


def count_frames(frames: Iterable[Frame], schema: Schema) -> tuple[Totals, dict[str, int], Sample | None]:
    """Sum the frames by class. Return the totals, how many rows were read, used and left out, and any sample."""
    encoder = Encoder(schema, "train")
    builder = StatisticsBuilder(schema)
    accumulator = builder.thread_accumulator()
    sampler = Sampler(schema) if schema.fitted else None
    rows = Counter[str]()
    for frame in frames:
        batch = encoder.encode(frame)
        frame.raise_first_fault()
        batch.warn()
        used = usable(batch, rows, labelled=True)
        accumulator.add(batch, used)
        if sampler:
            sampler.add(batch, used)
        rows["used"] += int(np.count_nonzero(used))
    if not rows["used"]:
        raise no_usable_rows(rows, schema.named("target"))
    return Totals.of(builder.statistics()), row_counts(rows), Sample.total(sampler.parts) if sampler else None


def fit_in_place(model: ModelState) -> Observations | None:
    """Fit the weights of a model that has just been counted, and give up its sample. A plain model has none."""
    if not model.sample:
        return None
    observations = Observations(model.basis, model.sample, model.index.find)
    model.fit = fitted(model.basis, observations)
    model.sample = None
    return observations

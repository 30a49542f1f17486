"""Runs pipelines on the chosen runner, and owns the run folder where they leave their results."""

import contextlib
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, StandardOptions

from beam_nb import storage
from beam_nb.errors import InputError
from beam_nb.launch.options import cores, runner_name
from beam_nb.read.receipts import Ledger
from beam_nb.read.rows import Misaligned
from beam_nb.transforms.outcome import read_outcome, write_outcome
from beam_nb.work.inputs import Input

# Builds a pipeline on an input, and returns the PCollection of its outcome.
Build = Callable[[beam.Pipeline, Input], beam.PCollection]
Progress = Callable[[str, int | None], contextlib.AbstractContextManager[Any]]


class Launcher:
    def __init__(self, flags: Sequence[str], folder: str, progress: Progress) -> None:
        self.options, self.folder, self._progress, self._runs = PipelineOptions(list(flags)), folder, progress, 0
        if runner_name(self.options):
            raise InputError("Only the local runner is supported so far.")
        direct = self.options.view_as(DirectOptions)
        asked = any(flag.startswith("--direct_num_workers") for flag in flags)
        self.threads = direct.direct_num_workers if asked and direct.direct_num_workers > 0 else cores()
        # DirectRunner would try to download Prism. Beam's own threads can drop elements, and its processes hang
        # when one dies. So: the in-memory engine, with our threads inside the DoFns.
        self.options.view_as(StandardOptions).runner = "FnApiRunner"
        direct.direct_num_workers, direct.direct_running_mode = 1, "in_memory"

    def path(self, name: str) -> str:
        """A new path in the run folder."""
        self._runs += 1
        return storage.join(self.folder, f"{self._runs}-{name}")

    def run(self, title: str, source: Input, build: Build) -> tuple[Ledger, dict[str, Any]]:
        multiline = any(layout.multiline for layout in source.survey.layouts.values())
        source = replace(source, threads=self.threads, task_bytes=math.inf, exact=source.exact or multiline)
        path, pipeline = self.path("outcome.json"), beam.Pipeline(options=self.options)
        build(pipeline, source) | "Report" >> beam.Map(write_outcome, path)
        with self._progress(title, source.survey.size):
            pipeline.run().wait_until_finish()
        try:
            return read_outcome(path)
        except Misaligned:  # a quoted line break that the sample missed
            return self.run(title, replace(source, exact=True), build)


@contextlib.contextmanager
def launching(flags: Sequence[str], progress: Progress = lambda *_: contextlib.nullcontext()) -> Iterator[Launcher]:
    with tempfile.TemporaryDirectory(prefix="beam-nb-", ignore_cleanup_errors=True) as folder:
        yield Launcher(flags, folder, progress)

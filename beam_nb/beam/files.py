"""The start of every pipeline that reads files: workers list them and cut them into tasks."""

from dataclasses import replace
from typing import Any

import apache_beam as beam

from beam_nb.beam.coder import ReferenceCoder, hold, scope_of
from beam_nb.read.files.source import FileSource, Task
from beam_nb.threads import cores

_LOCAL_RUNNERS = ("FnApiRunner", "SwitchingDirectRunner", "BundleBasedDirectRunner")


def placed(source: FileSource, pipeline: beam.Pipeline) -> FileSource:
    """Fit a source to the runner of a pipeline that no launcher watches."""
    if type(pipeline.runner).__name__ in _LOCAL_RUNNERS:
        return source.on_threads(cores())
    return replace(source.on_workers(), exact=True)  # nobody would run the job again if a block ended inside quotes


def _decoded(source: bytes) -> FileSource:
    return ReferenceCoder().decode(source)


class ReadFiles(beam.PTransform):
    """Gives a PCollection that stands for sampled files, which Train, Evaluate and RunPass parse as they sum."""

    def __init__(self, source: FileSource) -> None:
        super().__init__()
        self._source = source

    def expand(self, start: Any) -> beam.PCollection:
        # Encoded here, because Beam would pickle and compress the schema, which may be wide, several times over.
        encoded = ReferenceCoder().encode(hold(self._source, scope_of(start.pipeline)))
        files = start | beam.Create([encoded], reshuffle=False) | "Decode" >> beam.Map(_decoded)
        files.file_source = self._source
        return files


def source_of(rows: beam.PCollection) -> FileSource | None:
    """Return the files that a PCollection stands for, if it comes from ReadFiles."""
    return getattr(rows, "file_source", None)


class CutIntoTasks(beam.PTransform):
    """Turns FileSources into tasks. One task has no blocks, and carries the listing that the receipts must match."""

    def __init__(self, spread: bool) -> None:
        super().__init__()
        self._spread = spread

    def expand(self, sources: beam.PCollection) -> beam.PCollection:
        tasks = sources | "List" >> beam.FlatMap(lambda source: source.file_groups()).with_output_types(Task)
        # Without the reshuffles, a runner fuses these steps and the worker that lists the files reads them all.
        if self._spread:
            tasks |= "Spread files" >> beam.Reshuffle().with_output_types(Task)
        tasks |= "Cut" >> beam.FlatMap(lambda group: group.cut()).with_output_types(Task)
        return tasks | "Spread tasks" >> beam.Reshuffle().with_output_types(Task) if self._spread else tasks

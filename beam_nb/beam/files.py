"""The start of every pipeline that reads files: workers list the files and cut them into tasks."""

from dataclasses import replace
from typing import Any

import apache_beam as beam

from beam_nb.beam.coder import ReferenceCoder, pass_by_reference, scope_of
from beam_nb.read.files.source import FileSource, Task
from beam_nb.threads import cores

_LOCAL_RUNNERS = ("FnApiRunner", "SwitchingDirectRunner", "BundleBasedDirectRunner")


def adapt_to_runner(source: FileSource, pipeline: beam.Pipeline) -> FileSource:
    """Size a source's tasks for the runner of a user's own pipeline, which has no launcher to do so."""
    if type(pipeline.runner).__name__ in _LOCAL_RUNNERS:
        return source.on_threads(cores())
    # Cut exactly at the starts of rows, because nothing would run the job again if a block ended inside quotes.
    return replace(source.on_workers(), exact=True)


class ReadFiles(beam.PTransform):
    """Gives a PCollection of one FileSource, which stands for files that RunPass parses as it sums them."""

    def __init__(self, source: FileSource) -> None:
        super().__init__()
        self._source = source

    def expand(self, start: Any) -> beam.PCollection:
        # Encoded here, because Beam would pickle and compress the schema, which may be wide, several times over.
        encoded = ReferenceCoder().encode(pass_by_reference(self._source, scope_of(start.pipeline)))
        files = start | beam.Create([encoded], reshuffle=False) | "Decode" >> beam.Map(_decode_source)
        files.file_source = self._source
        return files


def _decode_source(encoded: bytes) -> FileSource:
    return ReferenceCoder().decode(encoded)


def source_of(rows: beam.PCollection) -> FileSource | None:
    """Return the files that a PCollection stands for, if it comes from ReadFiles."""
    return getattr(rows, "file_source", None)


class CutIntoTasks(beam.PTransform):
    """Turns FileSources into tasks. One task has no blocks, and carries the listing that the receipts must match.

    If the tasks are to be `spread` over workers, each step is followed by a reshuffle. Otherwise a runner fuses the
    steps, and the worker that lists the files reads them all.
    """

    def __init__(self, spread: bool) -> None:
        super().__init__()
        self._spread = spread

    def expand(self, sources: beam.PCollection) -> beam.PCollection:
        tasks = sources | "List" >> beam.FlatMap(lambda source: source.file_groups()).with_output_types(Task)
        if self._spread:
            tasks |= "Spread files" >> beam.Reshuffle().with_output_types(Task)
        tasks |= "Cut" >> beam.FlatMap(lambda whole_files: whole_files.cut()).with_output_types(Task)
        if self._spread:
            tasks |= "Spread tasks" >> beam.Reshuffle().with_output_types(Task)
        return tasks

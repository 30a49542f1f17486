"""The start of every pipeline that reads files: workers list them and cut them into tasks."""

import math
from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from beam_nb.sources.files.audit import Listing
from beam_nb.sources.files.source import FileSource


def _list(_: Any, source: FileSource) -> Iterator[Any]:
    for found in source.file_groups():
        yield beam.pvalue.TaggedOutput("listing", found) if isinstance(found, Listing) else found


def _cut(group: Any, source: FileSource) -> Iterator[Any]:
    return source.tasks(group)


class Tasks(beam.PTransform):
    """Gives the tasks, and the listing that their receipts must match."""

    def __init__(self, source: FileSource) -> None:
        super().__init__()
        self._source = source

    def expand(self, start: Any) -> Any:
        listed = (
            start | beam.Impulse() | "List" >> beam.FlatMap(_list, self._source).with_outputs("listing", main="groups")
        )
        if math.isinf(self._source.task_bytes):  # one process does it all
            return listed.groups | "Cut" >> beam.FlatMap(_cut, self._source), listed.listing
        # Without the reshuffles, a runner fuses these steps and the worker that lists the files reads them all.
        tasks = listed.groups | "Spread files" >> beam.Reshuffle() | "Cut" >> beam.FlatMap(_cut, self._source)
        return tasks | "Spread tasks" >> beam.Reshuffle(), listed.listing

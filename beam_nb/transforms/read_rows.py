"""Files as a PCollection of Arrow batches."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsIter, TaggedOutput

from beam_nb import storage
from beam_nb.errors import InputError
from beam_nb.options import Options
from beam_nb.schema import Schema
from beam_nb.sources.files.audit import Listing, Receipt, audit
from beam_nb.sources.files.batches import read_blocks
from beam_nb.sources.files.sampling.survey import survey
from beam_nb.sources.files.source import FileSource, task_bytes_for
from beam_nb.transforms.tasks import Tasks

Path = str | os.PathLike[str]


def _read(task: Any, source: FileSource) -> Iterator[Any]:
    return (TaggedOutput("receipts", item) if isinstance(item, Receipt) else item for item in read_blocks(source, task))


def _audit(_: Any, listings: Iterable[Listing], receipts: Iterable[Receipt]) -> None:
    audit(listings, receipts)


class ReadRows(beam.PTransform):
    """Reads any format that the command line does, detected the same way. A bad row fails the pipeline.

    Number columns come as doubles, and the rest as text. Name the `target` to keep numeric labels as written.
    """

    def __init__(
        self,
        files: Path | Iterable[Path],
        *,
        target: str | None = None,
        format: str | None = None,
        separator: str | None = None,
        header: bool | None = None,
        encoding: str | None = None,
    ) -> None:
        super().__init__()
        paths = [files] if isinstance(files, str | os.PathLike) else files
        self._patterns = tuple(storage.absolute(os.fspath(path)) for path in paths)
        self._choices = Options(target, format, separator, header, encoding=encoding)

    @staticmethod
    def behind(rows: beam.PCollection) -> "ReadRows | None":
        """The ReadRows that made this very PCollection, if one did."""
        step = rows.producer
        while step is not None and not isinstance(step.transform, ReadRows):
            step = step.parent
        return step and step.transform

    def schema_for(self, options: Options) -> Schema:
        """What `train` would make of the files."""
        schema = survey(self._patterns, replace(self._choices, **options.given()), "train").schema
        if any(column.pairs and column.kind != "sparse" for column in schema.columns):
            raise InputError("On LIBSVM rows, Train takes the families multinomial, bernoulli and complement.")
        return schema

    def expand(self, start: Any) -> beam.PCollection:
        found = survey(self._patterns, self._choices, "predict")
        # No family is chosen yet, so a negative value is no fault here.
        columns = tuple(replace(column, family="auto") for column in found.schema.columns)
        found = replace(found, schema=replace(found.schema, columns=columns))
        # Rows are gone downstream before the audit, and cannot be read again: so cut where rows are known to start.
        source = FileSource(
            self._patterns, self._choices, found, "predict", exact=True, task_bytes=task_bytes_for(found.size)
        )
        tasks, listing = start | Tasks(source)
        read = tasks | "Parse" >> beam.FlatMap(_read, source).with_outputs("receipts", main="batches")
        start | "Once" >> beam.Impulse() | "Audit" >> beam.Map(_audit, AsIter(listing), AsIter(read.receipts))
        read.batches.element_type = pa.RecordBatch
        return read.batches

"""Files as a PCollection of Arrow batches."""

import copy
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pipeline import PipelineVisitor
from apache_beam.pvalue import AsIter, TaggedOutput

from beam_nb import storage
from beam_nb.errors import InputError
from beam_nb.model.model import Model
from beam_nb.options import Options
from beam_nb.sources.files.audit import BadRow, Listing, Receipt, audit
from beam_nb.sources.files.batches import read_batches
from beam_nb.sources.files.sampling.survey import Survey, survey
from beam_nb.sources.files.source import FileSource, Task
from beam_nb.transforms.buffering import BAD, GoodAndBad, count_rows
from beam_nb.transforms.files import CutIntoTasks, placed
from beam_nb.transforms.model_io import Path, as_models
from beam_nb.transforms.run_pass import file_letter


def _parse(task: Task, handles_errors: bool) -> Iterator[Any]:
    yield from (TaggedOutput("audit", listing) for listing in task.listings)
    for item in read_batches(task, handles_errors):
        if isinstance(item, Receipt):
            count_rows({name: item.rows[name] for name in ("read", "rejected")})
            yield TaggedOutput("audit", item)
        else:
            yield TaggedOutput(BAD, file_letter(item)) if isinstance(item, BadRow) else item


def _audit(_: FileSource, evidence: Iterable[Any]) -> None:
    items = list(evidence)
    audit([item for item in items if isinstance(item, Listing)], [item for item in items if isinstance(item, Receipt)])


class _ReadBatches(beam.PTransform):
    """Turns FileSources into Arrow batches and bad rows, and fails unless every byte was read once."""

    def __init__(self, handles_errors: bool) -> None:
        super().__init__()
        self._handles_errors = handles_errors

    def expand(self, sources: beam.PCollection) -> GoodAndBad:
        parse = beam.FlatMap(_parse, self._handles_errors).with_outputs("audit", BAD, main="batches")
        read = sources | CutIntoTasks(spread=True) | "Parse" >> parse
        sources | "Audit" >> beam.Map(_audit, AsIter(read.audit))
        read.batches.element_type = pa.RecordBatch
        return GoodAndBad(read.batches, read[BAD])


class _Consumers(PipelineVisitor):
    def __init__(self, rows: beam.PCollection) -> None:
        self._rows = rows
        self.count = 0

    def visit_transform(self, step: Any) -> None:
        self.count += any(own is self._rows for own in (*step.inputs, *(side.pvalue for side in step.side_inputs)))


class _Pass(beam.DoFn):
    is_open = True

    def process(self, element: Any) -> list[Any]:
        return [element] if self.is_open else []


class _UnlessBypassed(beam.ParDo):
    """Passes nothing on if other transforms read the files by themselves, and no step takes the batches.

    Beam runs every step, whether or not its output is used, and what is used is known only once the graph is whole.
    """

    bypassed: beam.PCollection | None = None

    def to_runner_api_parameter(self, context: Any, **more: Any) -> Any:
        if self.bypassed is not None:
            self.bypassed.pipeline.visit(consumers := _Consumers(self.bypassed))
            self.fn.is_open = consumers.count > 0
        return super().to_runner_api_parameter(context, **more)


def _for_batches(patterns: tuple[str, ...], options: Options, found: Survey) -> FileSource:
    # Rows are gone downstream before the audit, and cannot be read again: so cut where rows are known to start.
    return FileSource(patterns, replace(options, keep=("all",)), found, "predict", exact=True).on_workers()


def _for_model(model: Model, patterns: tuple[str, ...], options: Options) -> FileSource:
    return _for_batches(patterns, options, survey(patterns, options, "predict", model.schema, model.labels))


class ReadRows(beam.PTransform):
    """Reads any format that the command line does, detected the same way, into Arrow batches.

    Number columns come as doubles, and the rest as the files have them. Train, Classify and Evaluate read the files
    just as the commands do when they follow directly.

    Args:
        files: Paths, folders or globs, on any Beam file system.
        model: A model's path, or a PCollection of one. Its columns are read as it knows them, without detection.
        **options: The command line's flags for reading, such as `target`, `separator`, `header` and `missing`.

    Example::

        trained = pipeline | beam_nb.ReadRows("days/*.csv") | beam_nb.Train("churned")
    """

    def __init__(
        self, files: Path | Iterable[Path], *, model: beam.PCollection | Path | None = None, **options: Any
    ) -> None:
        super().__init__()
        paths = [files] if isinstance(files, str | os.PathLike) else files
        self._patterns = tuple(storage.absolute(os.fspath(path)) for path in paths)
        self._options = Options.of(**options)
        self._model = model
        self._handles_errors = False

    def with_exception_handling(self) -> "ReadRows":
        """Give (good, bad), where a bad row is {"file", "row"}, instead of failing at the first."""
        handling = copy.copy(self)
        handling._handles_errors = True
        return handling

    def _detected(self) -> FileSource:
        found = survey(self._patterns, self._options, "predict")
        # No family is chosen yet, so a negative value is no fault here.
        columns = tuple(replace(column, family="auto") for column in found.schema.columns)
        return _for_batches(
            self._patterns, self._options, replace(found, schema=replace(found.schema, columns=columns))
        )

    def expand(self, start: Any) -> Any:
        if self._model is None:
            sources = start | beam.Create([self._detected()], reshuffle=False)
        else:
            models = as_models(self._model, start.pipeline)
            sources = models | "Sample" >> beam.Map(_for_model, self._patterns, self._options)
        gate = _UnlessBypassed(_Pass())
        read = sources | "Unless bypassed" >> gate | _ReadBatches(self._handles_errors)
        if self._handles_errors:
            return read
        read.good.files = Files(self._patterns, self._options, read.good, gate)
        return read.good


class Files:
    """The files behind the output of ReadRows, for a transform that would rather read them itself."""

    def __init__(self, patterns: tuple[str, ...], options: Options, rows: beam.PCollection, gate: Any) -> None:
        self._patterns = patterns
        self._rows = rows
        self._gate = gate
        self.options = options

    @staticmethod
    def behind(rows: beam.PCollection) -> "Files | None":
        return getattr(rows, "files", None)

    def to_train_on(self, options: Options) -> FileSource:
        """Sample the files as `train` would."""
        self._gate.bypassed = self._rows
        source = FileSource(self._patterns, options, survey(self._patterns, options, "train"), "train")
        if source.needs_width:
            raise InputError("On LIBSVM rows, Train takes the families multinomial, bernoulli and complement.")
        return placed(source, self._rows.pipeline)

    def read_for(self, models: beam.PCollection, handles_errors: bool) -> GoodAndBad:
        """Read the files by a model's columns."""
        self._gate.bypassed = self._rows
        sources = models | "Sample" >> beam.Map(_for_model, self._patterns, self.options)
        return sources | _ReadBatches(handles_errors)

"""Reads files into a PCollection of Arrow batches.

A transform that follows ReadRows directly knows better how the columns are to be read: Train detects them for its
target, and Classify takes them from its model. So ReadRows attaches a description of the files to its output, from
which such a transform reads them itself. ReadRows then parses nothing, unless another step takes its batches.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam
from apache_beam.pipeline import PipelineVisitor
from apache_beam.pvalue import AsIter, TaggedOutput

from beam_nb.beam.buffering import increment_row_counters
from beam_nb.beam.dead_letters import BAD, ErrorHandlingTransform, GoodAndBad, dead_letter_of_file_row, reason_of
from beam_nb.beam.files import CutIntoTasks, adapt_to_runner
from beam_nb.beam.model_io import as_models
from beam_nb.beam.on_dask import replace_beams_dask_runner
from beam_nb.errors import InputError
from beam_nb.model.model import Model
from beam_nb.model.types import FilePath
from beam_nb.options import Options
from beam_nb.read import storage
from beam_nb.read.files.audit import BadRow, Listing, Receipt, audit
from beam_nb.read.files.preview.survey import Survey, survey
from beam_nb.read.files.source import FileSource, Task
from beam_nb.schema import Column, Schema


class ReadRows(ErrorHandlingTransform):
    """Reads any format that the command line does, detected the same way, into Arrow batches.

    Number columns come as doubles, and the rest as the files have them. Train, Classify and Evaluate read the files
    just as the commands do when they follow directly. With exception handling, a bad row is {"file", "row"}.

    Args:
        files: Paths, folders or globs, on any Beam file system.
        model: A model's path, or a PCollection of one. Its columns are read as it knows them, without detection.
        error_handling: For Beam YAML, as on its own transforms.
        **options: The command line's flags for reading, such as `target`, `separator`, `header` and `missing`.

    Example::

        trained = pipeline | beam_nb.ReadRows("days/*.csv") | beam_nb.Train("churned")
    """

    _yaml_requires_inputs = False

    def __init__(
        self,
        files: FilePath | Iterable[FilePath],
        *,
        model: beam.PCollection | FilePath | None = None,
        error_handling: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(error_handling)
        paths = [files] if isinstance(files, str | os.PathLike) else files
        self._patterns = tuple(storage.absolute(os.fspath(path)) for path in paths)
        self._options = Options.of(**options)
        self._model = model

    def expand(self, start: Any) -> Any:
        replace_beams_dask_runner(start.pipeline)
        if self._model is None:
            preview = beam.Map(_source_by_detection, self._patterns, self._options)
        else:
            models = as_models(self._model, start.pipeline)
            preview = beam.Map(_source_for_models, self._patterns, self._options, AsIter(models))
        gate = _BypassGate(_GateFn())
        sources = _single_element(start.pipeline) | "Unless bypassed" >> gate | "Sample" >> preview
        outputs = sources | _ReadBatches(self._handles_errors)
        outputs.good.files = FilesOfRows(self._patterns, self._options, outputs, gate, self._handles_errors)
        return self._route_bad_rows(outputs, outputs.good)


@dataclass(frozen=True)
class FilesOfRows:
    """The files behind the output of ReadRows, for a transform that bypasses ReadRows and reads them itself."""

    patterns: tuple[str, ...]
    options: Options
    outputs: GoodAndBad  # Those of ReadRows.
    gate: "_BypassGate"
    handles_errors: bool  # Whether ReadRows has exception handling.

    @staticmethod
    def behind(rows: beam.PCollection) -> "FilesOfRows | None":
        """Return the files that the rows were read from, if the rows come directly from ReadRows."""
        return getattr(rows, "files", None)

    def read_for(self, models: beam.PCollection, fallback: beam.PCollection | None, handles_errors: bool) -> GoodAndBad:
        """Read the files into batches, by the columns of some models."""
        side_inputs = [AsIter(collection) for collection in (models, fallback) if collection is not None]
        preview = beam.Map(_source_for_models, self.patterns, self.options, *side_inputs)
        return self._read_again(_single_element(models.pipeline) | "Sample" >> preview, handles_errors)

    def read_as(self, file_survey: Survey, handles_errors: bool) -> GoodAndBad:
        """Read the files into batches, by the columns of a survey."""
        source = _source_of_batches(self.patterns, file_survey.expected.options, file_survey)
        return self._read_again(self.outputs.good.pipeline | beam.Create([source], reshuffle=False), handles_errors)

    def training_source(self, file_survey: Survey) -> FileSource:
        """Return the files as the `train` command reads them, which parses and sums in one step."""
        self.gate.bypassed_outputs = self.outputs
        source = FileSource(self.patterns, file_survey.expected.options, file_survey, "train")
        if source.needs_width:
            raise InputError("On LIBSVM rows, Train takes the families multinomial, bernoulli and complement.")
        return adapt_to_runner(source, self.outputs.good.pipeline)

    def _read_again(self, sources: beam.PCollection, handles_errors: bool) -> GoodAndBad:
        """Read the files into batches. The bad rows are only those that ReadRows has not set aside already."""
        self.gate.bypassed_outputs = self.outputs
        outputs = sources | _ReadBatches(handles_errors or self.handles_errors)
        if not self.handles_errors:
            return outputs
        new_letters = beam.FlatMap(_new_dead_letters, AsIter(outputs.bad), AsIter(self.outputs.bad), handles_errors)
        return GoodAndBad(outputs.good, sources | "Other bad rows" >> new_letters)


def _single_element(pipeline: beam.Pipeline) -> beam.PCollection:
    """Return a PCollection of one element, so that a Map over it runs once, on a worker."""
    return pipeline | "Once" >> beam.Create([None], reshuffle=False)


def _new_dead_letters(
    _: FileSource, dead_letters: Iterable[Any], reported_letters: Iterable[Any], handles_errors: bool
) -> Iterator[Any]:
    """Yield the dead letters whose rows were not reported before. Without exception handling, raise at the first."""
    reported_rows = {(row["file"], row["row"]) for row, _ in reported_letters}
    for row, error in dead_letters:
        if (row["file"], row["row"]) in reported_rows:
            continue
        if not handles_errors:
            raise InputError(f"In {row['file']}: {reason_of(error)} To set it aside, use .with_exception_handling().")
        yield row, error


# Previewing the files.


def _source_of_batches(patterns: tuple[str, ...], options: Options, file_survey: Survey) -> FileSource:
    """Describe files that are to be read into batches with all their columns."""
    # Blocks are cut exactly at the starts of rows. The batches have gone downstream by the time of the audit, so a
    # block that ended inside quotes could not be read again.
    return FileSource(patterns, replace(options, keep=("all",)), file_survey, "predict", exact=True).on_workers()


def _source_by_detection(_: None, patterns: tuple[str, ...], options: Options) -> FileSource:
    file_survey = survey(patterns, options, "predict")
    # No family is chosen yet, so a negative value is not an error here.
    columns = tuple(map(_without_family, file_survey.schema.columns))
    schema = replace(file_survey.schema, columns=columns)
    return _source_of_batches(patterns, options, replace(file_survey, schema=schema))


def _source_for_models(_: None, patterns: tuple[str, ...], options: Options, *side_inputs: Iterable[Any]) -> FileSource:
    """Preview the files for the models in the side inputs, which hold models or (key, model) pairs."""
    elements = [element for side_input in side_inputs for element in side_input]
    models: list[Model] = [element[1] if isinstance(element, tuple) else element for element in elements]
    if not models:
        raise InputError("There is no model to read the files for.")
    file_survey = survey(patterns, options, "predict", _shared_schema(models), models[0].labels)
    return _source_of_batches(patterns, options, file_survey)


def _shared_schema(models: Sequence[Model]) -> Schema:
    """Return the first model's schema, but leave unparsed any column that another model reads differently."""
    shared_columns = set.intersection(*(set(map(_without_family, model.schema.columns)) for model in models))
    schema = models[0].schema
    disputed_names = {column.input_name for column in schema.columns if _without_family(column) not in shared_columns}
    columns = [
        Column(column.name, "ignored") if column.name in disputed_names else column
        for column in schema.columns
        if column.source not in disputed_names  # This drops the parts of a disputed date.
    ]
    return replace(schema, columns=tuple(columns))


def _without_family(column: Column) -> Column:
    return replace(column, family="auto")


# Parsing the files.


class _ReadBatches(beam.PTransform):
    """Turns FileSources into Arrow batches and bad rows, and fails unless every byte was read exactly once."""

    def __init__(self, handles_errors: bool) -> None:
        super().__init__()
        self._handles_errors = handles_errors

    def expand(self, sources: beam.PCollection) -> Any:  # Beam would warn that GoodAndBad is not a type hint.
        import pyarrow as pa

        parse = beam.FlatMap(_parse_task, self._handles_errors).with_outputs("audit", BAD, main="batches")
        outputs = sources | CutIntoTasks(spread=True) | "Parse" >> parse
        sources | "Audit" >> beam.Map(_audit_reading, AsIter(outputs.audit))
        outputs.batches.element_type = pa.RecordBatch
        return GoodAndBad(outputs.batches, outputs[BAD])


def _parse_task(task: Task, handles_errors: bool) -> Iterator[Any]:
    """Yield a task's batches. Its listings and receipts go to the output "audit", and its bad rows to BAD."""
    from beam_nb.read.files.batches import read_batches  # Imported here, because the commands do without Arrow.

    for listing in task.listings:
        yield TaggedOutput("audit", listing)
    for item in read_batches(task, handles_errors):
        if isinstance(item, Receipt):
            increment_row_counters({name: item.rows[name] for name in ("read", "rejected")})
            yield TaggedOutput("audit", item)
        elif isinstance(item, BadRow):
            yield TaggedOutput(BAD, dead_letter_of_file_row(item))
        else:
            yield item


def _audit_reading(_: FileSource, listings_and_receipts: Iterable[Any]) -> None:
    items = list(listings_and_receipts)
    listings = [item for item in items if isinstance(item, Listing)]
    receipts = [item for item in items if isinstance(item, Receipt)]
    audit(listings, receipts)


# Skipping ReadRows when it is bypassed.


class _GateFn(beam.DoFn):
    is_open = True

    def process(self, element: Any) -> list[Any]:
        return [element] if self.is_open else []


class _BypassGate(beam.ParDo):
    """The first step of ReadRows. It closes if other transforms read the files themselves, and none takes the batches.

    Beam runs every step, whether or not its output is used. What is used is known only once the graph is complete, so
    the gate decides when Beam serialises it.
    """

    bypassed_outputs: GoodAndBad | None = None  # The outputs of ReadRows, once some transform has bypassed them.

    def to_runner_api_parameter(self, context: Any, **keywords: Any) -> Any:
        if self.bypassed_outputs is not None:
            finder = _ConsumerFinder(self.bypassed_outputs)
            self.bypassed_outputs.good.pipeline.visit(finder)
            self.fn.is_open = finder.has_consumer
        return super().to_runner_api_parameter(context, **keywords)


class _ConsumerFinder(PipelineVisitor):
    """Finds out whether any step takes one of some outputs, as a main input or as a side input."""

    def __init__(self, outputs: GoodAndBad) -> None:
        self._output_ids = set(map(id, outputs))
        self.has_consumer = False

    def visit_transform(self, step: Any) -> None:
        inputs = [*step.inputs, *(side_input.pvalue for side_input in step.side_inputs)]
        if any(id(collection) in self._output_ids for collection in inputs):
            self.has_consumer = True

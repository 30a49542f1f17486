"""Files as a PCollection of Arrow batches."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam
from apache_beam.pipeline import PipelineVisitor
from apache_beam.pvalue import AsIter, TaggedOutput

from beam_nb.beam.buffering import count_rows
from beam_nb.beam.dead_letters import BAD, GoodAndBad, SetsBadRowsAside
from beam_nb.beam.files import CutIntoTasks, placed
from beam_nb.beam.model_io import Path, as_models
from beam_nb.beam.on_dask import complete_dask_runner
from beam_nb.beam.run_pass import file_letter
from beam_nb.errors import InputError
from beam_nb.model.model import Model
from beam_nb.options import Options
from beam_nb.read import storage
from beam_nb.read.files.audit import BadRow, Listing, Receipt, audit
from beam_nb.read.files.preview.survey import Survey, survey
from beam_nb.read.files.source import FileSource, Task
from beam_nb.schema import Column, Schema


def _parse(task: Task, handles_errors: bool) -> Iterator[Any]:
    from beam_nb.read.files.batches import read_batches  # here, since the commands do without Arrow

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

    def expand(self, sources: beam.PCollection) -> Any:  # Beam would warn that GoodAndBad is no type hint
        import pyarrow as pa

        parse = beam.FlatMap(_parse, self._handles_errors).with_outputs("audit", BAD, main="batches")
        read = sources | CutIntoTasks(spread=True) | "Parse" >> parse
        sources | "Audit" >> beam.Map(_audit, AsIter(read.audit))
        read.batches.element_type = pa.RecordBatch
        return GoodAndBad(read.batches, read[BAD])


class _Consumers(PipelineVisitor):
    def __init__(self, outputs: GoodAndBad) -> None:
        self._outputs = set(map(id, outputs))
        self.count = 0

    def visit_transform(self, step: Any) -> None:
        self.count += any(
            id(own) in self._outputs for own in (*step.inputs, *(side.pvalue for side in step.side_inputs))
        )


class _Pass(beam.DoFn):
    is_open = True

    def process(self, element: Any) -> list[Any]:
        return [element] if self.is_open else []


class _UnlessBypassed(beam.ParDo):
    """Passes nothing on if other transforms read the files by themselves, and no step takes the batches.

    Beam runs every step, whether or not its output is used, and what is used is known only once the graph is whole.
    """

    bypassed: GoodAndBad | None = None

    def to_runner_api_parameter(self, context: Any, **more: Any) -> Any:
        if self.bypassed is not None:
            self.bypassed.good.pipeline.visit(consumers := _Consumers(self.bypassed))
            self.fn.is_open = consumers.count > 0
        return super().to_runner_api_parameter(context, **more)


def _for_batches(patterns: tuple[str, ...], options: Options, found: Survey) -> FileSource:
    # Rows are gone downstream before the audit, and cannot be read again: so cut where rows are known to start.
    return FileSource(patterns, replace(options, keep=("all",)), found, "predict", exact=True).on_workers()


def _detected(_: None, patterns: tuple[str, ...], options: Options) -> FileSource:
    found = survey(patterns, options, "predict")
    # No family is chosen yet, so a negative value is no fault here.
    columns = tuple(replace(column, family="auto") for column in found.schema.columns)
    return _for_batches(patterns, options, replace(found, schema=replace(found.schema, columns=columns)))


def _shared_schema(models: Sequence[Model]) -> Schema:
    """Return the first model's schema, in which a column that another model reads otherwise stays as it is written."""
    shared = set.intersection(*({replace(column, family="auto") for column in own.schema.columns} for own in models))
    schema = models[0].schema
    differing = {column.input_name for column in schema.columns if replace(column, family="auto") not in shared}
    columns = [
        Column(c.name, "ignored") if c.name in differing else c for c in schema.columns if c.source not in differing
    ]
    return replace(schema, columns=tuple(columns))


def _for_model(_: None, patterns: tuple[str, ...], options: Options, *sides: Iterable[Any]) -> FileSource:
    found: list[Model] = [model[1] if isinstance(model, tuple) else model for side in sides for model in side]
    if not found:
        raise InputError("There is no model to read the files for.")
    return _for_batches(patterns, options, survey(patterns, options, "predict", _shared_schema(found), found[0].labels))


def _once(pipeline: beam.Pipeline) -> beam.PCollection:
    return pipeline | "Once" >> beam.Create([None], reshuffle=False)


def _not_reported(
    _: FileSource, letters: Iterable[Any], reported: Iterable[Any], handles_errors: bool
) -> Iterator[Any]:
    known = {(row["file"], row["row"]) for row, _ in reported}
    for row, error in letters:
        if (row["file"], row["row"]) not in known:
            if not handles_errors:
                raise InputError(f"In {row['file']}: {error[2][0]} To set it aside, use .with_exception_handling().")
            yield row, error


class ReadRows(SetsBadRowsAside):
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
        files: Path | Iterable[Path],
        *,
        model: beam.PCollection | Path | None = None,
        error_handling: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(error_handling)
        paths = [files] if isinstance(files, str | os.PathLike) else files
        self._patterns = tuple(storage.absolute(os.fspath(path)) for path in paths)
        self._options = Options.of(**options)
        self._model = model

    def expand(self, start: Any) -> Any:
        complete_dask_runner(start.pipeline)
        if self._model is None:
            sample = beam.Map(_detected, self._patterns, self._options)
        else:
            sample = beam.Map(_for_model, self._patterns, self._options, AsIter(as_models(self._model, start.pipeline)))
        gate = _UnlessBypassed(_Pass())
        sources = _once(start.pipeline) | "Unless bypassed" >> gate | "Sample" >> sample
        read = sources | _ReadBatches(self._handles_errors)
        read.good.files = Files(self._patterns, self._options, read, gate, self._handles_errors)
        return self._outputs(read, read.good)


@dataclass(frozen=True)
class Files:
    """The files behind the output of ReadRows, for a transform that knows better how their columns are to be read."""

    patterns: tuple[str, ...]
    options: Options
    outputs: GoodAndBad
    gate: _UnlessBypassed
    handles_errors: bool

    @staticmethod
    def behind(rows: beam.PCollection) -> "Files | None":
        return getattr(rows, "files", None)

    def _read(self, sources: beam.PCollection, handles_errors: bool) -> GoodAndBad:
        """Read the files anew. The bad rows are those that ReadRows has not set aside already."""
        self.gate.bypassed = self.outputs
        read = sources | _ReadBatches(handles_errors or self.handles_errors)
        if not self.handles_errors:
            return read
        others = beam.FlatMap(_not_reported, AsIter(read.bad), AsIter(self.outputs.bad), handles_errors)
        return GoodAndBad(read.good, sources | "Other bad rows" >> others)

    def read_for(self, models: beam.PCollection, fallback: beam.PCollection | None, handles_errors: bool) -> GoodAndBad:
        """Read the files by a model's columns."""
        sides = [AsIter(own) for own in (models, fallback) if own is not None]
        sample = beam.Map(_for_model, self.patterns, self.options, *sides)
        return self._read(_once(models.pipeline) | "Sample" >> sample, handles_errors)

    def read_as(self, found: Survey, handles_errors: bool) -> GoodAndBad:
        """Read the files by the columns of a survey."""
        source = _for_batches(self.patterns, found.expected.options, found)
        return self._read(self.outputs.good.pipeline | beam.Create([source], reshuffle=False), handles_errors)

    def to_train_on(self, found: Survey) -> FileSource:
        """Return the files as `train` reads them, which parses and sums in one step."""
        self.gate.bypassed = self.outputs
        source = FileSource(self.patterns, found.expected.options, found, "train")
        if source.needs_width:
            raise InputError("On LIBSVM rows, Train takes the families multinomial, bernoulli and complement.")
        return placed(source, self.outputs.good.pipeline)

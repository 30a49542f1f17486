"""Pipeline 1, training: rows are summed by class in a CombinePerKey, and the model is a side output.

    rows
      │  Parse and sum       each worker turns its rows into (label, (count, sum vector)) pairs
      │  Combine by class    CombinePerKey(NaiveBayesCombineFn()) adds up the workers' pairs
      │  Audit and finish    checks that every row was counted once, and builds the model from the totals
      ├─ summary             the main output
      └─ model               the side output

Train decides how the input's columns are read, and leaves those three steps to RunPass (run_pass.py). What is summed,
and how the sums become a model, is CountPass (passes/count.py).
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import apache_beam as beam

from beam_nb.beam.dead_letters import BAD, ErrorHandlingTransform, GoodAndBad, reason_of
from beam_nb.beam.detect_schema import DetectSchema
from beam_nb.beam.files import ReadFiles, source_of
from beam_nb.beam.read_rows import FilesOfRows
from beam_nb.beam.run_pass import RunPass
from beam_nb.errors import InputError
from beam_nb.learn.settings import Settings
from beam_nb.model.model import Model
from beam_nb.options import Declaration, Options
from beam_nb.passes.count import CountPass
from beam_nb.read.detect.declared import declared_schema
from beam_nb.read.files.preview.survey import Survey, survey
from beam_nb.schema import Schema

_DEFAULT_TARGET = "label"


class Train(ErrorHandlingTransform):
    """Learns a model from dicts, Beam rows or Arrow batches: one for each window, and with `key` for each key.

    The result has `.model`, the side output that Classify and WriteModel take, and `.summary`.

    Args:
        target: The column of the labels. It defaults to the one given to ReadRows, or else to "label".
        columns: The columns to learn from, each with a family, "auto" for any number, "text", "date", "vector",
            "ignore", or (family, length) for lists of one length. Without it, the kinds are detected as the command
            line detects them. A stream must name its columns.
        key: A column whose every value gets a model of its own.
        settings: The settings of an earlier model, for whatever the options leave open.
        error_handling: For Beam YAML, as on its own transforms.
        **options: The command line's flags for the model, such as `family`, `alpha`, `weight` and `cost`.

    Example::

        trained = rows | beam_nb.Train("label")
        trained.model | beam_nb.WriteModel("spam.nb")
    """

    def __init__(
        self,
        target: str | None = None,
        columns: Mapping[str, Declaration] | None = None,
        *,
        key: str | None = None,
        settings: Settings | None = None,
        error_handling: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(error_handling)
        self._options = Options.of(target=target, columns=columns, **options)
        self._settings = (settings or Settings()).updated(self._options)
        self._key = key

    def expand(self, rows: beam.PCollection) -> Any:
        rows, schema, unreadable_rows = self._prepare_input(rows)

        is_single_model = not self._key and rows.windowing.is_default()
        count_pass = CountPass(self._settings, Model, whole=is_single_model)
        outputs = rows | RunPass(count_pass, schema=schema, key=self._key, handles_errors=self._handles_errors)
        trained = Trained(model=outputs["model"], summary=outputs["report"])
        if not self._handles_errors:
            return trained

        bad_rows = outputs[BAD]
        if unreadable_rows is not None:
            bad_rows = (bad_rows, unreadable_rows) | "Bad" >> beam.Flatten()
        trained["rejects"] = bad_rows | "Rejects" >> beam.MapTuple(_as_reject)
        return self._route_bad_rows(TrainedAndBad(trained, bad_rows), trained.summary, _count_good_rows)

    def _prepare_input(self, rows: beam.PCollection) -> "_TrainingInput":
        """Decide what is summed, and by which schema."""
        if source_of(rows):  # The command line gives files, which carry their schema.
            return _TrainingInput(rows)
        files = FilesOfRows.behind(rows)
        if files is None:  # The rows come from the user's own steps.
            return _TrainingInput(rows, self._schema_of_rows(rows))

        # Train follows ReadRows directly, so it reads the files itself and chooses the columns' kinds.
        file_survey = self._survey_files(files)
        if self._key or files.handles_errors:
            batches, unreadable_rows = files.read_as(file_survey, self._handles_errors)
            return _TrainingInput(batches, file_survey.schema, unreadable_rows)
        # The fastest way: one step parses and sums, and no batch of rows becomes an element.
        return _TrainingInput(rows.pipeline | ReadFiles(files.training_source(file_survey)))

    def _schema_of_rows(self, rows: beam.PCollection) -> Schema | beam.PCollection:
        """Return the declared schema, or else a PCollection of the one that is detected when the pipeline runs."""
        options = replace(self._options, target=self._options.target or _DEFAULT_TARGET)
        if options.columns:
            return declared_schema(dict(options.columns), options)
        if not rows.is_bounded:
            raise InputError('A stream cannot be sampled. Name its columns: columns={"age": "gaussian"}.')
        return rows | DetectSchema(options, self._key)

    def _survey_files(self, files: FilesOfRows) -> Survey:
        """Preview the files for their layouts and, unless the columns are declared, for their schema."""
        options = replace(files.options, **self._options.given())
        if options.columns:
            options = replace(options, target=options.target or _DEFAULT_TARGET)
            schema = declared_schema(dict(options.columns), options)
            return survey(files.patterns, replace(options, columns=()), "train", schema)
        ignored_key = ((self._key, "ignore"),) if self._key else ()
        return survey(files.patterns, replace(options, columns=ignored_key), "train")


class Trained(dict[str, beam.PCollection]):
    """The outputs of Train."""

    @property
    def model(self) -> beam.PCollection:
        """The side output: one Model for each window, or with a key, (key, Model) pairs."""
        return self["model"]

    @property
    def summary(self) -> beam.PCollection:
        """For each model, the dict that `train --json` prints."""
        return self["summary"]

    @property
    def rejects(self) -> beam.PCollection:
        """The bad rows, each as {"row", "reason"}."""
        if "rejects" not in self:
            raise AttributeError("Train has .rejects only after .with_exception_handling().")
        return self["rejects"]


class TrainedAndBad(GoodAndBad):
    """The outputs of Train with exception handling: a (Trained, bad rows) pair that also has Trained's attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in ("model", "summary", "rejects"):
            raise AttributeError(name)
        return self.good[name]


class _TrainingInput(NamedTuple):
    """What Train gives to RunPass."""

    rows: beam.PCollection
    schema: Schema | beam.PCollection | None = None  # It is None if `rows` stands for files, which have their own.
    unreadable_rows: beam.PCollection | None = None  # The dead letters of reading the files into batches.


def _as_reject(row: Any, error: Any) -> dict[str, Any]:
    return {"row": row, "reason": reason_of(error)}


def _count_good_rows(summary: Any) -> int:
    """Count the rows that were not rejected, from a summary or a (key, summary) pair."""
    if isinstance(summary, tuple):
        _, summary = summary
    return summary["rows"]["read"] - summary["rows"]["rejected"]

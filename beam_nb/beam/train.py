"""Pipeline 1: rows are summed by class in a CombinePerKey, and the model is a side output."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import apache_beam as beam

from beam_nb.beam.dead_letters import BAD, GoodAndBad, SetsBadRowsAside
from beam_nb.beam.detect_schema import DetectSchema
from beam_nb.beam.files import ReadFiles, source_of
from beam_nb.beam.read_rows import Files
from beam_nb.beam.run_pass import RunPass
from beam_nb.errors import InputError
from beam_nb.learn.settings import Settings
from beam_nb.model.model import Model
from beam_nb.options import Declaration, Options
from beam_nb.passes.count import CountPass
from beam_nb.read.detect.declared import declared_schema
from beam_nb.read.files.preview.survey import Survey, survey
from beam_nb.schema import Schema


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
    """Unpacks into Trained and the bad rows, and has the attributes of the former."""

    def __getattr__(self, name: str) -> Any:
        if name not in ("model", "summary", "rejects"):
            raise AttributeError(name)
        return self.good[name]


def _good_rows(summary: Any) -> int:
    rows = (summary[1] if isinstance(summary, tuple) else summary)["rows"]
    return rows["read"] - rows["rejected"]


class Train(SetsBadRowsAside):
    """Learns a model from dicts, Beam rows or Arrow batches: one for each window, and with `key` for each key.

    Args:
        target: The column of the labels. It defaults to the one given to ReadRows, or else to "label".
        columns: The columns to learn from, each with a family, "auto" for any number, "text", "date", "vector",
            "ignore", or (family, length) for lists of one length. Without it, the kinds are detected as the command
            line detects them. A stream must name its columns.
        key: A column whose every value gets a model of its own.
        settings: Those of an earlier model, for whatever the options leave open.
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

    def _schema(self, rows: beam.PCollection) -> Schema | beam.PCollection:
        options = replace(self._options, target=self._options.target or "label")
        if options.columns:
            return declared_schema(dict(options.columns), options)
        if not rows.is_bounded:
            raise InputError('A stream cannot be sampled. Name its columns: columns={"age": "gaussian"}.')
        return rows | DetectSchema(options, self._key)

    def _survey(self, files: Files) -> Survey:
        options = replace(files.options, **self._options.given())
        if options.columns:
            options = replace(options, target=options.target or "label")
            declared = declared_schema(dict(options.columns), options)
            return survey(files.patterns, replace(options, columns=()), "train", declared)
        return survey(files.patterns, replace(options, columns=((self._key, "ignore"),) if self._key else ()), "train")

    def expand(self, rows: beam.PCollection) -> Any:
        schema: Schema | beam.PCollection | None = None
        unread: list[beam.PCollection] = []
        if files := Files.behind(rows):
            found = self._survey(files)
            if self._key or files.handles_errors:
                (rows, *unread), schema = files.read_as(found, self._handles_errors), found.schema
            else:
                rows = rows.pipeline | ReadFiles(files.to_train_on(found))
        elif not source_of(rows):
            schema = self._schema(rows)
        counting = CountPass(self._settings, Model, whole=not self._key and rows.windowing.is_default())
        made = rows | RunPass(counting, None, schema, self._key, self._handles_errors)
        trained = Trained(model=made["model"], summary=made["report"])
        if not self._handles_errors:
            return trained
        bad = (made[BAD], *unread) | "Bad" >> beam.Flatten() if unread else made[BAD]
        trained["rejects"] = bad | "Rejects" >> beam.MapTuple(lambda row, error: {"row": row, "reason": error[2][0]})
        return self._outputs(TrainedAndBad(trained, bad), trained.summary, _good_rows)

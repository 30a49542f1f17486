"""The Drift transform, which compares rows with those that a model was trained on."""

from collections.abc import Iterable

import apache_beam as beam

from beam_nb.beam.files import source_of
from beam_nb.beam.model_io import as_models
from beam_nb.beam.read_rows import FilesOfRows
from beam_nb.beam.run_pass import RunPass
from beam_nb.judge.drift.columns import AlarmRule
from beam_nb.model.types import FilePath
from beam_nb.passes.drift import DriftPass, is_large_input


class Drift(beam.PTransform):
    """Gives one dict for each window that has a row, with the keys of `drift --json`. The rows need no labels.

    Args:
        model: A PCollection or a path, as in Classify.
        key: A column whose every value is compared with its own model, and gives a (key, dict) pair.
        tolerance: Also raise the alarm for a column whose shift changes the log odds by at least this much.
        ignore: Columns that raise no alarm.

    Example::

        rows | beam_nb.Drift("churn.nb") | beam.Filter(lambda report: report["drifted"]) | beam.Map(print)
    """

    def __init__(
        self,
        model: beam.PCollection | FilePath,
        *,
        key: str | None = None,
        tolerance: float | None = None,
        ignore: str | Iterable[str] = (),
    ) -> None:
        super().__init__()
        self._model = model
        self._key = key
        self._rule = AlarmRule.of(tolerance, ignore)

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        models = as_models(self._model, rows.pipeline)
        files = FilesOfRows.behind(rows)
        if files:  # The rows come straight from ReadRows, so the files are read with the model's schema.
            rows = files.read_for(models, None, handles_errors=False).good
        source = source_of(rows)
        is_large = source is not None and is_large_input(source.survey.size)
        drift_pass = DriftPass(self._rule, is_large, detail=bool(source and source.detail))
        return (rows | RunPass(drift_pass, models, key=self._key))["report"]

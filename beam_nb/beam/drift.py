"""How far rows have moved from those that a model was trained on."""

import apache_beam as beam

from beam_nb.beam.files import source_of
from beam_nb.beam.model_io import Path, as_models
from beam_nb.beam.read_rows import Files
from beam_nb.beam.run_pass import RunPass
from beam_nb.passes.drift import DriftPass

_LARGE_BYTES, _STRIDE = 128 << 20, 7


class Drift(beam.PTransform):
    """Gives one dict for each window that has a row, with the keys of `drift --json`. The rows need no labels.

    Args:
        model: A PCollection or a path, as in Classify.
        key: A column whose every value is compared with its own model, and gives a (key, dict) pair.

    Example::

        rows | beam_nb.Drift("churn.nb") | beam.Filter(lambda found: found["drifted"]) | beam.Map(print)
    """

    def __init__(self, model: beam.PCollection | Path, *, key: str | None = None) -> None:
        super().__init__()
        self._model = model
        self._key = key

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        models = as_models(self._model, rows.pipeline)
        if files := Files.behind(rows):
            rows = files.read_for(models, None, handles_errors=False).good
        source = source_of(rows)
        is_large = source and (source.survey.size or _LARGE_BYTES) >= _LARGE_BYTES
        the_pass = DriftPass(_STRIDE if is_large else 1, bool(source and source.detail))
        return (rows | RunPass(the_pass, models, key=self._key))["report"]

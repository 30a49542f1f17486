"""From batches to the columns that `predict` writes."""

from collections.abc import Iterator

import numpy as np

from beam_nb.features.batch import Batch
from beam_nb.model.model import Model
from beam_nb.write.output import Output
from beam_nb.write.predictions import Columns, Predictions


class Answerer:
    """For one thread."""

    def __init__(self, model: Model, output: Output) -> None:
        self._model, self._session, self.predictions = model, model.session(), Predictions(output, model.labels)

    def answers(self, batch: Batch, wanted: np.ndarray) -> Iterator[Columns]:
        output = self.predictions.output
        for likeliest in self._session.scores(batch, wanted):
            scores, explanations = output.threshold.applied(likeliest) if output.threshold else likeliest, []
            if output.explain:
                known, best = (
                    self._session.terms.of(batch.vocabulary),
                    np.where(scores.best < 0, likeliest.best, scores.best),
                )
                explanations = self._model.explainer.explain_many(
                    batch, known, scores.rows, best, scores.ranks, output.explain
                )
            yield self.predictions.columns(batch, scores, explanations)

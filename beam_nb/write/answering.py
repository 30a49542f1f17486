"""From batches to the columns that `predict` writes."""

from collections.abc import Iterator

import numpy as np

from beam_nb.features.batch import Batch
from beam_nb.model.explaining import Explainer
from beam_nb.model.model import Model
from beam_nb.model.scorer import preference_of
from beam_nb.write.output import Output
from beam_nb.write.predictions import Columns, Predictions


class Answerer:
    """For one thread."""

    def __init__(self, model: Model, output: Output) -> None:
        self._model = model.with_decision(output.decision)
        self._session = self._model.session()
        preference = None if output.several_labels else preference_of(model.log_prior)
        self.predictions = Predictions(output, model.labels, preference)
        self._explainer = Explainer(self._model, supporting=output.focus is not None)

    def answers(self, batch: Batch, wanted: np.ndarray) -> Iterator[Columns]:
        most = self.predictions.output.explain
        for scores in self._session.scores(batch, wanted):
            explanations = None
            if most:
                known = self._session.terms.of(batch.vocabulary)
                explanations = self._explainer.explain(batch, known, scores, most)
            yield self.predictions.columns(batch, scores, explanations)

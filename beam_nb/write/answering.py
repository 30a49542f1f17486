"""From batches to the columns that `predict` writes."""

from collections.abc import Iterator

import numpy as np

from beam_nb.features.batch import Batch
from beam_nb.model.explaining import Explainer
from beam_nb.model.explanations import RowExplanations
from beam_nb.model.model import Model
from beam_nb.model.scorer import Scores, preference_of
from beam_nb.write.output import Output
from beam_nb.write.predictions import Columns, Predictions


class Answerer:
    """For one thread. With `shares_session`, it scores the batches of the model's own encoder for that thread."""

    def __init__(self, model: Model, output: Output, shares_session: bool = False) -> None:
        self._model = model.with_decision(output.decision)
        self.session = self._model.thread_scorer()[1] if shares_session else self._model.session()
        preference = None if output.several_labels else preference_of(model.log_prior)
        self.predictions = Predictions(output, model.labels, preference)
        self._explainer = Explainer(self._model, supporting=output.focus is not None)

    def explanations(self, batch: Batch, scores: Scores) -> RowExplanations | None:
        if not (most := self.predictions.output.explain):
            return None
        return self._explainer.explain(batch, self.session.terms.of(batch.vocabulary), scores, most)

    def answers(self, batch: Batch, wanted: np.ndarray) -> Iterator[Columns]:
        for scores in self.session.scores(batch, wanted):
            yield self.predictions.columns(batch, scores, self.explanations(batch, scores))

"""Scores and explains batches, and gives the columns that `predict` writes."""

from collections.abc import Iterator

import numpy as np

from beam_nb.export.predictions.output import Output
from beam_nb.export.predictions.predictions import Columns, Predictions
from beam_nb.read.features.batch import Batch
from beam_nb.score.explaining import Explainer
from beam_nb.score.explanations import RowExplanations
from beam_nb.score.links import Scores
from beam_nb.score.model import AdditiveModel
from beam_nb.score.scoring import Session


class Answerer:
    """Turns batches into columns of predictions. Only one thread may use it.

    A `session` that is passed in must belong to a model with the output's costs and thresholds.
    """

    def __init__(self, model: AdditiveModel, output: Output, session: Session | None = None) -> None:
        model = model.deciding(output.decision)
        self.session = session or model.session()
        self.predictions = Predictions(output, model.labels, model.link.preference)
        self._explainer = Explainer(model, supporting=output.focus is not None)

    def explanations(self, batch: Batch, scores: Scores) -> RowExplanations | None:
        """Explain the scored rows, or return None if the output asks for no explanations."""
        max_features = self.predictions.output.explain
        if not max_features:
            return None
        return self._explainer.explain(self.session.rows(batch, scores.rows), scores, max_features)

    def answers(self, batch: Batch, row_mask: np.ndarray) -> Iterator[Columns]:
        """Yield the columns of the rows in the mask, some rows at a time."""
        for scores in self.session.scores(batch, row_mask):
            yield self.predictions.columns(batch, scores, self.explanations(batch, scores))

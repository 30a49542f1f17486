"""From batches to the columns that `predict` writes."""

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
    """For one thread. A `session` that is given must be of a model that decides as the output does."""

    def __init__(self, model: AdditiveModel, output: Output, session: Session | None = None) -> None:
        model = model.deciding(output.decision)
        self.session = session or model.session()
        self.predictions = Predictions(output, model.labels, model.link.preference)
        self._explainer = Explainer(model, supporting=output.focus is not None)

    def explanations(self, batch: Batch, scores: Scores) -> RowExplanations | None:
        if not (most := self.predictions.output.explain):
            return None
        return self._explainer.explain(self.session.rows(batch, scores.rows), scores, most)

    def answers(self, batch: Batch, wanted: np.ndarray) -> Iterator[Columns]:
        for scores in self.session.scores(batch, wanted):
            yield self.predictions.columns(batch, scores, self.explanations(batch, scores))

"""The form that every learner compiles to, and that scoring, explaining, the report and the exports read.

score(row, class) = intercept[class] + the sum of the terms
probabilities = link(scores)
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beam_nb.schema import Schema
from beam_nb.score.decision import Decision
from beam_nb.score.index import TokenIndex
from beam_nb.score.links import Link
from beam_nb.score.scoring import Scorer, Session
from beam_nb.score.term import Term, Training


@dataclass(eq=False, kw_only=True)
class AdditiveModel:
    """It never changes once made."""

    schema: Schema
    labels: list[str]  # sorted
    intercept: np.ndarray
    terms: Sequence[Term]
    link: Link
    decision: Decision
    index: TokenIndex  # of every category, text and sparse vector
    training: Training
    is_fitted: bool = False
    alpha: float = 1.0
    # With alpha = 0, a score is its finite part plus some multiple of log(alpha). These terms give that, negated.
    vanishing: Sequence[Term] = ()

    @property
    def class_counts(self) -> dict[str, int]:
        return dict(zip(self.labels, self.training.class_rows.astype(np.int64).tolist(), strict=True))

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.intercept, self.terms, self.index)

    @cached_property
    def vanishing_scorer(self) -> Scorer | None:
        return Scorer(0 * self.intercept, self.vanishing, self.index) if self.vanishing else None

    def session(self) -> Session:
        return Session(
            self.scorer, self.vanishing_scorer, self.index.built(), self.link.decider(self.decision, self.labels)
        )

    def deciding(self, decision: Decision) -> "AdditiveModel":
        """Return a model that shares this one's tables, and decides in another way."""
        other = copy.copy(self)
        other.decision = decision.among(self.labels, self.schema.several_labels)
        return other

    @property
    def id_range(self) -> range:
        return self.index.id_range

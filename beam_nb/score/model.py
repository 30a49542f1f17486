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
    """A compiled model. It never changes once it is built, so threads may share it."""

    schema: Schema
    labels: list[str]  # sorted
    intercept: np.ndarray  # (n_classes,)
    terms: Sequence[Term]
    link: Link
    decision: Decision
    index: TokenIndex  # the tokens of every category, text and sparse vector
    training: Training
    is_fitted: bool = False
    alpha: float = 1.0
    # As alpha goes to 0, a score becomes a finite part plus k * log(alpha). `terms` give the first, and these give -k.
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
        """Return a new Session, through which one thread can score batches."""
        return Session(
            self.scorer, self.vanishing_scorer, self.index.built(), self.link.decider(self.decision, self.labels)
        )

    def deciding(self, decision: Decision) -> "AdditiveModel":
        """Return a model that shares this one's tables, and has another decision rule."""
        other = copy.copy(self)
        other.decision = decision.among(self.labels, self.schema.several_labels)
        return other

    @property
    def id_range(self) -> range:
        """The LIBSVM ids that the columns of a matrix stand for."""
        return self.index.id_range

"""The term of embeddings: a linear function of many numbers, none of which means anything by itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from beam_nb.schema import Schema
from beam_nb.score.evidence import Evidence
from beam_nb.score.links import Link
from beam_nb.score.numeric import Numeric, NumericScorer
from beam_nb.score.tables import ClassTable
from beam_nb.score.term import BatchRows, Contributions, Effect, Training, difference


class LinearScorer(NumericScorer):
    """Scores as for any Numeric term, but explains each term as a whole."""

    def contributions(self, rows: BatchRows, best: np.ndarray, against: np.ndarray) -> Iterator[Contributions]:
        for term in self._terms:
            values = rows.batch.numbers.table(rows.positions).take(term.slots, axis=1)
            contributions = np.nansum(difference(partial(term.formula.of, values), best, against), axis=1)
            yield Contributions(np.arange(len(values)), contributions, partial(_describe, term), term.features.copy)

    def feature_contributions(self, rows: BatchRows, best: np.ndarray, against: np.ndarray) -> Iterator[Contributions]:
        return super().contributions(rows, best, against)


def _describe(term: Numeric, entries: np.ndarray, schema: Schema) -> tuple[Any, Any]:
    return [term.joint_name(schema)] * len(entries), [f"{len(term.slots):,} values"] * len(entries)


@dataclass(frozen=True, eq=False, kw_only=True)
class Linear(Numeric):
    """Its figures were measured on held-out rows in training, since the counts cannot give them."""

    scorer = LinearScorer

    size: float  # the standard deviation of its contribution to the log odds
    bits: float  # its mutual information with the class

    def evidence(self, schema: Schema, rows_per_weight: float) -> Iterator[Evidence]:
        rows = rows_per_weight * self.moments.weight[:, :1]
        counts, scores = ClassTable.of(rows), ClassTable.of(0 * rows)
        yield Evidence.of(self.joint_name(schema), self.form, [""], counts, scores=scores, measured_bits=self.bits)

    def effect(self, evidence: Evidence, link: Link, training: Training) -> Effect:
        return Effect(np.zeros(len(evidence.counts.values)), self.size)

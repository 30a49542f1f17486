"""A whole kind of term in one module: it adds one score if a column is above another, and else a second score."""

from dataclasses import dataclass

import numpy as np

from beam_nb.export.sklearn import Branch
from beam_nb.export.sklearn.standalone import NumberBlock
from beam_nb.export.sql.nodes import sql_case, sql_number
from beam_nb.score.evidence import Evidence
from beam_nb.score.tables import ClassTable
from beam_nb.score.term import Contributions, Term, TermScorer, difference

SIDES = ["not above", "above"]


class IsAboveBlock(NumberBlock):
    """The term's column in a scikit-learn export, whose pickle carries the source of this class."""

    def encode(self, table):
        numbers = super().encode(table)
        return np.greater(numbers[:, :1], numbers[:, 1:]).astype(float)


class ComparisonScorer(TermScorer):
    def __init__(self, terms, index):
        [self._term] = terms

    def add(self, rows, out):
        out += self._term.scores.T[self._term.sides(rows)]

    def contributions(self, rows, best, against):
        sides = self._term.sides(rows)
        contributions = difference(lambda classes: self._term.scores[classes, sides], best, against)

        def describe(entries, schema):
            return [self._term.name(schema)] * len(entries), [SIDES[side] for side in sides[entries]]

        yield Contributions(np.arange(len(sides)), contributions, describe, self._term.features.copy)


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison(Term):
    scorer = ComparisonScorer

    scores: np.ndarray  # class by side
    support: np.ndarray

    def name(self, schema):
        return " against ".join(schema.features[feature].name for feature in self.features)

    def sides(self, rows):
        first, second = rows.batch.numbers.table(rows.positions)[:, self.features].T
        return (first > second).astype(int)

    def evidence(self, schema, rows_per_weight):
        yield Evidence.of(
            self.name(schema), self.form, SIDES, ClassTable.of(self.support), scores=ClassTable.of(self.scores)
        )

    def in_sql(self, inputs):
        first, second = (inputs.numbers[feature] for feature in self.features)
        yield [sql_case([(first > second, sql_number(above))], sql_number(other)) for other, above in self.scores]

    def in_sklearn(self, readers):
        block = IsAboveBlock([readers.number(feature) for feature in self.features])
        return Branch([block], weights=np.diff(self.scores), constant=self.scores[:, 0])

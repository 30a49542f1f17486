"""A whole kind of term in one module: it adds one score if a column is above another, and else a second score."""

from dataclasses import dataclass
from functools import partial
from operator import methodcaller

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from beam_nb.export import sklearn_cells
from beam_nb.export.sql_query import sql_case, sql_number
from beam_nb.export.to_sklearn import Branch
from beam_nb.score.evidence import Evidence
from beam_nb.score.tables import ClassTable
from beam_nb.score.term import Contributions, Term, TermScorer, difference

SIDES = ["not above", "above"]


class ComparisonScorer(TermScorer):
    def __init__(self, terms, index):
        [self._term] = terms

    def add(self, rows, out):
        out += self._term.scores.T[self._term.sides(rows)]

    def contributions(self, rows, best, against):
        sides = self._term.sides(rows)
        weights = difference(lambda classes: self._term.scores[classes, sides], best, against)

        def describe(entries, schema):
            return [self._term.name(schema)] * len(entries), [SIDES[side] for side in sides[entries]]

        yield Contributions(np.arange(len(sides)), weights, describe)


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

    def in_sklearn(self, model):
        is_above = map(FunctionTransformer, [methodcaller("dot", [[1], [-1]]), partial(np.less, 0)])
        return Branch(
            sklearn_cells.numbers(model, 2, make_pipeline(*is_above)), np.diff(self.scores), self.scores[:, 0]
        )

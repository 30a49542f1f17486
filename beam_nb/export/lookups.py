"""The curves, categories and pairs of a fitted model, as tables that are read by the cell of one column or of two."""

from typing import NamedTuple

import numpy as np

from beam_nb.export.weights import linear, parts_of
from beam_nb.families.terms import TermFactor
from beam_nb.fitted.pairs import Axis
from beam_nb.fitted.table_scores import Curve, Grid
from beam_nb.model.model import Model


class Lookups(NamedTuple):
    """A number's cells are its bins and then its gaps. A category's are its terms and then the values never seen."""

    curves: list[Curve]
    categories: list[TermFactor]
    grids: list[Grid]
    tables: list[np.ndarray]  # class by cell, for each of the above in turn. A grid's cells go row by row.

    @classmethod
    def of(cls, model: Model, target: str) -> "Lookups":
        parts = parts_of(model)
        curves = [part for part in parts if isinstance(part, Curve)]
        categories = [part for part in parts if isinstance(part, TermFactor) and part.one_hot]
        grids = [part for part in parts if isinstance(part, Grid)]
        temperature = model.settings.temperature
        tables = [curve.scores / temperature for curve in curves]
        tables += [np.pad(linear(model, factor, target).weights, ((0, 0), (0, 1))) for factor in categories]
        tables += [grid.scores.reshape(len(grid.scores), -1) / temperature for grid in grids]
        return cls(curves, categories, grids, tables)

    @property
    def features(self) -> list[int]:
        """The features of the curves and then of the categories."""
        return [part.features[0] for part in (*self.curves, *self.categories)]

    @property
    def axes(self) -> dict[int, Axis]:
        """By feature, the axis that a column has in all its pairs."""
        return {axis.feature: axis for grid in self.grids for axis in grid.axes}

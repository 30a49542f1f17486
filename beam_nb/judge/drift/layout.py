"""Numbers the cells of all the features in one sequence, so that one array can count them all."""

from collections.abc import Sequence

import numpy as np

from beam_nb.judge.drift.distributions import (
    ABOVE_RANGE_CELL,
    BELOW_RANGE_CELL,
    MISSING_CELL,
    UNSEEN_CELL,
    Distribution,
    GaussianDistribution,
    NumberDistribution,
    TokenDistribution,
)
from beam_nb.read.features.batch import offsets_of
from beam_nb.score.axes import CellFinder
from beam_nb.score.model import AdditiveModel


class CellLayout:
    """Where each feature's counted cells lie, and the tables that take a value to its cell.

    `distributions` has one for each feature, in order. The counted cells of a number are its fine ones.
    """

    def __init__(self, model: AdditiveModel, distributions: Sequence[Distribution]) -> None:
        columns = [feature.column for feature in model.schema.features]
        self.offsets = offsets_of(np.array([len(each.counted_shares) for each in distributions], int))
        self.n_cells = int(self.offsets[-1])
        self.feature_of_cell = np.repeat(np.arange(len(distributions)), np.diff(self.offsets))
        # By feature:
        self.missing_cell = (self.offsets[1:] + MISSING_CELL).astype(np.int32)
        self.unseen_cell = (self.offsets[1:] + UNSEEN_CELL).astype(np.int32)  # not for a number
        self.is_category = np.array([column.kind == "category" for column in columns], bool)

        numbers = [each for each in distributions if isinstance(each, NumberDistribution)]
        self.number_finder = CellFinder([number.fine.bins for number in numbers], [], model.index)
        self.first_cell_of_number = self.offsets[[number.feature for number in numbers], None].astype(np.int32)
        gaussians = [number for number in numbers if isinstance(number, GaussianDistribution)]
        self.gaussian_features = [gaussian.feature for gaussian in gaussians]
        self.gaussian_slots = [gaussian.bins.slot for gaussian in gaussians]
        self.gaussian_means = np.array([gaussian.mean for gaussian in gaussians])

        # By cell:
        self.is_out_of_range = np.zeros(self.n_cells, bool)
        for number in numbers:
            coarse_cells = number.fine.coarse_cells
            is_outside = (coarse_cells == BELOW_RANGE_CELL) | (coarse_cells == number.n_cells + ABOVE_RANGE_CELL)
            self.is_out_of_range[self.cells_of(number.feature)] = is_outside
        self.has_unseen_names = np.zeros(self.n_cells, bool)  # It counts unseen categories or words, not ids.
        # The spare entry lets the id -1, of an unknown token, index this even if the model has no tokens.
        self.cell_of_model_token = np.zeros(sum(map(len, model.index.tokens.values())) + 1, np.int32)
        for each in distributions:
            if isinstance(each, TokenDistribution):
                first_token = model.index.firsts[each.feature]
                tokens = slice(first_token, first_token + len(each.cell_of_token))
                self.cell_of_model_token[tokens] = self.offsets[each.feature] + each.cell_of_token
                self.has_unseen_names[self.unseen_cell[each.feature]] = not columns[each.feature].counts_ids

    def cells_of(self, feature: int) -> slice:
        return slice(self.offsets[feature], self.offsets[feature + 1])

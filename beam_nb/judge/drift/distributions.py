"""A feature's distribution in training, as the shares of a few cells.

numeric feature:  below the range | bin 0 ... bin n | above the range | missing
any other:        common token 0 ... token n | rare tokens | unseen tokens | missing

A number's bins are few, which suits the test of whether it has moved. Its rows are counted in finer cells, which can
also show a value that is stuck, or that lies between the values of training.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from beam_nb.score.axes import Bins

MISSING_CELL = -1
BELOW_RANGE_CELL = 0
ABOVE_RANGE_CELL = -2
UNSEEN_CELL = -2
RARE_CELL = -3

# A cell of new rows is allowed this many times its share of the training rows, and the gaps and the unseen values this
# many times their odds. benchmarks/drift.py replays the real series on which these and the other constants were chosen.
MAX_SHARE_RATIO = 30
_MAX_ODDS_RATIO = 5

_N_QUANTILES = 32
# Equally likely points that stand in for the standard normal distribution.
NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((step + 0.5) / _N_QUANTILES) for step in range(_N_QUANTILES)])


def allowed_odd_share(training_share: float) -> float:
    """Return the share of gaps, or of unseen values, that is not yet novel: that of 5 times the odds in training."""
    return _MAX_ODDS_RATIO * training_share / (1 + (_MAX_ODDS_RATIO - 1) * training_share)


@dataclass(frozen=True, eq=False)
class Distribution:
    """What the distributions of all kinds of feature have in common."""

    feature: int
    shares: np.ndarray  # (n_cells,): of the training rows
    cell_names: list[str]
    allowed: np.ndarray  # by counted cell: the share of new rows that is not yet novel

    @property
    def n_cells(self) -> int:
        return len(self.shares)

    @property
    def counted_shares(self) -> np.ndarray:
        """The training shares of the cells in which new rows are counted."""
        return self.shares


class FineCells(NamedTuple):
    """The cells in which a number is counted. Each lies within one of the distribution's own cells."""

    bins: Bins  # finds the fine cell of a value
    shares: np.ndarray  # (n_fine_cells,): of the training rows
    coarse_cells: np.ndarray  # (n_fine_cells,)


@dataclass(frozen=True, eq=False)
class NumberDistribution(Distribution):
    """A numeric feature's histogram."""

    bins: Bins  # finds the cell of a value
    cell_values: np.ndarray  # (n_cells - 1,): a typical value for each cell but the missing one
    fine: FineCells

    @property
    def counted_shares(self) -> np.ndarray:
        return self.fine.shares


@dataclass(frozen=True, eq=False)
class GaussianDistribution(NumberDistribution):
    """A numeric feature of which the model keeps no histogram, only these moments. Its range is a single bin."""

    mean: float
    std: float

    def quantiles(self) -> np.ndarray:
        return self.mean + self.std * NORMAL_QUANTILES


@dataclass(frozen=True, eq=False)
class TokenDistribution(Distribution):
    """A categorical feature's frequencies, and the base of BagDistribution.

    The share of the unseen cell is the Good-Turing estimate: the share of the tokens that training had only once.
    """

    cell_of_token: np.ndarray  # (n_tokens,)
    token_counts: np.ndarray  # (n_tokens,): in training


@dataclass(frozen=True, eq=False)
class BagDistribution(TokenDistribution):
    """A text or sparse vector, of which a row has many tokens.

    Its shares are of all the tokens instead of the rows, so the share of the missing cell is 0.
    """

    mean_length: float  # tokens in a row

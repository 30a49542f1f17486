"""Compares how a feature's values are spread now with how they were in training.

shift    the greatest change in the share of the rows in any set of cells that is looked at
surprise how far that is beyond chance: the log likelihood ratio, whose chance of passing s is below 2 exp(-s)
effect   how far the move takes the log odds on average: the earth mover's distance of what the feature adds, and
         the shift times the size of what it adds in pairs and trees. What chance explains is taken off both.
"""

from typing import NamedTuple

import numpy as np

from beam_nb.lifecycle.spreads import QUANTILES, NumberSpread, Spreads, TokenSpread

_MATTERS = 0.05  # in log odds
_MOST_TOKENS = 3  # of a row that count as independent of each other


class Move(NamedTuple):
    shift: float
    surprise: float
    effect: float


def _surprise(then: np.ndarray, n_then: float, now: np.ndarray, n_now: float) -> float:
    """Return the greatest log likelihood ratio against two samples having the same share in a set."""
    both = np.clip((then * n_then + now * n_now) / (n_then + n_now), 1e-15, 1 - 1e-15)

    def divergence(share: np.ndarray) -> np.ndarray:
        share = np.clip(share, 1e-15, 1 - 1e-15)
        return share * np.log(share / both) + (1 - share) * np.log((1 - share) / (1 - both))

    return float((n_then * divergence(then) + n_now * divergence(now)).max(initial=0))


class Comparison:
    """Compares `n_rows` independent rows with a model's training rows."""

    def __init__(self, spreads: Spreads, n_rows: float, group_size: float = 1) -> None:
        self._spreads, self._n_then, self._n_now = spreads, spreads.independent_rows(group_size), n_rows

    def matters(self, feature: int, move: Move) -> bool:
        return move.effect >= _MATTERS and not self._spreads.is_ignored(feature)

    def _beyond_chance(self, then: np.ndarray, now: np.ndarray, errors: float = 1) -> np.ndarray:
        """Return the changes in some shares, less so many standard errors."""
        variances = np.maximum(then * (1 - then), 0) * (1 / self._n_then + 1 / self._n_now)
        return np.maximum(np.abs(now - then) - errors * np.sqrt(variances), 0)

    def _distance(self, log_odds: np.ndarray, then: np.ndarray, now: np.ndarray) -> float:
        order = np.argsort(log_odds, axis=1)
        moved = self._beyond_chance(np.cumsum(then[order], axis=1), np.cumsum(now[order], axis=1))[:, :-1]
        return float(self._spreads.class_shares[1] @ (moved * np.diff(np.sort(log_odds, axis=1), axis=1)).sum(axis=1))

    def _with_others(self, feature: int, distance: float, shift: float) -> float:
        return float(np.hypot(distance, shift * self._spreads.other_size(feature))) if shift else distance

    def of_cells(self, spread: NumberSpread | TokenSpread, now: np.ndarray) -> Move:
        """`now` has the shares of a number's or a category's cells. The sets are single cells, and runs of them."""
        log_odds, then = self._spreads.log_odds(spread), spread.shares
        order = np.arange(len(then)) if isinstance(spread, NumberSpread) else np.argsort(log_odds[0])
        then_sets, now_sets = (np.r_[shares, np.cumsum(shares[order])] for shares in (then, now))
        sure_shift = float(self._beyond_chance(then_sets, now_sets, 2).max())
        return Move(
            float(np.abs(now_sets - then_sets).max()),
            _surprise(then_sets, self._n_then, now_sets, self._n_now),
            self._with_others(spread.feature, self._distance(log_odds, then, now), sure_shift),
        )

    def of_normal(self, spread: NumberSpread, now: np.ndarray, mean: float, deviation: float) -> Move:
        """Compare a number of which the model keeps only the mean and deviation, as if it were normal.

        Long tails make a deviation swing, so one is taken to have changed only beyond a factor of 3.
        """
        assert spread.normal is not None
        (old_mean, old_deviation), then, n_present = spread.normal, spread.shares, self._n_now * (1 - now[-1])
        widest = max(deviation, old_deviation, 1e-9 * abs(old_mean), 1e-300)
        gap = (mean - old_mean) / widest if n_present else 0.0
        surprise = gap**2 / 2 / (1 / self._n_then + 1 / max(n_present, 1e-9))
        if n_present and widest > 3 * max(min(deviation, old_deviation), 1e-9 * widest) and deviation > old_deviation:
            surprise = max(surprise, _surprise(np.array([0.03]), self._n_then, now[[0]] + now[[-2]], self._n_now))
        else:
            deviation = old_deviation
        gap = np.sign(gap) * max(abs(gap) - (1 / self._n_then + 1 / max(n_present, 1e-9)) ** 0.5, 0)
        values = np.r_[old_mean + old_deviation * QUANTILES, old_mean + gap * widest + deviation * QUANTILES]
        even, none = np.full(len(QUANTILES), 1 / len(QUANTILES)), np.zeros(len(QUANTILES))
        masses = np.r_[even * (1 - then[-1]), none, then[-1]], np.r_[none, even * (1 - now[-1]), now[-1]]
        order = np.append(np.argsort(values), -1)
        return Move(
            max(float(np.abs(np.cumsum((masses[1] - masses[0])[order])).max()) - even[0], abs(now[-1] - then[-1])),
            max(surprise, _surprise(then[-1:], self._n_then, now[-1:], self._n_now)),
            self._distance(self._spreads.number_log_odds(spread.feature, values), *masses),
        )

    def of_tokens(self, spread: TokenSpread, now: np.ndarray, length: float, length_variance: float) -> Move:
        """`now` has the shares of a text's or vector's tokens. Rows that are under half as long have moved too."""
        assert spread.length is not None
        then_sets, now_sets = (
            np.r_[shares, shares[:-3].sum()] for shares in (spread.shares, now if length else spread.shares)
        )
        n_then, n_now = (
            n * min(own, _MOST_TOKENS) + 1e-9 for n, own in ((self._n_then, spread.length), (self._n_now, length))
        )
        shift, surprise = float(np.abs(now_sets - then_sets).max()), _surprise(then_sets, n_then, now_sets, n_now)
        sure_shift = float(self._beyond_chance(then_sets, now_sets).max())
        if length < spread.length / 2:
            error = (length_variance + spread.length**2 / 2) / self._n_now + spread.length**2 / self._n_then
            shift = sure_shift = max(shift, 1 - length / spread.length)
            surprise = max(surprise, (spread.length - length) ** 2 / error / 2)
        return Move(shift, surprise, self._with_others(spread.feature, 0, sure_shift))

    def of_cell(self, spread: NumberSpread | TokenSpread, cell: int, share: float) -> Move:
        """Suppose that one cell has this share now, and the others are as they were among themselves."""
        if isinstance(spread, TokenSpread) and spread.length is not None:
            return self.of_tokens(spread, spread.shares, spread.length * (1 - share), 0)
        now = spread.shares * (1 - share) / max(1 - spread.shares[cell], 1e-12)
        now[cell] = share
        if isinstance(spread, NumberSpread) and spread.normal:
            mean = spread.normal[0] if cell == -1 else share * spread.values[cell] + (1 - share) * spread.normal[0]
            return self.of_normal(spread, now, mean, spread.normal[1])
        return self.of_cells(spread, now)


def least_surprise(n_features: int) -> float:
    """Return the surprise that chance gives any of so many features in well under 1 case in 100."""
    return float(np.log(1000 * n_features))

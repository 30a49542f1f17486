"""How the rows of one input are divided between training and testing.

Under --group or --time each row has a key, and `cuts` are the keys at which the parts meet. Other rows are assigned
at random.
"""

from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Holdout:
    """One test set, which holds `share` of the rows."""

    share: float
    seed: int
    testing: bool = False  # This pass uses the test set rather than the training set.
    cuts: tuple[float, ...] = ()  # Rows from this key on are held out.

    @property
    def shares(self) -> list[float]:
        """The quantile of the keys at which the cut is to lie."""
        return [1 - self.share]


@dataclass(frozen=True)
class Folds:
    """The `count` folds of a cross-validation."""

    count: int
    seed: int
    in_order: bool = False  # The folds are periods. Each is predicted from the earlier ones, so the first is not.
    cuts: tuple[float, ...] = ()  # the key at which each fold but the first starts

    @cached_property
    def names(self) -> list[str]:
        return [str(fold) for fold in range(self.count)]

    @property
    def shares(self) -> list[float]:
        """The quantiles of the keys at which the cuts are to lie."""
        return [fold / self.count for fold in range(1, self.count)]

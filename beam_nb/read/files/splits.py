"""How the rows of one input are shared between training and testing."""

from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Holdout:
    share: float
    seed: int
    testing: bool = False  # which side this pass uses
    cuts: tuple[float, ...] = ()  # under --group or --time: the key from which rows are held out

    @property
    def shares(self) -> list[float]:
        """The share of the rows that is to lie below the cut."""
        return [1 - self.share]


@dataclass(frozen=True)
class Folds:
    count: int
    seed: int
    in_order: bool = False  # they are periods, each tested on those before it, so the first is only trained on
    cuts: tuple[float, ...] = ()  # under --group or --time: the key at which each fold but the first starts

    @cached_property
    def names(self) -> list[str]:
        return [str(fold) for fold in range(self.count)]

    @property
    def shares(self) -> list[float]:
        """The share of the rows that is to lie below each cut."""
        return [fold / self.count for fold in range(1, self.count)]

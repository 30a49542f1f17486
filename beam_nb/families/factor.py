"""A model is a product of factors. This is what the scorer, explanations, the report and the exports ask of one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from beam_nb.families.evidence import Evidence
from beam_nb.families.weights import Smoothing, Values
from beam_nb.features.batch import Batch
from beam_nb.schema import Schema

MISSING = "(missing)"  # the value of a gap, in an explanation


class Traits:
    """What a family takes, which is all that reading and counting need to know of it."""

    name: str
    kinds: tuple[str, ...] = ("number",)  # of the columns that it takes
    non_negative = False  # a value below 0 is a fault of its row
    presence_only = False  # only whether a value is above 0 matters
    histograms = False  # training must keep a histogram of each column
    one_vector = False  # its columns are the counts of one vector, not independent of each other
    needs_spread = False  # a column that never varies is left out
    has_prior = True
    smoothed = True  # alpha has an effect


class Contributions(NamedTuple):
    """Entry i adds weights[i] to the log odds of the row at place rows[i] among those being explained."""

    rows: np.ndarray
    weights: np.ndarray
    # Gives the column names and the values of some entries, as Arrow arrays or lists. Few are shown, so only those
    # are put into words.
    describe: Callable[[np.ndarray, Schema], tuple[Any, Any]]


class Linear(NamedTuple):
    """A factor adds weights @ x + constant, x being its counts, its values above 0, or its one-hot value."""

    weights: np.ndarray  # class by input
    constant: np.ndarray  # class by input, for inputs that are not missing; or one column for them all


class Table(ABC):
    """Scores all the factors of one shape together, under one smoothing. It is read-only once built.

    `known` gives the model's number for each term of the batch's vocabulary, or -1.
    """

    order: ClassVar[int] = 3  # tables are added in this order, so that rounding does not depend on the columns' order
    start: Values = 0.0  # what every row gets, by class

    @abstractmethod
    def __init__(self, factors: Sequence[Any], log: Smoothing) -> None: ...

    @abstractmethod
    def add(self, batch: Batch, known: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        """Add the scores of some rows of a batch to `out`, which is row by class."""

    @abstractmethod
    def contributions(
        self, batch: Batch, known: np.ndarray, rows: np.ndarray, best: np.ndarray, against: np.ndarray
    ) -> Iterator[Contributions]:
        """Split each row's score for its `best` class, less that for its `against` class, among its values."""


class Scored:
    """Any part of a model that adds to the scores."""

    table: ClassVar[type[Table]]
    features: list[int]  # places in Schema.features


class Factor(Scored, ABC):
    """One independent part of the plain model: a column, a vector of columns or any other group of them."""

    family: Traits

    @property
    def one_hot(self) -> bool:
        """Whether a row picks exactly one of the factor's inputs, as a category or a bin does."""
        return False

    @property
    def width(self) -> int:
        """The number of inputs that `linear` has."""
        return len(self.features)

    def linear(self, log: Smoothing) -> Linear | None:
        """Return the factor as a dense table for the exports, or None if it is not linear in any inputs."""
        return None

    @abstractmethod
    def parameters(self, schema: Schema, alpha: float) -> dict[str, Any]:
        """Describe the factor for `inspect --parameters`. Tables of class by input are arrays."""

    @abstractmethod
    def evidence(self, schema: Schema, scale: float, curves: np.ndarray) -> Iterator[Evidence]:
        """Tabulate values by class for the report, with `scale` rows for each unit of weight.

        Tabulating a curve is slow, so only the number slots marked in `curves` get one.
        """

    def theta(self, alpha: float) -> np.ndarray:
        """Return class by input, as Spark names it: log probabilities, or complement weights."""
        finite = self.linear(Smoothing(alpha))
        assert finite is not None
        weights = finite.weights
        if not alpha and (orders := self.linear(Smoothing(0, vanishing=True))):
            weights = np.where(orders.weights == 0, weights, np.copysign(np.inf, orders.weights))
        return -np.logaddexp(0, -weights) if self.family.presence_only else weights  # from log odds

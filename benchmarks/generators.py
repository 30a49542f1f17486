"""Random rows for each kind of file.

A generator fixes its classes' distributions when it is made, then draws any number of rows as a table.
"""

from itertools import pairwise
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Integers = NDArray[np.int64]


class Generator(Protocol):
    def draw(self, rows: int) -> pa.Table: ...


class Counts:
    """A label out of 10, then 100 Poisson counts with means between 1.5 and 2.5."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        self._means = 1.5 + random.random((100, 10))

    def draw(self, rows: int) -> pa.Table:
        classes = self._random.integers(10, size=rows)
        return _table(classes, *(self._random.poisson(by_class[classes]) for by_class in self._means))


class Measurements:
    """A label out of 10, then 50 normal values of unit variance, to five decimals."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        self._centres = 0.3 * random.standard_normal((50, 10))

    def draw(self, rows: int) -> pa.Table:
        classes = self._random.integers(10, size=rows)
        noise = self._random.standard_normal((len(self._centres), rows))
        return _table(classes, *np.round(self._centres[:, classes] + noise, 5))


class Documents:
    """A label out of 20, then about 80 words out of 500,000. As in real text, frequent words are short."""

    VOCABULARY = 500_000
    SHORTEST, LONGEST = 2, 10

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        typical_length = 0.55 * np.log2(np.arange(8, 8 + self.VOCABULARY))
        lengths = random.normal(typical_length).astype(np.int64).clip(self.SHORTEST, self.LONGEST)
        bounds = _bounds(lengths).tolist()
        alphabet = np.frombuffer(b"abcdefghijklmnopqrstuvwxyz", np.uint8)
        spelling = random.choice(alphabet, bounds[-1]).tobytes().decode()
        self._vocabulary = pa.array([spelling[begin:end] for begin, end in pairwise(bounds)])

    def draw(self, rows: int) -> pa.Table:
        classes = self._random.integers(20, size=rows)
        word_counts = self._random.poisson(80, size=rows)
        word_ids = _long_tailed_ids(self._random, classes.repeat(word_counts), self.VOCABULARY)
        return _table(classes, _space_separated(self._vocabulary.take(word_ids), word_counts))


class SparseVectors:
    """A label out of 20, then ascending `id:count` entries: about 70 draws, some 60 distinct, out of 2**20 ids."""

    WIDTH = 2**20

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random

    def draw(self, rows: int) -> pa.Table:
        classes = self._random.integers(20, size=rows)
        draws = self._random.poisson(70, size=rows)
        drawn = _long_tailed_ids(self._random, classes.repeat(draws), self.WIDTH)
        positions, repeats = np.unique(drawn + (np.arange(rows) * self.WIDTH).repeat(draws), return_counts=True)
        owners, ids = np.divmod(positions, self.WIDTH)
        entries = pc.binary_join_element_wise(_digits(ids + 1), _digits(repeats), ":")
        vectors = _space_separated(entries, np.bincount(owners, minlength=rows))
        return _table(pc.binary_join_element_wise(_digits(classes), vectors, " "))


class Customers:
    """`label` (a quarter churn), 8 log-normal amounts and 12 skewed categories, with one cell in 50 empty."""

    AMOUNTS = 8
    CARDINALITIES = (2, 3, 5, 7, 12, 16, 30, 50, 100, 250, 1_000, 20_000)

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        self._categories = [
            pc.binary_join_element_wise(letter, "value", _digits(np.arange(cardinality)), "-")
            for letter, cardinality in zip("abcdefghijkl", self.CARDINALITIES, strict=True)
        ]

    def draw(self, rows: int) -> pa.Table:
        churned = self._random.binomial(1, 0.25, size=rows).astype(bool)
        log_median, skew = np.where(churned, 3.2, 3.0), np.where(churned, 2.6, 2.0)
        amounts = np.exp(log_median + 0.7 * self._random.standard_normal((self.AMOUNTS, rows))).round(2)
        kinds = [
            options.take(np.floor(len(options) * np.power(self._random.random(rows), skew)).astype(np.int64))
            for options in self._categories
        ]
        return pa.table(
            {"label": pc.if_else(churned, "churn", "stay")}
            | {f"amount{number}": self._with_gaps(pa.array(cells)) for number, cells in enumerate(amounts)}
            | {f"kind{number}": self._with_gaps(cells) for number, cells in enumerate(kinds)}
        )

    def _with_gaps(self, cells: pa.Array) -> pa.Array:
        return pc.if_else(self._random.integers(50, size=len(cells)) == 0, None, cells)


def _long_tailed_ids(random: np.random.Generator, classes: Integers, limit: int) -> Integers:
    """One id below `limit` for each item of `classes`, with P(id) falling as 1 / id."""
    ids = np.exp(random.uniform(0, np.log(limit), len(classes))).astype(np.int64) - 1
    # Without this shift all classes would share one distribution, and there would be nothing to learn.
    telling = random.integers(10, size=len(classes)) == 0
    ids[telling] += 997 * classes[telling]
    return ids % limit


def _bounds(lengths: Integers) -> Integers:
    return np.insert(lengths.cumsum(), 0, 0)


def _space_separated(items: pa.Array, items_per_row: Integers) -> pa.Array:
    return pc.binary_join(pa.LargeListArray.from_arrays(_bounds(items_per_row), items), " ")


def _digits(numbers: Integers) -> pa.Array:
    return pc.cast(numbers, pa.string())


def _table(*columns: object) -> pa.Table:
    return pa.table({f"c{number}": cells for number, cells in enumerate(columns, 1)})

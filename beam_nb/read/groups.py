"""Decides which rows form a group, which is one piece of evidence. The fit, the splits and drift all ask here.

Rows repeat in two ways, and there are three tests:

    `Likeness`      the rows of one value of an id are a group if they agree with each other beyond chance
    `is_dominant`   a value or a row that holds much of the table is no group, and its rows are independent
    `are_copied`    equal rows are a group only if someone copied them, and not if they recur in the population
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from beam_nb.schema import Schema

MIN_Z_SCORE = 3  # the standard errors by which every test must beat chance
_MIN_KAPPA = 0.03  # rows that agree less than this can hardly flatter a model, however significant their agreement
_LARGE_KAPPA = 0.25  # an id is ruled out as a group once its kappa is shown to be below this
_NOTABLE_SHARE = 0.01  # of a table's rows, or of its possible rows; a smaller share is disregarded
_LARGE_SHARE = 0.25  # of some rows; the tests below take this much as a clear difference
_MANY_ROWS = 30  # fewer rows than this show nothing by their number alone
_DOMINANT_RATIO = 10  # of a dominant value's rows to the usual value's


# Ids


class Likeness(NamedTuple):
    """Cohen's kappa between two rows that have the same id: 0 if they agree by chance, and 1 if they always do."""

    kappa: float = 0.0
    standard_error: float = np.inf  # if the rows were independent

    @classmethod
    def of(cls, ids: np.ndarray, values: np.ndarray) -> "Likeness":
        """Measure the agreement in one column. Both arrays hold a code for each row, from 0 up.

        Each row whose id repeats counts once, by the share of that id's other rows that have its value. The
        mean of those shares is the observed agreement, and kappa = (observed - expected) / (1 - expected).
        """
        id_sizes = np.bincount(ids)
        is_repeated = id_sizes[ids] > 1
        ids = ids[is_repeated]
        values = values[is_repeated]
        n_rows = len(ids)
        value_sizes = np.bincount(values)
        if np.count_nonzero(value_sizes) < 2:
            return cls()
        # These are the filled cells of the contingency table of ids by values.
        cells, cell_sizes = np.unique(ids * len(value_sizes) + values, return_counts=True)
        id_of_cell = cells // len(value_sizes)
        observed = (cell_sizes * (cell_sizes - 1) / (id_sizes[id_of_cell] - 1)).sum() / n_rows
        expected = value_sizes @ (value_sizes - 1.0) / (n_rows * (n_rows - 1.0))

        shares = value_sizes / n_rows
        variance_of_a_pair = shares @ shares + (shares @ shares) ** 2 - 2 * (shares**3).sum()
        variance = variance_of_a_pair * (2 / (id_sizes[ids] - 1)).sum() / n_rows**2
        return cls(float((observed - expected) / (1 - expected)), float(np.sqrt(variance) / (1 - expected)))

    @classmethod
    def mean(cls, columns: Iterable["Likeness"]) -> "Likeness":
        """Average over the columns in which the agreement could be measured."""
        measured = np.array([column for column in columns if np.isfinite(column.standard_error)])
        if not len(measured):
            return cls()
        return cls(float(measured[:, 0].mean()), float(np.linalg.norm(measured[:, 1]) / len(measured)))

    @property
    def is_evident(self) -> bool:
        return self.kappa > max(_MIN_KAPPA, MIN_Z_SCORE * self.standard_error)

    @property
    def is_ruled_out(self) -> bool:
        """Whether there are enough repeats to show that the rows are not alike."""
        return self.kappa + MIN_Z_SCORE * self.standard_error < _LARGE_KAPPA and not self.is_evident


def are_one_entity(columns: Iterable[np.ndarray], rows: np.ndarray) -> bool:
    """Tell whether some rows mostly agree, with a mean kappa above 1/2. Each column has a code for each row, or -1."""
    kappas = []
    for codes in columns:
        shares = np.bincount(codes[codes >= 0]) / len(codes)
        shares_in_rows = np.bincount(codes[rows][codes[rows] >= 0]) / len(rows)
        expected = shares @ shares
        observed = shares_in_rows @ shares_in_rows
        if expected < 1:
            kappas.append((observed - expected) / (1 - expected))
    return bool(kappas) and bool(np.mean(kappas) > 1 / 2)


def is_dominant(sizes: np.ndarray, usual_sizes: np.ndarray | float) -> np.ndarray:
    """Mark the values that have too many rows to be one entity, such as the customer 0 of all guest orders."""
    return sizes >= np.maximum(max(_NOTABLE_SHARE * sizes.sum(), _MANY_ROWS), _DOMINANT_RATIO * usual_sizes)


def is_category(id_sizes: np.ndarray) -> bool:
    """Tell whether dominant values hold much of an id's rows even without the largest, which may be a placeholder."""
    dominant_sizes = id_sizes[is_dominant(id_sizes, float(np.median(id_sizes)))]
    largest = dominant_sizes.max(initial=0)
    return bool(dominant_sizes.sum() - largest > _LARGE_SHARE * (id_sizes.sum() - largest))


# Copies


def has_few_possible_rows(schema: Schema, numbers: np.ndarray, token_features: np.ndarray) -> bool:
    """Tell whether some distinct rows fill a notable share of all combinations of their columns' values.

    `numbers` has the shape (n_rows, n_numbers), and `token_features` gives the feature of each distinct token.
    """
    n_rows = len(numbers)
    n_tokens = np.bincount(token_features, minlength=len(schema.features))

    def cardinalities() -> Iterable[float]:
        for feature in schema.features_of("text", "sparse"):
            yield 2.0 ** min(n_tokens[feature], 64)  # a row may have any subset of the tokens
        yield from n_tokens[list(schema.features_of("category"))].tolist()
        for column in numbers.T:
            yield len(np.unique(column))

    n_possible = 1.0
    for cardinality in cardinalities():
        n_possible *= max(cardinality, 1)
        tells_rows_apart = cardinality > max((1 - _LARGE_SHARE) * n_rows, _MANY_ROWS)  # so more values are to come
        if tells_rows_apart or _NOTABLE_SHARE * n_possible > n_rows:
            return False
    return True


def breaks_log_convexity(copies: np.ndarray) -> bool:
    """Tell whether these numbers of copies of distinct rows cannot have come from independent draws.

    With f(k) rows that come k times, draws from any population have f(k)² ≤ (k + 1) / k · f(k - 1) · f(k + 1). Each f
    is given the benefit of the doubt: the square root of a Poisson count has a standard error of 1/2.
    """
    sizes, frequencies = np.unique(copies, return_counts=True)
    roots = dict(zip(sizes.tolist(), np.sqrt(frequencies).tolist(), strict=True))
    margin = MIN_Z_SCORE / 2
    for k, root in roots.items():
        neighbours = (roots.get(k - 1, 0) + margin) * (roots.get(k + 1, 0) + margin)
        if k > 1 and max(root - margin, 0) ** 4 > (k + 1) / k * neighbours**2:
            return True
    return False


def _repeat_evenly(copies: np.ndarray) -> bool:
    """Tell whether rows repeat about as evenly as under resampling, where the variance is at most the mean."""
    return bool(copies.var() <= 2 * copies.mean())


def _is_oversampled(class_copies: np.ndarray, other_copies: np.ndarray) -> bool:
    """Tell whether one class repeats far more than the others, once it is thinned to their size."""
    if not len(other_copies) or not _repeat_evenly(class_copies):
        return False
    kept_share = min(1, other_copies.sum() / class_copies.sum())
    n_distinct = (1 - (1 - kept_share) ** class_copies).sum()
    distinct_share = n_distinct / (kept_share * class_copies.sum())
    return bool(len(other_copies) / other_copies.sum() - distinct_share > _LARGE_SHARE)


def _split_by_class(copies: np.ndarray, labels: np.ndarray) -> Sequence[np.ndarray]:
    return np.split(copies[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels))[:-1])


def are_copied(copies: np.ndarray, labels: np.ndarray, few_possible_rows: bool, share: float = 1.0) -> bool:
    """Tell whether someone copied rows. Distinct row r has the class labels[r], and came copies[r] times.

    The counts are from this `share` of the input. Where there is too little to test, rows that repeat
    evenly are taken for copied.
    """
    if breaks_log_convexity(copies):
        return True
    for label, class_copies in enumerate(_split_by_class(copies, labels)):
        if np.count_nonzero(class_copies > 1) < MIN_Z_SCORE**2:
            continue
        if breaks_log_convexity(class_copies):
            return True
        if not few_possible_rows and _is_oversampled(class_copies, copies[labels != label]):
            return True
    is_tiny = max(len(copies), copies.max()) < _MANY_ROWS
    misses_most_copies = share < 1 and np.median(copies) == 1
    repeats_notably = (copies - 1).sum() > _NOTABLE_SHARE * share * copies.sum()
    is_untestable = (is_tiny or misses_most_copies) and not few_possible_rows
    return bool(is_untestable and repeats_notably and _repeat_evenly(copies))


def usual_copies(copies: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return, for each distinct row, the median number of copies in its class."""
    class_sizes = np.bincount(labels)
    median_positions = np.cumsum(class_sizes) - class_sizes // 2 - 1
    return copies[np.lexsort((copies, labels))[median_positions[labels]]]


def copies_per_observation(copies: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return how many copies of each row are one observation, in a table whose copies are made.

    That is all of them, except for a dominant row: it was common before the copying, and got the usual copies.
    """
    usual = usual_copies(copies, labels)
    return np.where(is_dominant(copies, usual), usual, copies)

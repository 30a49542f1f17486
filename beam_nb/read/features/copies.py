"""Tells rows that repeat by chance, as in a table of a few yes-or-no columns, from copies of one observation."""

from typing import NamedTuple

import numpy as np

from beam_nb.read.features.batch import Bag

_MIN_EXPECTED_COUNT = 0.01  # a row that independent columns would give less often than this does not repeat by chance
_MIN_NATURAL_REPEATS = 32  # so many repeats, or so many times the class's median, are natural and not oversampling
_SMALL_TABLE_ROWS = 100  # in a larger table, a value that only one row has is taken to be far rarer than 1 / n_rows
_MAX_PROBED_ROWS = 2000  # evenly spaced rows, by which the table as a whole is judged


class Copies(NamedTuple):
    """Which of some distinct rows repeat by chance."""

    is_closed: bool  # the table has few possible rows, so all of them repeat by chance
    is_common: np.ndarray  # by row: it repeats by chance even so, as a short message or a line of a log does
    usual: np.ndarray  # by row: the median number of copies in its class, which oversampling raises

    @classmethod
    def of(
        cls, numbers: np.ndarray, bag: Bag, labels: np.ndarray, copies: np.ndarray, sampled_share: float = 1
    ) -> "Copies":
        """Judge distinct rows, of which row r occurred copies[r] times. They are `sampled_share` of all such rows."""
        n_rows = len(copies)
        order = np.lexsort((copies, labels))
        class_sizes = np.bincount(labels)
        median_positions = np.cumsum(class_sizes) - class_sizes // 2 - 1
        usual = copies[order[median_positions[labels]]]

        probed = np.arange(0, n_rows, 1 + n_rows // _MAX_PROBED_ROWS)
        candidates = np.union1d(np.flatnonzero(copies > usual), probed)
        is_likely = np.zeros(n_rows, bool)
        is_likely[_likely_rows(numbers, bag, copies, candidates, np.log(n_rows / sampled_share))] = True
        is_closed = bool(is_likely[probed].mean() > 0.5 or np.median(copies) >= _MIN_NATURAL_REPEATS)
        return cls(is_closed, is_likely | (copies >= _MIN_NATURAL_REPEATS * usual), usual)


def _likely_rows(numbers: np.ndarray, bag: Bag, copies: np.ndarray, rows: np.ndarray, log_n_rows: float) -> np.ndarray:
    """Keep those of `rows` whose expected count, n_rows * product of value frequencies, reaches _MIN_EXPECTED_COUNT.

    Most of a row's own copies are left out of the frequencies of its values.
    """
    total = copies.sum()
    left_out = copies * (1 - min(1, _SMALL_TABLE_ROWS / len(copies)) ** 2)
    token_counts = np.bincount(bag.ids, np.repeat(copies, np.diff(bag.offsets)))
    tokens = bag.take(rows)
    frequencies = (token_counts[tokens.ids] - left_out[rows[tokens.row_of_entries()]]) / total
    log_expected = log_n_rows + np.bincount(tokens.row_of_entries(), np.log(np.minimum(frequencies, 1)), len(rows))
    for column in numbers.T:
        is_still_likely = log_expected >= np.log(_MIN_EXPECTED_COUNT)
        rows = rows[is_still_likely]
        log_expected = log_expected[is_still_likely]
        if not len(rows):
            break
        codes = np.unique(column, return_inverse=True)[1]
        log_expected += np.log((np.bincount(codes, copies)[codes[rows]] - left_out[rows]) / total)
    return rows[log_expected >= np.log(_MIN_EXPECTED_COUNT)]

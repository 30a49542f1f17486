"""Tells rows that repeat by chance, as in a table of a few yes-or-no columns, from copies of one piece of evidence."""

from typing import NamedTuple

import numpy as np

from beam_nb.read.features.batch import Bag

_CHANCE = 0.01  # a row that is expected less often than this, if its values are independent, does not repeat by chance
_MANY_TIMES = 32  # nobody copies the usual row so often, nor one row so much more often than its class's usual one
_FEW_ROWS = 100  # among more, a value that only one row has is taken to be far rarer than that
_JUDGED_ROWS = 2000


class Copies(NamedTuple):
    """What is known of some distinct rows."""

    is_closed: bool  # the table has few possible rows, so all of them repeat by chance
    is_common: np.ndarray  # the row repeats by chance all the same, as a short message or a line of a log does
    usual: np.ndarray  # by row: the median number of copies in its class, which oversampling raises

    @classmethod
    def of(
        cls, numbers: np.ndarray, bag: Bag, labels: np.ndarray, copies: np.ndarray, sampled_share: float = 1
    ) -> "Copies":
        order = np.lexsort((copies, labels))
        sizes = np.bincount(labels)
        usual = copies[order[(np.cumsum(sizes) - sizes // 2 - 1)[labels]]]
        judged = np.union1d(
            np.flatnonzero(copies > usual), spread := np.arange(0, len(copies), 1 + len(copies) // _JUDGED_ROWS)
        )
        is_likely = np.zeros(len(copies), bool)
        is_likely[_likely(numbers, bag, copies, judged, np.log(len(copies) / sampled_share))] = True
        is_closed = bool(is_likely[spread].mean() > 0.5 or np.median(copies) >= _MANY_TIMES)
        return cls(is_closed, is_likely | (copies >= _MANY_TIMES * usual), usual)


def _likely(numbers: np.ndarray, bag: Bag, copies: np.ndarray, rows: np.ndarray, log_n_rows: float) -> np.ndarray:
    """Return those of some rows for which n_rows times the product of their values' shares reaches _CHANCE."""
    total, discounts = copies.sum(), copies * (1 - min(1, _FEW_ROWS / len(copies)) ** 2)
    token_rows, tokens = np.bincount(bag.ids, np.repeat(copies, np.diff(bag.offsets))), bag.take(rows)
    shares = (token_rows[tokens.ids] - discounts[rows[tokens.row_of_entries()]]) / total
    log_expected = log_n_rows + np.bincount(tokens.row_of_entries(), np.log(np.minimum(shares, 1)), len(rows))
    for column in numbers.T:
        rows, log_expected = rows[is_left := log_expected >= np.log(_CHANCE)], log_expected[is_left]
        if not len(rows):
            break
        values = np.unique(column, return_inverse=True)[1]
        log_expected += np.log((np.bincount(values, copies)[values[rows]] - discounts[rows]) / total)
    return rows[log_expected >= np.log(_CHANCE)]

"""Each row's likeliest labels."""

import numpy as np
import pyarrow as pa

from beam_nb.read.frames.texts import joined, joined_runs
from beam_nb.score.scoring import Scores

_PERCENTAGES = pa.array([f" ({tenths / 10:.1f}%)" for tenths in range(1001)])


def likeliest(ranks: np.ndarray, preference: np.ndarray, most: int) -> np.ndarray:
    """Return each row's `most` best classes, the best first. Only those are sorted, and ties go by `preference`."""
    ranks = ranks[:, preference]
    most = min(most, len(preference))
    least = np.partition(ranks, -most, axis=1)[:, [-most]]
    above, tied = ranks > least, ranks == least
    room = most - above.sum(axis=1, keepdims=True)
    chosen = np.nonzero(above | (tied & (tied.cumsum(axis=1) <= room)))[1].reshape(-1, most)
    order = np.argsort(-np.take_along_axis(ranks, chosen, axis=1), axis=1, kind="stable")
    return preference[np.take_along_axis(chosen, order, axis=1)]


def top_column(scores: Scores, classes: np.ndarray, labels: pa.Array, in_words: bool) -> pa.Array:
    """List the `classes` of each row with their probabilities, as records or as text such as `a (90.0%) | b (9.5%)`."""
    names = labels.take(classes.reshape(-1))
    chances = np.take_along_axis(scores.probabilities, classes, axis=1).reshape(-1)
    starts = np.arange(len(classes) + 1, dtype=np.int32) * classes.shape[1]
    if not in_words:
        return pa.ListArray.from_arrays(starts, pa.StructArray.from_arrays([names, chances], ["label", "probability"]))
    entries = joined(names, _PERCENTAGES.take(np.rint(1000 * chances).astype(np.int32)))
    return joined_runs(entries, starts, " | ")

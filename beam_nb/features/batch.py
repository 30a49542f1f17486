"""Some rows, as the statistics and the scorers take them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from beam_nb.features._vocabulary import Vocabulary
from beam_nb.features.terms import Terms
from beam_nb.frames.frame import Frame


class Bag(NamedTuple):
    """Row r holds the terms ids[starts[r]:starts[r + 1]], each once or `values` times."""

    starts: np.ndarray
    ids: np.ndarray
    values: np.ndarray | None = None

    @classmethod
    def even(cls, ids: np.ndarray, rows: int) -> "Bag":
        return cls(np.arange(rows + 1) * (len(ids) // max(rows, 1)), ids)


@dataclass
class Batch:
    """Rows that have a fault in the frame hold no meaningful values."""

    frame: Frame
    numbers: np.ndarray  # row by slot, NaN where missing
    bags: list[Bag]
    vocabulary: Vocabulary  # of the ids in the bags, spelt as in the input
    label_names: list[str]
    labels: np.ndarray | None  # places in label_names, -1 if unlabelled; None without a target column
    weights: np.ndarray | None = None
    folds: np.ndarray | None = None  # places in fold_names
    fold_names: Sequence[str] = ()


def usable(batch: Batch, rows: Counter[str], labelled: bool) -> np.ndarray:
    """Mark the rows that can be used, and count the rest in `rows` by their reason."""
    frame, used = batch.frame, batch.frame.good()
    rows.update(read=frame.rows - len(frame.aside), rejected=len(frame.faults))
    rows.update(frame.aside.values())
    for reason, values, least in (
        ("unlabelled", batch.labels if labelled else None, 0),
        ("weightless", batch.weights, 5e-324),
    ):
        if values is not None:
            before = np.count_nonzero(used)
            used &= values >= least
            rows[reason] += int(before - np.count_nonzero(used))
    return used


class TermMap:
    """Follows a growing vocabulary, and translates each of its terms to some other id just once."""

    def __init__(self, translate: Callable[[Terms], np.ndarray]) -> None:
        self._translate = translate
        self._vocabulary: Vocabulary | None = None
        self._ids, self._known = np.zeros(0, np.int32), 0

    def of(self, vocabulary: Vocabulary) -> np.ndarray:
        if vocabulary is not self._vocabulary:
            self._vocabulary, self._known = vocabulary, 0
        size = len(vocabulary)
        if size > len(self._ids):
            self._ids = np.resize(self._ids, 2 * size)
        if size > self._known:
            self._ids[self._known : size] = self._translate(vocabulary.since(self._known))
            self._known = size
        return self._ids


def translated(
    terms: Terms, is_category: np.ndarray, spell: Callable[[str], str | None], ids_of: Callable[[Terms], np.ndarray]
) -> np.ndarray:
    """Return the ids of terms, after categories are respelt; -1 for a category that `spell` calls missing."""
    wanted = is_category[terms.features]
    if not wanted.any():
        return ids_of(terms)
    ids, categories = np.full(len(terms), -1, np.int32), terms.where(wanted)
    spellings = [spell(text) for text in categories.texts()]
    present = np.array([spelling is not None for spelling in spellings])
    respelt = Terms.of([text.encode() for text in spellings if text is not None], categories.features[present])
    ids[np.flatnonzero(wanted)[present]] = ids_of(respelt)
    ids[~wanted] = ids_of(terms.where(~wanted))
    return ids

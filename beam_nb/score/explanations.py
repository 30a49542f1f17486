"""The explanations of some rows, held as columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_nb.read.features.batch import offsets_of

_NO_TEXT = pa.array([], pa.string())


def _concatenate(arrays: Sequence[Any]) -> Any:
    return np.concatenate(arrays) if isinstance(arrays[0], np.ndarray) else pa.concat_arrays(arrays)


class Explanations(NamedTuple):
    """Explanations, in each of which log_odds = prior + the contributions of the features shown + others.

    The first six fields have one item for each explanation. The last three have one for each feature shown, and
    explanation i has sizes[i] of those.
    """

    prediction: pa.Array = _NO_TEXT
    against: pa.Array = _NO_TEXT  # the class that the prediction is compared with
    log_odds: np.ndarray = np.zeros(0)
    prior: np.ndarray = np.zeros(0)
    others: np.ndarray = np.zeros(0)  # the sum of the contributions that are not shown
    sizes: np.ndarray = np.zeros(0, np.int64)
    columns: pa.Array = _NO_TEXT
    values: pa.Array = _NO_TEXT
    weights: np.ndarray = np.zeros(0)  # the contributions, which the output calls "weight"

    @classmethod
    def joined(cls, parts: Sequence["Explanations"]) -> "Explanations":
        if len(parts) < 2:
            return parts[0] if parts else cls()
        return cls(*map(_concatenate, zip(*parts, strict=True)))

    @property
    def offsets(self) -> np.ndarray:
        return offsets_of(self.sizes)

    def records(self) -> pa.StructArray:
        features = pa.StructArray.from_arrays([self.columns, self.values, self.weights], ["column", "value", "weight"])
        feature_lists = pa.ListArray.from_arrays(self.offsets.astype(np.int32), features)
        return pa.StructArray.from_arrays(
            [self.prediction, self.against, self.log_odds, self.prior, feature_lists, self.others],
            ["prediction", "against", "log_odds", "prior", "features", "others"],
        )


class RowExplanations(NamedTuple):
    """One explanation for each row; or for a multi-label model, those from offsets[row] to offsets[row + 1]."""

    each: Explanations = Explanations()
    offsets: np.ndarray | None = None

    def records(self) -> pa.StructArray:
        """Return one record for each row. A multi-label record is of the likeliest label, with others under `also`."""
        records = self.each.records()
        if self.offsets is None:
            return records
        firsts = self.offsets[:-1]
        rest = records.take(np.delete(np.arange(len(records)), firsts))
        rest_offsets = (self.offsets - np.arange(len(self.offsets))).astype(np.int32)
        also = pa.ListArray.from_arrays(rest_offsets, rest)
        names = [field.name for field in records.type]
        return pa.StructArray.from_arrays([*records.take(firsts).flatten(), also], [*names, "also"])

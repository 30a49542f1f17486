"""Why some rows got their classes, as arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_nb.read.features.batch import offsets_of

_NO_TEXT = pa.array([], pa.string())


class Explanations(NamedTuple):
    """Explanation i lists sizes[i] features. Those, `prior` and `others` make `log_odds`."""

    prediction: pa.Array = _NO_TEXT
    against: pa.Array = _NO_TEXT
    log_odds: np.ndarray = np.zeros(0)
    prior: np.ndarray = np.zeros(0)
    others: np.ndarray = np.zeros(0)
    sizes: np.ndarray = np.zeros(0, np.int64)
    columns: pa.Array = _NO_TEXT
    values: pa.Array = _NO_TEXT
    weights: np.ndarray = np.zeros(0)

    @classmethod
    def joined(cls, parts: Sequence["Explanations"]) -> "Explanations":
        if len(parts) < 2:
            return parts[0] if parts else cls()
        fields = zip(*parts, strict=True)
        return cls(
            *(np.concatenate(own) if isinstance(own[0], np.ndarray) else pa.concat_arrays(own) for own in fields)
        )

    @property
    def offsets(self) -> np.ndarray:
        return offsets_of(self.sizes)

    def records(self) -> pa.StructArray:
        features = pa.StructArray.from_arrays([self.columns, self.values, self.weights], ["column", "value", "weight"])
        listed = pa.ListArray.from_arrays(self.offsets.astype(np.int32), features)
        return pa.StructArray.from_arrays(
            [self.prediction, self.against, self.log_odds, self.prior, listed, self.others],
            ["prediction", "against", "log_odds", "prior", "features", "others"],
        )


class RowExplanations(NamedTuple):
    """One explanation for each row, or with several labels a row those from offsets[row] to offsets[row + 1]."""

    each: Explanations = Explanations()
    offsets: np.ndarray | None = None

    def records(self) -> pa.StructArray:
        """With several labels a row, a record is of the likeliest, and lists the others under `also`."""
        each = self.each.records()
        if self.offsets is None:
            return each
        others = each.take(np.delete(np.arange(len(each)), self.offsets[:-1]))
        also = pa.ListArray.from_arrays((self.offsets - np.arange(len(self.offsets))).astype(np.int32), others)
        names = [field.name for field in each.type]
        return pa.StructArray.from_arrays([*each.take(self.offsets[:-1]).flatten(), also], [*names, "also"])

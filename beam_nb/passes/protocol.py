"""The interface of a pass, which is one reading of all the rows.

Each task sums its batches in an `Accumulator`. The tasks' sums are merged by name, in any order, and `Pass.finish`
turns the merged sums into a `Result`.
"""

import pickle
from abc import ABC
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from beam_nb.errors import InputWarning
from beam_nb.read import storage
from beam_nb.read.files.audit import Ledger
from beam_nb.read.files.scan import Consumer
from beam_nb.schema import Schema

_DEFAULT_SUM_BYTES = 1 << 14  # the size that is assumed for a sum without `nbytes`


class Mergeable(ABC):  # noqa: B024
    """Any class with a classmethod `total(parts)`, which adds up its instances in any order."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return hasattr(other, "total")


def total_of(parts: Sequence[Any]) -> Any:
    """Add up Mergeable sums of one type."""
    return parts[0] if len(parts) == 1 else type(parts[0]).total(parts)


def size_of(part: Any) -> int:
    """Estimate the bytes that a sum takes."""
    return getattr(part, "nbytes", _DEFAULT_SUM_BYTES)


class SumsByName(dict[str, Any]):
    """Several Mergeable sums, such as one for each class. Sums of the same name are added up."""

    @classmethod
    def total(cls, parts: Sequence["SumsByName"]) -> "SumsByName":
        by_name = defaultdict(list)
        for part in parts:
            for name, value in part.items():
                by_name[name].append(value)
        return cls({name: total_of(values) for name, values in by_name.items()})

    @property
    def nbytes(self) -> int:
        return sum(map(size_of, self.values()))


class Handover:
    """A base class for values that one step of a command hands to the next, as a pickle in the run folder."""

    def save(self, path: str, durable: bool) -> None:
        with storage.replacing(path, durable) as file:
            pickle.dump(self, file, pickle.HIGHEST_PROTOCOL)

    @staticmethod
    def load(path: str) -> Any:
        with storage.open_file(path) as file:
            return pickle.load(file)


class Result(NamedTuple):
    """The result of a pass: a report as `--json` prints it, whatever else it made, and its warnings."""

    report: dict[str, Any]
    model: Any = None  # a model, a Handover or ColumnContributions
    warnings: Sequence[InputWarning] = ()


class Accumulator(Protocol):
    """Sums the rows of one task or bundle, from one or more threads."""

    def consumer(self) -> Consumer:
        """Return the function to which one thread gives its batches."""

    def sums(self) -> Iterable[tuple[str, Any]]:
        """Finish summing, and yield each Mergeable with the key that it is to be combined under."""


class Pass(Protocol):
    """One reading of all the rows. `model` is the side input, or None if there is none."""

    @property
    def purpose(self) -> str:
        """One of train, cv, evaluate and predict, which determines the columns that the rows must have."""

    def start(self, schema: Schema, model: Any, threads: int) -> Accumulator:
        """Begin one task or bundle."""

    def finish(self, sums: Mapping[str, Any], ledger: Ledger, schema: Schema, model: Any) -> Result:
        """Check the combined sums against the ledger of what was read, and make the result."""

"""Setting bad rows aside, in the ways that Beam's own transforms and Beam YAML have."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import apache_beam as beam
from apache_beam.pvalue import AsIter
from apache_beam.typehints.row_type import RowTypeConstraint

from beam_nb.errors import InputError
from beam_nb.read.records import is_arrow

BAD = "bad"  # the tag of dead letters


class GoodAndBad(NamedTuple):
    """The outputs of a transform with exception handling. A bad element is (row, (type, description, traceback))."""

    good: Any
    bad: beam.PCollection


def dead_letter(row: Any, reason: str) -> tuple[Any, tuple[type, str, list[str]]]:
    """Describe a bad row as Beam's own with_exception_handling does."""
    return row, (InputError, repr(InputError(reason)), [reason])


def rows_in(element: Any) -> int:
    return len(element) if is_arrow(element) else 1


def _check_share(bad: int, good: Iterable[int], threshold: float) -> None:
    total = bad + max(good, default=0)
    if bad > threshold * total:
        raise InputError(f"{bad:,} of {total:,} rows are bad, which is more than the threshold of {threshold:g}.")


def _as_yaml_error(row: Any, error: tuple[type, str, list[str]]) -> beam.Row:
    return beam.Row(element=row, msg=error[1], stack="".join(error[2]))


@dataclass(frozen=True)
class _Handling:
    threshold: float = 1
    threshold_windowing: Any = None
    error_handler: Any = None
    output: str | None = None  # the name that Beam YAML knows the bad rows by

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise InputError(f"threshold: {self.threshold!r} is not a share from 0 to 1.")

    def _summed(self, counts: beam.PCollection, name: str) -> beam.PCollection:
        if self.threshold_windowing:
            counts |= f"Window the {name}" >> beam.WindowInto(self.threshold_windowing)
        return counts | f"Count the {name}" >> beam.CombineGlobally(sum).without_defaults()

    def check(self, good_counts: beam.PCollection, bad: beam.PCollection) -> None:
        bad_count = self._summed(bad | "Bad ones" >> beam.Map(lambda _: 1), "bad")
        bad_count | "Check the threshold" >> beam.Map(
            _check_share, AsIter(self._summed(good_counts, "good")), self.threshold
        )


class SetsBadRowsAside(beam.PTransform):
    """A transform that fails at the first bad row, unless it is told to give such rows as a further output."""

    def __init__(self, error_handling: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self._handling: _Handling | None = None
        if error_handling is not None:
            if "output" not in error_handling:
                raise InputError("error_handling needs an output, which names the bad rows.")
            # Beam YAML adds keys such as __line__.
            self._handling = _Handling(**{name: own for name, own in error_handling.items() if name[:2] != "__"})

    @property
    def _handles_errors(self) -> bool:
        return self._handling is not None

    def with_exception_handling(
        self, *, threshold: float = 1, threshold_windowing: Any = None, error_handler: Any = None
    ) -> Self:
        """Give (good, bad) instead of failing at the first bad row. The keywords mean what they do on Beam's ParDo.

        Args:
            threshold: The share of a window's rows that may be bad. With more, the pipeline fails.
            threshold_windowing: Other windows to take that share in.
            error_handler: One of Beam's, which takes the bad rows. The transform then gives the good ones alone.
        """
        handling = copy.copy(self)
        handling._handling = _Handling(threshold, threshold_windowing, error_handler)
        return handling

    def _outputs(self, both: GoodAndBad, counted: beam.PCollection, count: Any = rows_in, row_type: Any = None) -> Any:
        """Return the outputs in the form that was asked for. `count` gives the good rows of an element of `counted`."""
        if not (handling := self._handling):
            return both.good
        if handling.threshold < 1:
            handling.check(counted | "Good ones" >> beam.Map(count), both.bad)
        if handling.error_handler:
            handling.error_handler.add_error_pcollection(both.bad)
            return both.good
        if not handling.output:
            return both
        fields = [("element", row_type or beam.typehints.Any), ("msg", str), ("stack", str)]
        errors = both.bad | "Errors" >> beam.MapTuple(_as_yaml_error).with_output_types(
            RowTypeConstraint.from_fields(fields)
        )
        return {**(both.good if isinstance(both.good, dict) else {"good": both.good}), handling.output: errors}

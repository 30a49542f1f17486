"""Sets bad rows aside as dead letters, with the same interfaces as Beam's own transforms and Beam YAML."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import apache_beam as beam
from apache_beam.pvalue import AsIter
from apache_beam.typehints.row_type import RowTypeConstraint

from beam_nb.errors import InputError
from beam_nb.read.files.audit import BadRow
from beam_nb.read.records import is_arrow

BAD = "bad"  # The tag of the output that takes dead letters.

# An error as Beam describes it: (exception type, description, lines of traceback). Our one line is the reason.
ErrorInfo = tuple[type, str, list[str]]


class GoodAndBad(NamedTuple):
    """The outputs of a transform with exception handling. A bad element is (row, (type, description, traceback))."""

    good: Any
    bad: beam.PCollection


def dead_letter(row: Any, reason: str) -> tuple[Any, ErrorInfo]:
    """Describe a bad row as Beam's own with_exception_handling does."""
    return row, (InputError, repr(InputError(reason)), [reason])


def dead_letter_of_file_row(bad_row: BadRow) -> Any:
    return dead_letter({"file": bad_row.path, "row": bad_row.text}, bad_row.reason)


def reason_of(error: ErrorInfo) -> str:
    """Return the reason that `dead_letter` was given."""
    _, _, traceback_lines = error
    return traceback_lines[0]


def _count_rows_in(element: Any) -> int:
    return len(element) if is_arrow(element) else 1


def _check_bad_share(n_bad: int, good_count: Iterable[int], threshold: float) -> None:
    """Fail if too many rows are bad. `good_count` is a side input of one number, or of none if no row is good."""
    n_rows = n_bad + max(good_count, default=0)
    if n_bad > threshold * n_rows:
        raise InputError(f"{n_bad:,} of {n_rows:,} rows are bad, which is more than the threshold of {threshold:g}.")


def _as_yaml_error(row: Any, error: tuple[type, str, list[str]]) -> beam.Row:
    _, description, traceback_lines = error
    return beam.Row(element=row, msg=description, stack="".join(traceback_lines))


@dataclass(frozen=True)
class _ErrorHandling:
    """The keywords of `with_exception_handling`, or the keys of Beam YAML's `error_handling`."""

    threshold: float = 1
    threshold_windowing: Any = None
    error_handler: Any = None
    output: str | None = None  # The name by which Beam YAML knows the bad rows.

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise InputError(f"threshold: {self.threshold!r} is not a share from 0 to 1.")

    def check_threshold(self, good_counts: beam.PCollection, bad_rows: beam.PCollection) -> None:
        """Add the steps that fail the pipeline if a window's share of bad rows is above the threshold."""
        n_bad = self._sum_by_window(bad_rows | "Bad ones" >> beam.Map(lambda _: 1), "bad")
        n_good = self._sum_by_window(good_counts, "good")
        n_bad | "Check the threshold" >> beam.Map(_check_bad_share, AsIter(n_good), self.threshold)

    def _sum_by_window(self, counts: beam.PCollection, name: str) -> beam.PCollection:
        if self.threshold_windowing:
            counts |= f"Window the {name}" >> beam.WindowInto(self.threshold_windowing)
        return counts | f"Count the {name}" >> beam.CombineGlobally(sum).without_defaults()


class ErrorHandlingTransform(beam.PTransform):
    """A transform that fails at the first bad row, unless it is told to give bad rows as a further output."""

    def __init__(self, error_handling: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self._error_handling: _ErrorHandling | None = None
        if error_handling is not None:
            if "output" not in error_handling:
                raise InputError("error_handling needs an output, which names the bad rows.")
            # Beam YAML adds keys of its own, such as __line__.
            keywords = {name: value for name, value in error_handling.items() if not name.startswith("__")}
            self._error_handling = _ErrorHandling(**keywords)

    @property
    def _handles_errors(self) -> bool:
        return self._error_handling is not None

    def with_exception_handling(
        self, *, threshold: float = 1, threshold_windowing: Any = None, error_handler: Any = None
    ) -> Self:
        """Give (good, bad) instead of failing at the first bad row. The keywords mean what they do on Beam's ParDo.

        Args:
            threshold: The share of a window's rows that may be bad. With more, the pipeline fails.
            threshold_windowing: Other windows in which to measure that share.
            error_handler: A Beam ErrorHandler, which takes the bad rows. The transform then gives only the good ones.
        """
        transform = copy.copy(self)
        transform._error_handling = _ErrorHandling(threshold, threshold_windowing, error_handler)
        return transform

    def _route_bad_rows(
        self,
        outputs: GoodAndBad,
        elements_to_count: beam.PCollection,
        count_good_rows: Callable[[Any], int] = _count_rows_in,
        row_type: Any = None,
    ) -> Any:
        """Check the threshold, and return the outputs in the form that the error handling asks for.

        The number of good rows is the sum of `count_good_rows` over the `elements_to_count`. `row_type` is the Beam
        schema of the input's rows, if they have one.
        """
        handling = self._error_handling
        if not handling:
            return outputs.good
        if handling.threshold < 1:
            handling.check_threshold(elements_to_count | "Good ones" >> beam.Map(count_good_rows), outputs.bad)
        if handling.error_handler:
            handling.error_handler.add_error_pcollection(outputs.bad)
            return outputs.good
        if not handling.output:
            return outputs

        # Beam YAML takes a dict of named outputs, and errors that have a schema.
        fields = [("element", row_type or beam.typehints.Any), ("msg", str), ("stack", str)]
        as_errors = beam.MapTuple(_as_yaml_error).with_output_types(RowTypeConstraint.from_fields(fields))
        good_outputs = outputs.good if isinstance(outputs.good, dict) else {"good": outputs.good}
        return {**good_outputs, handling.output: outputs.bad | "Errors" >> as_errors}

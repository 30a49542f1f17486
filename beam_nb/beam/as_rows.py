"""Predictions as rows that have a Beam schema, for Beam's sinks and Beam YAML."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.typehints.row_type import RowTypeConstraint
from apache_beam.typehints.schemas import named_fields_from_element_type

from beam_nb.beam.buffering import as_text, field_of, is_keyed
from beam_nb.beam.dead_letters import BAD, dead_letter
from beam_nb.errors import InputError
from beam_nb.model.classifying import input_name
from beam_nb.read.records import fields_of, is_arrow
from beam_nb.schema import name_key

Keep = str | Sequence[str] | Mapping[str, Any]

_TEXT = beam.typehints.Optional[str]
_PREDICTION_FIELDS = {"label": _TEXT, "prediction": _TEXT, "probability": float}
_TYPES: dict[Any, type] = {kind.__name__: kind for kind in (str, int, float, bool)}


def kept_types(keep: Keep) -> dict[str, type | None]:
    """Return the type of each column to keep, or None where its values stay as they are."""
    if not isinstance(keep, Mapping):
        return dict.fromkeys([keep] if isinstance(keep, str) else keep)
    if unknown := [kind for kind in keep.values() if getattr(kind, "__name__", kind) not in _TYPES]:
        raise InputError(f"keep: {unknown[0]!r} is not one of the types {', '.join(_TYPES)}.")
    return {name: _TYPES[getattr(kind, "__name__", kind)] for name, kind in keep.items()}


def schema_fields(element_type: Any) -> dict[str, Any]:
    try:
        return dict(named_fields_from_element_type(element_type))
    except (TypeError, ValueError):
        return {}


def _converted(value: Any, kind: type | None, name: str) -> Any:
    if value is None or kind is None:
        return value
    if kind is str:
        return as_text(value)
    try:
        converted = kind(value)
        if kind is float or converted == value or (kind is int and isinstance(value, str)):
            return converted
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"keep: {value!r} in {name!r} is no {kind.__name__}.")


def _as_rows(
    element: Any, copied: Sequence[str], kept: Mapping[str, type | None], reasons: Sequence[str], handles_errors: bool
) -> Iterator[Any]:
    pair, element = ({"key": element[0]}, element[1]) if is_keyed(element) else ({}, element)
    if pair and "key" not in kept:
        raise InputError('as_rows would lose the keys of (key, row) pairs. Give keep=["key"].')
    for found in element.to_pylist() if is_arrow(element) else [element]:
        row: Mapping[str, Any] = found if is_arrow(element) else {**pair, **(fields_of(found["row"]) or {})}
        fields = {}
        try:
            for name in (*copied, *kept):
                field = input_name(name, reasons)
                fields[field] = _converted(row[field] if field in row else field_of(row, name), kept.get(name), name)
        except InputError as error:
            if not handles_errors:
                raise
            given = found if is_arrow(element) else found["row"]
            yield beam.TaggedOutput(BAD, dead_letter((pair["key"], given) if pair else given, str(error)))
            continue
        answers = {name: found.get(name) for name in (*_PREDICTION_FIELDS, *reasons)}
        yield beam.Row(**fields, **{name: "|".join(own) if type(own) is list else own for name, own in answers.items()})


def _has_column(element: Any, names: Sequence[str]) -> Iterator[tuple[str, bool]]:
    element = element[1] if is_keyed(element) else element
    present = element.schema.names if is_arrow(element) else fields_of(element["row"]) or ()
    keys = {"key", *(name_key(str(name)) for name in present)}
    return ((name, name_key(name) in keys) for name in names)


def _refuse_absent(name: str, is_present: bool) -> None:
    if not is_present:
        raise InputError(f"keep: no row has {name!r}. Is it misspelt?")


class AsRows(beam.PTransform):
    """`copied` are the fields of the input's own schema, and `reasons` the names of further fields of text."""

    def __init__(
        self, copied: Mapping[str, Any], kept: Mapping[str, type | None], reasons: Sequence[str], handles_errors: bool
    ) -> None:
        super().__init__()
        self._handles_errors = handles_errors
        self._copied = copied
        self._kept = {name: kind for name, kind in kept.items() if name not in copied}
        self._reasons = reasons
        if unfit := [name for name in self._kept if not name.isidentifier()]:
            raise InputError(f"keep: a field of a Beam row cannot be called {unfit[0]!r}.")

    def expand(self, predictions: beam.PCollection) -> tuple[beam.PCollection, beam.PCollection]:
        kept, reasons = self._kept, self._reasons
        if kept and predictions.is_bounded and predictions.windowing.is_default():
            present = predictions | "Columns" >> beam.FlatMap(_has_column, list(kept)) | beam.CombinePerKey(max)
            present | "Check keep" >> beam.MapTuple(_refuse_absent)
        types = {name: beam.typehints.Optional[kind] if kind else beam.typehints.Any for name, kind in kept.items()}
        fields = {input_name(name, reasons): kind for name, kind in {**self._copied, **types}.items()}
        row_type = RowTypeConstraint.from_fields(
            [*(fields | _PREDICTION_FIELDS | dict.fromkeys(reasons, _TEXT)).items()]
        )
        as_rows = beam.FlatMap(_as_rows, list(self._copied), kept, reasons, self._handles_errors)
        rows = predictions | "Rows" >> as_rows.with_outputs(BAD, main="good")
        rows.good.element_type = row_type
        return rows.good, rows[BAD]

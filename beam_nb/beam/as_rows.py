"""Converts predictions to rows that have a Beam schema, for Beam's sinks and Beam YAML."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.typehints.row_type import RowTypeConstraint
from apache_beam.typehints.schemas import named_fields_from_element_type

from beam_nb.beam.buffering import field_of, is_keyed, key_text
from beam_nb.beam.dead_letters import BAD, dead_letter
from beam_nb.errors import InputError
from beam_nb.model.classifying import name_in_output
from beam_nb.read.records import fields_of, is_arrow
from beam_nb.schema import name_key

Keep = str | Sequence[str] | Mapping[str, Any]  # One column, several, or columns with their types.

_OPTIONAL_TEXT = beam.typehints.Optional[str]
_PREDICTION_FIELDS = {"label": _OPTIONAL_TEXT, "prediction": _OPTIONAL_TEXT, "probability": float}
_TYPE_OF_NAME: dict[Any, type] = {"str": str, "int": int, "float": float, "bool": bool}


def parse_keep(keep: Keep) -> dict[str, type | None]:
    """Return the type of each column to keep, or None where its values stay as they are."""
    if isinstance(keep, str):
        return {keep: None}
    if not isinstance(keep, Mapping):
        return dict.fromkeys(keep)
    kept_types: dict[str, type | None] = {}
    for column, given_type in keep.items():
        type_name = getattr(given_type, "__name__", given_type)  # Beam YAML gives a type as its name.
        if type_name not in _TYPE_OF_NAME:
            raise InputError(f"keep: {given_type!r} is not one of the types {', '.join(_TYPE_OF_NAME)}.")
        kept_types[column] = _TYPE_OF_NAME[type_name]
    return kept_types


def schema_fields(element_type: Any) -> dict[str, Any]:
    """Return the type of each field of a Beam schema, or nothing if the element type has no schema."""
    try:
        return dict(named_fields_from_element_type(element_type))
    except (TypeError, ValueError):
        return {}


class AsRows(beam.PTransform):
    """Turns what Classify gives into Beam rows, and dead letters for rows whose kept values have the wrong type.

    A Beam row has the `input_fields` of the input's own schema, the columns in `kept_types`, the prediction, and the
    `extra_fields` of text, such as "explanation".
    """

    def __init__(
        self,
        input_fields: Mapping[str, Any],
        kept_types: Mapping[str, type | None],
        extra_fields: Sequence[str],
        handles_errors: bool,
    ) -> None:
        super().__init__()
        self._input_fields = input_fields
        self._kept_types = {name: kept_type for name, kept_type in kept_types.items() if name not in input_fields}
        self._extra_fields = extra_fields
        self._handles_errors = handles_errors
        for name in self._kept_types:
            if not name.isidentifier():
                raise InputError(f"keep: a field of a Beam row cannot be called {name!r}.")

    def expand(self, predictions: beam.PCollection) -> tuple[beam.PCollection, beam.PCollection]:
        if self._kept_types and predictions.is_bounded and predictions.windowing.is_default():
            presence = predictions | "Columns" >> beam.FlatMap(_column_presence, list(self._kept_types))
            presence | beam.CombinePerKey(max) | "Check keep" >> beam.MapTuple(_refuse_absent_column)
        copied_types = dict.fromkeys(self._input_fields) | self._kept_types
        keeps_key = "key" in self._kept_types
        convert = beam.FlatMap(_to_beam_rows, copied_types, keeps_key, self._extra_fields, self._handles_errors)
        outputs = predictions | "Rows" >> convert.with_outputs(BAD, main="good")
        outputs.good.element_type = self._row_type()
        return outputs.good, outputs[BAD]

    def _row_type(self) -> RowTypeConstraint:
        copied_fields = dict(self._input_fields)
        for name, kept_type in self._kept_types.items():
            copied_fields[name] = beam.typehints.Optional[kept_type] if kept_type else beam.typehints.Any
        fields = {name_in_output(name, self._extra_fields): hint for name, hint in copied_fields.items()}
        fields |= _PREDICTION_FIELDS
        fields |= dict.fromkeys(self._extra_fields, _OPTIONAL_TEXT)
        return RowTypeConstraint.from_fields(list(fields.items()))


def _to_beam_rows(
    element: Any,
    copied_types: Mapping[str, type | None],
    keeps_key: bool,
    extra_fields: Sequence[str],
    handles_errors: bool,
) -> Iterator[Any]:
    """Convert a prediction, a (key, prediction) pair or an Arrow batch. `copied_types` are the input's columns."""
    key_field = {}
    if is_keyed(element):
        if not keeps_key:
            raise InputError('as_rows would lose the keys of (key, row) pairs. Give keep=["key"].')
        key, element = element
        key_field = {"key": key}

    is_batch = is_arrow(element)  # In a batch, the input's columns stand beside the prediction's.
    for prediction in element.to_pylist() if is_batch else [element]:
        input_row = prediction if is_batch else prediction["row"]
        input_values = input_row if is_batch else {**key_field, **(fields_of(input_row) or {})}
        try:
            fields = _copy_columns(input_values, copied_types, extra_fields)
        except InputError as error:
            if not handles_errors:
                raise
            bad_element = (key_field["key"], input_row) if key_field else input_row
            yield beam.TaggedOutput(BAD, dead_letter(bad_element, str(error)))
            continue
        for name in (*_PREDICTION_FIELDS, *extra_fields):
            value = prediction.get(name)
            fields[name] = "|".join(value) if type(value) is list else value
        yield beam.Row(**fields)


def _copy_columns(
    row: Mapping[str, Any], copied_types: Mapping[str, type | None], extra_fields: Sequence[str]
) -> dict[str, Any]:
    """Return the input's values under their names in the output, each converted to its type if it has one."""
    fields = {}
    for name, copied_type in copied_types.items():
        field_name = name_in_output(name, extra_fields)
        value = row[field_name] if field_name in row else field_of(row, name)
        fields[field_name] = _convert(value, copied_type, name)
    return fields


def _convert(value: Any, to_type: type | None, column: str) -> Any:
    """Convert a kept value, and refuse a conversion that would change it, such as 1.5 to int."""
    if value is None or to_type is None:
        return value
    if to_type is str:
        return key_text(value)
    try:
        converted = to_type(value)
        if to_type is float or converted == value or (to_type is int and isinstance(value, str)):
            return converted
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"keep: {value!r} in {column!r} is no {to_type.__name__}.")


def _column_presence(element: Any, names: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Yield each name, and whether the input row or batch behind a prediction has such a column."""
    if is_keyed(element):
        _, element = element
    columns = element.schema.names if is_arrow(element) else fields_of(element["row"]) or ()
    column_keys = {"key", *(name_key(str(column)) for column in columns)}
    return ((name, name_key(name) in column_keys) for name in names)


def _refuse_absent_column(name: str, is_present: bool) -> None:
    if not is_present:
        raise InputError(f"keep: no row has {name!r}. Is it misspelt?")

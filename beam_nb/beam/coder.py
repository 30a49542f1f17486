"""Encodes sums, tasks and models: as pickles between machines, and as references within one process.

Beam encodes and copies an element about a dozen times in a combine, even when the whole pipeline runs in one process.
Such a pipeline therefore gets a *scope*. A large value that never changes is registered in the scope with
`pass_by_reference`, and the coder then writes only its id.
"""

import io
import pickle
import uuid
import weakref
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_nb.model.model import Model
from beam_nb.passes.protocol import Mergeable
from beam_nb.read.files.source import FileSource, Task

_Value = TypeVar("_Value")

# Most pickled objects have these types, which are never registered, so their look-up is skipped.
_PLAIN_TYPES = frozenset([str, int, bool, float, tuple, dict, type(None)])
_DEFAULT_SIZE_BYTES = 1 << 10  # The size reported to Beam for a value that does not know its own.

_scope_of_pipeline: weakref.WeakKeyDictionary[beam.Pipeline, str] = weakref.WeakKeyDictionary()
_values_by_scope: dict[str, dict[int, object]] = {}  # Each scope's registered values, by their id().


def scope_of(pipeline: beam.Pipeline) -> str | None:
    """Return the scope of a pipeline that runs wholly in this process, or None for any other pipeline."""
    in_memory = pipeline.options.view_as(DirectOptions).direct_running_mode == "in_memory"
    if pipeline not in _scope_of_pipeline and type(pipeline.runner) is FnApiRunner and in_memory:
        scope = uuid.uuid4().hex
        _scope_of_pipeline[pipeline] = scope
        weakref.finalize(pipeline, release_scope, scope)
    return _scope_of_pipeline.get(pipeline)


def pass_by_reference(value: _Value, scope: str | None) -> _Value:
    """Register a value that never changes, so that it passes between the steps of a scope without being copied."""
    if scope:
        _values_by_scope.setdefault(scope, {})[id(value)] = value
    return value


def release_scope(scope: str | None) -> None:
    """Free a scope's values. This also happens when its pipeline is garbage-collected."""
    if scope:
        _values_by_scope.pop(scope, None)


class _ReferencePickler(pickle.Pickler):
    def persistent_id(self, value: object) -> str | None:
        if type(value) in _PLAIN_TYPES:
            return None
        for scope, values in list(_values_by_scope.items()):  # A copy, since scopes may come and go meanwhile.
            if id(value) in values:
                return f"{scope} {id(value)}"
        return None


class _ReferenceUnpickler(pickle.Unpickler):
    def persistent_load(self, reference: str) -> object:
        scope, value_id = reference.split()
        return _values_by_scope[scope][int(value_id)]


class ReferenceCoder(beam.coders.Coder):
    """Pickles a value, and writes a reference in place of each part of it that is registered in a scope."""

    def encode(self, value: Any) -> bytes:
        pickler_class = _ReferencePickler if _values_by_scope else pickle.Pickler
        file = io.BytesIO()
        pickler_class(file, pickle.HIGHEST_PROTOCOL).dump(value)
        return file.getvalue()

    def decode(self, encoded: bytes) -> Any:
        return _ReferenceUnpickler(io.BytesIO(encoded)).load()

    def estimate_size(self, value: Any) -> int:
        """Estimate cheaply. To fill its byte counters, Beam would otherwise encode the whole value at each step."""
        sums = getattr(value, "totals", value)  # A model is about as large as its totals.
        return getattr(sums, "nbytes", _DEFAULT_SIZE_BYTES)


for _element_type in (FileSource, Mergeable, Model, Task):
    beam.coders.registry.register_coder(_element_type, ReferenceCoder)

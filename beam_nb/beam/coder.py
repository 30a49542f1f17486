"""Encodes sums, tasks and models: as pickles between machines, and as references within one process."""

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
_NEVER_HELD = frozenset([str, int, bool, float, tuple, dict, type(None)])  # and most of what is pickled
_scopes: weakref.WeakKeyDictionary[beam.Pipeline, str] = weakref.WeakKeyDictionary()
_held: dict[str, dict[int, object]] = {}  # by scope and id


def scope_of(pipeline: beam.Pipeline) -> str | None:
    """Name the scope of a pipeline that runs wholly in this process, or return None for any other."""
    in_memory = pipeline.options.view_as(DirectOptions).direct_running_mode == "in_memory"
    if pipeline not in _scopes and type(pipeline.runner) is FnApiRunner and in_memory:
        _scopes[pipeline] = scope = uuid.uuid4().hex
        weakref.finalize(pipeline, release, scope)
    return _scopes.get(pipeline)


def hold(value: _Value, scope: str | None) -> _Value:
    """Let a value that never changes pass between the steps of a scope without being copied."""
    if scope:
        _held.setdefault(scope, {})[id(value)] = value
    return value


def release(scope: str | None) -> None:
    """Free what a pipeline held. That happens by itself when the pipeline is collected."""
    _held.pop(scope or "", None)


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: object) -> str | None:
        if type(value) in _NEVER_HELD:
            return None
        return next((f"{scope} {id(value)}" for scope, held in list(_held.items()) if id(value) in held), None)


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, reference: str) -> object:
        scope, key = reference.split()
        return _held[scope][int(key)]


class ReferenceCoder(beam.coders.Coder):
    """Pickles a value, but for the parts of it that are held. Beam copies an element a dozen times in a combine."""

    def encode(self, value: Any) -> bytes:
        pickler = _Pickler if _held else pickle.Pickler
        pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
        return file.getvalue()

    def decode(self, encoded: bytes) -> Any:
        return _Unpickler(io.BytesIO(encoded)).load()

    def estimate_size(self, value: Any) -> int:
        """To fill its byte counters, Beam would otherwise encode the whole value at each step."""
        return getattr(getattr(value, "totals", value), "nbytes", 1 << 10)


for _kind in (FileSource, Mergeable, Model, Task):
    beam.coders.registry.register_coder(_kind, ReferenceCoder)

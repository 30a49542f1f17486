"""Lets large elements pass through a pipeline without being copied, where all of it runs in this process."""

import contextlib
import copyreg
from collections.abc import Iterator
from typing import Any

from beam_nb.model.model import Model
from beam_nb.stats.statistics import Statistics

_KINDS = (Model, Statistics)  # neither changes once made, so the steps may share one
_held: dict[int, object] = {}


def _held_object(key: int) -> object:
    return _held[key]


def _reference(element: object) -> tuple[Any, ...]:
    _held[id(element)] = element
    return _held_object, (id(element),)


@contextlib.contextmanager
def passing_references() -> Iterator[None]:
    """Meanwhile, models and statistics are pickled as references to themselves."""
    copyreg.dispatch_table.update(dict.fromkeys(_KINDS, _reference))
    try:
        yield
    finally:
        for kind in _KINDS:
            del copyreg.dispatch_table[kind]
        _held.clear()

"""What Beam can be spared when all of a pipeline runs in this process."""

import contextlib
import copyreg
from collections.abc import Iterator
from typing import Any

from apache_beam.runners.worker import statesampler

from beam_nb.model.model import Model
from beam_nb.sources.files.blocks import Block
from beam_nb.stats.statistics import Statistics

_KINDS = (Block, Model, Statistics)  # none changes once made, so the steps may share one
_held: dict[int, object] = {}


class _WakefulSampler(statesampler.StateSampler):
    def __init__(self, prefix: str, counter_factory: Any) -> None:
        super().__init__(prefix, counter_factory, sampling_period_ms=10)


def _held_object(key: int) -> object:
    return _held[key]


def _reference(element: object) -> tuple[Any, ...]:
    _held[id(element)] = element
    return _held_object, (id(element),)


@contextlib.contextmanager
def in_one_process() -> Iterator[None]:
    """Meanwhile, the large elements are pickled as references to themselves, and so are never copied."""
    copyreg.dispatch_table.update(dict.fromkeys(_KINDS, _reference))
    # Each stage ends by waiting for the thread that times its steps, which by default naps for up to 200 ms.
    sampler = statesampler.StateSampler
    statesampler.StateSampler = _WakefulSampler
    try:
        yield
    finally:
        statesampler.StateSampler = sampler
        for kind in _KINDS:
            del copyreg.dispatch_table[kind]
        _held.clear()

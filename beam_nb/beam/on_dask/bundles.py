"""What Dask's workers run. A partition is a list of windowed values, and is one bundle.

Steps and elements arrive pickled. So each task has a DoFn of its own, and Dask takes no tuple in them for a task.
"""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from apache_beam.io.filesystems import FileSystems
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.windowed_value import WindowedValue

from beam_nb.beam_internals import run_do_fn

Partition = list[WindowedValue]
Accumulators = dict[bytes, tuple[Any, Any]]  # each key and its accumulator, by the key's encoding

_options_of = lru_cache(maxsize=4)(pickle.loads)


def _opened(step: bytes) -> Any:
    """Unpickle a step, and give the file systems the endpoints and credentials of its pipeline."""
    options, payload = pickle.loads(step)
    FileSystems.set_options(_options_of(options))
    return payload


def create(values: bytes) -> Partition:
    return [GlobalWindows.windowed_value(value) for value in pickle.loads(values)]


def read(step: bytes) -> Partition:
    split = _opened(step)
    values = split.source.read(split.source.get_range_tracker(split.start_position, split.stop_position))
    return [GlobalWindows.windowed_value(value) for value in values]


def concatenate(*partitions: Partition) -> Partition:
    return [element for partition in partitions for element in partition]


def par_do(step: bytes, partition: Partition, *side_inputs: Partition) -> dict[str | None, Partition]:
    """Return the outputs by tag. The main one is under None."""
    return run_do_fn(_opened(step), partition, side_inputs)


def output(outputs: dict[str | None, Partition], tag: str | None) -> Partition:
    return outputs.get(tag, [])


@contextmanager
def _combining(step: bytes) -> Iterator[tuple[Any, Any]]:
    combine_fn, key_coder = _opened(step)
    combine_fn.setup()
    try:
        yield combine_fn, key_coder
    finally:
        combine_fn.teardown()


def add_inputs(step: bytes, partition: Partition) -> Accumulators:
    found: Accumulators = {}
    with _combining(step) as (combine_fn, key_coder):
        for element in partition:
            key, value = element.value
            name = key_coder.encode(key)
            accumulator = found[name][1] if name in found else combine_fn.create_accumulator()
            found[name] = key, combine_fn.add_input(accumulator, value)
        return {name: (key, combine_fn.compact(accumulator)) for name, (key, accumulator) in found.items()}


def merge_accumulators(step: bytes, *parts: Accumulators) -> Accumulators:
    merged: Accumulators = {}
    with _combining(step) as (combine_fn, _):
        for name, key in {name: key for part in parts for name, (key, _) in part.items()}.items():
            # A CombineFn may change the first accumulator, and Dask may need a task's inputs again.
            accumulators = [combine_fn.create_accumulator(), *(part[name][1] for part in parts if name in part)]
            merged[name] = key, combine_fn.compact(combine_fn.merge_accumulators(accumulators))
    return merged


def extract_outputs(step: bytes, merged: Accumulators) -> Partition:
    with _combining(step) as (combine_fn, _):
        return [_at_the_end((key, combine_fn.extract_output(accumulator))) for key, accumulator in merged.values()]


def encoded_key(key_coder: Any, element: WindowedValue) -> bytes:
    return key_coder.encode(element.value[0])


def group(named: tuple[bytes, Partition]) -> WindowedValue:
    elements = named[1]
    return _at_the_end((elements[0].value[0], [element.value[1] for element in elements]))


def _at_the_end(value: Any) -> WindowedValue:
    return GlobalWindows.windowed_value_at_end_of_window(value)

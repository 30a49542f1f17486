"""The functions that Dask's workers run as tasks. A partition is a list of windowed values, and is one Beam bundle.

Steps and created values arrive pickled. That gives each task its own copy of the DoFn, and keeps Dask from mistaking a
tuple inside them for a task.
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
Accumulators = dict[bytes, tuple[Any, Any]]  # Each (key, accumulator), by the encoded key.

_unpickle_options = lru_cache(maxsize=4)(pickle.loads)


def _open_step(step: bytes) -> Any:
    """Unpickle a step, and give the file systems the endpoints and credentials of its pipeline."""
    options, payload = pickle.loads(step)
    FileSystems.set_options(_unpickle_options(options))
    return payload


def create(values: bytes) -> Partition:
    return [GlobalWindows.windowed_value(value) for value in pickle.loads(values)]


def read(step: bytes) -> Partition:
    """Read one split of a bounded source."""
    split = _open_step(step)
    values = split.source.read(split.source.get_range_tracker(split.start_position, split.stop_position))
    return [GlobalWindows.windowed_value(value) for value in values]


def concatenate(*partitions: Partition) -> Partition:
    return [element for partition in partitions for element in partition]


def par_do(step: bytes, partition: Partition, *side_inputs: Partition) -> dict[str | None, Partition]:
    """Run a DoFn on one partition, and return its outputs by tag. The main output is under None."""
    return run_do_fn(_open_step(step), partition, side_inputs)


def select_output(outputs: dict[str | None, Partition], tag: str | None) -> Partition:
    return outputs.get(tag, [])


@contextmanager
def _open_combine_step(step: bytes) -> Iterator[tuple[Any, Any]]:
    """Give a step's CombineFn, between its setup and its teardown, and the coder of its keys."""
    combine_fn, key_coder = _open_step(step)
    combine_fn.setup()
    try:
        yield combine_fn, key_coder
    finally:
        combine_fn.teardown()


def add_inputs(step: bytes, partition: Partition) -> Accumulators:
    """Add a partition's (key, value) elements to an accumulator for each key."""
    accumulators: Accumulators = {}
    with _open_combine_step(step) as (combine_fn, key_coder):
        for element in partition:
            key, value = element.value
            encoded = key_coder.encode(key)
            accumulator = accumulators[encoded][1] if encoded in accumulators else combine_fn.create_accumulator()
            accumulators[encoded] = key, combine_fn.add_input(accumulator, value)
        return {encoded: (key, combine_fn.compact(accumulator)) for encoded, (key, accumulator) in accumulators.items()}


def merge_accumulators(step: bytes, *parts: Accumulators) -> Accumulators:
    """Merge the accumulators of several tasks, key by key."""
    keys = {encoded: key for part in parts for encoded, (key, _) in part.items()}
    merged: Accumulators = {}
    with _open_combine_step(step) as (combine_fn, _):
        for encoded, key in keys.items():
            # A fresh accumulator goes first: a CombineFn may change the first, and Dask may need a task's inputs again.
            accumulators = [combine_fn.create_accumulator(), *(part[encoded][1] for part in parts if encoded in part)]
            merged[encoded] = key, combine_fn.compact(combine_fn.merge_accumulators(accumulators))
    return merged


def extract_outputs(step: bytes, merged: Accumulators) -> Partition:
    with _open_combine_step(step) as (combine_fn, _):
        return [
            _at_end_of_window((key, combine_fn.extract_output(accumulator))) for key, accumulator in merged.values()
        ]


def encode_key(key_coder: Any, element: WindowedValue) -> bytes:
    return key_coder.encode(element.value[0])


def collect_values(encoded_key_and_elements: tuple[bytes, Partition]) -> WindowedValue:
    """Turn the elements of one key into the (key, values) element that GroupByKey gives."""
    _, elements = encoded_key_and_elements
    key = elements[0].value[0]
    return _at_end_of_window((key, [element.value[1] for element in elements]))


def _at_end_of_window(value: Any) -> WindowedValue:
    return GlobalWindows.windowed_value_at_end_of_window(value)

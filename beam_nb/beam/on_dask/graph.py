"""Translates a pipeline's steps into a Dask graph, with a task for each partition of each step."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import apache_beam as beam
import cloudpickle
import dask
import dask.bag
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.pipeline import AppliedPTransform
from dask.delayed import Delayed

from beam_nb.beam.on_dask import bundles
from beam_nb.beam.on_dask.job import Job
from beam_nb.beam.on_dask.steps import inputs_of
from beam_nb.beam_internals import do_fn_call
from beam_nb.read.files.source import Task

_MERGED_AT_ONCE = 8
_READ_BYTES = 16 << 20


def _key_coder(step: AppliedPTransform) -> Any:
    return (
        beam.coders.registry.get_coder(step.inputs[0].element_type).key_coder().as_deterministic_coder(step.full_label)
    )


class Graph:
    """Builds the graph step by step, and submits it."""

    def __init__(self, job: Job, options: PipelineOptions) -> None:
        self._job = job
        self._options = cloudpickle.dumps(options)
        self._given = options.get_all_options(drop_default=True)
        self._partitions: dict[int, list[Delayed]] = {}  # by the id of a PCollection
        self._ends: list[Delayed] = []  # small results, which show that a step has run without keeping its output
        self._reading: list[Delayed] = []  # the same for the step that reads the files
        self._layers = 0

    def submit(self, steps: Sequence[AppliedPTransform]) -> None:
        last_use = {id(own): number for number, step in enumerate(steps) for own in inputs_of(step)}
        for number, step in enumerate(steps):
            if isinstance(step.transform, beam.ParDo):
                self._par_do(step, used=[tag for tag, own in step.outputs.items() if id(own) in last_use])
            else:
                [output] = step.outputs.values()
                self._partitions[id(output)] = self._translated(step)
            self._partitions = {own: parts for own, parts in self._partitions.items() if last_use.get(own, 0) > number}
        self._job.submit(self._ends, self._reading)

    def _tasks(self, name: str, function: Callable[..., Any], calls: Iterable[Sequence[Any]]) -> list[Delayed]:
        """Make a task of each call. Their keys share a name, by which Dask knows that they may be spread."""
        self._layers += 1
        words = re.findall("[A-Za-z]+", " ".join(name.split("/")[-2:]))
        name = f"{'_'.join(words)}-{self._job.token}{self._layers:04x}"
        delayed = dask.delayed(function)
        return [delayed(*arguments, dask_key_name=(name, n)) for n, arguments in enumerate(calls)]

    def _packed(self, payload: Any) -> bytes:
        return cloudpickle.dumps((self._options, payload))

    def _create(self, name: str, values: Sequence[Any], size: int) -> list[Delayed]:
        starts = range(0, max(len(values), 1), size)
        return self._tasks(name, bundles.create, ([cloudpickle.dumps(values[n : n + size])] for n in starts))

    def _translated(self, step: AppliedPTransform) -> list[Delayed]:
        transform, name = step.transform, step.full_label
        if isinstance(transform, beam.Impulse):
            return self._create(name, [b""], 1)
        if isinstance(transform, beam.Create):
            even = math.ceil(len(transform.values) / self._given.get("npartitions", self._job.threads))
            return self._create(name, transform.values, self._given.get("partition_size") or even or 1)
        if isinstance(transform, beam.io.Read):
            splits = transform.source.split(_READ_BYTES)
            return self._tasks(name, bundles.read, ([self._packed(own)] for own in splits)) or self._create(name, [], 1)
        parts = [part for own in step.inputs for part in self._partitions[id(own)]]
        if isinstance(transform, beam.CombinePerKey):
            return self._combine(step, parts)
        if isinstance(transform, beam.GroupByKey):
            groups = dask.bag.from_delayed(parts).groupby(
                partial(bundles.encoded_key, _key_coder(step)), shuffle="tasks"
            )
            return groups.map(bundles.group).to_delayed(optimize_graph=False)
        if isinstance(transform, beam.Reshuffle) and step.inputs[0].element_type is Task:
            return self._create(name, self._fetched(step.inputs[0]), 1)
        return parts or self._create(name, [], 1)  # a Flatten, or a Reshuffle of rows

    def _fetched(self, tasks: beam.PCollection) -> list[Task]:
        """Run the graph so far, because Dask must know how many partitions the files make before it can read them."""
        kept = iter(self._job.keep([*self._ends, *(part for parts in self._partitions.values() for part in parts)]))
        self._ends = [next(kept) for _ in self._ends]
        self._partitions = {own: [next(kept) for _ in parts] for own, parts in self._partitions.items()}
        self._reading = []
        return [element.value for part in self._job.results(self._partitions[id(tasks)]) for element in part]

    def _par_do(self, step: AppliedPTransform, used: Sequence[str | None]) -> None:
        name, packed = step.full_label, self._packed(do_fn_call(step))
        main, *sides = (self._partitions[id(own)] for own in inputs_of(step))
        whole_sides = self._tasks("side input", bundles.concatenate, sides)
        outputs = self._tasks(name, bundles.par_do, ([packed, part, *whole_sides] for part in main))
        for tag in used:
            parts = self._tasks("output", bundles.output, ([own, tag] for own in outputs))
            self._partitions[id(step.outputs[tag])] = parts
        ends = self._tasks("done", len, ([own] for own in outputs))
        self._ends += ends
        if step.inputs[0].element_type is Task:
            self._reading = ends

    def _combine(self, step: AppliedPTransform, parts: list[Delayed]) -> list[Delayed]:
        """Add up in a tree. A bag's shuffle would take about 35 tasks a partition in each of several rounds."""
        packed = self._packed((step.transform.fn, _key_coder(step)))
        parts = self._tasks("add", bundles.add_inputs, ([packed, part] for part in parts))
        while len(parts) > 1:
            calls = ([packed, *parts[n : n + _MERGED_AT_ONCE]] for n in range(0, len(parts), _MERGED_AT_ONCE))
            parts = self._tasks("merge", bundles.merge_accumulators, calls)
        return self._tasks(step.full_label, bundles.extract_outputs, [[packed, *parts]])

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
from beam_nb.beam.on_dask.job import DaskJob
from beam_nb.beam.on_dask.steps import inputs_of
from beam_nb.beam_internals import do_fn_call_of
from beam_nb.read.files.source import Task

_MERGE_FAN_IN = 8  # The partial results that one task merges. More make a lower tree, and take more memory in a task.
_SPLIT_BYTES = 16 << 20  # The size of the splits that a Beam source is asked for.


def _key_coder(step: AppliedPTransform) -> Any:
    """Return a coder under which equal keys of a step's input have equal bytes."""
    element_coder = beam.coders.registry.get_coder(step.inputs[0].element_type)
    return element_coder.key_coder().as_deterministic_coder(step.full_label)


class DaskGraph:
    """Builds the graph step by step, and submits it. A PCollection becomes a list of tasks, one for each partition."""

    def __init__(self, job: DaskJob, options: PipelineOptions) -> None:
        self._job = job
        self._pickled_options = cloudpickle.dumps(options)
        self._flag_values = options.get_all_options(drop_default=True)
        self._partitions: dict[int, list[Delayed]] = {}  # By the id() of each PCollection that a later step takes.
        # Tasks with tiny results, by which Dask runs every ParDo to its end without keeping the outputs.
        self._done_markers: list[Delayed] = []
        self._reading_markers: list[Delayed] = []  # Those of the step that reads the files, which show the progress.
        self._n_layers = 0

    def submit(self, steps: Sequence[AppliedPTransform]) -> None:
        last_use = {id(collection): index for index, step in enumerate(steps) for collection in inputs_of(step)}
        for index, step in enumerate(steps):
            if isinstance(step.transform, beam.ParDo):
                used_tags = [tag for tag, output in step.outputs.items() if id(output) in last_use]
                self._translate_par_do(step, used_tags)
            else:
                [output] = step.outputs.values()
                self._partitions[id(output)] = self._translate(step)
            # Drop what no later step takes, or `_fetch_file_tasks` would keep it in the workers' memory.
            self._partitions = {
                collection_id: partitions
                for collection_id, partitions in self._partitions.items()
                if last_use.get(collection_id, 0) > index
            }
        self._job.submit(self._done_markers, self._reading_markers)

    def _add_layer(self, label: str, function: Callable[..., Any], calls: Iterable[Sequence[Any]]) -> list[Delayed]:
        """Make a task for each list of arguments. The tasks share a name, by which Dask knows to spread them."""
        self._n_layers += 1
        label_words = re.findall("[A-Za-z]+", " ".join(label.split("/")[-2:]))
        name = f"{'_'.join(label_words)}-{self._job.id}{self._n_layers:04x}"
        delayed = dask.delayed(function)
        return [delayed(*arguments, dask_key_name=(name, index)) for index, arguments in enumerate(calls)]

    def _pickle_step(self, payload: Any) -> bytes:
        """Pickle what a step's tasks need together with the pipeline's options, as bundles.py expects it."""
        return cloudpickle.dumps((self._pickled_options, payload))

    def _create(self, label: str, values: Sequence[Any], partition_size: int = 1) -> list[Delayed]:
        """Cut values into partitions. No values give one empty partition."""
        starts = range(0, max(len(values), 1), partition_size)
        calls = ([cloudpickle.dumps(values[start : start + partition_size])] for start in starts)
        return self._add_layer(label, bundles.create, calls)

    def _translate(self, step: AppliedPTransform) -> list[Delayed]:
        """Return the partitions of the output of any step other than a ParDo."""
        transform = step.transform
        label = step.full_label
        if isinstance(transform, beam.Impulse):
            return self._create(label, [b""])
        if isinstance(transform, beam.Create):
            n_partitions = self._flag_values.get("npartitions", self._job.n_threads)
            even_size = math.ceil(len(transform.values) / n_partitions)
            return self._create(label, transform.values, self._flag_values.get("partition_size") or even_size or 1)
        if isinstance(transform, beam.io.Read):
            calls = ([self._pickle_step(split)] for split in transform.source.split(_SPLIT_BYTES))
            return self._add_layer(label, bundles.read, calls) or self._create(label, [])

        partitions = [partition for collection in step.inputs for partition in self._partitions[id(collection)]]
        if isinstance(transform, beam.CombinePerKey):
            return self._translate_combine(step, partitions)
        if isinstance(transform, beam.GroupByKey):
            encode_key = partial(bundles.encode_key, _key_coder(step))
            elements_by_key = dask.bag.from_delayed(partitions).groupby(encode_key, shuffle="tasks")
            return elements_by_key.map(bundles.collect_values).to_delayed(optimize_graph=False)
        if isinstance(transform, beam.Reshuffle) and step.inputs[0].element_type is Task:
            return self._create(label, self._fetch_file_tasks(step.inputs[0]))
        return partitions or self._create(label, [])  # A Flatten, or a Reshuffle of rows, moves nothing.

    def _fetch_file_tasks(self, file_tasks: beam.PCollection) -> list[Task]:
        """Run the graph so far, and return the elements of `file_tasks`.

        Each of them becomes a partition, and Dask must know the number of partitions before the graph can go on.
        """
        live_partitions = [partition for partitions in self._partitions.values() for partition in partitions]
        # Later tasks build on the persisted results, so that nothing runs twice. The handles come in the same order.
        handles = iter(self._job.persist([*self._done_markers, *live_partitions]))
        self._done_markers = [next(handles) for _ in self._done_markers]
        for collection_id, partitions in self._partitions.items():
            self._partitions[collection_id] = [next(handles) for _ in partitions]
        self._reading_markers = []
        fetched = self._job.fetch(self._partitions[id(file_tasks)])
        return [element.value for partition in fetched for element in partition]

    def _translate_par_do(self, step: AppliedPTransform, used_tags: Sequence[str | None]) -> None:
        pickled_step = self._pickle_step(do_fn_call_of(step))
        main_input, *side_inputs = (self._partitions[id(collection)] for collection in inputs_of(step))
        whole_side_inputs = self._add_layer("side input", bundles.concatenate, side_inputs)
        calls = ([pickled_step, partition, *whole_side_inputs] for partition in main_input)
        results = self._add_layer(step.full_label, bundles.par_do, calls)
        for tag in used_tags:
            partitions = self._add_layer("output", bundles.select_output, ([result, tag] for result in results))
            self._partitions[id(step.outputs[tag])] = partitions
        markers = self._add_layer("done", len, ([result] for result in results))
        self._done_markers += markers
        if step.inputs[0].element_type is Task:
            self._reading_markers = markers

    def _translate_combine(self, step: AppliedPTransform, partitions: list[Delayed]) -> list[Delayed]:
        """Add up in a tree. A Dask bag's shuffle would take about 35 tasks a partition in each of several rounds."""
        pickled_step = self._pickle_step((step.transform.fn, _key_coder(step)))
        level = self._add_layer("add", bundles.add_inputs, ([pickled_step, partition] for partition in partitions))
        while len(level) > 1:
            starts = range(0, len(level), _MERGE_FAN_IN)
            calls = [[pickled_step, *level[start : start + _MERGE_FAN_IN]] for start in starts]
            level = self._add_layer("merge", bundles.merge_accumulators, calls)
        return self._add_layer(step.full_label, bundles.extract_outputs, [[pickled_step, *level]])

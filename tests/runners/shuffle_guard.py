"""Beam's in-memory engine, as unkind as a cluster may be: nothing is combined before a shuffle, and all is measured."""

from collections import defaultdict
from unittest import mock

import apache_beam as beam
from apache_beam.coders.coder_impl import create_InputStream
from apache_beam.pipeline import PipelineVisitor
from apache_beam.portability import common_urns, python_urns
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, execution


def _elements(data, coder):
    stream = create_InputStream(data)
    while before := stream.size():
        element = coder.decode_from_stream(stream, True)
        yield element, before - stream.size()


class _StepsWithSideInputs(PipelineVisitor):
    def __init__(self):
        self.steps = []

    def visit_transform(self, step):
        if step.side_inputs:
            self.steps.append(step)


def _note_waiting(element, label, coder):
    GuardedRunner.note("waiting", label, len(coder.encode(element)))


class GuardedRunner(FnApiRunner):
    """`largest` has the peaks, in bytes, of all jobs since it was last cleared:

    element     one element that is shuffled, is a side input or awaits one
    key         all the values of one key, which Flink hands to a worker as one element
    side input  one whole side input, likewise
    waiting     all the elements that await a side input at one step, which Flink keeps on its heap
    shuffled    all that goes through one shuffle
    """

    largest = defaultdict(int)  # noqa: RUF012
    _totals = defaultdict(int)  # noqa: RUF012

    @classmethod
    def note(cls, kind, owner, size):
        cls._totals[kind, owner] += size
        cls.largest["element"] = max(cls.largest["element"], size)
        cls.largest[kind] = max(cls.largest[kind], cls._totals[kind, owner])

    def run_pipeline(self, pipeline, options):
        self._totals.clear()
        visitor = _StepsWithSideInputs()
        pipeline.visit(visitor)
        for number, step in enumerate(visitor.steps):
            [waiting] = step.inputs
            coder = beam.coders.registry.get_coder(waiting.element_type)
            waiting | f"Measure {number}" >> beam.Map(_note_waiting, number, coder)
        return super().run_pipeline(pipeline, options)

    def run_via_runner_api(self, graph, options):
        for environment in graph.components.environments.values():
            environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
        for transform in graph.components.transforms.values():
            if transform.spec.urn == common_urns.composites.COMBINE_PER_KEY.urn:
                transform.spec.Clear()  # as if each element had a bundle to itself
        group, hand_on = execution.GroupingBuffer.append, execution.WindowGroupingBuffer.append

        def shuffle(buffer, data):
            for element, size in _elements(data, buffer._pre_grouped_coder.get_impl()):
                self.note("key", (buffer, buffer._key_coder.encode(element.value[0]), *element.windows), size)
                self.note("shuffled", buffer, size)
            group(buffer, data)

        def side_input(buffer, data):
            for _, size in _elements(data, buffer._windowed_value_coder.get_impl()):
                self.note("side input", buffer, size)
            hand_on(buffer, data)

        with (
            mock.patch.object(execution.GroupingBuffer, "append", shuffle),
            mock.patch.object(execution.WindowGroupingBuffer, "append", side_input),
        ):
            return super().run_via_runner_api(graph, options)

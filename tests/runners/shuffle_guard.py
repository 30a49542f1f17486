"""Beam's in-memory engine, as unkind as a cluster may be: nothing is combined before a shuffle, and all is measured."""

from collections import defaultdict
from unittest import mock

from apache_beam.coders.coder_impl import create_InputStream
from apache_beam.portability import common_urns, python_urns
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, execution

MAX_BYTES = 64 << 20


def _elements(data, coder):
    stream = create_InputStream(data)
    while before := stream.size():
        element = coder.decode_from_stream(stream, True)
        yield element, before - stream.size()


class GuardedRunner(FnApiRunner):
    """Fails a job that passes MAX_BYTES. `largest` has the peaks of all jobs since it was last cleared."""

    largest = defaultdict(int)  # noqa: RUF012

    def run_via_runner_api(self, graph, options):
        for environment in graph.components.environments.values():
            environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
        for transform in graph.components.transforms.values():
            if transform.spec.urn == common_urns.composites.COMBINE_PER_KEY.urn:
                transform.spec.Clear()  # as if each element had a bundle to itself
        totals = defaultdict(int)
        group, hand_on = execution.GroupingBuffer.append, execution.WindowGroupingBuffer.append

        def note(kind, buffer_key, size):
            totals[buffer_key] += size
            for name, peak in (("element", size), (kind, totals[buffer_key])):
                self.largest[name] = max(self.largest[name], peak)
                assert peak <= MAX_BYTES, f"{name} of {peak:,} bytes"

        def shuffle(buffer, data):
            for element, size in _elements(data, buffer._pre_grouped_coder.get_impl()):
                note("key", (buffer, buffer._key_coder.encode(element.value[0])), size)
            group(buffer, data)

        def side_input(buffer, data):
            for _, size in _elements(data, buffer._windowed_value_coder.get_impl()):
                note("side input", buffer, size)
            hand_on(buffer, data)

        with (
            mock.patch.object(execution.GroupingBuffer, "append", shuffle),
            mock.patch.object(execution.WindowGroupingBuffer, "append", side_input),
        ):
            return super().run_via_runner_api(graph, options)

"""Runs the job graph on stdin, exactly as it was sent to Dataflow but for the containers."""

import sys

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_runner_api_pb2
from shuffle_guard import GuardedRunner

if __name__ == "__main__":
    graph = beam_runner_api_pb2.Pipeline.FromString(sys.stdin.buffer.read())
    GuardedRunner().run_via_runner_api(graph, PipelineOptions([])).wait_until_finish()

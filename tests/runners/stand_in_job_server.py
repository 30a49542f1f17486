"""Takes the place of `java -jar` and Beam's Flink job server, and notes what it is handed in `handed.json`.

It runs no pipeline. With a class path in FLINK_JARS it starts an endless job on the real cluster, under the name
that it was given, as the job server would. Otherwise it fails the job.
"""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

from apache_beam.portability.api import beam_job_api_pb2, beam_runner_api_pb2
from apache_beam.runners.portability import local_job_service

ENDLESS = """
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

class Endless {
  public static void main(String[] given) throws Exception {
    var flink = StreamExecutionEnvironment.createRemoteEnvironment("127.0.0.1", Integer.parseInt(given[0]));
    flink.setParallelism(1);
    flink.fromSequence(0, Long.MAX_VALUE - 1).sinkTo(new DiscardingSink<>());
    flink.executeAsync(given[1]);
    System.exit(0);
  }
}
"""


def argument(flag):
    return sys.argv[sys.argv.index(flag) + 1]


class Job(local_job_service.BeamJob):
    def run(self):
        self.set_state(
            beam_job_api_pb2.JobState.RUNNING if "FLINK_JARS" in os.environ else beam_job_api_pb2.JobState.FAILED
        )


class Server(local_job_service.LocalJobServicer):
    def DescribePipelineOptions(self, request, context=None, timeout=None):
        """Beam hands on only those of Flink's options that the job server describes. The real one has this one."""
        option = beam_job_api_pb2.PipelineOptionDescriptor(name="state_backend")
        return beam_job_api_pb2.DescribePipelineOptionsResponse(options=[option])

    def create_beam_job(self, preparation_id, job_name, pipeline, options):
        given = {name.split(":")[2]: value for name, value in options.items() if isinstance(value, str)}
        [environment] = pipeline.components.environments.values()
        staged = [
            beam_runner_api_pb2.ArtifactFilePayload.FromString(dependency.type_payload).path
            for dependency in environment.dependencies
        ]
        packages = [path for path in staged if path.endswith(".tar.gz")]
        handed = {"command": sys.argv[1:], "options": given, "urn": environment.urn, "packages": len(packages)}
        handed["payload"] = environment.payload.decode(errors="replace")
        if packages:
            Path("staged.tar.gz").write_bytes(Path(packages[0]).read_bytes())
        Path("handed.json").write_text(json.dumps(handed))
        if jars := os.environ.get("FLINK_JARS"):
            Path("Endless.java").write_text(ENDLESS)
            port = argument("--flink-master").rpartition(":")[2]
            subprocess.run(["java", "-cp", jars, "Endless.java", port, given["job_name"]], check=True)
        return super().create_beam_job(preparation_id, job_name, pipeline, options)


if __name__ == "__main__":
    Server(beam_job_type=Job).start_grpc_server(int(argument("--job-port")))
    threading.Event().wait()

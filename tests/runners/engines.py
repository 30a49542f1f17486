"""Starts real runners and an S3 server on the loopback interface. A runner has two worker processes."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from support import ROOT

FLINK, FLINK_LIBRARIES = "2.2", "2.2.1"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, what, seconds=120):
    """Poll until the condition gives a true value, and return that value. An OSError counts as not yet."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.05)
    raise TimeoutError(what)


def listening(port):
    with socket.create_connection(("127.0.0.1", port)):
        return True


class Engine(contextlib.ExitStack):
    """Some processes that are killed on exit. `flags` are the beam-nb flags that run a command on them."""

    def __init__(self, folder, environment=os.environ):
        super().__init__()
        self.folder = folder
        # No process asks a metadata server for credentials, and a worker pool's `python` is this one.
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = {**environment, "AWS_EC2_METADATA_DISABLED": "true", "PATH": path}
        self.flags = [f"--temp_location={folder}/temp"]

    def start(self, name, *command, **options):
        log = self.enter_context((self.folder / f"{name}.log").open("w"))
        process = subprocess.Popen(
            command, stdout=log, stderr=log, cwd=self.folder, **{"env": self.environment, **options}
        )
        self.callback(lambda: (process.kill(), process.wait()))
        return process


class Prism(Engine):
    """Prism has no workers of its own. It is given a pool, whose workers are processes apart from the launcher.

    With `use_process`, each job's worker is a process of its own, which can be killed without the pool.
    """

    def __init__(self, folder, environment=os.environ, use_process=False):
        super().__init__(folder, environment)
        port = free_port()
        pool = "apache_beam.runners.worker.worker_pool_main"
        script = f"from {pool} import BeamFnExternalWorkerPoolServicer as Pool; "
        script += f"Pool.start(use_process={use_process}, port={port})[1].wait_for_termination()"
        self.pool = self.start("pool", sys.executable, "-c", script)
        wait_for(lambda: listening(port), "the worker pool")
        self.flags += ["--runner=PrismRunner", f"--prism_location={ROOT}/.cache/prism"]
        self.flags += ["--environment_type=EXTERNAL", f"--environment_config=localhost:{port}"]


class Dask(Engine):
    """A scheduler, and workers of one thread each. No nanny restarts a worker that dies."""

    def __init__(self, folder, environment=os.environ, workers=2):
        from distributed import Client

        super().__init__(folder, environment)
        self.address = f"tcp://127.0.0.1:{free_port()}"
        self.workers = []
        self.scheduler = self.start("scheduler", *self._command("scheduler"), f"--port={self.address.split(':')[2]}")
        self.client = self.enter_context(Client(self.address, timeout=60, set_as_default=False))
        self.flags += ["--runner=DaskRunner", f"--dask_client_address={self.address}"]
        self.add_workers(workers)

    def _command(self, name):
        loopback = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
        return Path(sys.executable).with_name("dask"), name, *loopback

    def add_workers(self, count, wrapper=(), **options):
        n_workers = len(self.client.nthreads()) + count
        for _ in range(count):
            command = *wrapper, *self._command("worker"), self.address, "--nthreads=1", "--no-nanny"
            self.workers.append(self.start(f"worker-{len(self.workers)}", *command, **options))
        wait_for(lambda: len(self.client.nthreads()) == n_workers, "the workers")

    @contextlib.contextmanager
    def parsing(self):
        """Give a function that lists the (task, worker) of each task which has parsed since."""
        since = time.time()
        self.client.get_task_stream(start=since, stop=since)  # which starts the recording
        yield lambda: [
            (task["key"], task["worker"])
            for task in self.client.get_task_stream(start=since)
            if "Parse_and_sum" in str(task["key"])
        ]


class S3(Engine):
    """SeaweedFS, with one bucket. `environment` leads a program to it, and to no other host."""

    def __init__(self, folder):
        import boto3

        super().__init__(folder)
        port = free_port()
        keys = {"accessKey": "test", "secretKey": "not-a-secret"}
        user = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "List", "Write"]}
        (folder / "users.json").write_text(json.dumps({"identities": [user]}))
        ports = [
            f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
        ]
        ports += [f"-s3.port={port}", f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0"]
        sockets = [f"-{part}.localSocket={part}.sock" for part in ("filer", "s3")]
        settings = (
            "-ip=127.0.0.1",
            "-dir=.",
            "-s3",
            "-s3.config=users.json",
            "-master.telemetry=false",
            "-volume.max=30",
        )
        weed = shutil.which("weed") or ROOT / ".cache/seaweedfs/bin/weed"
        self.start("weed", weed, "server", *settings, *ports, *sockets, "-master.volumeSizeLimitMB=256")
        wait_for(lambda: listening(port), "the S3 server")
        self.address = f"http://127.0.0.1:{port}"
        self.keys = tuple(keys.values())
        self.bare_environment = os.environ | {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
        names = "AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"
        self.environment = self.bare_environment | dict(zip(names, (self.address, *self.keys), strict=True))
        self.client = boto3.client("s3", "us-east-1", None, False, None, self.address, *self.keys)
        self.client.create_bucket(Bucket="bucket")

    def put(self, name, data):
        self.client.put_object(Bucket="bucket", Key=name, Body=data)
        return f"s3://bucket/{name}"

    def get(self, name):
        return self.client.get_object(Bucket="bucket", Key=name)["Body"].read()

    def names(self, prefix=""):
        return sorted(
            entry["Key"] for entry in self.client.list_objects_v2(Bucket="bucket", Prefix=prefix).get("Contents", ())
        )


def job_server_jar():
    """Beam's Flink job server, fetched and cached as Beam itself would; None if the repository lacks it."""
    from apache_beam.utils.subprocess_server import JavaJarServer

    try:
        return JavaJarServer.local_jar(JavaJarServer.path_to_beam_jar(f":runners:flink:{FLINK}:job-server:shadowJar"))
    except RuntimeError as error:
        if "404" not in str(error):
            raise
        return None


class Flink(Engine):
    """A standalone cluster: a JobManager and two TaskManagers of one slot each."""

    def __init__(self, folder):
        super().__init__(folder)
        home = ROOT / ".cache" / f"flink-{FLINK_LIBRARIES}"
        if not home.exists():
            package = f"apache-flink-libraries=={FLINK_LIBRARIES}"
            subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", home, package], check=True)
        self.jars = os.pathsep.join(map(str, home.glob("pyflink/lib/*.jar")))
        self.port = free_port()
        loopback = ("jobmanager.rpc.address", "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")
        settings = dict.fromkeys((*loopback, "rest.address", "rest.bind-address"), "127.0.0.1") | {
            "jobmanager.rpc.port": free_port(),
            "rest.port": self.port,
            "io.tmp.dirs": folder,
            "heartbeat.interval": "1s",
            "heartbeat.timeout": "15s",
            "taskmanager.numberOfTaskSlots": 1,
            "taskmanager.cpu.cores": 1,
        }
        sizes = {"task.heap.size": 2048, "task.off-heap.size": 256, "managed.size": 512, "network.min": 256}
        sizes |= {"network.max": 256, "framework.heap.size": 128, "framework.off-heap.size": 128}
        sizes |= {"jvm-metaspace.size": 256, "jvm-overhead.min": 256, "jvm-overhead.max": 256}
        settings |= {f"taskmanager.memory.{name}": f"{size}m" for name, size in sizes.items()}
        (folder / "config.yaml").write_text("".join(f"{name}: {value}\n" for name, value in settings.items()))
        self.java("jobmanager", "entrypoint.StandaloneSessionClusterEntrypoint")
        self.task_managers = [self.task_manager(number) for number in range(2)]
        wait_for(lambda: self.rest("overview")["slots-total"] == 2, "two TaskManagers")
        self.flags += (ROOT / "pipelines/flink.args").read_text().split()
        self.flags += [f"--flink_master=127.0.0.1:{self.port}", f"--flink_version={FLINK}"]

    def java(self, name, entry):
        opens = [
            f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in ("lang", "util", "nio", "net", "io")
        ]
        entry = f"org.apache.flink.runtime.{entry}"
        return self.start(name, "java", "-Xmx3g", *opens, "-cp", self.jars, entry, "--configDir", self.folder)

    def task_manager(self, number):
        return self.java(f"taskmanager-{number}", "taskexecutor.TaskManagerRunner")

    def rest(self, path):
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/{path}", timeout=10) as answer:
            return json.load(answer)

    def parsing_subtasks(self):
        """Return the subtasks of the latest job that parse the input."""
        job = max(self.rest("jobs/overview")["jobs"], key=lambda job: job["start-time"])["jid"]
        vertices = [vertex for vertex in self.rest(f"jobs/{job}")["vertices"] if "Parse and sum" in vertex["name"]]
        return [task for vertex in vertices for task in self.rest(f"jobs/{job}/vertices/{vertex['id']}")["subtasks"]]


def program(*arguments):
    return [Path(sys.executable).with_name("beam-nb"), *map(str, arguments)]


def run(*arguments, status=0, **options):
    """Run the installed beam-nb command, and check its exit status."""
    done = subprocess.run(program(*arguments), capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == status, done.stderr
    return done

"""Dataflow's job API. A job installs what was staged on a stand-in for Beam's worker image, and runs there.

That worker has no package index and no compiler, and lies in another time zone than any launcher.
"""

import json
import threading
from pathlib import Path
from urllib.parse import urlsplit

from worker_image import Worker


class Dataflow:
    def __init__(self, storage, folder):
        self.storage, self.folder, self.jobs = storage, folder, []
        self.environment, self._workers = {}, {}
        self.behaviour = "run"  # or fail, or hang

    def handle(self, method, url, body):
        _, _, rest = urlsplit(url).path.partition("/jobs")
        if not rest:
            job = {"id": f"job-{len(self.jobs)}", "currentState": "JOB_STATE_RUNNING", "error": None}
            environment = json.loads(body)["environment"]
            self.jobs.append(
                job := job | {"pool": environment["workerPools"][0], "experiments": environment["experiments"]}
            )
            threading.Thread(target=self._run, args=(job, json.loads(body)), daemon=True).start()
        else:
            job = self.jobs[int(rest.split("/")[1].removeprefix("job-"))]
            job["polled"] = True
        if rest.endswith("/messages"):
            message = {
                "time": "2024-01-01T00:00:00Z",
                "messageImportance": "JOB_MESSAGE_ERROR",
                "messageText": job["error"],
            }
            return 200, {"jobMessages": [message] if job["error"] else []}, {}
        if method == "PUT":
            job["currentState"] = "JOB_STATE_CANCELLED"
        return 200, {"id": job["id"], "currentState": job["currentState"]}, {}

    def _fetch(self, location):
        bucket, _, name = location.removeprefix("gs://").removeprefix("storage.googleapis.com/").partition("/")
        return self.storage.objects[bucket, name]

    def _boot(self, packages):
        """Return a worker that has installed the staged packages. Jobs with equal packages share one."""
        staged = {package["name"]: self._fetch(package["location"]) for package in packages}
        [name] = staged["extra_packages.txt"].decode().split()
        content = staged[name][32:]  # past the gzip header, which holds a time
        if content not in self._workers:
            worker = Worker(self.folder / f"worker-{len(self.jobs)}")
            (self.folder / name).write_bytes(staged[name])
            worker.install(self.folder / name)
            self._workers[content] = worker
        return self._workers[content]

    def _run(self, job, request):
        if self.behaviour == "hang":
            return
        try:
            if self.behaviour == "fail":
                raise RuntimeError("Workflow failed. Causes: the quota for CPUs is used up.")
            worker = self._boot(request["environment"]["workerPools"][0]["packages"])
            graph = self._fetch(request["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"])
            environment = self.environment | {"TZ": "America/Los_Angeles"}
            worker.python(Path(__file__).with_name("mock_worker.py"), input=graph, env=environment, check=True)
            job["currentState"] = "JOB_STATE_DONE"
        except Exception as error:
            job.update(error=str(getattr(error, "stderr", None) or error), currentState="JOB_STATE_FAILED")

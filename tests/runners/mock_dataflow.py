"""Dataflow's job API. A job installs what was staged into a clean environment, as a worker would, and runs there.

That environment has no package index, and lies in another time zone than any launcher.
"""

import json
import subprocess
import threading
from pathlib import Path
from urllib.parse import urlsplit

from support import ROOT

WORKER_PYTHON = ROOT / ".venv-worker/bin/python"


class Dataflow:
    def __init__(self, storage, folder):
        self.storage, self.folder, self.jobs = storage, folder, []
        self.environment, self._installed = {}, {}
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

    def _install(self, packages):
        """Into a folder that only this job's worker has on its path. Equal packages are compiled once."""
        staged = {package["name"]: self._fetch(package["location"]) for package in packages}
        [name] = staged["extra_packages.txt"].decode().split()
        content = staged[name][32:]  # past the gzip header, which holds a time
        if content not in self._installed:
            target = self.folder / f"site-{len(self._installed)}"
            (self.folder / name).write_bytes(staged[name])
            flags = [
                "--no-build-isolation",
                "--isolated",
                "--no-index",
                "--no-cache-dir",
                "--target",
                target,
                self.folder / name,
            ]
            subprocess.run([WORKER_PYTHON, "-m", "pip", "install", *flags], check=True, capture_output=True, text=True)
            self._installed[content] = target
        return self._installed[content]

    def _run(self, job, request):
        if self.behaviour == "hang":
            return
        try:
            if self.behaviour == "fail":
                raise RuntimeError("Workflow failed. Causes: the quota for CPUs is used up.")
            site = self._install(request["environment"]["workerPools"][0]["packages"])
            graph = self._fetch(request["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"])
            command = [WORKER_PYTHON, Path(__file__).with_name("mock_worker.py")]
            environment = self.environment | {"PYTHONPATH": str(site), "TZ": "America/Los_Angeles"}
            subprocess.run(command, input=graph, env=environment, cwd=self.folder, check=True, capture_output=True)
            job["currentState"] = "JOB_STATE_DONE"
        except Exception as error:
            job.update(error=str(getattr(error, "stderr", None) or error), currentState="JOB_STATE_FAILED")

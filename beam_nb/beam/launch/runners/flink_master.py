"""A client of a Flink cluster's REST API."""

import json
import time
import urllib.request
from typing import Any

_FINAL_STATES = ("FINISHED", "CANCELED", "FAILED")
# Only a cluster that starts its TaskManagers on demand has these settings.
_ELASTIC_SETTINGS = ("kubernetes.internal.jobmanager.entrypoint.class", "yarn.application.id")

_REQUEST_TIMEOUT_SECONDS = 5
_CANCEL_TIMEOUT_SECONDS = 30
_POLL_SECONDS = 0.2

NO_ANSWER_ERRORS = (OSError, ValueError, KeyError)


class FlinkMaster:
    """The JobManager at an address. Each call raises one of NO_ANSWER_ERRORS if no Flink answers there."""

    def __init__(self, address: str) -> None:
        self.address = (address if "://" in address else f"http://{address}").rstrip("/")

    def _request(self, path: str, method: str = "GET") -> Any:
        request = urllib.request.Request(f"{self.address}/{path}", method=method)
        with urllib.request.urlopen(request, timeout=_REQUEST_TIMEOUT_SECONDS) as reply:
            return json.load(reply)

    def count_slots(self) -> int:
        return self._request("overview")["slots-total"]

    def is_elastic(self) -> bool:
        """Tell whether the cluster starts TaskManagers on demand."""
        return any(setting["key"] in _ELASTIC_SETTINGS for setting in self._request("jobmanager/config"))

    def find_job(self, name: str) -> dict[str, Any] | None:
        """Return the overview of the job of this name, if it has arrived."""
        return next((job for job in self._request("jobs/overview")["jobs"] if job["name"] == name), None)

    def page_of(self, job: dict[str, Any]) -> str:
        return f"{self.address}/#/job/running/{job['jid']}/overview"

    def cancel(self, name: str, arrival_seconds: float = 3) -> dict[str, Any] | None:
        """Cancel a job, wait for it to end, and return its last overview; or None if it does not arrive in time."""
        start = time.monotonic()
        has_asked = False
        while True:
            job = self.find_job(name)
            if job and job["state"] in _FINAL_STATES:
                return job
            if time.monotonic() - start > (_CANCEL_TIMEOUT_SECONDS if job else arrival_seconds):
                return job
            if job and not has_asked:
                self._request(f"jobs/{job['jid']}?mode=cancel", "PATCH")
                has_asked = True
            time.sleep(_POLL_SECONDS)

"""A Flink cluster's REST API."""

import json
import time
import urllib.request
from typing import Any

_ENDED = ("FINISHED", "CANCELED", "FAILED")
# Settings that only a cluster has which starts its TaskManagers on demand.
_ELASTIC = ("kubernetes.internal.jobmanager.entrypoint.class", "yarn.application.id")


class FlinkMaster:
    """Each call raises OSError, ValueError or KeyError if no Flink answers at the address."""

    def __init__(self, address: str) -> None:
        self.address = (address if "://" in address else f"http://{address}").rstrip("/")

    def _ask(self, path: str, method: str = "GET") -> Any:
        with urllib.request.urlopen(
            urllib.request.Request(f"{self.address}/{path}", method=method), timeout=5
        ) as reply:
            return json.load(reply)

    def slots(self) -> int:
        return self._ask("overview")["slots-total"]

    def is_elastic(self) -> bool:
        return any(setting["key"] in _ELASTIC for setting in self._ask("jobmanager/config"))

    def job(self, name: str) -> dict[str, Any] | None:
        """Return the overview of the job of this name, if it has arrived."""
        return next((job for job in self._ask("jobs/overview")["jobs"] if job["name"] == name), None)

    def page(self, job: dict[str, Any]) -> str:
        return f"{self.address}/#/job/running/{job['jid']}/overview"

    def cancel(self, name: str, arrival: float = 3, ending: float = 30) -> dict[str, Any] | None:
        """Cancel a job, and return it as it is then. The waits are in seconds, for it to arrive and for it to end."""
        started, asked = time.monotonic(), False
        while not (job := self.job(name)) or job["state"] not in _ENDED:
            if time.monotonic() - started > (ending if job else arrival):
                break
            if job and not asked:
                self._ask(f"jobs/{job['jid']}?mode=cancel", "PATCH")
                asked = True
            time.sleep(0.2)
        return job

"""A connection to a Dask cluster, which checks that there are workers and that they run this machine's code."""

import os
import time
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions
from distributed import Client

from beam_nb import release
from beam_nb.errors import InputError, RunError, last_line, printable

_DEFAULT_TIMEOUT_SECONDS = 10  # For the scheduler to answer, and for a worker to join.
_CLIENT_FLAGS = ("address", "scheduler_file", "name", "connection_limit")
_INSTALL_ADVICE = "Install the same on every machine of the cluster, and restart Dask there."


class DaskCluster:
    """Connects as Beam's --dask_* flags say. With no address, it starts a cluster on this machine."""

    def __init__(self, options: PipelineOptions) -> None:
        flag_values = options.get_all_options(drop_default=True)
        timeout = flag_values.get("timeout")
        self._timeout_seconds = timeout if isinstance(timeout, int) else _DEFAULT_TIMEOUT_SECONDS
        self._checked_workers: set[str] = set()
        self._last_worker_seen_at = time.monotonic()
        self.client = self._connect({name: flag_values[name] for name in _CLIENT_FLAGS if name in flag_values})
        try:
            self._check_scheduler()
            while not self.count_threads():
                time.sleep(0.2)
        except BaseException:
            self.close()
            raise

    def _connect(self, settings: dict[str, Any]) -> Client:
        if "scheduler_file" in settings and not os.path.exists(settings["scheduler_file"]):  # Dask would wait for ever.
            raise InputError(f"--dask_scheduler_file: there is no file {printable(settings['scheduler_file'])}.")
        location = settings.get("address") or settings.get("scheduler_file")
        if not location:
            settings["dashboard_address"] = "127.0.0.1:0"
        try:
            return Client(**settings, timeout=self._timeout_seconds, set_as_default=False)
        except (OSError, ValueError) as error:
            raise RunError(
                f"No Dask scheduler answers at {printable(location or 'this machine')}: {last_line(error)}"
            ) from error

    def _check_scheduler(self) -> None:
        try:
            self.client.run_on_scheduler(release.description)
        except ImportError as error:
            raise RunError(
                f"Dask's scheduler lacks beam-nb, which it needs to read a job. This machine has "
                f"{release.description()}. {_INSTALL_ADVICE}"
            ) from error

    def _check_workers(self, workers: list[str]) -> None:
        """Fail unless each worker has the same beam-nb, Beam and Python as this machine."""
        expected = release.description()
        for worker, reply in self.client.run(release.description, workers=workers, on_error="return").items():
            if reply == expected or isinstance(reply, OSError):  # An OSError means that the worker has just gone.
                continue
            problem = f"has {reply}" if isinstance(reply, str) else f"lacks this beam-nb ({last_line(reply)})"
            raise RunError(f"The Dask worker {worker} {problem}, but this machine has {expected}. {_INSTALL_ADVICE}")

    def count_threads(self) -> int:
        """Count the workers' threads. Fail if a new worker has other code, or none has been there for too long."""
        threads_by_worker = self.client.nthreads()
        if new_workers := sorted(set(threads_by_worker) - self._checked_workers):
            self._check_workers(new_workers)
            self._checked_workers.update(new_workers)
        if threads_by_worker:
            self._last_worker_seen_at = time.monotonic()
        elif time.monotonic() - self._last_worker_seen_at > self._timeout_seconds:
            problem = (
                "Every Dask worker is gone, and none came back" if self._checked_workers else "No Dask worker joined"
            )
            raise RunError(f"{problem} within {self._timeout_seconds} s. --dask_connection_timeout sets that wait.")
        return sum(threads_by_worker.values())

    def close(self) -> None:
        self.client.close()

"""A connection to a Dask cluster, whose workers must be there and must run the same code as this machine."""

import os
import time

from apache_beam.options.pipeline_options import PipelineOptions
from distributed import Client

from beam_nb import release
from beam_nb.errors import InputError, RunError, last_line, printable

_PATIENCE = 10  # seconds, for the scheduler to answer and for a worker to join
_INSTALL = "Install the same on every machine of the cluster, and restart Dask there."


class DaskCluster:
    """Connects as Beam's --dask_* flags say. With no address, it starts a cluster on this machine."""

    def __init__(self, options: PipelineOptions) -> None:
        given = options.get_all_options(drop_default=True)
        settings = {
            name: given[name] for name in ("address", "scheduler_file", "name", "connection_limit") if name in given
        }
        self._patience = given["timeout"] if isinstance(given.get("timeout"), int) else _PATIENCE
        self._checked: set[str] = set()
        self._last_seen = time.monotonic()
        if "scheduler_file" in settings and not os.path.exists(settings["scheduler_file"]):  # Dask would wait for ever
            raise InputError(f"--dask_scheduler_file: there is no file {printable(settings['scheduler_file'])}.")
        where = settings.get("address") or settings.get("scheduler_file")
        if not where:
            settings["dashboard_address"] = "127.0.0.1:0"
        try:
            self.client = Client(**settings, timeout=self._patience, set_as_default=False)
        except (OSError, ValueError) as error:
            raise RunError(
                f"No Dask scheduler answers at {printable(where or 'this machine')}: {last_line(error)}"
            ) from error
        try:
            self._check_scheduler()
            while not self.threads():
                time.sleep(0.2)
        except BaseException:
            self.close()
            raise

    def _check_scheduler(self) -> None:
        try:
            self.client.run_on_scheduler(release.description)
        except ImportError as error:
            raise RunError(
                f"Dask's scheduler lacks beam-nb, which it needs to read a job. This machine has "
                f"{release.description()}. {_INSTALL}"
            ) from error

    def _check(self, workers: list[str]) -> None:
        ours = release.description()
        for worker, theirs in self.client.run(release.description, workers=workers, on_error="return").items():
            if theirs != ours and not isinstance(theirs, OSError):  # which means that the worker has just gone
                has = f"has {theirs}" if isinstance(theirs, str) else f"lacks this beam-nb ({last_line(theirs)})"
                raise RunError(f"The Dask worker {worker} {has}, but this machine has {ours}. {_INSTALL}")

    def threads(self) -> int:
        """Count the workers' threads. Fail if a new worker has other code, or if there has been none for too long."""
        workers = self.client.nthreads()
        if new := sorted(set(workers) - self._checked):
            self._check(new)
            self._checked.update(new)
        if workers:
            self._last_seen = time.monotonic()
        elif time.monotonic() - self._last_seen > self._patience:
            what = "Every Dask worker is gone, and none came back" if self._checked else "No Dask worker joined"
            raise RunError(f"{what} within {self._patience} s. --dask_connection_timeout sets that wait.")
        return sum(workers.values())

    def close(self) -> None:
        self.client.close()

"""Starts one pipeline's tasks on a Dask cluster, waits for them, and cancels them."""

import contextlib
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from dask.delayed import Delayed
from distributed import Future, KilledWorker, futures_of

from beam_nb.beam.on_dask.cluster import DaskCluster
from beam_nb.errors import RunError

_CANCEL_TIMEOUT_SECONDS = 30  # Dask cannot interrupt a running task, so a cancel waits this long for it to end.


def _is_running(job_id: str, dask_worker: Any) -> bool:
    """Tell whether a worker is running a task of the job. Dask calls this on the worker, and supplies `dask_worker`."""
    return any(job_id in str(key) for key in list(dask_worker.active_keys))


class DaskJob:
    """One pipeline's tasks. `on_progress` is called with (done, total), which count the tasks that read the files."""

    def __init__(self, cluster: DaskCluster, on_progress: Callable[[int, int], None] = lambda *_: None) -> None:
        self.id = uuid.uuid4().hex[:12]  # It is part of the name of each task.
        self.client = cluster.client
        self.n_threads = max(cluster.count_threads(), 1)
        self._cluster = cluster
        self._on_progress = on_progress
        self._futures: list[Future] = []
        self._reading_futures: list[Future] = []
        self._persisted_futures: list[Future] = []

    def persist(self, tasks: Sequence[Delayed]) -> list[Delayed]:
        """Start tasks whose results stay on the workers for later tasks, and return handles to those results."""
        handles = self.client.persist(list(tasks), optimize_graph=False)
        self._persisted_futures = futures_of(handles)
        return handles

    def submit(self, tasks: Sequence[Delayed], reading_tasks: Sequence[Delayed]) -> None:
        """Start the tasks and all that they depend on. Progress counts the `reading_tasks`, which are among them."""
        reading_keys = {task.key for task in reading_tasks}
        self._futures = self.client.compute(list(tasks), optimize_graph=False)
        self._reading_futures = [future for future in self._futures if future.key in reading_keys]
        self._persisted_futures = []

    def fetch(self, tasks: Sequence[Delayed]) -> list[Any]:
        """Run tasks, and bring their results to this machine."""
        self._futures = self.client.compute(list(tasks), optimize_graph=False)
        self.wait()
        return self.client.gather(self._futures)

    def _poll(self) -> bool:
        """Raise any task's error, report progress, and tell whether all the tasks have finished."""
        if self.client.status != "running" or any(future.cancelled() for future in self._futures):
            raise RunError("The Dask scheduler is gone, or somebody cancelled the job there.")
        if failed := next((future for future in self._futures if future.status == "error"), None):
            try:
                failed.result()
            except KilledWorker as error:
                raise RunError(
                    "One task ended each Dask worker that tried it. Most likely they need more memory."
                ) from error
        if self._reading_futures:
            self._on_progress(sum(future.done() for future in self._reading_futures), len(self._reading_futures))
        return all(future.status == "finished" for future in self._futures)

    def wait(self, seconds: float | None = None) -> bool:
        """Wait for the tasks, and raise what one of them raised. Return False if the time runs out first."""
        started_at = time.monotonic()
        workers_checked_at = started_at
        while not self._poll():
            time.sleep(min(0.01 + (time.monotonic() - started_at) / 50, 0.2))  # Poll less often as the job goes on.
            if time.monotonic() - workers_checked_at > 1:
                with contextlib.suppress(OSError):  # The next poll reports a lost scheduler.
                    self._cluster.count_threads()  # This fails if the workers are gone, or a new one has other code.
                workers_checked_at = time.monotonic()
            if seconds is not None and time.monotonic() - started_at > seconds:
                return False
        return True

    def cancel(self) -> bool:
        """Cancel what has not run, and tell whether the tasks that were running have ended too."""
        deadline = time.monotonic() + _CANCEL_TIMEOUT_SECONDS
        with contextlib.suppress(OSError):
            if self.client.status == "running":
                self.client.cancel([*self._futures, *self._persisted_futures])
            while self.client.status == "running" and time.monotonic() < deadline:
                time.sleep(0.1)
                replies = self.client.run(_is_running, self.id, on_error="return")  # Each is a bool or an error.
                if True not in replies.values():
                    return True
        return False

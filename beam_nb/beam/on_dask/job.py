"""One pipeline's tasks on a Dask cluster: waiting for them, and cancelling them."""

import contextlib
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from dask.delayed import Delayed
from distributed import Future, KilledWorker, futures_of

from beam_nb.beam.on_dask.cluster import DaskCluster
from beam_nb.errors import RunError

_SECONDS_TO_END = 30  # that a cancel waits for the tasks which are running, since Dask cannot interrupt them


def _is_running(token: str, dask_worker: Any) -> bool:
    return any(token in str(key) for key in list(dask_worker.active_keys))


class Job:
    """`progress` is told how many of the tasks that read the files are done, and how many there are."""

    def __init__(self, cluster: DaskCluster, progress: Callable[[int, int], None] = lambda *_: None) -> None:
        self.token = uuid.uuid4().hex[:12]  # in the name of each task
        self.client = cluster.client
        self.threads = max(cluster.threads(), 1)
        self._cluster = cluster
        self._progress = progress
        self._futures: list[Future] = []
        self._reading: list[Future] = []
        self._kept: list[Future] = []

    def keep(self, tasks: Sequence[Delayed]) -> list[Delayed]:
        """Start tasks whose results later ones will need, and return what stands for those results."""
        kept = self.client.persist(list(tasks), optimize_graph=False)
        self._kept = futures_of(kept)
        return kept

    def submit(self, ends: Sequence[Delayed], reading: Sequence[Delayed]) -> None:
        """Start the tasks. Those of `reading` are among the `ends`."""
        keys = {task.key for task in reading}
        self._futures = self.client.compute(list(ends), optimize_graph=False)
        self._reading = [future for future in self._futures if future.key in keys]
        self._kept = []

    def results(self, tasks: Sequence[Delayed]) -> list[Any]:
        self._futures = self.client.compute(list(tasks), optimize_graph=False)
        self.wait()
        return self.client.gather(self._futures)

    def _is_done(self) -> bool:
        if self.client.status != "running" or any(future.cancelled() for future in self._futures):
            raise RunError("The Dask scheduler is gone, or somebody cancelled the job there.")
        if failed := next((future for future in self._futures if future.status == "error"), None):
            try:
                failed.result()
            except KilledWorker as error:
                raise RunError(
                    "One task ended each Dask worker that tried it. Most likely they need more memory."
                ) from error
        if self._reading:
            self._progress(sum(future.done() for future in self._reading), len(self._reading))
        return all(future.status == "finished" for future in self._futures)

    def wait(self, seconds: float | None = None) -> bool:
        """Wait for the tasks, and raise what one of them raised. Return False if the time runs out first."""
        started = looked = time.monotonic()
        while not self._is_done():
            time.sleep(min(0.01 + (time.monotonic() - started) / 50, 0.2))
            if time.monotonic() - looked > 1:
                with contextlib.suppress(OSError):  # a lost scheduler shows in the next round
                    self._cluster.threads()
                looked = time.monotonic()
            if seconds is not None and time.monotonic() - started > seconds:
                return False
        return True

    def cancel(self) -> bool:
        """Cancel what has not run, and tell whether the tasks that were running have ended too."""
        deadline = time.monotonic() + _SECONDS_TO_END
        with contextlib.suppress(OSError):
            if self.client.status == "running":
                self.client.cancel([*self._futures, *self._kept])
            while self.client.status == "running" and time.monotonic() < deadline:
                time.sleep(0.1)
                if True not in self.client.run(_is_running, self.token, on_error="return").values():
                    return True
        return False

"""Shows how far a job has come: as a bar on a terminal, and for a cluster's job as notes elsewhere."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

_BAR_DELAY = 1.0  # seconds; shorter work shows no bar
_NOTE_INTERVAL = 10.0


class Progress:
    """Takes what a cluster tells of one job."""

    def __init__(self, title: str, note: Callable[[str], None], bar: Any = None) -> None:
        self._title = title
        self._note = note
        self._bar = bar
        self._noted = time.monotonic()

    def started(self, job: str) -> None:
        self._note(f"{self._title} as {job}")

    def tasks_done(self, done: int, total: int) -> None:
        words = f"{done:,} of {total:,} tasks done"
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done, total=total, tasks=words)
        elif time.monotonic() - self._noted > _NOTE_INTERVAL:
            self._noted = time.monotonic()
            self._note(f"{self._title}: {words}.")


@contextlib.contextmanager
def showing_progress(title: str, size: int | None, note: Callable[[str], None], with_bar: bool) -> Iterator[Progress]:
    """`size` is the bytes to read, if this process reads them."""
    if not with_bar:
        yield Progress(title, note)
        return
    from rich import progress
    from rich.console import Console

    from beam_nb.learn.trees.boosting import tree_listeners
    from beam_nb.read.files.scan import progress_listeners

    columns = [progress.TextColumn(title), progress.BarColumn(), progress.TimeElapsedColumn()]
    if size:
        columns += [progress.DownloadColumn(), progress.TransferSpeedColumn()]
    columns += [progress.TextColumn("{task.fields[tasks]}")]
    bar = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, timer = bar.add_task(title, total=size, tasks=""), threading.Timer(_BAR_DELAY, bar.start)
    progress_listeners.append(lambda done: bar.advance(task, done) if size else None)
    tree_listeners.append(lambda grown: bar.update(task, tasks=f"tree {grown}"))
    timer.start()
    try:
        yield Progress(title, note, bar)
    finally:
        timer.cancel()
        timer.join()
        progress_listeners.pop()
        tree_listeners.pop()
        if bar.live.is_started:
            bar.stop()

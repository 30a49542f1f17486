"""Shows how far a job has come: as a bar on a terminal, and elsewhere, for a cluster's job, as occasional notes."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

_BAR_DELAY_SECONDS = 1.0  # Shorter work shows no bar.
_NOTE_INTERVAL_SECONDS = 10.0


class JobProgress:
    """The command line's JobWatcher. It shows a cluster's progress on the `bar` if there is one, or else as notes."""

    def __init__(self, title: str, note: Callable[[str], None], bar: Any = None) -> None:
        self._title = title
        self._note = note
        self._bar = bar
        self._last_note_at = time.monotonic()

    def started(self, job: str) -> None:
        self._note(f"{self._title} as {job}")

    def tasks_done(self, done: int, total: int) -> None:
        text = f"{done:,} of {total:,} tasks done"
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done, total=total, tasks=text)
        elif time.monotonic() - self._last_note_at > _NOTE_INTERVAL_SECONDS:
            self._last_note_at = time.monotonic()
            self._note(f"{self._title}: {text}.")


@contextlib.contextmanager
def showing_progress(
    title: str, size: int | None, note: Callable[[str], None], with_bar: bool
) -> Iterator[JobProgress]:
    """Show progress while the context lasts. `size` is the number of bytes to read, if this process reads them."""
    if not with_bar:
        yield JobProgress(title, note)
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
    task = bar.add_task(title, total=size, tasks="")
    timer = threading.Timer(_BAR_DELAY_SECONDS, bar.start)
    progress_listeners.append(lambda n_bytes: bar.advance(task, n_bytes) if size else None)
    tree_listeners.append(lambda n_trees: bar.update(task, tasks=f"tree {n_trees}"))
    timer.start()
    try:
        yield JobProgress(title, note, bar)
    finally:
        timer.cancel()
        timer.join()
        progress_listeners.pop()
        tree_listeners.pop()
        if bar.live.is_started:
            bar.stop()

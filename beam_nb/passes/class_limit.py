"""Counts the classes of a task before their sums take much memory, so that too large a model is refused early."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from beam_nb import limits
from beam_nb.counts.statistics import check_size, moment_bytes
from beam_nb.read.files.audit import Receipt
from beam_nb.read.files.scan import Consumer, Used, scan
from beam_nb.read.files.source import Task

_SHARE_OF_LIMIT = 1 / 16  # from which the classes are counted. While summing, a thread takes twice what a model does.


class ClassLimit:
    """Reads the task once more, without summing it, when its classes have become many. Most tasks never need that."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._slots = len(task.source.schema.numbers)
        self._lock = threading.Lock()
        self._labels: set[str] = set()
        self._taken = False

    def _count(self, batches: Iterator[Used], _: Receipt) -> None:
        for batch, used, _locate in batches:
            assert batch.labels is not None
            self._labels.update(batch.label_names[label] for label in np.unique(batch.labels[used]).tolist())
            self._check()

    def _check(self) -> None:
        check_size(moment_bytes(len(self._labels), self._slots))

    def _watched(self, batches: Iterator[Used]) -> Iterator[Used]:
        for item in batches:
            if moment_bytes(len(item.batch.label_names), self._slots) > _SHARE_OF_LIMIT * limits.MODEL_BYTES:
                with self._lock:
                    if not self._taken:
                        self._taken = True
                        scan(
                            replace(self._task.source, rejects=None, threads=1),
                            self._task.blocks,
                            lambda: self._count,
                            [],
                        )
                self._check()
            yield item

    def guarding(self, new_consumer: Callable[[], Consumer]) -> Callable[[], Consumer]:
        def guarded() -> Consumer:
            consume = new_consumer()
            return lambda batches, receipt: consume(self._watched(batches), receipt)

        return guarded

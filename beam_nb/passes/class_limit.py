"""Refuses a model that would be too large, before the sums of its classes have taken much memory."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from beam_nb import limits
from beam_nb.counts.statistics import check_size, moment_bytes
from beam_nb.read.files.audit import Receipt
from beam_nb.read.files.scan import Consumer, UsedBatch, scan
from beam_nb.read.files.source import Task

# The task's classes are counted once those seen so far need this share of the limit on a model's size. It is small
# because each thread, while summing, takes twice the memory of the model.
_RESCAN_SHARE_OF_LIMIT = 1 / 16


class ClassLimit:
    """Watches one task's batches. If their classes become many, it reads the task once more just to count them.

    Most tasks never need the second reading.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self._n_number_columns = len(task.source.schema.numbers)
        self._lock = threading.Lock()
        self._labels: set[str] = set()
        self._has_rescanned = False

    def guard(self, new_consumer: Callable[[], Consumer]) -> Callable[[], Consumer]:
        """Wrap a factory of consumers, so that each batch is checked before it is consumed."""

        def new_guarded_consumer() -> Consumer:
            consume = new_consumer()
            return lambda batches, receipt: consume(self._watch(batches), receipt)

        return new_guarded_consumer

    def _watch(self, batches: Iterator[UsedBatch]) -> Iterator[UsedBatch]:
        for item in batches:
            n_bytes = moment_bytes(len(item.batch.label_names), self._n_number_columns)
            if n_bytes > _RESCAN_SHARE_OF_LIMIT * limits.MAX_MODEL_BYTES:
                self._rescan_once()
                self._check_size()
            yield item

    def _rescan_once(self) -> None:
        with self._lock:
            if not self._has_rescanned:
                self._has_rescanned = True
                source = replace(self._task.source, rejects=None, threads=1)
                scan(source, self._task.blocks, lambda: self._collect_labels, [])

    def _collect_labels(self, batches: Iterator[UsedBatch], receipt: Receipt) -> None:
        for batch, used, _ in batches:
            assert batch.labels is not None
            self._labels.update(batch.label_names[label] for label in np.unique(batch.labels[used]).tolist())
            self._check_size()

    def _check_size(self) -> None:
        check_size(moment_bytes(len(self._labels), self._n_number_columns))

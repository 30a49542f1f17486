"""Reads a task's blocks as batches on a pool of threads, and fills in a receipt for each block."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from beam_nb.errors import InputError
from beam_nb.read.features._deal import assign_folds, assign_holdout
from beam_nb.read.features.batch import Batch, mark_usable_rows
from beam_nb.read.features.encoder import Encoder
from beam_nb.read.features.keys import CopyKey
from beam_nb.read.features.row_hashes import RowHasher
from beam_nb.read.files.audit import BadRow, Receipt
from beam_nb.read.files.blocks import Block
from beam_nb.read.files.part_files import PartFile
from beam_nb.read.files.preview.layouts import name_file_in_error
from beam_nb.read.files.reader import BlockReader
from beam_nb.read.files.rows import Misaligned, RowTooLong
from beam_nb.read.files.source import FileSource
from beam_nb.read.files.splits import Folds
from beam_nb.read.frames.frame import ITEM, Frame
from beam_nb.read.frames.place import Locate, RowPlace
from beam_nb.schema import name_key

# Each listener is called with the size of every block that this process reads. A progress bar adds itself here.
progress_listeners: list[Callable[[int], None]] = []

_MAX_SHOWN_CHARACTERS = 300  # A report shows this much of a row.
_BEFORE_ALL_BLOCKS = (-1, 0)  # This sorts before the key of every block.


class UsedBatch(NamedTuple):
    """A batch, and which of its rows a pass is to use."""

    batch: Batch
    rows: np.ndarray  # a boolean mask of shape (n_rows,)
    locate: Locate


# A pass's work in one thread. It is called for each block, with the block's batches and its receipt.
Consumer = Callable[[Iterator[UsedBatch], Receipt], None]


class Scanner:
    """Turns blocks into encoded batches, in one thread.

    Bad rows go to the list `bad_rows`, or else to the source's folder of rejects. With neither, the first bad row ends
    the block. `is_cancelled` is asked before each frame.
    """

    def __init__(
        self, source: FileSource, bad_rows: list[BadRow] | None, is_cancelled: Callable[[Block], bool] = lambda _: False
    ) -> None:
        self._source = source
        self._bad_rows = bad_rows
        self._is_cancelled = is_cancelled
        self._reader = BlockReader(source)
        self._encoder = Encoder(source.schema, source.purpose)
        self._hasher = RowHasher(source.schema) if isinstance(source.survey.key, CopyKey) else None

    def _split_keys(self, batch: Batch) -> np.ndarray | None:
        """Return each row's key for a split by group or by time, or None if the split has no keys."""
        key = self._source.survey.key
        if self._hasher and isinstance(key, CopyKey):
            return key.of_hashes(self._hasher.of(batch))
        return key.read(batch.frame) if key else None

    def batches(self, block: Block, receipt: Receipt) -> Iterator[UsedBatch]:
        """Yield a block's batches. A fault ends them early, and is recorded in the receipt rather than raised."""
        n_assigned = 0
        with PartFile(self._source.rejects or "", block.key) as rejects:
            try:
                for frame in self._reader.frames(block, receipt.spans):
                    if self._is_cancelled(block):
                        return
                    batch = self._encoder.encode(frame)
                    batch.keys = self._split_keys(batch)
                    self._report_bad_rows(frame, receipt, rejects)
                    if receipt.bad_row:
                        return
                    receipt.warnings.update(batch.warnings)
                    is_used = mark_usable_rows(batch, receipt.rows, self._source.purpose != "predict")
                    n_assigned += self._apply_split(block, batch, is_used, n_assigned, receipt)
                    receipt.rows["used"] += int(np.count_nonzero(is_used))
                    yield UsedBatch(batch, is_used, partial(self._locate, block, frame))
            except Misaligned:
                receipt.misaligned = True
            except RowTooLong as error:
                receipt.bad_row = self._reader.bad_row(error.line, str(error))
            except InputError as error:
                receipt.error = str(name_file_in_error(error, self._reader.path))

    def _report_bad_rows(self, frame: Frame, receipt: Receipt, rejects: PartFile) -> None:
        """Set a frame's bad rows aside. If there is nowhere to put them, record the first in the receipt."""
        for row, reason in sorted(frame.faults.items()):
            line = int(frame.lines[row])
            if self._source.rejects is None and self._bad_rows is None:
                receipt.bad_row = self._reader.bad_row(line, reason)
                return
            bad_row = self._reader.bad_row(line, reason, frame.row_text(row))
            if self._bad_rows is None:
                rejects.file.write(json.dumps(bad_row).encode() + b"\n")
            else:
                self._bad_rows.append(bad_row)

    def _locate(self, block: Block, frame: Frame, row: int) -> RowPlace:
        """Describe a row for a report: its file below the input's folder, its line and, if asked for, its cells."""
        path, line = self._reader.locate(int(frame.lines[row]))
        features = self._source.schema.features if self._source.show_rows else ()
        shown_keys = {name_key(feature.column.input_name) for feature in features}
        cells = [
            source.text(row, index)[:_MAX_SHOWN_CHARACTERS]
            for name, source, index in frame.columns()
            if name_key(name) in shown_keys
        ]
        text = " ".join(", ".join(cells).replace(ITEM, " ").split())
        relative_path = path[block.files[0].root :].lstrip("/")
        return RowPlace(block.key, relative_path or path.rpartition("/")[2], line, text[:_MAX_SHOWN_CHARACTERS])

    def _apply_split(self, block: Block, batch: Batch, is_used: np.ndarray, position: int, receipt: Receipt) -> int:
        """Give the rows their folds or, for a holdout, remove the other side's rows from the mask `is_used`.

        A row that has a key is assigned by the split's cuts. The others are assigned at random, by their position
        among such rows in the block, of which `position` came before this batch. Returns how many this batch has.
        """
        has_key = np.zeros(len(is_used), bool)
        if batch.keys is not None:
            has_key = is_used & ~np.isnan(batch.keys)
            receipt.rows["ungrouped"] += int(np.count_nonzero(is_used & ~has_key))
        split = self._source.split
        if not split:
            return 0
        parts = np.zeros(len(is_used), np.int32)  # each row's fold, or 1 if it is held out
        if batch.keys is not None:
            parts[has_key] = np.searchsorted(split.cuts, batch.keys[has_key], "right")
        is_random = is_used & ~has_key
        n_random = int(np.count_nonzero(is_random))
        file_number, block_start = block.key
        seed = (split.seed * 1_000_003 + file_number * 999_983 + block_start) % 2**64
        if isinstance(split, Folds):
            parts[is_random] = assign_folds(seed, position, n_random, split.count)
            batch.folds = parts
            batch.fold_names = split.names
        else:
            min_rows = self._source.survey.rows if block.key == (0, 0) else 0
            parts[is_random] = assign_holdout(seed, position, n_random, split.share, min_rows)
            is_used &= parts == split.testing
            receipt.rows["held_out"] += int(parts.sum())
        return n_random


def scan(
    source: FileSource,
    blocks: Sequence[Block],
    new_consumer: Callable[[], Consumer],
    bad_rows: list[BadRow] | None = None,
) -> list[Receipt]:
    """Read blocks on the source's threads, each of which feeds a consumer of its own, and return the receipts.

    Once a block has failed, later blocks are abandoned. Earlier ones are finished, so that the input's first fault is
    the one that is reported.
    """
    pending_blocks = iter(blocks)
    lock = threading.Lock()
    receipts = []
    last_needed_key = max(block.key for block in blocks)

    def is_cancelled(block: Block) -> bool:
        return block.key > last_needed_key

    def work() -> None:
        nonlocal last_needed_key
        scanner = Scanner(source, bad_rows, is_cancelled)
        consume = new_consumer()
        while True:
            with lock:
                block = next(pending_blocks, None)
            if block is None or is_cancelled(block):
                return
            receipt = Receipt(block.key)
            try:
                consume(scanner.batches(block, receipt), receipt)
            except InputError as error:
                receipt.error = str(error)
            except BaseException:
                last_needed_key = _BEFORE_ALL_BLOCKS
                raise
            with lock:
                receipts.append(receipt)
                if receipt.failed:
                    last_needed_key = min(last_needed_key, block.key)
            for listener in progress_listeners:
                listener(block.size)

    with ThreadPoolExecutor(source.threads) as pool:
        try:
            for future in [pool.submit(work) for _ in range(min(source.threads, len(blocks)))]:
                future.result()
        finally:
            last_needed_key = _BEFORE_ALL_BLOCKS  # After Ctrl-C, this stops the threads at their next frame.
    return receipts

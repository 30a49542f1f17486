"""Reads a task's blocks on a pool of threads, and writes each one's receipt."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from beam_nb.errors import InputError
from beam_nb.read.features._deal import folds, holdout
from beam_nb.read.features.batch import Batch, usable
from beam_nb.read.features.encoder import Encoder
from beam_nb.read.features.keys import CopyKey
from beam_nb.read.features.row_hashes import RowHasher
from beam_nb.read.files.audit import BadRow, Receipt
from beam_nb.read.files.blocks import Block
from beam_nb.read.files.part_files import PartFile
from beam_nb.read.files.preview.layouts import located
from beam_nb.read.files.reader import BlockReader
from beam_nb.read.files.rows import Misaligned, RowTooLong
from beam_nb.read.files.source import FileSource
from beam_nb.read.files.splits import Folds
from beam_nb.read.frames.frame import ITEM, Frame
from beam_nb.read.frames.place import Locate, RowPlace
from beam_nb.schema import name_key

# Told the size of each block read in this process. A launcher that shows progress adds its own.
progress_listeners: list[Callable[[int], None]] = []


class Used(NamedTuple):
    batch: Batch
    rows: np.ndarray  # marks the rows that this pass is to use
    locate: Locate


Consumer = Callable[[Iterator[Used], Receipt], None]


class Scanner:
    """One thread's reader. Bad rows go to `bad_rows`, or to the source's folder; with neither, the first ends it."""

    def __init__(
        self, source: FileSource, bad_rows: list[BadRow] | None, stopped: Callable[[Block], bool] = lambda _: False
    ) -> None:
        self._input = source
        self._bad_rows = bad_rows
        self._stopped = stopped
        self._reader = BlockReader(source)
        self._encoder = Encoder(source.schema, source.purpose)
        self._hasher = RowHasher(source.schema) if isinstance(source.survey.key, CopyKey) else None

    def _keys(self, batch: Batch) -> np.ndarray | None:
        key = self._input.survey.key
        if self._hasher and isinstance(key, CopyKey):
            return key.of_hashes(self._hasher.of(batch))
        return key.read(batch.frame) if key else None

    def batches(self, block: Block, receipt: Receipt) -> Iterator[Used]:
        """Ends early at a fault, which the receipt then holds."""
        source, reader, position = self._input, self._reader, 0
        with PartFile(source.rejects or "", block.key) as rejects:
            try:
                for frame in reader.frames(block, receipt.spans):
                    if self._stopped(block):
                        return
                    batch = self._encoder.encode(frame)
                    batch.keys = self._keys(batch)
                    for row, reason in sorted(frame.faults.items()):
                        if source.rejects is None and self._bad_rows is None:
                            receipt.bad_row = reader.bad_row(int(frame.lines[row]), reason)
                            return
                        bad = reader.bad_row(int(frame.lines[row]), reason, frame.row_text(row))
                        if self._bad_rows is None:
                            rejects.file.write(json.dumps(bad).encode() + b"\n")
                        else:
                            self._bad_rows.append(bad)
                    receipt.warnings.update(batch.warnings)
                    used = usable(batch, receipt.rows, source.purpose != "predict")
                    position = self._deal(block, batch, used, position, receipt)
                    receipt.rows["used"] += int(np.count_nonzero(used))
                    yield Used(batch, used, partial(self._locate, block, frame))
            except Misaligned:
                receipt.misaligned = True
            except RowTooLong as error:
                receipt.bad_row = reader.bad_row(error.line, str(error))
            except InputError as error:
                receipt.error = str(located(error, reader.path))

    def _locate(self, block: Block, frame: Frame, row: int) -> RowPlace:
        path, line = self._reader.place(int(frame.lines[row]))
        features = self._input.schema.features if self._input.show_rows else ()
        shown = {name_key(feature.column.input_name) for feature in features}
        cells = [source.text(row, index)[:300] for name, source, index in frame.columns() if name_key(name) in shown]
        text = " ".join(", ".join(cells).replace(ITEM, " ").split())
        below = path[block.files[0].root :].lstrip("/")
        return RowPlace(block.key, below or path.rpartition("/")[2], line, text[:300])

    def _deal(self, block: Block, batch: Batch, used: np.ndarray, position: int, receipt: Receipt) -> int:
        """Give the rows their folds, or unmark those of the other side. Returns the position after this batch.

        A row that has a key goes by the split's cuts, and any other by its position.
        """
        keyed = np.zeros(len(used), bool) if batch.keys is None else used & ~np.isnan(batch.keys)
        if batch.keys is not None:
            receipt.rows["ungrouped"] += int(np.count_nonzero(used & ~keyed))
        if not (split := self._input.split):
            return position
        parts = np.zeros(len(used), np.int32)
        if batch.keys is not None:
            parts[keyed] = np.searchsorted(split.cuts, batch.keys[keyed], "right")
        dealt = used & ~keyed
        count = int(np.count_nonzero(dealt))
        seed = (split.seed * 1_000_003 + block.key[0] * 999_983 + block.key[1]) % 2**64
        if isinstance(split, Folds):
            parts[dealt] = folds(seed, position, count, split.count)
            batch.folds, batch.fold_names = parts, split.names
        else:
            fewest = self._input.survey.rows if block.key == (0, 0) else 0
            parts[dealt] = holdout(seed, position, count, split.share, fewest)
            used &= parts == split.testing
            receipt.rows["held_out"] += int(parts.sum())
        return position + count


def scan(
    source: FileSource,
    blocks: Sequence[Block],
    new_consumer: Callable[[], Consumer],
    bad_rows: list[BadRow] | None = None,
) -> list[Receipt]:
    """Each thread makes one consumer, and gives it its blocks. Blocks after a failed one are not read."""
    waiting, lock, receipts = iter(blocks), threading.Lock(), []
    last = [max(block.key for block in blocks)]  # the last block that is still worth reading

    def work() -> None:
        scanner, consume = Scanner(source, bad_rows, lambda block: block.key > last[0]), new_consumer()
        while True:
            with lock:
                block = next(waiting, None)
            if block is None or block.key > last[0]:
                return
            receipt = Receipt(block.key)
            try:
                consume(scanner.batches(block, receipt), receipt)
            except InputError as error:
                receipt.error = str(error)
            except BaseException:
                last[0] = (-1, 0)
                raise
            with lock:
                receipts.append(receipt)
                last[0] = min(last[0], block.key) if receipt.failed else last[0]
            for listener in progress_listeners:
                listener(block.size)

    with ThreadPoolExecutor(source.threads) as pool:
        try:
            for future in [pool.submit(work) for _ in range(min(source.threads, len(blocks)))]:
                future.result()
        finally:
            last[0] = (-1, 0)  # on Ctrl-C, the threads stop at their next frame
    return receipts

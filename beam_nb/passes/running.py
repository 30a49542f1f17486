"""Runs a pass on one task of files or one bundle of rows, and finishes the pass from the merged sums."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from beam_nb.errors import InputError, InputWarning, quoted_list
from beam_nb.passes.class_limit import ClassLimit
from beam_nb.passes.protocol import Pass, Result, SumsByName
from beam_nb.read.features.batch import mark_usable_rows
from beam_nb.read.features.encoder import Encoder
from beam_nb.read.files.audit import BadRow, Ledger, Listing, Receipt, audit, lost_work_error, no_usable_rows
from beam_nb.read.files.scan import UsedBatch, scan
from beam_nb.read.files.source import Task
from beam_nb.read.frames.frame import Frame
from beam_nb.read.frames.place import RowPlace
from beam_nb.read.records import fields_of, frame_of_records, frames_of, is_arrow
from beam_nb.schema import Schema, name_key

# The key of the Reading among the sums, whose other keys may be labels. Labels are trimmed, so none can collide.
READING = " reading"
_BYTES_PER_RECEIPT = 1000  # an estimate
_IN_MEMORY_BLOCK = (0, 0)  # the block key of rows that come from no file


def key_preference(key: Any) -> tuple[bool, int, str]:
    """Rank the spellings of one key, so that the choice among them is deterministic: 7 before 7.0 before "7"."""
    return isinstance(key, str), len(str(key)), type(key).__name__


@dataclass(frozen=True, eq=False)
class Reading:
    """A record of what was read. It is merged along with the sums, so that the sums can be audited against it."""

    schema: Schema
    receipts: Sequence[Receipt] = ()
    listings: Sequence[Listing] = ()
    absent_columns: frozenset[str] = field(default_factory=frozenset)  # the schema's columns that no row had
    key: Any = None  # the key of keyed rows, in the spelling that `key_preference` ranks first

    @classmethod
    def total(cls, parts: Sequence["Reading"]) -> "Reading":
        return cls(
            parts[0].schema,
            [receipt for part in parts for receipt in part.receipts],
            [listing for part in parts for listing in part.listings],
            frozenset.intersection(*(part.absent_columns for part in parts)),
            min((part.key for part in parts), key=key_preference),
        )

    @property
    def rows(self) -> Counter[str]:
        """How many rows were read, used, and left out for each reason."""
        return sum((receipt.rows for receipt in self.receipts), Counter())

    @property
    def nbytes(self) -> int:
        return _BYTES_PER_RECEIPT * len(self.receipts)

    def check_training_input(self) -> None:
        """Refuse a whole training input that has no labelled row, or that lacks a declared column."""
        if not self.rows["used"]:
            raise no_usable_rows(self.rows)
        if self.absent_columns:
            raise InputError(f"columns: no row has {quoted_list(sorted(self.absent_columns))}. Is it misspelt?")


def sum_task(the_pass: Pass, task: Task, model: Any, bad_rows: list[BadRow] | None = None) -> SumsByName:
    """Read and sum a task's blocks. Bad rows are appended to `bad_rows` if it is given."""
    source = task.source
    if not task.blocks:
        return SumsByName({READING: Reading(source.schema, listings=task.listings)})
    accumulator = the_pass.start(source.schema, model, source.threads)
    sums_by_class = the_pass.purpose == "train" or (the_pass.purpose == "cv" and model is None)
    new_consumer = ClassLimit(task).guard(accumulator.consumer) if sums_by_class else accumulator.consumer
    receipts = scan(source, task.blocks, new_consumer, bad_rows)
    if any(receipt.misaligned for receipt in receipts) and not source.exact and not source.is_spread:
        # A block ended inside quotes, at a line break that the preview missed. This task has every block of the file,
        # so it can cut the file again at exact row boundaries and start over.
        if bad_rows:
            bad_rows.clear()
        return sum_task(the_pass, replace(source, exact=True).recut(task), model, bad_rows)
    sums = SumsByName()
    if not any(receipt.failed for receipt in receipts):
        sums.update(accumulator.sums())
    sums[READING] = Reading(source.schema, receipts)
    return sums


def bad_elements(rows: Any, faults: dict[int, str], lines: np.ndarray) -> Iterator[tuple[int, Any, str]]:
    """For each bad row of a frame, yield its position in `rows`, the element itself, and the reason.

    `rows` is a list or an Arrow batch, whose elements are yielded as dicts. `lines` maps the frame's rows into `rows`.
    """
    for row, reason in faults.items():
        position = int(lines[row])
        element = rows.slice(position, 1).to_pylist()[0] if is_arrow(rows) else rows[position]
        yield position, element, reason


def _locate_in_memory(frame: Frame, row: int) -> RowPlace:
    return RowPlace(_IN_MEMORY_BLOCK, "", int(frame.lines[row]) + 1, "")


class FrameSums:
    """Runs a pass on the frames of rows that a program holds, in one thread."""

    def __init__(self, the_pass: Pass, schema: Schema, model: Any) -> None:
        self._schema = schema
        self._needs_labels = the_pass.purpose != "predict"
        self._encoder = Encoder(schema, the_pass.purpose)
        self._accumulator = the_pass.start(schema, model, 1)
        self._consume = self._accumulator.consumer()
        self._receipt = Receipt(_IN_MEMORY_BLOCK)

    def add_frame(self, frame: Frame) -> None:
        """Add the good rows to the sums. The others are then in the frame's `faults`."""
        batch = self._encoder.encode(frame)
        self._receipt.warnings.update(batch.warnings)
        used = mark_usable_rows(batch, self._receipt.rows, self._needs_labels)
        self._receipt.rows["used"] += int(np.count_nonzero(used))
        self._consume(iter([UsedBatch(batch, used, partial(_locate_in_memory, frame))]), self._receipt)

    def sums(self) -> SumsByName:
        return SumsByName([*self._accumulator.sums(), (READING, Reading(self._schema, [self._receipt]))])


class RowSums(FrameSums):
    """Runs a pass on a bundle's rows, one list or Arrow batch at a time, and notes the columns that they lack."""

    def __init__(self, the_pass: Pass, schema: Schema, model: Any, key: Any = None) -> None:
        super().__init__(the_pass, schema, model)
        self.key = key
        # The names of the columns that no good row has had so far, by their normalised names.
        self._absent_columns = {name_key(feature.column.name): feature.column.name for feature in schema.features}

    def add(self, rows: Any) -> list[tuple[int, Any, str]]:
        """Add the good rows to the sums, and return the bad ones as `bad_elements` yields them."""
        bad_rows: list[tuple[int, Any, str]] = []
        frames = frames_of(rows, self._schema) if is_arrow(rows) else [frame_of_records(rows, self._schema)]
        for frame in frames:
            self.add_frame(frame)
            bad_rows += bad_elements(rows, frame.faults, frame.lines)
        if self._absent_columns and len(bad_rows) < len(rows):
            self._note_present_columns(rows, {position for position, _, _ in bad_rows})
        return bad_rows

    def _note_present_columns(self, rows: Any, bad_positions: set[int]) -> None:
        if is_arrow(rows):
            names = rows.schema.names
        else:
            records = (fields_of(row) or {} for position, row in enumerate(rows) if position not in bad_positions)
            names = set().union(*records)
        present = {name_key(str(name)) for name in names}
        # A nested column such as "address.city" counts as present if a row has "address".
        self._absent_columns = {
            key: name
            for key, name in self._absent_columns.items()
            if key not in present and key.partition(".")[0] not in present
        }

    def sums(self) -> SumsByName:
        sums = super().sums()
        sums[READING] = replace(sums[READING], absent_columns=frozenset(self._absent_columns.values()), key=self.key)
        return sums


def finish(the_pass: Pass, sums: SumsByName, model: Any, of_files: bool, whole: bool = True) -> tuple[Ledger, Result]:
    """Audit what was read, and finish the pass.

    `whole` is false for one key or window of an input, whose rows are allowed to lack a column.
    """
    if READING not in sums:
        raise lost_work_error("no receipt arrived") if of_files else no_usable_rows({})
    reading: Reading = sums[READING]
    if of_files:
        ledger = audit(reading.listings, reading.receipts)
    else:
        ledger = Ledger(reading.rows, sum(receipt.checksum for receipt in reading.receipts), [])
    if whole and reading.absent_columns and ledger.rows["used"] and the_pass.purpose == "train":
        reading.check_training_input()
    pass_sums = {name: part for name, part in sums.items() if name != READING}
    result = the_pass.finish(pass_sums, ledger, reading.schema, model)
    distinct_warnings = sorted({warning for receipt in reading.receipts for warning in receipt.warnings})
    reading_warnings = [InputWarning(message, column) for message, column in distinct_warnings]
    return ledger, result._replace(warnings=[*reading_warnings, *result.warnings])

"""Runs a pass on one task of files or one bundle of rows, and finishes it from the combined sums."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from beam_nb.errors import InputError, InputWarning, quoted_list
from beam_nb.passes.class_limit import ClassLimit
from beam_nb.passes.protocol import Pass, Result, SumsByName
from beam_nb.read.features.batch import usable
from beam_nb.read.features.encoder import Encoder
from beam_nb.read.files.audit import BadRow, Ledger, Listing, Receipt, audit, lost, no_usable_rows
from beam_nb.read.files.scan import Used, scan
from beam_nb.read.files.source import Task
from beam_nb.read.frames.place import RowPlace
from beam_nb.read.records import fields_of, frame_of_records, frames_of, is_arrow
from beam_nb.schema import Schema, name_key

READING = " reading"  # the key of the Reading among the sums. No label can be this, since labels are trimmed.


def key_preference(key: Any) -> tuple[bool, int, str]:
    """Order the forms of one key: a number before a text, and 7 before 7.0."""
    return isinstance(key, str), len(str(key)), type(key).__name__


@dataclass(frozen=True, eq=False)
class Reading:
    """What was read, which is combined beside the sums so that it can vouch for them."""

    schema: Schema
    receipts: Sequence[Receipt] = ()
    listings: Sequence[Listing] = ()
    absent: frozenset[str] = field(default_factory=frozenset)  # columns that no row had
    key: Any = None  # of the rows, as they gave it. Of 7 and "7", which are one key, it is 7.

    @classmethod
    def total(cls, parts: Sequence["Reading"]) -> "Reading":
        return cls(
            parts[0].schema,
            [receipt for part in parts for receipt in part.receipts],
            [listing for part in parts for listing in part.listings],
            frozenset.intersection(*(part.absent for part in parts)),
            min((part.key for part in parts), key=key_preference),
        )

    @property
    def rows(self) -> Counter[str]:
        return sum((receipt.rows for receipt in self.receipts), Counter())

    @property
    def nbytes(self) -> int:
        return 1000 * len(self.receipts)

    def check_names(self) -> None:
        """Refuse to train, if this is all the input, without a labelled row or without a declared column."""
        if not self.rows["used"]:
            raise no_usable_rows(self.rows)
        if self.absent:
            raise InputError(f"columns: no row has {quoted_list(sorted(self.absent))}. Is it misspelt?")


def sum_task(the_pass: Pass, task: Task, model: Any, bad_rows: list[BadRow] | None = None) -> SumsByName:
    """Read and sum a task's blocks. Bad rows go to `bad_rows` if it is given."""
    source = task.source
    if not task.blocks:
        return SumsByName({READING: Reading(source.schema, listings=task.listings)})
    accumulator = the_pass.start(source.schema, model, source.threads)
    sums_classes = model is None and the_pass.purpose in ("train", "cv")
    new_consumer = ClassLimit(task).guarding(accumulator.consumer) if sums_classes else accumulator.consumer
    receipts = scan(source, task.blocks, new_consumer, bad_rows)
    if any(receipt.misaligned for receipt in receipts) and not source.exact and not source.is_spread:
        # A quoted line break that the sample missed. This task has every block of the file, so it can cut anew.
        if bad_rows:
            bad_rows.clear()
        return sum_task(the_pass, replace(source, exact=True).recut(task), model, bad_rows)
    sums = SumsByName(() if any(receipt.failed for receipt in receipts) else accumulator.sums())
    sums[READING] = Reading(source.schema, receipts)
    return sums


def bad_elements(rows: Any, faults: dict[int, str], lines: np.ndarray) -> Iterator[tuple[int, Any, str]]:
    """Yield the place, the element and the fault of each bad row of a frame. A row of an Arrow batch is a dict."""
    for row, reason in faults.items():
        place = int(lines[row])
        yield place, rows.slice(place, 1).to_pylist()[0] if is_arrow(rows) else rows[place], reason


class RowSums:
    """Sums a program's own rows, a list or an Arrow batch at a time."""

    def __init__(self, the_pass: Pass, schema: Schema, model: Any, key: Any = None) -> None:
        self._schema, self._needs_labels = schema, the_pass.purpose != "predict"
        self.key = key
        self._encoder = Encoder(schema, the_pass.purpose)
        self._accumulator = the_pass.start(schema, model, 1)
        self._consume = self._accumulator.consumer()
        self._receipt = Receipt((0, 0))
        self._absent = {name_key(feature.column.name): feature.column.name for feature in schema.features}

    def _note_columns(self, rows: Any) -> None:
        records = [] if is_arrow(rows) else [fields_of(row) or {} for row in rows]
        names = set(map(name_key, map(str, set().union(*records) if records else rows.schema.names)))
        self._absent = {key: name for key, name in self._absent.items() if not {key, key.partition(".")[0]} & names}

    def add(self, rows: Any) -> list[tuple[int, Any, str]]:
        """Add the good rows, and return the bad ones as `bad_elements` does."""
        bad: list[tuple[int, Any, str]] = []
        for frame in frames_of(rows, self._schema) if is_arrow(rows) else [frame_of_records(rows, self._schema)]:
            batch = self._encoder.encode(frame)
            bad += bad_elements(rows, frame.faults, frame.lines)
            self._receipt.warnings.update(batch.warnings)
            used = usable(batch, self._receipt.rows, self._needs_labels)
            self._receipt.rows["used"] += int(np.count_nonzero(used))
            self._consume(iter([Used(batch, used, lambda row: RowPlace((0, 0), "", row, ""))]), self._receipt)
        if self._absent and len(bad) < len(rows):
            faulty = {place for place, _, _ in bad}
            self._note_columns(rows if is_arrow(rows) else [r for n, r in enumerate(rows) if n not in faulty])
        return bad

    def sums(self) -> SumsByName:
        reading = Reading(self._schema, [self._receipt], absent=frozenset(self._absent.values()), key=self.key)
        return SumsByName({**dict(self._accumulator.sums()), READING: reading})


def finish(the_pass: Pass, sums: SumsByName, model: Any, of_files: bool, whole: bool = True) -> tuple[Ledger, Result]:
    """Audit the reading and finish the pass. Unless these are the `whole` input, they may lack a column."""
    if READING not in sums:
        raise lost("no receipt arrived") if of_files else no_usable_rows({})
    reading: Reading = sums[READING]
    if of_files:
        ledger = audit(reading.listings, reading.receipts)
    else:
        ledger = Ledger(reading.rows, sum(receipt.checksum for receipt in reading.receipts), [])
    if whole and reading.absent and ledger.rows["used"] and the_pass.purpose == "train":
        reading.check_names()
    others = {name: part for name, part in sums.items() if name != READING}
    result = the_pass.finish(others, ledger, reading.schema, model)
    noticed = sorted({warning for receipt in reading.receipts for warning in receipt.warnings})
    return ledger, result._replace(warnings=[*(InputWarning(*warning) for warning in noticed), *result.warnings])

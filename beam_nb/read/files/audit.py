"""The receipt that each block leaves, and the audit that no row was lost or read twice."""

import zlib
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from beam_nb.errors import InputError, RunError, counted, printable, quoted
from beam_nb.read.files.identity import GUESSABLE_LINES, HEAD_BYTES, NO_ANCHORS, Anchors, FileRecord, digest_of
from beam_nb.read.files.rows import Misaligned

_STANDARD_ROW_COUNTS = ("read", "used", "held_out", "unlabelled", "rejected")  # These are reported even if 0.
_FIELDS_PER_SPAN = 6


class Spans:
    """The byte ranges that a block read, one for each of its files.

    They are kept in one flat array, because Beam walks every object of a side input and there may be very many files.
    """

    def __init__(self) -> None:
        self._fields = array("q")

    def add(self, file: int, start: int, end: int, lines: int, total: int, head: int = 0) -> None:
        """Record a range of one file, its number of lines, its byte sum, and the byte sum of the file's head or 0."""
        self._fields.extend((file, start, end, lines, total, head))

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        """Yield each span as the arguments that `add` was given."""
        return zip(*(self._fields[index::_FIELDS_PER_SPAN] for index in range(_FIELDS_PER_SPAN)), strict=True)


class Progress(NamedTuple):
    """How far a file has been read, and the byte sums so far."""

    offset: int = 0
    lines: int = 0
    total: int = 0  # the byte sum up to `offset`
    head: int = 0  # the byte sum of the first HEAD_BYTES, if the file is longer


class BadRow(NamedTuple):
    """A row that could not be read, and why."""

    path: str
    line: int  # counted from 0 at the start of its span
    reason: str
    text: str = ""
    unit: str = "line"


@dataclass
class Receipt:
    """What one block reports about its reading. Receipts travel through the same combine as the statistics."""

    key: tuple[int, int]  # the block's key
    spans: Spans = field(default_factory=Spans)
    rows: Counter[str] = field(default_factory=Counter)
    checksum: int = 0  # the `label_checksum` of the rows that were used
    warnings: set[tuple[str, str]] = field(default_factory=set)  # pairs of a message and its column
    bad_row: BadRow | None = None  # the row at which reading stopped
    error: str | None = None
    misaligned: bool = False  # See Misaligned.

    @property
    def failed(self) -> bool:
        return bool(self.bad_row or self.error or self.misaligned)


class Listing(NamedTuple):
    """The input files, as sequences that are indexed by file number; or the reason why they could not be listed.

    identity.py explains stamps, contexts, location hashes and anchors.
    """

    sizes: Sequence[int] = ()
    stamps: Sequence[int] = ()
    contexts: Sequence[int] = ()
    location_hashes: Sequence[int] = ()
    resumed: Mapping[int, Progress] = {}  # by file number, for the files whose start is skipped
    remote: bool = False
    anchors: Mapping[int, Anchors] = {}  # by file number, for the files that were given any
    error: str | None = None


class AuditedBlock(NamedTuple):
    """A block that passed the audit: the number of its first line in its file, and its counts of rows."""

    key: tuple[int, int]
    first_line: int
    used: int
    rejected: int


@dataclass(frozen=True)
class Ledger:
    """The result of an audit: the totals of all receipts, and a record of each file for the model to keep."""

    rows: Counter[str]
    checksum: int
    blocks: list[AuditedBlock]  # in the input's order
    files: tuple[FileRecord, ...] = ()

    @property
    def first_lines(self) -> dict[tuple[int, int], int]:
        return {block.key: block.first_line for block in self.blocks}


def label_checksum(counts: Mapping[str, int]) -> int:
    """Hash the counts of rows by label, so that the checksums of blocks add up to that of the whole input."""
    return sum(zlib.crc32(label.encode()) * count for label, count in counts.items())


def row_counts(rows: Mapping[str, int]) -> dict[str, int]:
    """Return counts of rows in the order for reports: the standard ones first, and then any others that are not 0."""
    return dict.fromkeys(_STANDARD_ROW_COUNTS, 0) | dict(sorted((name, count) for name, count in rows.items() if count))


def skipped_row_notes(rows: Mapping[str, int], several_labels: bool) -> Iterator[str]:
    """Say how many rows were left out for each reason, other than being bad."""
    advice = ". Write [] for a row that truly has none" if several_labels else ""
    words_of_reason = {
        "unlabelled": f"without a label{advice}",
        "weightless": "of weight 0",
        "totals": "of totals",
        "headers": "repeating the header",
    }
    for reason, words in words_of_reason.items():
        if count := rows.get(reason):
            yield f"left out {counted(count, 'row')} {words}."


def no_usable_rows(rows: Mapping[str, int], target: str | None = None) -> InputError:
    reasons = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in row_counts(rows).items() if count)
    hint = f" The labels were looked for in {quoted(target)}." if target and rows.get("unlabelled") else ""
    return InputError(f"No row can be used ({reasons or 'there are none'}).{hint}")


def lost_work_error(what: str) -> RunError:
    """Return the error for work that the runner lost or repeated. `what` describes the evidence."""
    return RunError(f"The runner lost or repeated part of the work: {what}. Nothing was written. Run the job again.")


def audit(listings: Iterable[Listing], receipts: Iterable[Receipt]) -> Ledger:
    """Raise the input's first fault, or check that the receipts cover every file exactly once and add them up."""
    listing = next(iter(listings), None)
    if listing is None:
        raise lost_work_error("the list of files is missing")
    if listing.error:
        raise InputError(listing.error)
    progress = [listing.resumed.get(number, Progress()) for number in range(len(listing.sizes))]
    rows: Counter[str] = Counter()
    checksum = 0
    blocks = []
    for receipt in sorted(receipts, key=lambda receipt: receipt.key):
        first_line = 1 + progress[receipt.key[0]].lines
        _raise_fault(receipt, first_line)
        for file, start, end, lines, total, head in receipt.spans:
            before = progress[file]
            if start != before.offset:
                raise lost_work_error(f"input file {file + 1} was read to byte {before.offset}, then from {start}")
            progress[file] = Progress(end, before.lines + lines, before.total + total, before.head or head)
        blocks.append(AuditedBlock(receipt.key, first_line, receipt.rows["used"], receipt.rows["rejected"]))
        rows += receipt.rows
        checksum += receipt.checksum
    records = [_record_file(listing, number, file_progress) for number, file_progress in enumerate(progress)]
    return Ledger(rows, checksum, blocks, tuple(record for record in records if record.size))


def _raise_fault(receipt: Receipt, first_line: int) -> None:
    if receipt.misaligned:
        raise Misaligned
    if receipt.error:
        raise InputError(receipt.error)
    if bad_row := receipt.bad_row:
        raise InputError(f"{printable(bad_row.path)}, {bad_row.unit} {first_line + bad_row.line}: {bad_row.reason}")


def _record_file(listing: Listing, number: int, progress: Progress) -> FileRecord:
    """Check that a file was read to its end, and return what the model keeps of it."""
    size = listing.sizes[number]
    if progress.offset != size:
        raise lost_work_error(f"input file {number + 1} was read to byte {progress.offset} of {size}")
    context = listing.contexts[number]
    digest = digest_of(progress.total, size, context)
    head_digest = digest_of(progress.head, HEAD_BYTES, context) if size > HEAD_BYTES else 0
    stamp = listing.stamps[number] if listing.remote or progress.lines <= GUESSABLE_LINES else 0
    anchors = listing.anchors.get(number, NO_ANCHORS)
    return FileRecord(stamp, size, progress.lines, digest, head_digest, listing.location_hashes[number], *anchors)

"""What each block reports of its reading, and the audit that no row was lost or read twice."""

import zlib
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from beam_nb.errors import InputError, RunError, printable, quoted
from beam_nb.read.files.identity import GUESSABLE_LINES, HEAD_BYTES, FileRecord, digest_of
from beam_nb.read.files.rows import Misaligned

ROW_COUNTS = ("read", "used", "held_out", "unlabelled", "rejected")


class Spans:
    """In one array, since Beam walks every object of a side input, and there is a span for each small file."""

    def __init__(self) -> None:
        self._fields = array("q")

    def add(self, file: int, start: int, end: int, lines: int, total: int, head: int = 0) -> None:
        """Note the bytes of one file that a block read, their byte sum, and that of the file's head if it has one."""
        self._fields.extend((file, start, end, lines, total, head))

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        return zip(*(self._fields[n::6] for n in range(6)), strict=True)


class Progress(NamedTuple):
    """How far a file has been read, and the byte sums so far."""

    offset: int = 0
    lines: int = 0
    total: int = 0
    head: int = 0


class BadRow(NamedTuple):
    path: str
    line: int  # from 0 at the start of its span
    reason: str
    text: str = ""
    unit: str = "line"


@dataclass
class Receipt:
    key: tuple[int, int]
    spans: Spans = field(default_factory=Spans)
    rows: Counter[str] = field(default_factory=Counter)
    checksum: int = 0  # of the labels of the rows used
    warnings: set[tuple[str, str]] = field(default_factory=set)  # each a message and its column
    bad_row: BadRow | None = None  # where reading stopped
    error: str | None = None
    misaligned: bool = False

    @property
    def failed(self) -> bool:
        return bool(self.bad_row or self.error or self.misaligned)


class Listing(NamedTuple):
    """Every input file, or why they could not be listed."""

    sizes: Sequence[int] = ()
    stamps: Sequence[int] = ()
    contexts: Sequence[int] = ()
    places: Sequence[int] = ()
    resumed: Mapping[int, Progress] = {}  # the files whose start is passed over
    remote: bool = False
    error: str | None = None


class Audited(NamedTuple):
    key: tuple[int, int]
    first_line: int
    used: int
    rejected: int


@dataclass(frozen=True)
class Ledger:
    rows: Counter[str]
    checksum: int
    blocks: list[Audited]  # in the input's order
    files: tuple[FileRecord, ...] = ()

    @property
    def first_lines(self) -> dict[tuple[int, int], int]:
        return {block.key: block.first_line for block in self.blocks}


def label_checksum(counts: Mapping[str, int]) -> int:
    return sum(zlib.crc32(label.encode()) * count for label, count in counts.items())


def row_counts(rows: Mapping[str, int]) -> dict[str, int]:
    return dict.fromkeys(ROW_COUNTS, 0) | dict(sorted((name, count) for name, count in rows.items() if count))


def no_usable_rows(rows: Mapping[str, int], target: str | None = None) -> InputError:
    reasons = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in row_counts(rows).items() if count)
    hint = f" The labels were looked for in {quoted(target)}." if target and rows.get("unlabelled") else ""
    return InputError(f"No row can be used ({reasons or 'there are none'}).{hint}")


def lost(what: str) -> RunError:
    return RunError(f"The runner lost or repeated part of the work: {what}. Nothing was written. Run the job again.")


def audit(listings: Iterable[Listing], receipts: Iterable[Receipt]) -> Ledger:
    """Raise the input's first fault, or check that the receipts tile every file."""
    found = list(listings)
    if not found:
        raise lost("the list of files is missing")
    if found[0].error:
        raise InputError(found[0].error)
    listing = found[0]
    progress = [listing.resumed.get(number, Progress()) for number in range(len(listing.sizes))]
    rows: Counter[str] = Counter()
    checksum, blocks = 0, []
    for receipt in sorted(receipts, key=lambda receipt: receipt.key):
        first_line = 1 + progress[receipt.key[0]].lines
        blocks.append(Audited(receipt.key, first_line, receipt.rows["used"], receipt.rows["rejected"]))
        if receipt.misaligned:
            raise Misaligned
        if receipt.error:
            raise InputError(receipt.error)
        if bad := receipt.bad_row:
            raise InputError(f"{printable(bad.path)}, {bad.unit} {first_line + bad.line}: {bad.reason}")
        for file, start, end, lines, total, head in receipt.spans:
            before = progress[file]
            if start != before.offset:
                raise lost(f"input file {file + 1} was read to byte {before.offset}, then from {start}")
            progress[file] = Progress(end, before.lines + lines, before.total + total, before.head or head)
        rows += receipt.rows
        checksum += receipt.checksum
    records: list[FileRecord] = []
    files = zip(progress, listing.sizes, listing.stamps, listing.contexts, listing.places, strict=True)
    for done, size, stamp, context, place in files:
        if done.offset != size:
            raise lost(f"input file {len(records) + 1} was read to byte {done.offset} of {size}")
        head = digest_of(done.head, HEAD_BYTES, context) if size > HEAD_BYTES else 0
        stamp = stamp if listing.remote or done.lines <= GUESSABLE_LINES else 0
        records.append(FileRecord(stamp, size, done.lines, digest_of(done.total, size, context), head, place))
    return Ledger(rows, checksum, blocks, tuple(record for record in records if record.size))

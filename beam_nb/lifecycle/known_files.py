"""Tells which files of an `update` a model holds already, and which files of a `forget` it has forgotten."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from beam_nb.errors import InputError, printable
from beam_nb.lifecycle.history import History
from beam_nb.read import storage
from beam_nb.read.files._byte_sum import byte_sum
from beam_nb.read.files.audit import Progress
from beam_nb.read.files.formats import format_of
from beam_nb.read.files.formats.base import BinaryFormat
from beam_nb.read.files.identity import (
    HEAD_BYTES,
    FileRecord,
    SummedStream,
    context_of,
    digest_of,
    head_sum,
    rows_sum,
    stamp_of,
)
from beam_nb.read.files.layout import File
from beam_nb.read.files.source import FileSource

_FEW_SIZES = 100  # of more, only those are tried at which a line of the new file ends


class Prefix(NamedTuple):
    """The start of a file, or all of it, that is the same as a file in the model."""

    record: FileRecord
    progress: Progress


def request_of(file: File) -> str:
    """Describe the request to forget this very file, without a word of its content."""
    stored = file.path[: file.archive or None]
    return f"file {storage.absolute(file.path)} {file.size} {storage.store_of(stored).version(stored)}"


class KnownFiles:
    """Looks files up among those that a model has counted."""

    def __init__(self, history: History, source: FileSource) -> None:
        self._source = source
        self._stamped = {record.stamp: record for record in history.files}
        self._by_digest = {record.digest: record for record in history.files}
        self._unclaimed = Counter(record.digest for record in history.files)
        self._grown: set[FileRecord] = set()
        self._sizes: dict[int, set[int]] = defaultdict(set)  # by head
        for record in history.files:
            if record.size:
                self._sizes[record.head].add(record.size)

    def _sizes_to_try(self, opened: BinaryIO, head: bytes, file: File, context: int) -> list[int]:
        sizes = {size for size in self._sizes[0] if size == file.size}
        if self._source.schema.dialect.format != "documents":  # one document may well start as another does
            ends = (b"\n", b"\r", b"\0", b"\x1f\x8b")  # of a line, also in UTF-16, or of a member of a gzip file
            shorter = {size for size in self._sizes[0] if size < file.size}
            if len(shorter) > _FEW_SIZES:
                shorter = {size for size in shorter if head.startswith(ends, size - 1) or head.startswith(ends, size)}
            sizes |= shorter
        if file.size > HEAD_BYTES:
            alike = self._sizes[digest_of(head_sum(opened, file.size), HEAD_BYTES, context)]
            sizes |= {size for size in alike if size <= file.size}
        return sorted(sizes)

    def _same_columns(self, opened: BinaryIO, file: File, context: int) -> FileRecord | None:
        """Look a binary file up by the columns that the model reads. A model of format 2 knows it by all its bytes."""
        layout = self._source.layout_of(file)
        if not layout or not issubclass(kind := format_of(layout), BinaryFormat):
            return None
        total = rows_sum(kind(layout), opened, file, 0, file.size, self._source.counted_columns)
        return self._by_digest.get(digest_of(total, file.size, context))

    def prefixes(self, file: File) -> Iterator[Prefix]:
        """Yield the known files that this one starts with or is, shortest first."""
        context = context_of(file, self._source.schema.named("target"))
        with file.open() as opened:
            head = opened.read(HEAD_BYTES + 2)
            sizes = self._sizes_to_try(opened, head, file, context)
            if file.size in sizes and (same := self._same_columns(opened, file, context)):
                yield Prefix(same, Progress(file.size, same.lines))
                return
            done = total = 0
            for size in sizes:
                in_head = size <= len(head)
                total += byte_sum(head[done:size], done) if in_head else SummedStream(opened, done, size).total()
                done = size
                if record := self._by_digest.get(digest_of(total, size, context)):
                    yield Prefix(record, Progress(size, record.lines, total, head_sum(opened, file.size)))

    def _resumed(self, file: File, prefix: Prefix) -> Progress:
        """Return where to go on in a file that has grown, or refuse it."""
        with file.open() as opened:
            opened.seek(prefix.record.size - 1)
            ended, ends = (byte in b"\r\n" for byte in opened.read(2))
        if not (ended or ends) or not self._source.can_resume(file):
            raise InputError(
                f"{printable(file.path)} has grown since the model counted its first {prefix.record.size:,} bytes, "
                "and cannot be read from there. Give the new rows in a file of their own, or --again to count all."
            )
        return prefix.progress._replace(lines=prefix.record.lines - (not ended))

    def held_part(self, file: File) -> Progress | None:
        """Return how much of a file the model holds. Each file in the model answers for one file of the input."""
        stamped = self._stamped.get(stamp_of(file))
        # A store sets an object's time itself. On a disk, new content can be given an old time.
        if stamped and (not stamped.digest or (storage.is_remote(file.path) and stamped.size == file.size)):
            self._unclaimed[stamped.digest] -= 1
            return Progress(file.size)
        prefixes = list(self.prefixes(file))
        for earlier in prefixes[:-1]:  # the same file before it grew
            self._grown.add(earlier.record)
        for prefix in prefixes[-1:]:
            if prefix.record.size < file.size:
                self._grown.add(prefix.record)
                return self._resumed(file, prefix)
            if self._unclaimed[prefix.record.digest] > 0:
                self._unclaimed[prefix.record.digest] -= 1
                return prefix.progress
        return None

    def unclaimed(self) -> set[FileRecord]:
        """Return the records that `held_part` has found no file for."""
        return {record for record in self._by_digest.values() if self._unclaimed[record.digest] > 0} - self._grown

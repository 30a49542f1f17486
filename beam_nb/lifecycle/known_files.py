"""Recognises the files that a model has counted, also after they have been copied, renamed or appended to.

A model keeps the size and digest of each file. A new file is matched by summing its first `size` bytes for each size
that could fit, and looking the digest up. The digest of the *head*, the first HEAD_BYTES, rules most sizes out first.
"""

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

_NO_HEAD = 0  # the head digest of a file that is no longer than a head
_MAX_UNFILTERED_SIZES = 100  # Of more sizes, only those are tried at which the new file has a boundary.
_BOUNDARIES = (b"\n", b"\r", b"\0", b"\x1f\x8b")  # the end of a line, also in UTF-16, or the start of a gzip member


class Prefix(NamedTuple):
    """The start of a file, or all of it, that equals a file which the model has counted."""

    record: FileRecord
    progress: Progress  # where reading would go on after it


def forget_request_of(file: File) -> str:
    """Describe the request to forget this very file by its path, size and version, and nothing of its content."""
    stored_path = file.path[: file.archive] if file.archive else file.path  # of the archive, for a member of one
    return f"file {storage.absolute(file.path)} {file.size} {storage.store_of(stored_path).version(stored_path)}"


class KnownFiles:
    """Looks the files of `source` up in a model's history.

    Each record of the history can be *claimed* by one file, so of two equal files the second is new.
    """

    def __init__(self, history: History, source: FileSource) -> None:
        self._source = source
        self._by_stamp = {record.stamp: record for record in history.files}
        self._by_digest = {record.digest: record for record in history.files}
        self._n_unclaimed = Counter(record.digest for record in history.files)
        self._grown: set[FileRecord] = set()  # records of files that are longer by now
        self._sizes_by_head: dict[int, set[int]] = defaultdict(set)
        for record in history.files:
            if record.size:
                self._sizes_by_head[record.head].add(record.size)

    def claim(self, file: File) -> Progress | None:
        """Return how much of a file the model has counted, or None if the file is new."""
        record = self._by_stamp.get(stamp_of(file))
        if record and self._stamp_suffices(record, file):
            self._n_unclaimed[record.digest] -= 1
            return Progress(file.size)
        prefixes = list(self.prefixes(file))
        if not prefixes:
            return None
        *shorter, longest = prefixes
        self._grown.update(prefix.record for prefix in shorter)
        if longest.record.size < file.size:
            self._grown.add(longest.record)
            return self._resume_point(file, longest)
        if self._n_unclaimed[longest.record.digest] > 0:
            self._n_unclaimed[longest.record.digest] -= 1
            return longest.progress
        return None

    def unclaimed(self) -> set[FileRecord]:
        """Return the records that no file has claimed, or grown from."""
        return {record for record in self._by_digest.values() if self._n_unclaimed[record.digest] > 0} - self._grown

    def prefixes(self, file: File) -> Iterator[Prefix]:
        """Yield the counted files that this file starts with or equals, the shortest first."""
        context = context_of(file, self._source.schema.name_of_role("target"))
        with file.open() as opened:
            head = opened.read(HEAD_BYTES + 2)  # with room for a boundary after it
            sizes = self._candidate_sizes(opened, head, file, context)
            record = self._find_by_columns(opened, file, context) if file.size in sizes else None
            if record:
                yield Prefix(record, Progress(file.size, record.lines))
                return
            n_summed = 0
            total = 0
            for size in sizes:
                if size <= len(head):
                    total += byte_sum(head[n_summed:size], n_summed)
                else:
                    total += SummedStream(opened, n_summed, size).total()
                n_summed = size
                record = self._by_digest.get(digest_of(total, size, context))
                if record:
                    yield Prefix(record, Progress(size, record.lines, total, head_sum(opened, file.size)))

    @staticmethod
    def _stamp_suffices(record: FileRecord, file: File) -> bool:
        """Tell whether an equal path and time identify a file without reading it.

        They must if its digest was erased. They do in an object store, which sets an object's time itself. On a disk,
        new content can be given an old time.
        """
        return not record.digest or (storage.is_remote(file.path) and record.size == file.size)

    def _candidate_sizes(self, opened: BinaryIO, head: bytes, file: File, context: int) -> list[int]:
        """Return the sizes of the counted files that could be a prefix of this file, in ascending order."""
        short_sizes = self._sizes_by_head[_NO_HEAD]
        sizes = short_sizes & {file.size}
        if self._source.schema.dialect.format != "documents":  # One document may well start as another does.
            shorter = {size for size in short_sizes if size < file.size}
            if len(shorter) > _MAX_UNFILTERED_SIZES:
                shorter = {
                    size
                    for size in shorter
                    if head.startswith(_BOUNDARIES, size - 1) or head.startswith(_BOUNDARIES, size)
                }
            sizes |= shorter
        if file.size > HEAD_BYTES:
            head_digest = digest_of(head_sum(opened, file.size), HEAD_BYTES, context)
            sizes |= {size for size in self._sizes_by_head[head_digest] if size <= file.size}
        return sorted(sizes)

    def _find_by_columns(self, opened: BinaryIO, file: File, context: int) -> FileRecord | None:
        """Look a binary file, such as Parquet, up by the bytes of the columns that the model reads.

        A model of format 2 knows such a file by all its bytes, as it knows a text file.
        """
        layout = self._source.layout_of(file)
        if not layout:
            return None
        format_class = format_of(layout)
        if not issubclass(format_class, BinaryFormat):
            return None
        total = rows_sum(format_class(layout), opened, file, 0, file.size, self._source.counted_columns)
        return self._by_digest.get(digest_of(total, file.size, context))

    def _resume_point(self, file: File, prefix: Prefix) -> Progress:
        """Return where to go on reading a file that has grown. Refuse it unless the counted part ends a line."""
        with file.open() as opened:
            opened.seek(prefix.record.size - 1)
            last_old_byte, first_new_byte = opened.read(2)
        had_line_break = last_old_byte in b"\r\n"
        if not (had_line_break or first_new_byte in b"\r\n") or not self._source.can_resume(file):
            raise InputError(
                f"{printable(file.path)} has grown since the model counted its first {prefix.record.size:,} bytes, "
                "and cannot be read from there. Give the new rows in a file of their own, or --again to count all."
            )
        # If the new bytes start with the last line's break, reading on will count that line again.
        return prefix.progress._replace(lines=prefix.record.lines if had_line_break else prefix.record.lines - 1)

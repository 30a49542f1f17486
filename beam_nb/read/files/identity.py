"""How a model recognises a file that it has counted, so that an update does not count it twice.

- A digest hashes a file's bytes, together with its context: the label or columns that its path adds to its rows.
- A stamp hashes a file's path and modification time, so it can be compared without reading the file.
- A location hash covers the names of the file and its folder, so it recognises a file that was rewritten.
- Anchors hash a few runs of its rows, so they recognise a file that was edited. See anchors.py.
"""

import hashlib
import io
import os
import zlib
from collections.abc import Collection
from typing import Any, BinaryIO, NamedTuple

from beam_nb.read import storage
from beam_nb.read.files._byte_sum import MODULUS, byte_sum
from beam_nb.read.files.formats import plain
from beam_nb.read.files.formats.base import BinaryFormat
from beam_nb.read.files.layout import File
from beam_nb.read.files.streams import window

_READ_BYTES = 1 << 19  # Bytes that are only summed are read this many at a time.
GUESSABLE_LINES = 8  # The digest of a file of up to this many lines would let someone confirm a guess at its content.

# Part of the model format: changing this, or the hashes below, would make stored models mistake their files.
# A longer file also has a digest of this many bytes, its head, so a new file is only read if it starts the same way.
HEAD_BYTES = 1 << 16

Anchors = tuple[int, int, int]
NO_ANCHORS: Anchors = (0, 0, 0)


class FileRecord(NamedTuple):
    """What a model keeps of one file that it counted. Each field is a 64-bit integer."""

    # A local file above GUESSABLE_LINES has the stamp 0: it is quick to read again, and its copies give equal models.
    stamp: int
    size: int
    lines: int
    digest: int
    head: int  # the digest of the head, or 0 unless the file is longer than HEAD_BYTES
    place: int  # the location hash
    # The anchors are 0 if the file has none, if they were erased, and in formats 2 and 3.
    first_anchor: int = 0
    middle_anchor: int = 0
    last_anchor: int = 0

    @property
    def anchors(self) -> set[int]:
        return {self.first_anchor, self.middle_anchor, self.last_anchor} - {0}

    def without_anchors(self) -> "FileRecord":
        return self._replace(first_anchor=0, middle_anchor=0, last_anchor=0)


def _hash_fields(*fields: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(fields).encode(), digest_size=8).digest())


def stamp_of(file: File) -> int:
    """Hash a file's path and time, and nothing of its content."""
    return _hash_fields(storage.absolute(file.path), file.modified)


def name_hash(name: str) -> int:
    """Hash a file's name up to its first dot."""
    return zlib.crc32(os.fsencode(name.partition(".")[0]))


def folder_hash(path: str, with_parents: bool = True) -> int:
    """Hash the name of a file's folder.

    Many tables have a partition such as `day=3`, so `with_parents` includes the folders above it up to the table's own.
    """
    names = storage.absolute(path).split("/")[:-1]
    first = len(names) - 1
    while with_parents and first > 0 and "=" in names[first]:
        first -= 1
    return zlib.crc32(os.fsencode("/".join(names[first:])))


def location_hash(file: File) -> int:
    """Return a file's location hash: its folder's hash in the high 32 bits, and its name's hash in the low ones."""
    return folder_hash(file.path) << 32 | name_hash(file.path.rpartition("/")[2])


def context_of(file: File, target: str | None) -> int:
    """Hash what a file's path adds to its rows: their label, or the columns of folders such as `day=3`."""
    if target == "@folder":
        return _hash_fields(storage.absolute(file.path).split("/")[-2])
    if target in plain.TARGETS:
        return _hash_fields(plain.label_of(file.path, target))
    relative_path = file.path[file.root :]
    partitions = [folder for folder in relative_path.split("/")[:-1] if "=" in folder]
    return _hash_fields(*partitions) if partitions else 0


def digest_of(total: int, size: int, context: int) -> int:
    """Turn the byte sum of a file's first `size` bytes into a digest. The sum is linear, so it could reveal them."""
    return _hash_fields(total % MODULUS, size, context)


class SummedStream(io.RawIOBase):
    """Reads a range of a file, and sums the bytes as they pass."""

    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        self._stream = window(file, start, end)
        self._offset = start
        self._end = end
        self._total = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        size = self._stream.readinto(buffer)
        self._total += byte_sum(memoryview(buffer).cast("B")[:size], self._offset)
        self._offset += size
        return size

    def total(self) -> int:
        """Read whatever is left, and return the sum of the whole range."""
        buffer = bytearray(min(_READ_BYTES, self._end - self._offset + 1))
        while self.readinto(buffer):
            pass
        return self._total % MODULUS


def head_sum(opened: BinaryIO, size: int) -> int:
    """Return the byte sum of a file's first HEAD_BYTES, or 0 unless the file is longer than that."""
    return SummedStream(opened, 0, HEAD_BYTES).total() if size > HEAD_BYTES else 0


def rows_sum(
    file_format: BinaryFormat, opened: BinaryIO, file: File, start: int, end: int, columns: Collection[str]
) -> int:
    """Return the byte sum of what identifies the rows in a range of a binary file. In a small file, every byte does."""
    ranges = file_format.identifying_ranges(opened, start, end, columns) if file.size > HEAD_BYTES else [(start, end)]
    merged: list[list[int]] = []  # Adjacent ranges are merged, because on an object store each is a request.
    for range_start, range_end in sorted(ranges):
        if merged and merged[-1][1] == range_start:
            merged[-1][1] = range_end
        else:
            merged.append([range_start, range_end])
    return sum(SummedStream(opened, range_start, range_end).total() for range_start, range_end in merged) % MODULUS

"""How a file is known again: by a digest of its bytes, or by a stamp of its path and time."""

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

# A longer file also has a digest of this many bytes, so that a later file is read only if it starts alike.
HEAD_BYTES = 1 << 16
_READ_BYTES = 1 << 19
# The digest of a file of so few lines would confirm a guess at them.
GUESSABLE_LINES = 8


class FileRecord(NamedTuple):
    """Holds what a model keeps of one file that it counted. Each field is a 64-bit number."""

    stamp: int  # 0 for a longer file on a disk, which is quick to read again: so its copies give equal models
    size: int
    lines: int
    digest: int
    head: int  # 0 unless the file is longer than HEAD_BYTES
    place: int


def _hashed(*fields: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(fields).encode(), digest_size=8).digest())


def stamp_of(file: File) -> int:
    """Hash a file's path and time, and nothing of its content."""
    return _hashed(storage.absolute(file.path), file.modified)


def name_hash(name: str) -> int:
    """Hash a file's name up to its first dot."""
    return zlib.crc32(os.fsencode(name.partition(".")[0]))


def folder_hash(path: str, with_parents: bool = True) -> int:
    """Hash the name of a file's folder. Many tables have a `day=3`, so that goes `with_parents` up to the table's."""
    names = storage.absolute(path).split("/")[:-1]
    first = len(names) - 1
    while with_parents and first > 0 and "=" in names[first]:
        first -= 1
    return zlib.crc32(os.fsencode("/".join(names[first:])))


def place_of(file: File) -> int:
    """Put the hash of a file's folder into the high 32 bits, and that of its name into the low."""
    return folder_hash(file.path) << 32 | name_hash(file.path.rpartition("/")[2])


def context_of(file: File, target: str | None) -> int:
    """Hash what a file's path adds to its rows: their label, or the columns of folders such as `day=3`."""
    if target == "@folder":
        return _hashed(storage.absolute(file.path).split("/")[-2])
    if target in plain.TARGETS:
        return _hashed(plain.label_of(file.path, target))
    below = file.path[file.root :]
    partitions = [folder for folder in below.split("/")[:-1] if "=" in folder] if "=" in below else []
    return _hashed(*partitions) if partitions else 0


def digest_of(total: int, size: int, context: int) -> int:
    """Turn the byte sum of a file's first `size` bytes into a digest. The sum itself could be solved for them."""
    return _hashed(total % MODULUS, size, context)


class SummedStream(io.RawIOBase):
    """Reads a range of a file, and sums the bytes as they pass."""

    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        self._stream = window(file, start, end)
        self._offset, self._end = start, end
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
    """Sum the first HEAD_BYTES of a file that is longer than that."""
    return SummedStream(opened, 0, HEAD_BYTES).total() if size > HEAD_BYTES else 0


def rows_sum(form: BinaryFormat, opened: BinaryIO, file: File, start: int, end: int, columns: Collection[str]) -> int:
    """Sum what identifies the rows in a range of a binary file. That is every byte of a file that has no head."""
    ranges = form.identifying_ranges(opened, start, end, columns) if file.size > HEAD_BYTES else [(start, end)]
    joined: list[list[int]] = []  # since in a store each range is a request
    for first, last in sorted(ranges):
        if joined and joined[-1][1] == first:
            joined[-1][1] = last
        else:
            joined.append([first, last])
    return sum(SummedStream(opened, first, last).total() for first, last in joined) % MODULUS

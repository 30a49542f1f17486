"""What S3 and Cloud Storage share: objects are read by ranges, and written whole or not at all."""

import contextlib
import io
import os
import secrets
import tempfile
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, BinaryIO

from beam_nb.errors import RunError, printable
from beam_nb.read.storage.store import REMOTE_BUFFER_BYTES, Change, RemoteFile, Store, no_such_file

COPIES_AT_ONCE = 8
_MAX_CHANGE_ATTEMPTS = 20  # A change starts over each time that another writer gets in first.
_CHANGE_IDS_KEY = "beam-nb-changes"
_MAX_CHANGE_IDS = 50  # S3 allows 2 KB of metadata.


def bucket_and_name(path: str) -> tuple[str, str]:
    bucket, _, name = path.partition("://")[2].partition("/")
    return bucket, name


class _RangeReader(io.RawIOBase):
    """Fetches only the bytes that are read.

    Beam's readers fetch 16 MB after every seek, which would make a preview cost gigabytes.
    """

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch = fetch
        self._size = size
        self._offset = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._offset, os.SEEK_END: self._size}
        self._offset = origins[whence] + offset
        return self._offset

    def _read_next(self, count: int) -> bytes:
        end = min(self._offset + count, self._size)
        data = self._fetch(self._offset, end) if end > self._offset else b""
        self._offset += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self._read_next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._read_next(self._size)


class ObjectStore(Store):
    """A store of objects. It changes one in place by retrying a conditional write, rather than under a lock."""

    can_lock = True

    @abstractmethod
    def read(self, path: str) -> bytes:
        """Read one version of an object, however often it is replaced meanwhile."""

    @abstractmethod
    def read_range(self, path: str, start: int, end: int) -> bytes:
        """Read the bytes from `start` up to `end`, retrying if the connection drops."""

    @abstractmethod
    def upload(self, file: BinaryIO, path: str) -> None: ...

    @abstractmethod
    def generation(self, path: str) -> str:
        """Return the tag of the object's current content, which `replace` needs."""

    @abstractmethod
    def metadata(self, path: str) -> Mapping[str, str]:
        """Return the object's custom metadata, with the keys in lower case."""

    @abstractmethod
    def replace(self, path: str, generation: str, data: bytes, metadata: dict[str, str]) -> bool:
        """Overwrite an object if it still has this generation, and tell whether the store said that it did."""

    def open(self, path: str) -> BinaryIO:
        entry = self.status(path)
        if not entry:
            raise no_such_file(path)
        return RemoteFile(_RangeReader(partial(self.read_range, path), entry.size), REMOTE_BUFFER_BYTES)

    @contextlib.contextmanager
    def replacing(self, path: str, durable: bool = True) -> Iterator[BinaryIO]:
        with tempfile.TemporaryFile() as content:
            yield content
            content.seek(0)
            self.upload(content, path)

    def rename(self, sources: Sequence[str], destinations: Sequence[str]) -> None:
        with ThreadPoolExecutor(COPIES_AT_ONCE) as pool:
            list(pool.map(self.copy_within, sources, destinations))
        self.delete(sources)

    def _change_ids(self, path: str) -> list[str]:
        return list(filter(None, self.metadata(path).get(_CHANGE_IDS_KEY, "").split(",")))

    def change(self, path: str, change: Change) -> None:
        """Make a change exactly once.

        If the reply to a conditional write is lost, the client library retries it, and is turned down by its own first
        try. So each change puts a random id in the object's metadata, after the ids of the latest changes. Comparing
        bytes would not do: another run may have written the same ones, or may already have changed ours.
        """
        change_id = secrets.token_hex(8)
        for _ in range(_MAX_CHANGE_ATTEMPTS):
            generation = self.generation(path)
            earlier_ids = self._change_ids(path)
            data = change(io.BytesIO(self.read(path)))
            metadata = {_CHANGE_IDS_KEY: ",".join([*earlier_ids, change_id][-_MAX_CHANGE_IDS:])}
            if data is None or self.replace(path, generation, data, metadata) or change_id in self._change_ids(path):
                return
        raise RunError(f"{printable(path)} kept being changed by others. This change was not made; run it again.")

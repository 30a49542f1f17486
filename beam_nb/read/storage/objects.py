"""What S3 and Cloud Storage share: objects are read by ranges, and written whole or not at all."""

import contextlib
import io
import os
import tempfile
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, BinaryIO

from beam_nb.errors import RunError, printable
from beam_nb.read.storage.store import Change, RemoteFile, Store, no_such_file

COPIES_AT_ONCE = 8
_TRIES_TO_CHANGE = 20


def bucket_and_name(path: str) -> tuple[str, str]:
    return path.partition("://")[2].partition("/")[::2]


class _Ranges(io.RawIOBase):
    """Fetches just the bytes that are read. Beam's readers fetch 16 MB after each seek, so a sample costs gigabytes."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch, self._size, self._offset = fetch, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._size)[whence]
        return self._offset

    def _next(self, count: int) -> bytes:
        end = min(self._offset + count, self._size)
        data = self._fetch(self._offset, end) if end > self._offset else b""
        self._offset += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._next(self._size)


class ObjectStore(Store):
    can_lock = True

    @abstractmethod
    def read(self, path: str) -> bytes:
        """Read one version of an object, however often it is replaced meanwhile."""

    @abstractmethod
    def read_range(self, path: str, start: int, end: int) -> bytes:
        """Read from `start` up to `end`, and again if the connection drops on the way."""

    @abstractmethod
    def upload(self, file: BinaryIO, path: str) -> None: ...

    @abstractmethod
    def generation(self, path: str) -> str:
        """Return what `replace` must be given to write over the object as it is now."""

    @abstractmethod
    def replace(self, path: str, generation: str, data: bytes) -> bool:
        """Write an object if it still has this generation, and tell whether it had."""

    def open(self, path: str) -> BinaryIO:
        if not (entry := self.status(path)):
            raise no_such_file(path)
        return RemoteFile(_Ranges(partial(self.read_range, path), entry.size), 1 << 17)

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

    def change(self, path: str, change: Change) -> None:
        for _ in range(_TRIES_TO_CHANGE):
            generation = self.generation(path)
            data = change(io.BytesIO(self.read(path)))
            if data is None or self.replace(path, generation, data):
                return
        raise RunError(f"{printable(path)} kept being changed by others. This change was not made; run it again.")

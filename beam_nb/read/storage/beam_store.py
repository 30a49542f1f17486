"""The store for any other file system that Beam knows, such as hdfs:// and azfs://."""

import contextlib
import io
import os
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from beam_nb.beam_internals import list_objects
from beam_nb.read.storage.store import REMOTE_BUFFER_BYTES, Entry, RemoteFile, Store, no_such_file


class _Unbuffered(io.RawIOBase):
    """A Beam file without its buffer, which fetches 16 MB after every seek and would make a preview cost gigabytes."""

    def __init__(self, file: Any) -> None:
        self._buffered = file
        self._file = getattr(file, "raw", file)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._file.read()

    def close(self) -> None:
        self._buffered.close()
        super().close()


def _to_entry(metadata: Any) -> Entry:
    return Entry(metadata.path, metadata.size_in_bytes, round(metadata.last_updated_in_seconds * 1e6) * 1000)


class BeamStore(Store):
    """Adapts a Beam FileSystem to the Store interface."""

    def __init__(self, file_system: Any) -> None:
        self._file_system = file_system

    def status(self, path: str) -> Entry | None:
        return _to_entry(self._file_system.metadata(path)) if self._file_system.exists(path) else None

    def entries(self, prefix: str) -> Iterator[Entry]:
        # A file system that has real folders can only list a whole folder.
        search_prefix = prefix[: prefix.rfind("/") + 1] if self._file_system.has_dirs() else prefix
        entries = map(_to_entry, list_objects(self._file_system, search_prefix))
        return (entry for entry in entries if entry.path.startswith(prefix))

    def version(self, path: str) -> str:
        metadata = self._file_system.metadata(path)
        return repr((metadata.size_in_bytes, metadata.last_updated_in_seconds))

    def open(self, path: str) -> BinaryIO:
        if not self._file_system.exists(path):
            raise no_such_file(path)
        file = self._file_system.open(path, compression_type="uncompressed")
        return RemoteFile(_Unbuffered(file), REMOTE_BUFFER_BYTES)

    @contextlib.contextmanager
    def replacing(self, path: str, durable: bool = True) -> Iterator[BinaryIO]:
        draft = f"{path.rpartition('/')[0]}/.beam-nb-{uuid.uuid4().hex}.tmp"
        try:
            with self._file_system.create(draft, compression_type="uncompressed") as file:
                yield file
            self.rename([draft], [path])
        except BaseException:
            with contextlib.suppress(OSError):
                self.delete([draft])
            raise

    def delete(self, paths: Sequence[str]) -> None:
        if paths:
            self._file_system.delete(list(paths))

    def rename(self, sources: Sequence[str], destinations: Sequence[str]) -> None:
        self._file_system.rename(list(sources), list(destinations))

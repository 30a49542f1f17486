"""Paths on the local disk, or on any Beam file system. Beam is imported only when a path is remote."""

import contextlib
import contextvars
import io
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from beam_nb.beam_internals import cloud_storage_client, list_objects, stop_reading_ahead
from beam_nb.errors import InputError, printable

_SCHEME = re.compile(r"[a-zA-Z][-a-zA-Z0-9+.]+://")
_allowed_mode = contextvars.ContextVar("allowed_mode", default=0o7777)


def is_remote(path: str) -> bool:
    return bool(_SCHEME.match(path))


def file_system(path: str) -> Any:
    from apache_beam.io.filesystems import FileSystems

    try:
        return FileSystems.get_filesystem(path)
    except ValueError as error:
        raise InputError(
            f"{printable(path)}: Beam has no file system for this kind of path. "
            "For gs:// install beam-nb's gcp extra; for s3:// install apache-beam[aws]."
        ) from error


class _Unbuffered(io.RawIOBase):
    """Beam's readers fetch 16 MB after every seek, which would make a sample cost gigabytes."""

    def __init__(self, file: Any) -> None:
        self._opened, self._file = file, getattr(file, "raw", file)
        stop_reading_ahead(file)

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
        self._opened.close()
        super().close()


class RemoteFile(io.BufferedReader):
    """A file where each read is a request, so that few and large ones are best."""


def join(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}"


def absolute(path: str) -> str:
    return path if is_remote(path) else os.path.abspath(path)


def exists(path: str) -> bool:
    return bool(file_system(path).exists(path)) if is_remote(path) else os.path.exists(path)


def is_file(path: str) -> bool:
    return exists(path) if is_remote(path) else os.path.isfile(path)


def version(path: str) -> str:
    """Describe when a file was last written, so exactly that new content under the same name differs."""
    if not is_remote(path):
        status = os.stat(path)
        return f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    if path.startswith("gs://"):
        return str(cloud_storage_object(path).generation)
    return repr(file_system(path).last_updated(path))


def cloud_storage_object(path: str) -> Any:
    """Return the Cloud Storage client's own view of an object, since Beam's has no generation."""
    bucket, _, name = path.removeprefix("gs://").partition("/")
    return cloud_storage_client(file_system(path)).bucket(bucket).get_blob(name)


def open_file(path: str) -> BinaryIO:
    """The file's own bytes, seekable and never decompressed."""
    if not is_remote(path):
        try:
            return open(path, "rb")
        except OSError as error:
            raise InputError(f"{printable(path)}: {error.strerror}.") from error
    if not exists(path):
        raise InputError(f"{printable(path)}: No such file.")
    return RemoteFile(_Unbuffered(file_system(path).open(path, compression_type="uncompressed")), 1 << 17)


def read_bytes(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


def remove(path: str) -> None:
    """Delete a file, or a folder and all in it, if it is there."""
    if is_remote(path):
        system = file_system(path)
        paths = (
            [path] if system.exists(path) else [found.path for found in list_objects(system, path.rstrip("/") + "/")]
        )
        system.delete(paths)
    elif os.path.isdir(path):
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


@contextlib.contextmanager
def as_private_as(sources: Iterable[str]) -> Iterator[None]:
    """Meanwhile, give group and others no right to a written file that they lack on one of the sources."""
    mode = 0o7777
    for source in sources:
        mode &= os.stat(source).st_mode | 0o700 if os.path.isfile(source) else mode
    token = _allowed_mode.set(mode)
    try:
        yield
    finally:
        _allowed_mode.reset(token)


@contextlib.contextmanager
def replacing(path: str, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends well, and otherwise leaves no trace."""
    remote = is_remote(path)
    if not remote and os.path.exists(path) and not os.path.isfile(path):  # such as /dev/null
        with open(path, "wb") as file:
            yield file
        return
    path = path if remote else os.path.realpath(path)
    draft = join(path.rpartition("/")[0], f".beam-nb-{uuid.uuid4().hex}.tmp")
    try:
        if remote:
            with file_system(path).create(draft, compression_type="uncompressed") as file:
                yield file
            file_system(path).rename([draft], [path])
            return
        os.makedirs(os.path.dirname(path), exist_ok=True)
        existing = os.stat(path).st_mode if os.path.exists(path) else None
        mode = _allowed_mode.get() & (0o666 if existing is None else existing)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if existing is not None:
                os.chmod(draft, mode)  # whatever the umask
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            remove(draft)
        raise


def names_in(folder: str) -> list[str]:
    """Of what is in a folder, hidden or not."""
    if not is_remote(folder):
        return os.listdir(folder) if os.path.isdir(folder) else []
    prefix = join(folder, "")
    return [found.path[len(prefix) :] for found in list_objects(file_system(folder), prefix) if found.path != prefix]


def move(sources: list[str], destinations: list[str]) -> None:
    """Within one remote file system, the bytes do not pass through this machine."""
    if sources and is_remote(sources[0]) and sources[0].partition(":")[0] == destinations[0].partition(":")[0]:
        file_system(sources[0]).rename(sources, destinations)
        return
    for source, destination in zip(sources, destinations, strict=True):
        copy(source, destination)


def copy(source: str, destination: str) -> None:
    with open_file(source) as old, replacing(destination) as new:
        shutil.copyfileobj(old, new, 4 << 20)

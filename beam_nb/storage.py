"""Paths on the local disk, or on any Beam file system. Beam is imported only when a path is remote."""

import contextlib
import contextvars
import importlib
import io
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from beam_nb.beam_internals import list_objects, stop_reading_ahead
from beam_nb.cloud_storage import CloudStorage
from beam_nb.errors import InputError, missing_extra, printable
from beam_nb.s3 import S3

_SCHEME = re.compile(r"[a-zA-Z][-a-zA-Z0-9+.]+://")
_LIBRARIES = {"gs": ("google.cloud.storage", "gcp"), "s3": ("boto3", "aws")}  # and the extra that brings each
_COPIES_AT_ONCE = 8
_allowed_mode = contextvars.ContextVar("allowed_mode", default=0o7777)


def is_remote(path: str) -> bool:
    return bool(_SCHEME.match(path))


def _scheme(path: str) -> str:
    return path.partition("://")[0] if is_remote(path) else ""


def check_library(path: str, user: str) -> None:
    """Name the extra that a path needs. Beam registers gs:// and s3:// even where their libraries are missing."""
    if _scheme(path) in _LIBRARIES:
        module, extra = _LIBRARIES[_scheme(path)]
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise missing_extra(user, extra) from error


def file_system(path: str) -> Any:
    from apache_beam.io.filesystems import FileSystems

    check_library(path, printable(path))
    try:
        return FileSystems.get_filesystem(path)
    except ValueError as error:
        raise InputError(
            f"{printable(path)}: Beam has no file system for this kind of path. It knows gs://, s3://, hdfs:// and azfs://."
        ) from error


def object_store(path: str) -> CloudStorage | S3 | None:
    """Return the store of a path under gs:// or s3://. Its objects are written whole or not at all."""
    kind = {"gs": CloudStorage, "s3": S3}.get(_scheme(path))
    return kind(file_system(path)) if kind else None  # type: ignore[return-value]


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


def objects_under(prefix: str) -> Iterator[tuple[str, int, float]]:
    """Yield the path, the size and the time in seconds of each remote file whose path starts so."""
    if _scheme(prefix) == "s3":
        return S3(file_system(prefix)).objects(prefix)
    found = list_objects(file_system(prefix), prefix)
    return ((own.path, own.size_in_bytes, own.last_updated_in_seconds) for own in found)


def status(path: str) -> tuple[int, float] | None:
    """Return the size and the time of a remote file, or None if there is none."""
    if _scheme(path) == "s3":
        return S3(file_system(path)).status(path)
    metadata = exists(path) and file_system(path).metadata(path)
    return (metadata.size_in_bytes, metadata.last_updated_in_seconds) if metadata else None


def exists(path: str) -> bool:
    if _scheme(path) == "s3":
        return status(path) is not None
    return bool(file_system(path).exists(path)) if is_remote(path) else os.path.exists(path)


def is_file(path: str) -> bool:
    """An object whose name ends in a slash only marks a folder."""
    return not path.endswith("/") and exists(path) if is_remote(path) else os.path.isfile(path)


def version(path: str) -> str:
    """Describe when a file was last written, so exactly that new content under the same name differs."""
    if not is_remote(path):
        found = os.stat(path)
        return f"{found.st_mtime_ns} {found.st_ctime_ns} {found.st_ino}"
    if _scheme(path) == "gs":
        return CloudStorage(file_system(path)).version(path)
    return repr(status(path))  # S3's own version is a digest of the content


def open_file(path: str) -> BinaryIO:
    """The file's own bytes, seekable and never decompressed."""
    if not is_remote(path):
        try:
            return open(path, "rb")
        except OSError as error:
            raise InputError(f"{printable(path)}: {error.strerror}.") from error
    if _scheme(path) == "s3":
        return RemoteFile(S3(file_system(path)).open(path), 1 << 17)
    if not exists(path):
        raise InputError(f"{printable(path)}: No such file.")
    return RemoteFile(_Unbuffered(file_system(path).open(path, compression_type="uncompressed")), 1 << 17)


def read_bytes(path: str) -> bytes:
    if _scheme(path) == "s3":
        return S3(file_system(path)).read(path)
    with open_file(path) as file:
        return file.read()


def remove_files(paths: list[str]) -> None:
    """Delete files of one folder."""
    if paths and is_remote(paths[0]):
        (object_store(paths[0]) or file_system(paths[0])).delete(paths)
        return
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


def remove(path: str) -> None:
    """Delete a file, or a folder and all in it, if it is there."""
    if is_remote(path):
        remove_files([join(path, name) for name in names_in(path)] or [path] * exists(path))
    elif os.path.isdir(path):
        shutil.rmtree(path, ignore_errors=True)
    else:
        remove_files([path])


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
    if store := object_store(path):
        with tempfile.TemporaryFile() as content:
            yield content
            content.seek(0)
            store.upload(content, path)
        return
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
    return [path[len(prefix) :] for path, _, _ in objects_under(prefix) if path != prefix]


def copy(source: str, destination: str) -> None:
    """Within one object store, the bytes do not pass through this machine."""
    if _scheme(source) == _scheme(destination) and (store := object_store(source)):
        store.copy(source, destination)
        return
    with open_file(source) as old, replacing(destination) as new:
        shutil.copyfileobj(old, new, 4 << 20)


def copy_all(sources: list[str], destinations: list[str]) -> None:
    """Copy several files at a time. The first failure ends the work."""
    from concurrent.futures import ThreadPoolExecutor

    context = contextvars.copy_context()
    with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
        list(pool.map(lambda old, new: context.copy().run(copy, old, new), sources, destinations))


def rename_all(sources: list[str], destinations: list[str]) -> None:
    """Give files other names in their folder. In an object store that is a copy, and then a deletion."""
    if not sources or not is_remote(sources[0]):
        for source, destination in zip(sources, destinations, strict=True):
            os.replace(source, destination)
    elif object_store(sources[0]):
        copy_all(sources, destinations)
        remove_files(sources)
    else:
        file_system(sources[0]).rename(sources, destinations)

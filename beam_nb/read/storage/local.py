"""The store for the local disk. A file is written as a hidden draft, which is then renamed into place."""

import contextlib
import contextvars
import fcntl
import glob
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from beam_nb.errors import InputError, printable
from beam_nb.read.storage.store import Change, Entry, Store

_DRAFT_PATTERN = ".beam-nb-*.tmp"
# The permission bits that a written file may have.
_allowed_mode = contextvars.ContextVar("allowed_mode", default=0o7777)


@contextlib.contextmanager
def as_private_as(sources: Iterable[str]) -> Iterator[None]:
    """Within the block, give a written file no group or other permission that one of the source files lacks."""
    mode = 0o7777
    for source in filter(os.path.isfile, sources):
        mode &= os.stat(source).st_mode | 0o700
    token = _allowed_mode.set(mode)
    try:
        yield
    finally:
        _allowed_mode.reset(token)


@contextlib.contextmanager
def owner_only(enabled: bool = True) -> Iterator[None]:
    """Within the block, give a written file no group or other permissions."""
    token = _allowed_mode.set(_allowed_mode.get() & (0o700 if enabled else 0o7777))
    try:
        yield
    finally:
        _allowed_mode.reset(token)


def _remove_abandoned_drafts(folder: str) -> None:
    """Remove the drafts of killed processes. A live process locks its draft before it writes the first byte."""
    for name in glob.iglob(_DRAFT_PATTERN, root_dir=folder):
        with contextlib.suppress(OSError), open(os.path.join(folder, name), "rb") as draft:
            if os.fstat(draft.fileno()).st_size:
                fcntl.flock(draft, fcntl.LOCK_SH | fcntl.LOCK_NB)
                os.unlink(draft.name)


class LocalDisk(Store):
    """Changes a file in place under an exclusive `flock`."""

    can_lock = True

    def status(self, path: str) -> Entry | None:
        if not os.path.isfile(path):
            return None
        status = os.stat(path)
        return Entry(path, status.st_size, status.st_mtime_ns)

    def entries(self, prefix: str) -> Iterator[Entry]:
        paths = (f"{folder}/{name}" for folder, _, names in os.walk(os.path.dirname(prefix)) for name in names)
        return filter(None, (self.status(path) for path in sorted(paths) if path.startswith(prefix)))

    def version(self, path: str) -> str:
        status = os.stat(path)
        return f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"

    def open(self, path: str) -> BinaryIO:
        try:
            return open(path, "rb")
        except OSError as error:
            raise InputError(f"{printable(path)}: {error.strerror}.") from error

    @contextlib.contextmanager
    def replacing(self, path: str, durable: bool = True) -> Iterator[BinaryIO]:
        if os.path.exists(path) and not os.path.isfile(path):  # A device such as /dev/null cannot be replaced.
            with open(path, "wb") as file:
                yield file
            return
        path = os.path.realpath(path)
        draft = os.path.join(os.path.dirname(path), _DRAFT_PATTERN.replace("*", uuid.uuid4().hex))
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if durable:
            _remove_abandoned_drafts(os.path.dirname(path))
        existing_mode = os.stat(path).st_mode if os.path.exists(path) else None
        mode = _allowed_mode.get() & (0o666 if existing_mode is None else existing_mode)
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                if existing_mode is not None:
                    os.chmod(draft, mode)  # This keeps the old permissions, whatever the umask.
                with contextlib.suppress(OSError):  # On a file system without locks, no draft is removed as abandoned.
                    fcntl.flock(file, fcntl.LOCK_EX)
                yield file
                if not file.closed:
                    file.flush()
                if durable:
                    os.fsync(file.fileno())
                os.replace(draft, path)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(draft)
            raise

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)

    def rename(self, sources: Sequence[str], destinations: Sequence[str]) -> None:
        for source, destination in zip(sources, destinations, strict=True):
            os.replace(source, destination)

    def names_in(self, folder: str) -> Iterator[str]:
        return iter(os.listdir(folder) if os.path.isdir(folder) else ())

    def change(self, path: str, change: Change) -> None:
        _remove_abandoned_drafts(os.path.dirname(os.path.realpath(path)))
        while True:
            with self.open(path) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                if not os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
                    continue  # The previous holder of the lock has replaced the file.
                data = change(file)
                if data is not None:
                    with self.replacing(path) as replacement:
                        replacement.write(data)
                return

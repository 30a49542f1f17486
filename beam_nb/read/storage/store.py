"""The interface that every kind of storage implements."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple

from beam_nb.errors import InputError, printable

# A function that is given a file as it is now, and returns its new content, or None to leave the file unchanged.
Change = Callable[[BinaryIO], bytes | None]

REMOTE_BUFFER_BYTES = 1 << 17  # A small read of a remote file fetches this much.


class Entry(NamedTuple):
    """One file in a store."""

    path: str
    size: int
    modified: int  # in nanoseconds since 1970


class AccessDenied(InputError):
    """The store refuses the credentials, or they give no access to this path."""


class RemoteFile(io.BufferedReader):
    """A file for which each read is a request, so that a few large reads are best."""


def no_such_file(path: str) -> InputError:
    return InputError(f"{printable(path)}: No such file.")


class Store(ABC):
    """A kind of storage. Bad paths and credentials raise InputError, and network or server faults raise RunError."""

    can_lock = False  # The store supports `change`.

    @abstractmethod
    def status(self, path: str) -> Entry | None:
        """Describe a file, or return None if there is none."""

    @abstractmethod
    def entries(self, prefix: str) -> Iterator[Entry]:
        """Yield each file whose path starts with `prefix`, sorted by path."""

    @abstractmethod
    def version(self, path: str) -> str:
        """Describe when a file was last written, precisely enough to differ for new content under the same name."""

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """Open a file for reading. It is seekable, and never decompressed."""

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    @abstractmethod
    def replacing(self, path: str, durable: bool = True) -> AbstractContextManager[BinaryIO]:
        """Provide a file that replaces `path` if the `with` block succeeds, and otherwise leaves no trace.

        On a disk, a `durable` file is synced before it replaces the old one.
        """

    @abstractmethod
    def delete(self, paths: Sequence[str]) -> None:
        """Delete files that all lie in one folder."""

    @abstractmethod
    def rename(self, sources: Sequence[str], destinations: Sequence[str]) -> None:
        """Rename files within their folder."""

    def copy_within(self, source: str, destination: str) -> bool:
        """Copy a file without its bytes passing through this machine, or return False if the store cannot."""
        return False

    def names_in(self, folder: str) -> Iterator[str]:
        """Yield the names in a folder, including hidden ones. A store without real folders yields relative paths."""
        prefix = f"{folder.rstrip('/')}/"
        return (entry.path[len(prefix) :] for entry in self.entries(prefix) if entry.path != prefix)

    def check_can_lock(self, path: str) -> None:
        if not self.can_lock:
            raise InputError(
                f"{printable(path)} cannot be locked, so a change in place could lose another. Give --output."
            )

    def change(self, path: str, change: Change) -> None:
        """Change a file in place, in such a way that concurrent changes never overwrite each other."""
        self.check_can_lock(path)

    def delta_options(self) -> dict[str, str] | None:
        """Return the endpoint and credentials for the deltalake library, which has clients of its own."""
        return None

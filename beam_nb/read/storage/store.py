"""What every kind of storage can do."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple

from beam_nb.errors import InputError, printable

# Given a file as it is now, returns its new content, or None to leave it.
Change = Callable[[BinaryIO], bytes | None]


class Entry(NamedTuple):
    path: str
    size: int
    modified: int  # in nanoseconds since 1970


class AccessDenied(InputError):
    """The store refuses the credentials, or they do not reach this path."""


class RemoteFile(io.BufferedReader):
    """A file where each read is a request, so that few and large ones are best."""


def no_such_file(path: str) -> InputError:
    return InputError(f"{printable(path)}: No such file.")


class Store(ABC):
    """Bad paths and credentials raise InputError. A fault of the network or the server raises RunError."""

    can_lock = False  # whether `change` works

    @abstractmethod
    def status(self, path: str) -> Entry | None:
        """Describe a file, or return None if there is none."""

    @abstractmethod
    def entries(self, prefix: str) -> Iterator[Entry]:
        """Yield each file whose path starts so, in the order of the paths."""

    @abstractmethod
    def version(self, path: str) -> str:
        """Describe when a file was last written, so exactly that new content under the same name differs."""

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """Open the file's own bytes, seekable and never decompressed."""

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    @abstractmethod
    def replacing(self, path: str, durable: bool = True) -> AbstractContextManager[BinaryIO]:
        """Give a file that takes the place of `path` when the block ends well, and otherwise leaves no trace."""

    @abstractmethod
    def delete(self, paths: Sequence[str]) -> None:
        """Delete files of one folder."""

    @abstractmethod
    def rename(self, sources: Sequence[str], destinations: Sequence[str]) -> None:
        """Give files other names in their folder."""

    def copy_within(self, source: str, destination: str) -> bool:
        """Copy a file without its bytes passing through this machine, or return False if the store cannot."""
        return False

    def names_in(self, folder: str) -> Iterator[str]:
        """Yield what is in a folder, hidden or not. A store without folders gives the paths below it."""
        prefix = f"{folder.rstrip('/')}/"
        return (entry.path[len(prefix) :] for entry in self.entries(prefix) if entry.path != prefix)

    def check_can_lock(self, path: str) -> None:
        if not self.can_lock:
            raise InputError(
                f"{printable(path)} cannot be locked, so a change in place could lose another. Give --output."
            )

    def change(self, path: str, change: Change) -> None:
        """Change a file in place, so that two changes at once never lose one of them."""
        self.check_can_lock(path)

    def delta_options(self) -> dict[str, str] | None:
        """Return the endpoint and credentials for the deltalake library, which has clients of its own."""
        return None

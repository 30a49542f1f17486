"""Files that workers leave in the run folder, one for each block."""

import contextlib
from types import TracebackType
from typing import BinaryIO

from beam_nb.read import storage


def part_path(folder: str, key: tuple[int, int]) -> str:
    """Return the path of a block's file. The names sort in the input's order."""
    return storage.join(folder, f"{key[0]:09d}-{key[1]:015d}")


class PartFile:
    """A block's output file. It is created at the first write and renamed at the end, so a retry replaces it whole."""

    def __init__(self, folder: str, key: tuple[int, int]) -> None:
        self._path = part_path(folder, key)
        self._stack = contextlib.ExitStack()
        self._file: BinaryIO | None = None

    @property
    def file(self) -> BinaryIO:
        self._file = self._file or self._stack.enter_context(storage.replacing(self._path, durable=False))
        return self._file

    def __enter__(self) -> "PartFile":
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._stack.__exit__(error_type, error, trace)

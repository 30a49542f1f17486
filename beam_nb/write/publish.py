"""Puts results where the user asked for them."""

import os
import shutil
from collections.abc import Iterable, Sequence
from typing import BinaryIO

from beam_nb import storage
from beam_nb.errors import InputError, printable
from beam_nb.read.blocks import list_files


def _same(first: str, second: str) -> bool:
    if storage.is_remote(first) or storage.is_remote(second):
        return first == second
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


def check_outputs(outputs: Sequence[str | None], patterns: Sequence[str], folders: bool = False) -> None:
    """Before any work is done, refuse outputs that would replace an input or each other, or cannot be written."""
    paths = [path for path in outputs if path and not path.startswith("/dev/")]
    for number, path in enumerate(paths):
        name = printable(path)
        if any(_same(path, other) for other in paths[:number]):
            raise InputError(f"{name} is named for two outputs.")
        if storage.exists(path) and any(_same(path, file.path) for file in list_files(patterns)):
            raise InputError(f"{name} is one of the inputs, and writing there would replace it.")
        if storage.is_remote(path):
            continue
        if os.path.isdir(path) and not folders:
            raise InputError(f"{name} is a folder. Give the name of a file to write.")
        parent = os.path.dirname(os.path.realpath(path))
        while not os.path.exists(parent):
            parent = os.path.dirname(parent)
        if not (os.path.isdir(parent) and os.access(parent, os.W_OK)):
            raise InputError(f"{name} cannot be written: {printable(parent)} is not a folder that you may write to.")


def concatenate(header: bytes, parts: Iterable[str], file: BinaryIO) -> None:
    file.write(header)
    for path in parts:
        with storage.open_file(path) as part:
            shutil.copyfileobj(part, file, 4 << 20)

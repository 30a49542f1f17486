"""Puts results where the user asked for them."""

import contextlib
import os
import re
import uuid
from collections.abc import Sequence

from beam_nb.errors import InputError, printable
from beam_nb.read import storage
from beam_nb.read.files.listing import list_files

_PART = re.compile(r"_SUCCESS|part-\d+\.(csv|jsonl|parquet)|\.beam-nb-\w+\.tmp")


def same_file(first: str, second: str) -> bool:
    if storage.is_remote(first) or storage.is_remote(second):
        return first == second
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


def _is_input(path: str, patterns: Sequence[str]) -> bool:
    size = None if storage.is_remote(path) else os.path.getsize(path)  # which spares asking about each of many files
    return any(size in (None, file.size) and same_file(path, file.path) for file in list_files(patterns))


def check_outputs(outputs: Sequence[str | None], patterns: Sequence[str], folders: bool = False) -> None:
    """Before any work is done, refuse outputs that would replace an input or each other, or cannot be written."""
    patterns = [pattern for pattern in patterns if pattern != "-"]
    paths = [path for path in outputs if path and not path.startswith("/dev/")]
    for number, path in enumerate(paths):
        name = printable(path)
        if any(same_file(path, other) for other in paths[:number]):
            raise InputError(f"{name} is named for two outputs.")
        if storage.is_file(path) and _is_input(path, patterns):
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


def _old_parts(folder: str) -> list[str]:
    """What an earlier run left. Anything else in the folder is somebody's data."""
    names = sorted(storage.store_of(folder).names_in(folder))
    foreign = [name for name in names if not _PART.fullmatch(name)]
    if foreign or storage.is_file(folder):
        raise InputError(
            f"{printable(folder)} is to be a folder of predictions, but holds something else. Name a new one."
        )
    return [storage.join(folder, name) for name in names]


def check_folder(folder: str, patterns: Sequence[str]) -> None:
    if old := _old_parts(folder):
        check_outputs(old[-1:], patterns)


def publish_parts(parts: list[str], folder: str, extension: str) -> None:
    """The folder has a _SUCCESS file only while it holds all the parts of one run.

    Copying may be slow and may fail, so an earlier run's parts stay whole until the new ones lie hidden beside them.
    """
    old, success = _old_parts(folder), storage.join(folder, "_SUCCESS")
    store = storage.store_of(folder)
    digits, run = max(5, len(str(len(parts)))), uuid.uuid4().hex
    new = [storage.join(folder, f"part-{n:0{digits}d}.{extension}") for n in range(len(parts))]
    drafts = [storage.join(folder, f".beam-nb-{run}_{n}.tmp") for n in range(len(parts))] if old else new
    try:
        storage.copy_all(parts, drafts)
    except BaseException:
        with contextlib.suppress(Exception):
            store.delete(drafts)
        raise
    if old:
        store.delete([success] if success in old else [])
        store.delete([path for path in old if path != success])
        store.rename(drafts, new)
    with storage.replacing(success):
        pass

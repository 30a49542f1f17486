"""Checks output paths before any work is done, and publishes a folder of part files."""

import contextlib
import os
import re
import uuid
from collections.abc import Sequence
from itertools import chain

from beam_nb.errors import InputError, printable
from beam_nb.read import storage
from beam_nb.read.files.listing import matching_files

# The files that a run leaves in a folder of predictions, or that a failed run may have left.
_PART_FILE_NAME = re.compile(r"_SUCCESS|part-\d+\.(csv|jsonl|parquet)|\.beam-nb-\w+\.tmp")


def same_file(first: str, second: str) -> bool:
    if storage.is_remote(first) or storage.is_remote(second):
        return first == second
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


def _is_input(path: str, patterns: Sequence[str]) -> bool:
    # Comparing sizes first spares a system call for each of many input files.
    size = None if storage.is_remote(path) else os.path.getsize(path)
    inputs = chain.from_iterable(map(matching_files, patterns))
    return any(size in (None, input_size) and same_file(path, input_path) for input_path, input_size, _ in inputs)


def _check_writable(path: str, may_be_folder: bool) -> None:
    name = printable(path)
    if os.path.isdir(path) and not may_be_folder:
        raise InputError(f"{name} is a folder. Give the name of a file to write.")
    parent = os.path.dirname(os.path.realpath(path))
    while not os.path.exists(parent):
        parent = os.path.dirname(parent)
    if not (os.path.isdir(parent) and os.access(parent, os.W_OK)):
        raise InputError(f"{name} cannot be written: {printable(parent)} is not a folder that you may write to.")


def check_outputs(outputs: Sequence[str | None], patterns: Sequence[str], folders: bool = False) -> None:
    """Refuse outputs that would replace an input or each other, or cannot be written.

    `patterns` name the inputs. With `folders`, an output may be a folder that exists.
    """
    patterns = [pattern for pattern in patterns if pattern != "-"]
    paths = [path for path in outputs if path and not path.startswith("/dev/")]
    for number, path in enumerate(paths):
        name = printable(path)
        if any(same_file(path, other) for other in paths[:number]):
            raise InputError(f"{name} is named for two outputs.")
        if storage.is_file(path) and _is_input(path, patterns):
            raise InputError(f"{name} is one of the inputs, and writing there would replace it.")
        if not storage.is_remote(path):
            _check_writable(path, may_be_folder=folders)


def _old_parts(folder: str) -> list[str]:
    """Return the paths that an earlier run left. Refuse a folder with anything else, which is somebody's data."""
    names = sorted(storage.store_of(folder).names_in(folder))
    if not all(map(_PART_FILE_NAME.fullmatch, names)) or storage.is_file(folder):
        raise InputError(
            f"{printable(folder)} is to be a folder of predictions, but holds something else. Name a new one."
        )
    return [storage.join(folder, name) for name in names]


def check_folder(folder: str, patterns: Sequence[str]) -> None:
    """Refuse a folder for predictions that holds other files, or whose parts are this run's input."""
    if old_paths := _old_parts(folder):
        check_outputs(old_paths[-1:], patterns)


def publish_parts(parts: list[str], folder: str, extension: str) -> None:
    """Copy the parts into the folder, which has a _SUCCESS file only while it holds all the parts of one run.

    Copying may be slow and may fail, so an earlier run's parts stay whole until the new ones lie hidden beside them.
    """
    store = storage.store_of(folder)
    old_paths = _old_parts(folder)
    success = storage.join(folder, "_SUCCESS")
    digits = max(5, len(str(len(parts))))
    final_paths = [storage.join(folder, f"part-{number:0{digits}d}.{extension}") for number in range(len(parts))]
    draft_paths = final_paths
    if old_paths:
        run_id = uuid.uuid4().hex
        draft_paths = [storage.join(folder, f".beam-nb-{run_id}_{number}.tmp") for number in range(len(parts))]
    try:
        storage.copy_all(parts, draft_paths)
    except BaseException:
        with contextlib.suppress(Exception):
            store.delete(draft_paths)
        raise
    if old_paths:
        store.delete([success] if success in old_paths else [])
        store.delete([path for path in old_paths if path != success])
        store.rename(draft_paths, final_paths)
    with storage.replacing(success):
        pass

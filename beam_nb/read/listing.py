"""The files that paths, folders and globs name."""

import glob
import os
import re
import stat
from collections.abc import Iterator, Sequence
from operator import attrgetter

from beam_nb import storage
from beam_nb.errors import InputError, printable
from beam_nb.read.layout import File


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_", "~$"))  # the last is Excel's lock file


def _walk(folder: str, above: frozenset[str] = frozenset()) -> Iterator[tuple[str, int]]:
    real = os.path.realpath(folder)
    if real in above:  # a link back to a parent
        return
    with os.scandir(folder) as found:
        entries = sorted([entry for entry in found if not _is_hidden(entry.name)], key=attrgetter("name"))
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry.path, above | {real})
        elif stat.S_ISREG((status := entry.stat()).st_mode):
            yield entry.path, status.st_size


def _local_files(pattern: str) -> Iterator[tuple[str, int]]:
    # A path that exists is never a glob, so d[1].csv is just a file.
    literal = os.path.exists(pattern)
    for path in [pattern] if literal else sorted(glob.glob(pattern, recursive=True)):
        if not literal and _is_hidden(os.path.basename(path)) and not _is_hidden(os.path.basename(pattern)):
            continue
        if os.path.isdir(path):
            yield from _walk(path)
        elif os.path.isfile(path):
            yield path, os.path.getsize(path)
        else:
            raise InputError(f"{printable(path)} is not a regular file. Save its content to a file first.")


def _remote_files(pattern: str) -> Iterator[tuple[str, int]]:
    system = storage.file_system(pattern)
    fixed = re.split(r"[*?\[]", pattern)[0]
    if not pattern.endswith("/") and system.exists(pattern) and (size := system.size(pattern)):
        yield pattern, size
        return
    # _list streams its pages, where Beam's public match() would hold a million names before giving the first.
    if fixed == pattern:
        fixed = pattern = pattern.rstrip("/") + "/"
        wanted = re.compile("")
    else:
        wanted = re.compile(system.translate_pattern(pattern))
        fixed = fixed if pattern.startswith(("gs:", "s3:", "azfs:")) else fixed.rpartition("/")[0]
    below = fixed.rfind("/") + 1
    for found in system._list(fixed):
        parts = found.path[below:].split("/")
        folders = (found.path[: below + len("/".join(parts[: n + 1]))] for n in range(len(parts)))
        if parts[-1] and not any(map(_is_hidden, parts)) and any(map(wanted.match, folders)):
            yield found.path, found.size_in_bytes


def _files(pattern: str) -> Iterator[tuple[str, int]]:
    """The path and size of each file that a path, folder or glob names, in a fixed order."""
    try:
        yield from _remote_files(pattern) if storage.is_remote(pattern) else _local_files(pattern)
    except OSError as error:
        raise InputError(f"{printable(str(error.filename or pattern))}: {error.strerror or error}.") from error


def list_files(patterns: Sequence[str]) -> Iterator[File]:
    """Each file once, however many of the patterns name it."""
    seen: set[str] = set()
    for pattern in patterns:
        matched, fixed = False, re.split(r"[*?\[]", pattern)[0]
        root = len(fixed) if fixed == pattern else fixed.rfind("/") + 1
        for path, size in _files(pattern):
            matched, identity = True, storage.absolute(path) if len(patterns) > 1 else path
            if identity not in seen:
                seen.add(identity)
                yield File(len(seen) - 1, path, size, root)
        if not matched:
            raise InputError(f"{printable(pattern)}: no such file.")

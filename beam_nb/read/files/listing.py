"""The files that paths, folders and globs name, alike on a disk and on an object store."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from operator import attrgetter

from beam_nb.errors import InputError, printable
from beam_nb.read import storage
from beam_nb.read.files.archives import members_of
from beam_nb.read.files.lakes import Lakes
from beam_nb.read.files.layout import File

_Entry = tuple[str, int, int]  # a file's path, its size, and when it was last written
_LOOSE_FILES = 20  # a folder with more files than these is not just a holder of folders


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_", "~$"))  # the last is Excel's lock file


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name]


def _fixed(pattern: str) -> str:
    """Give what stands before the first wildcard."""
    return re.split(r"[*?\[]", pattern)[0]


def _matches(names: Sequence[str], patterns: Sequence[str]) -> bool:
    """Tell whether a path is, or lies in, what a glob names. A hidden name must be spelt out to match."""
    if not patterns:
        return not any(map(_is_hidden, names))
    if not names:
        return False
    if patterns[0] == "**":
        return _matches(names, patterns[1:]) or (not _is_hidden(names[0]) and _matches(names[1:], patterns))
    if _is_hidden(names[0]) and not _is_hidden(patterns[0]):
        return False
    return fnmatchcase(names[0], patterns[0]) and _matches(names[1:], patterns[1:])


def _walk(folder: str, above: frozenset[str] = frozenset()) -> Iterator[_Entry]:
    real = os.path.realpath(folder)
    if real in above:  # a link back to a parent
        return
    with os.scandir(folder) as scanned:
        entries = sorted([entry for entry in scanned if not _is_hidden(entry.name)], key=attrgetter("name"))
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry.path, above | {real})
        elif stat.S_ISREG((status := entry.stat()).st_mode):
            yield entry.path, status.st_size, status.st_mtime_ns


def _local_files(pattern: str) -> Iterator[_Entry]:
    paths = [pattern]
    if not os.path.exists(pattern):  # a path that exists is never a glob, so d[1].csv is just a file
        depth = len(_names(_fixed(pattern).rpartition("/")[0]))
        patterns = _names(pattern)[depth:]
        paths = sorted(path for path in glob.iglob(pattern, recursive=True) if _matches(_names(path)[depth:], patterns))
    for path in paths:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            yield from _walk(path)
        elif stat.S_ISREG(status.st_mode):
            yield path, status.st_size, status.st_mtime_ns
        else:
            raise InputError(f"{printable(path)} is not a regular file. Save its content to a file first.")


def _remote_files(pattern: str) -> Iterator[_Entry]:
    store = storage.store_of(pattern)
    if not pattern.endswith("/") and (entry := store.status(pattern)) and entry.size:
        yield entry
        return
    if _fixed(pattern) == pattern or pattern.endswith("/"):
        pattern = pattern.rstrip("/") + "/*"
    prefix = _fixed(pattern)
    below = prefix.rfind("/") + 1
    patterns = _names(pattern[below:])
    for entry in store.entries(prefix):
        if not entry.path.endswith("/") and _matches(_names(entry.path[below:]), patterns):
            yield entry


def _files(pattern: str) -> Iterator[_Entry]:
    """Yield each file that a path, folder or glob names, in a fixed order."""
    try:
        yield from _remote_files(pattern) if storage.is_remote(pattern) else _local_files(pattern)
    except OSError as error:
        raise InputError(f"{printable(str(error.filename or pattern))}: {error.strerror or error}.") from error


def _current_files(pattern: str, lakes: Lakes) -> Iterator[_Entry]:
    """Yield the same, but of a Delta table only the files of one version."""
    current: dict[str, frozenset[str]] = {}  # by the table's folder
    unmet: set[str] = set()
    for entry in _files(pattern):
        if table := lakes.table_of(entry[0]):
            if table.folder not in current:
                current[table.folder] = table.files()
                unmet |= current[table.folder]
            path = storage.absolute(entry[0])
            if path not in current[table.folder]:
                if entry[0] == pattern:
                    raise InputError(
                        f"{printable(pattern)} is no current file of its Delta table, so it may hold deleted rows. "
                        f"Name the table's folder, {printable(table.folder)}."
                    )
                continue
            unmet.discard(path)
        yield entry
    folder = storage.join(storage.absolute(pattern), "")
    if lost := [path for path in unmet if path.startswith(folder)]:
        raise InputError(f"{printable(min(lost))} belongs to a Delta table, but is missing or has a hidden name.")


def _with_members(entries: Iterable[_Entry]) -> Iterator[tuple[str, int, int, int]]:
    """Put its files in the place of each zip archive. To each entry add the length of its archive's path, or 0."""
    for path, size, modified in entries:
        try:
            members = members_of(path, modified) if size and path.lower().endswith(".zip") else None
        except InputError as error:
            raise InputError(f"{printable(path)}: {error}") from error
        if members is None:
            yield path, size, modified, 0
        for name, member_size in members or ():
            if _matches(_names(name), ()):
                yield f"{path}/{name}", member_size, modified, len(path)


def list_files(patterns: Sequence[str], lakes: Lakes | None = None) -> Iterator[File]:
    """Yield each file once, however many of the patterns name it. `lakes` fixes the versions of tables."""
    seen: set[str] = set()
    lakes = lakes or Lakes()
    for pattern in patterns:
        matched = False
        fixed = _fixed(pattern)
        root = len(fixed) if fixed == pattern else fixed.rfind("/") + 1
        for path, size, modified, archive in _with_members(_current_files(pattern, lakes)):
            matched = True
            identity = storage.absolute(path) if len(patterns) > 1 else path
            if identity not in seen:
                seen.add(identity)
                yield File(len(seen) - 1, path, size, root, modified, archive)
        if not matched:
            raise InputError(f"{printable(pattern)}: no such file.")


def _neighbours(file: File) -> Iterator[tuple[str, bool]]:
    """Yield the names in a file's folder, and whether each is a folder. Stores and archives repeat the folders."""
    folder = storage.absolute(file.path).rpartition("/")[0]
    if file.archive:
        prefix = file.path[file.archive + 1 : file.path.rfind("/") + 1]
        for path, _ in members_of(file.path[: file.archive], file.modified) or ():
            if path.startswith(prefix):
                name, slash, _rest = path.removeprefix(prefix).partition("/")
                yield name, bool(slash)
    elif storage.is_remote(folder):
        for path in storage.store_of(folder).names_in(folder):
            name, slash, _ = path.partition("/")
            yield name, bool(slash)
    else:
        with os.scandir(folder or "/") as entries:
            yield from ((entry.name, entry.is_dir()) for entry in entries)


def folders_beside(file: File) -> int:
    """Count the folders beside a file, if there is little else. Among many files there count as being none."""
    folders: set[str] = set()
    files = 0
    for name, is_folder in _neighbours(file):
        if not name or _is_hidden(name):
            continue
        if is_folder:
            folders.add(name)
        elif (files := files + 1) > _LOOSE_FILES:
            return 0
    return len(folders)

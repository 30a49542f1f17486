"""Lists the files that paths, folders and globs name, by the same rules on a disk and on an object store."""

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
from beam_nb.read.files.lakes import Lakes, refuse_hive_transaction
from beam_nb.read.files.layout import File

_Entry = tuple[str, int, int]  # a file's path, its size, and its modification time in nanoseconds
_MAX_LOOSE_FILES = 20  # A folder with more files than this is not just a parent of other folders.

_TABLE = r".*\.(csv|tsv|jsonl|ndjson|parquet|avro|orc|arrow|feather|xlsx|arff)(\.\w+)?"
# The names of files that describe data and hold no rows. A name that could also be that of data or of a document
# counts only beside a name that matches the second pattern.
_METADATA_NAMES = {
    r".*\.(avsc|crc|md5|sha1|sha256|sha512)|(md5|sha\d+)sums(\.txt)?": None,  # Avro's schemas, and checksums
    r"dataset_(info|infos|dict)\.json": None,  # Hugging Face
    r"state\.json|cache-[0-9a-f]{16}\w*\.arrow": r"dataset_info\.json",
    r"datapackage\.json|(dataset|.*csv)-metadata\.json": None,  # Frictionless, Kaggle, and CSV on the Web
    r"(read_?me|licen[cs]e)(\.(md|txt|rst))?|(schema|metadata|manifest)(\.json|\.ya?ml)?": rf"{_TABLE}|.+=.*",
}
_ANY_METADATA_NAME = re.compile("|".join(_METADATA_NAMES), re.IGNORECASE)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_", "~$"))  # Excel's lock files start with ~$.


def _path_segments(path: str) -> list[str]:
    return [name for name in path.split("/") if name]


def _literal_prefix(pattern: str) -> str:
    """Return the part of a pattern before its first wildcard."""
    return re.split(r"[*?\[]", pattern)[0]


def _matches(names: Sequence[str], patterns: Sequence[str]) -> bool:
    """Tell whether a path is, or lies in, what a glob names. Both are given as their segments.

    A hidden name only matches a pattern that is itself hidden.
    """
    if not patterns:
        return not any(map(_is_hidden, names))
    if not names:
        return False
    if patterns[0] == "**":
        return _matches(names, patterns[1:]) or (not _is_hidden(names[0]) and _matches(names[1:], patterns))
    if _is_hidden(names[0]) and not _is_hidden(patterns[0]):
        return False
    return fnmatchcase(names[0], patterns[0]) and _matches(names[1:], patterns[1:])


def _walk(folder: str, ancestors: frozenset[str] = frozenset()) -> Iterator[_Entry]:
    """Yield the files below a folder, sorted by name. `ancestors` are the real paths of the folders above it."""
    real_path = os.path.realpath(folder)
    if real_path in ancestors:  # This is a link back to a parent.
        return
    with os.scandir(folder) as scanned:
        entries = sorted([entry for entry in scanned if not _is_hidden(entry.name)], key=attrgetter("name"))
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry.path, ancestors | {real_path})
            continue
        status = entry.stat()
        if stat.S_ISREG(status.st_mode):
            yield entry.path, status.st_size, status.st_mtime_ns


def _local_files(pattern: str) -> Iterator[_Entry]:
    paths = [pattern]
    if not os.path.exists(pattern):  # A path that exists is never a glob, so d[1].csv is just a file.
        depth = len(_path_segments(_literal_prefix(pattern).rpartition("/")[0]))
        patterns = _path_segments(pattern)[depth:]
        paths = sorted(
            path for path in glob.iglob(pattern, recursive=True) if _matches(_path_segments(path)[depth:], patterns)
        )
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
    if _literal_prefix(pattern) == pattern or pattern.endswith("/"):
        pattern = pattern.rstrip("/") + "/*"
    prefix = _literal_prefix(pattern)
    folder_length = prefix.rfind("/") + 1
    patterns = _path_segments(pattern[folder_length:])
    for entry in store.entries(prefix):
        if not entry.path.endswith("/") and _matches(_path_segments(entry.path[folder_length:]), patterns):
            yield entry


def matching_files(pattern: str) -> Iterator[_Entry]:
    """Yield the path, size and time of each file that a path, folder or glob names, in a fixed order."""
    try:
        list_matches = _remote_files if storage.is_remote(pattern) else _local_files
        yield from list_matches(pattern)
    except OSError as error:
        raise InputError(f"{printable(str(error.filename or pattern))}: {error.strerror or error}.") from error


def _current_files(pattern: str, lakes: Lakes) -> Iterator[_Entry]:
    """Yield the files that a pattern names, but of a Delta table only those of the version that is being read."""
    current_by_table: dict[str, frozenset[str]] = {}
    unseen: set[str] = set()
    for entry in matching_files(pattern):
        path = entry[0]
        if table := lakes.table_of(path):
            if table.folder not in current_by_table:
                current_by_table[table.folder] = table.files()
                unseen |= current_by_table[table.folder]
            absolute_path = storage.absolute(path)
            if absolute_path not in current_by_table[table.folder]:
                if path == pattern:
                    raise InputError(
                        f"{printable(pattern)} is no current file of its Delta table, so it may hold deleted rows. "
                        f"Name the table's folder, {printable(table.folder)}."
                    )
                continue
            unseen.discard(absolute_path)
        yield entry
    folder = storage.join(storage.absolute(pattern), "")
    if missing := [path for path in unseen if path.startswith(folder)]:
        raise InputError(f"{printable(min(missing))} belongs to a Delta table, but is missing or has a hidden name.")


def _expand_archives(entries: Iterable[_Entry]) -> Iterator[tuple[str, int, int, int]]:
    """Replace each zip archive by its members. Add to each entry the length of its archive's path, or 0."""
    for path, size, modified in entries:
        try:
            members = members_of(path, modified) if size and path.lower().endswith(".zip") else None
        except InputError as error:
            raise InputError(f"{printable(path)}: {error}") from error
        if members is None:
            yield path, size, modified, 0
        for name, member_size in members or ():
            if not any(map(_is_hidden, _path_segments(name))):
                yield f"{path}/{name}", member_size, modified, len(path)


def _is_metadata(file: File) -> bool:
    """Tell whether a file only describes the data beside it."""
    name = file.path.rpartition("/")[2]
    if not _ANY_METADATA_NAME.fullmatch(name):
        return False
    beside = next(beside for own, beside in _METADATA_NAMES.items() if re.fullmatch(own, name, re.IGNORECASE))
    return not beside or any(re.fullmatch(beside, sibling, re.IGNORECASE) for sibling, _ in _siblings(file))


def list_files(
    patterns: Sequence[str], lakes: Lakes | None = None, metadata_paths: list[str] | None = None
) -> Iterator[File]:
    """Yield each file once, however many of the patterns name it. `lakes` fixes the versions of Delta tables.

    A file of metadata is passed over and added to `metadata_paths`, unless it is all that was asked for.
    """
    seen: set[str] = set()
    lakes = lakes or Lakes()
    for pattern in patterns:
        matched = False
        prefix = _literal_prefix(pattern)
        root = len(prefix) if prefix == pattern else prefix.rfind("/") + 1
        for path, size, modified, archive_length in _expand_archives(_current_files(pattern, lakes)):
            matched = True
            refuse_hive_transaction(path)
            file = File(len(seen), path, size, root, modified, archive_length)
            if (len(patterns) > 1 or path != pattern) and _is_metadata(file):
                if metadata_paths is not None:
                    metadata_paths.append(path)
                continue
            identity = storage.absolute(path) if len(patterns) > 1 else path
            if identity not in seen:
                seen.add(identity)
                yield file
        if not matched:
            raise InputError(f"{printable(pattern)}: no such file.")
    if patterns and not seen:
        raise InputError(
            f"{printable(', '.join(patterns))}: there is only metadata. To read such a file, name it alone."
        )


def _siblings(file: File) -> Iterator[tuple[str, bool]]:
    """Yield each name in a file's folder, and whether it is a folder. Stores and archives may repeat a folder."""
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


def count_sibling_folders(file: File) -> int:
    """Count the folders that lie beside a file. Return 0 if many files lie there too."""
    folders: set[str] = set()
    n_files = 0
    for name, is_folder in _siblings(file):
        if not name or _is_hidden(name):
            continue
        if is_folder:
            folders.add(name)
            continue
        n_files += 1
        if n_files > _MAX_LOOSE_FILES:
            return 0
    return len(folders)

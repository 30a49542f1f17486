"""Delta, Iceberg and Hudi tables, whose folders keep the files of deleted rows beside the current ones."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import unquote

from beam_nb.errors import FileChanged, InputError, last_line, missing_extra, printable
from beam_nb.read import storage
from beam_nb.read.storage.store import AccessDenied

_SUFFIXES = (".parquet", ".orc", ".avro", ".bin", ".metadata.json")  # of the files that such tables keep
# The folder that marks each kind of table, and how a name in it ends.
_MARKS = {"Delta": ("_delta_log", ""), "Hudi": (".hoodie", ""), "Iceberg": ("metadata", ".metadata.json")}
_EXPORT = "Export the table to plain Parquet files first."


class DeltaTable(NamedTuple):
    """One version of a table. It is small enough to travel with a job, so that every worker reads that version."""

    folder: str  # absolute
    version: int
    identity: str  # tells it from an earlier table in the same folder
    kinds: tuple[tuple[str, str], ...]  # each column that the log names, with the kind that its type declares

    def holds(self, path: str) -> bool:
        return storage.absolute(path).startswith(f"{self.folder}/")

    def files(self) -> frozenset[str]:
        """Return the absolute paths. The log is read once in each process that lists the table."""
        if self not in _files:
            _opened(self.folder, self.version)
        if self not in _files:
            raise FileChanged(f"{printable(self.folder)}: the Delta table was replaced during the run.")
        return _files[self]


_files: dict[DeltaTable, frozenset[str]] = {}  # of the version of each table that was opened last


def _names_in(folder: str) -> Iterator[str]:
    with contextlib.suppress(OSError, AccessDenied):  # it may lie above what the user may list
        yield from storage.store_of(folder).names_in(folder)


def _kind_of(folder: str) -> str | None:
    for kind, (mark, ending) in _MARKS.items():
        if any(name.endswith(ending) for name in islice(_names_in(f"{folder}/{mark}"), 1000)):
            return kind
    return None


def _unreadable_feature(table: Any, paths: list[str]) -> str | None:
    """Name what keeps a table's Parquet files from being read as they stand."""
    metadata = table.metadata()
    if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
        return "column mapping"
    has_vectors = "deletionVectors" in (table.protocol().reader_features or ())
    if has_vectors and any(batch.num_rows for batch in table.deletion_vectors()):
        return "deletion vectors"
    if not all(f"/{name}=" in f"/{unquote(path)}" for path in paths for name in metadata.partition_columns):
        return "partitions that its folders do not name"
    if any(path.startswith("/") or ":/" in path for path in paths):
        return "files outside its folder"
    return None


def _opened(folder: str, version: int | None = None) -> DeltaTable:
    """Read a table's log at a version, or at the latest."""
    import pyarrow as pa

    from beam_nb.read.frames.arrow_batches import declared_kinds

    try:
        import deltalake
    except ImportError as error:
        raise missing_extra(f"The Delta table {printable(folder)}", "delta") from error
    try:
        table = deltalake.DeltaTable(folder, version, storage.store_of(folder).delta_options())
        paths = [unquote(path) for path in table.get_add_actions().column("path").to_pylist()]
        feature = _unreadable_feature(table, paths)
    except (deltalake.exceptions.DeltaError, OSError) as error:
        raise InputError(f"{printable(folder)}: the Delta table cannot be read: {last_line(error)}") from error
    if feature:
        raise InputError(f"{printable(folder)}: the Delta table has {feature}, which cannot be read. {_EXPORT}")
    kinds = tuple(declared_kinds(pa.schema(table.schema().to_arrow())).items())
    snapshot = DeltaTable(folder, table.version(), str(table.metadata().id), kinds)
    for older in [other for other in list(_files) if other.folder == folder]:
        _files.pop(older, None)
    _files[snapshot] = frozenset(f"{folder}/{path}" for path in paths)
    return snapshot


class Lakes:
    """Finds the table that a file lies in. Each folder is looked at once, so each table is read at one version."""

    def __init__(self, known: Iterable[DeltaTable] = ()) -> None:
        self._tables: dict[str, DeltaTable | None] = {table.folder: table for table in known}
        self._plain_partitions: set[str] = set()

    @property
    def tables(self) -> tuple[DeltaTable, ...]:
        return tuple(dict.fromkeys(filter(None, self._tables.values())))

    def table_of(self, path: str) -> DeltaTable | None:
        """Give the Delta table that a file lies in. A file of an Iceberg or Hudi table is refused."""
        return self._table_at(storage.absolute(path).rpartition("/")[0]) if path.endswith(_SUFFIXES) else None

    def _table_at(self, folder: str) -> DeltaTable | None:
        if not folder or folder.endswith(":/"):
            return None
        if folder not in self._tables:
            self._tables[folder] = self._own_table(folder) or self._table_at(folder.rpartition("/")[0])
        return self._tables[folder]

    def _own_table(self, folder: str) -> DeltaTable | None:
        # On an object store each look is a request, so day=1 answers for the thousands of other days.
        partition = re.sub("=[^/]*", "=", folder) if storage.is_remote(folder) else folder
        kind = None if partition in self._plain_partitions else _kind_of(folder)
        if kind is None:
            self._plain_partitions.add(partition)
            return None
        if kind != "Delta":
            raise InputError(
                f"{printable(folder)} is an Apache {kind} table, whose files may hold deleted rows. {_EXPORT}"
            )
        return _opened(folder)

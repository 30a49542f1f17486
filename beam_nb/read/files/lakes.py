"""Recognises Delta, Iceberg, Hudi and Hive ACID tables, whose folders keep deleted rows beside the current ones.

A Delta table's log says which files to read. The other kinds are refused.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import unquote

from beam_nb.errors import FileChanged, InputError, last_line, missing_extra, printable
from beam_nb.read import storage
from beam_nb.read.storage.store import AccessDenied

_TABLE_FILE_SUFFIXES = (".parquet", ".orc", ".avro", ".bin", ".metadata.json")  # Only such files can belong to a table.
# For each kind of table: the subfolder that marks it, and the ending of some name in that subfolder.
_MARKER_FOLDERS = {"Delta": ("_delta_log", ""), "Hudi": (".hoodie", ""), "Iceberg": ("metadata", ".metadata.json")}
_EXPORT_ADVICE = "Export the table to plain Parquet files first."
# Hive names a folder after its transactions, padded to 7 digits. The padding, or else the name of the file, tells it
# from a folder such as base_20240101.
_HIVE_TRANSACTION_FILE = re.compile(r"/(base|delta|delete_delta)_(0\d{6}(_v?\d+)*/|\d+(_v?\d+)*/bucket_\d)[^/]*$")
# Hive wraps each row of a transactional table in these columns.
HIVE_EVENT_COLUMNS = ("operation", "originalTransaction", "bucket", "rowId", "currentTransaction")


class DeltaTable(NamedTuple):
    """One version of a table. It is small enough to travel with a job, so that every worker reads that version."""

    folder: str  # an absolute path
    version: int
    identity: str  # This tells the table from an earlier one in the same folder.
    kinds: tuple[tuple[str, str], ...]  # each column that the log names, with the kind that its type declares

    def holds(self, path: str) -> bool:
        return storage.absolute(path).startswith(f"{self.folder}/")

    def files(self) -> frozenset[str]:
        """Return the absolute paths of this version's files. Each process that lists the table reads the log once."""
        if self not in _file_cache:
            _read_log(self.folder, self.version)
        if self not in _file_cache:
            raise FileChanged(f"{printable(self.folder)}: the Delta table was replaced during the run.")
        return _file_cache[self]


_file_cache: dict[DeltaTable, frozenset[str]] = {}  # the files of each table, for the version that was read last


def hive_table_error(path: str) -> InputError:
    return InputError(
        f"{printable(path)} belongs to a transactional (ACID) Apache Hive table, whose files may hold deleted rows. "
        f"{_EXPORT_ADVICE}"
    )


def refuse_hive_transaction(path: str) -> None:
    """Refuse a file that lies in a folder of Hive's transactions."""
    if _HIVE_TRANSACTION_FILE.search(path if path.count("/") > 1 else storage.absolute(path)):
        raise hive_table_error(path)


def _names_in(folder: str) -> Iterator[str]:
    with contextlib.suppress(OSError, AccessDenied):  # The folder may lie above those that the user may list.
        yield from storage.store_of(folder).names_in(folder)


def _table_kind(folder: str) -> str | None:
    for kind, (marker, ending) in _MARKER_FOLDERS.items():
        if any(name.endswith(ending) for name in islice(_names_in(f"{folder}/{marker}"), 1000)):
            return kind
    return None


def _unreadable_feature(table: Any, paths: list[str]) -> str | None:
    """Name the feature, if any, that keeps a table's Parquet files from being read as they stand."""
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


def _read_log(folder: str, version: int | None = None) -> DeltaTable:
    """Read a Delta table's log at a version, or at the latest, and cache the paths of that version's files."""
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
        raise InputError(f"{printable(folder)}: the Delta table has {feature}, which cannot be read. {_EXPORT_ADVICE}")
    kinds = tuple(declared_kinds(pa.schema(table.schema().to_arrow())).items())
    snapshot = DeltaTable(folder, table.version(), str(table.metadata().id), kinds)
    for older in [other for other in list(_file_cache) if other.folder == folder]:
        _file_cache.pop(older, None)
    _file_cache[snapshot] = frozenset(f"{folder}/{path}" for path in paths)
    return snapshot


class Lakes:
    """Finds the table that a file lies in. Each folder is looked at once, so each table is read at one version."""

    def __init__(self, known_tables: Iterable[DeltaTable] = ()) -> None:
        self._tables: dict[str, DeltaTable | None] = {table.folder: table for table in known_tables}
        self._plain_partitions: set[str] = set()

    @property
    def tables(self) -> tuple[DeltaTable, ...]:
        return tuple(dict.fromkeys(filter(None, self._tables.values())))

    def table_of(self, path: str) -> DeltaTable | None:
        """Return the Delta table that a file lies in, if any. A file of an Iceberg or Hudi table is refused."""
        if not path.endswith(_TABLE_FILE_SUFFIXES):
            return None
        return self._table_containing(storage.absolute(path).rpartition("/")[0])

    def _table_containing(self, folder: str) -> DeltaTable | None:
        if not folder or folder.endswith(":/"):
            return None
        if folder not in self._tables:
            self._tables[folder] = self._table_rooted_at(folder) or self._table_containing(folder.rpartition("/")[0])
        return self._tables[folder]

    def _table_rooted_at(self, folder: str) -> DeltaTable | None:
        # On an object store each check is a request, so the answer for day=1 is reused for thousands of other days.
        partition = re.sub("=[^/]*", "=", folder) if storage.is_remote(folder) else folder
        kind = None if partition in self._plain_partitions else _table_kind(folder)
        if kind is None:
            self._plain_partitions.add(partition)
            return None
        if kind != "Delta":
            raise InputError(
                f"{printable(folder)} is an Apache {kind} table, whose files may hold deleted rows. {_EXPORT_ADVICE}"
            )
        return _read_log(folder)

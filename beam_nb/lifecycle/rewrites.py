"""Notices that files in a model have left their folder, so that new ones may hold the same rows in other bytes."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from beam_nb.errors import InputError, counted, printable, quoted_list, warn
from beam_nb.read import storage
from beam_nb.read.files.identity import FileRecord, folder_hash, name_hash, place_of
from beam_nb.read.files.layout import File
from beam_nb.read.files.source import FileSource

_RETRAIN = "Retrain on the folder, or give --again if the rows are new."


class Rewrites:
    """Compares the `new` files of an update with the model's records that no file of the input has claimed."""

    def __init__(
        self, source: FileSource, new: Sequence[File], held: Sequence[FileRecord], unclaimed: Collection[FileRecord]
    ) -> None:
        self._source = source
        self._new = [file for file in new if file.path not in source.patterns]
        self._check_tables(new, unclaimed)
        by_folder = defaultdict(list)
        for file in self._new:
            by_folder[file.path.rpartition("/")[0]].append(file)
        records = defaultdict(list)
        for record in held:
            records[record.place >> 32].append(record)
        self.departed: list[FileRecord] = []
        for folder, files in by_folder.items():
            own = records[folder_hash(files[0].path)]
            departed = self._departed(folder, files, [record for record in own if record in unclaimed])
            if departed and len(departed) == len(own) and "=" in folder.rpartition("/")[2]:
                raise InputError(
                    f"{printable(folder)} has lost the files that the model counted and gained others, as when a "
                    f"partition is written anew, so they may repeat old rows. {_RETRAIN}"
                )
            self.departed += departed
        places = {record.place for record in unclaimed}
        # A plain file that is named by itself is most often each day's export, and its growth would be seen.
        self._renewed = [
            f.path for f in new if place_of(f) in places and (f.path not in source.patterns or not source.can_resume(f))
        ]

    def _check_tables(self, new: Sequence[File], unclaimed: Collection[FileRecord]) -> None:
        folders = {record.place >> 32 for record in unclaimed}
        for table in filter(None, {self._source.survey.expected.table_of(file.path) for file in new}):
            # A partition that has lost all its rows still has their files, until it is vacuumed.
            paths = [entry.path for entry in storage.store_of(table.folder).entries(f"{table.folder}/")]
            # Format 2 hashed a partition without its parents.
            if any(folder_hash(path, with_parents) in folders for path in paths for with_parents in (True, False)):
                raise InputError(
                    f"{printable(table.folder)}: files that the model counted have left the Delta table, as after a "
                    "DELETE, an UPDATE or a compaction, so its new files repeat old rows. Retrain on the table."
                )

    @staticmethod
    def _departed(folder: str, new: Sequence[File], unclaimed: list[FileRecord]) -> list[FileRecord]:
        """Return the records whose files are gone, rather than only left out of the input."""
        if not unclaimed or new[0].archive:
            return unclaimed
        names = set(storage.store_of(folder).names_in(folder or ".")) - {file.path.rpartition("/")[2] for file in new}
        present = set(map(name_hash, names))
        return [record for record in unclaimed if record.place & 0xFFFFFFFF not in present]

    def check(self, rows: int) -> None:
        """Refuse or warn, now that the new files are known to hold so many `rows`."""
        layout = self._source.usual_layout
        lines_before_rows = {int(bool(self._source.schema.dialect.header)), layout.skipped if layout else 0}
        lines, files = sum(record.lines for record in self.departed), len(self.departed)
        as_many_rows = bool(files) and any(lines - files * skipped == rows for skipped in lines_before_rows)
        folder = printable(self._new[0].path.rpartition("/")[0] or ".") if self._new else ""
        change = f"{folder} has lost {counted(files, 'file')} that the model counted, and gained {len(self._new):,}"
        if as_many_rows and files != len(self._new):
            raise InputError(f"{change} with exactly as many rows, as after a compaction. {_RETRAIN}")
        if self._renewed:
            warn(
                f"The model holds an earlier file under the name of {quoted_list(self._renewed, 3, 200)}. All the rows "
                "are added; any that were in the earlier file now count twice. If so, `forget` that file, or retrain."
            )
        elif files and (as_many_rows or files != len(self._new)):
            warn(f"{change}. All the new rows are added. If the files were only rewritten, they count twice: retrain.")

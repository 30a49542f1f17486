"""Guards an update against files that were rewritten, as by an edit or a compaction, and so hold old rows in new bytes.

No digest recognises such a file. One sign is that it holds the anchors of a counted file. Another is that files which
the model counted have *departed* from the folder in which new files have appeared.

A record is *unclaimed* if no file of the input equals it or has grown from it; see known_files.py. A record knows its
file's name only by a hash of the *stem*, the part before the first dot.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from beam_nb.errors import InputError, counted, printable, quoted_list, warn
from beam_nb.read import storage
from beam_nb.read.files.anchors import windows_of
from beam_nb.read.files.audit import Progress
from beam_nb.read.files.identity import FileRecord, folder_hash, location_hash, name_hash, stamp_of
from beam_nb.read.files.layout import File
from beam_nb.read.files.preview.layouts import name_file_in_error
from beam_nb.read.files.preview.survey import MAX_PREVIEWED_FILES
from beam_nb.read.files.source import FileSource
from beam_nb.read.storage.store import Entry

_RETRAIN = "Retrain on the folder, or give --again if the rows are new."


def _folder_hash_of(record: FileRecord) -> int:
    return record.place >> 32


def _name_hash_of(record: FileRecord) -> int:
    return record.place & 0xFFFFFFFF


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _base_name(path: str) -> str:
    return path.rpartition("/")[2]


def _stem(name: str) -> str:
    return name.partition(".")[0]


def _by_folder(files: Sequence[File]) -> dict[str, list[File]]:
    files_by_folder = defaultdict(list)
    for file in files:
        files_by_folder[_parent(file.path)].append(file)
    return files_by_folder


def _refuse_rewritten_tables(source: FileSource, new_files: Sequence[File], unclaimed: Collection[FileRecord]) -> None:
    """Refuse the new files of a Delta table that no longer lists some file which the model counted."""
    unclaimed_folders = {_folder_hash_of(record) for record in unclaimed}
    tables = {source.survey.expected.table_of(file.path) for file in new_files}
    for table in filter(None, tables):
        # A partition that has lost all its rows still has their files, until it is vacuumed.
        paths = [entry.path for entry in storage.store_of(table.folder).entries(f"{table.folder}/")]
        # Format 2 hashed a partition's folder without its parents.
        folders = (folder_hash(path, with_parents) for path in paths for with_parents in (True, False))
        if not unclaimed_folders.isdisjoint(folders):
            raise InputError(
                f"{printable(table.folder)}: files that the model counted have left the Delta table, as after a "
                "DELETE, an UPDATE or a compaction, so its new files repeat old rows. Retrain on the table."
            )


def _refuse_edited_files(
    source: FileSource,
    files: Sequence[File],
    held: Mapping[int, Progress],
    records: Sequence[FileRecord],
    unclaimed: Collection[FileRecord],
) -> None:
    """Refuse a file that holds an anchor of the unclaimed record of its name, or two anchors of any other.

    Only the first files are opened, and those under the name of a record that has anchors.
    """
    anchored = [(index, record) for index, record in enumerate(records) if record.anchors and record in unclaimed]
    if not anchored:
        return
    anchored_places = {record.place for _, record in anchored}
    index_by_size = {record.size: index for index, record in enumerate(records)}
    for number, file in enumerate(files):
        place = location_hash(file)
        layout = source.layout_of(file) if number < MAX_PREVIEWED_FILES or place in anchored_places else None
        if not layout:
            continue
        # A file that has grown can only repeat what was counted after the part of it that is skipped.
        skipped = held.get(stamp_of(file))
        first_index = index_by_size[skipped.offset] if skipped else 0
        try:
            windows = windows_of(file, layout, source.schema)
        except InputError as error:
            raise name_file_in_error(error, file.path) from error
        for index, record in anchored:
            has_same_name = record.place == place
            if index >= first_index and len(record.anchors & windows) >= (1 if has_same_name else 2):
                earlier = "an earlier version of this file" if has_same_name else "another file"
                raise InputError(
                    f"{printable(file.path)} repeats rows that the model counted from {earlier}, as after an edit or "
                    "after saving it again, so they would count twice. Retrain, or `forget` the earlier file first, "
                    "or give the new rows in a file of their own. Give --again to add every row all the same."
                )


def _departed_from(folder: str, new_files: Sequence[File], unclaimed: list[FileRecord]) -> list[FileRecord]:
    """Return a folder's unclaimed records whose files are gone or replaced, and not just left out of the input."""
    if not unclaimed or new_files[0].archive:
        return unclaimed
    old_names = set(storage.store_of(folder).names_in(folder or ".")) - {_base_name(file.path) for file in new_files}
    still_present = {name_hash(name) for name in old_names}
    return [record for record in unclaimed if _name_hash_of(record) not in still_present]


def _find_departed(
    new_files: Sequence[File], records: Sequence[FileRecord], unclaimed: Collection[FileRecord]
) -> list[FileRecord]:
    """Return the records that have departed from the folders of the new files. Refuse a partition that lost all."""
    records_by_folder = defaultdict(list)
    for record in records:
        records_by_folder[_folder_hash_of(record)].append(record)
    all_departed = []
    for folder, files in _by_folder(new_files).items():
        folder_records = records_by_folder[folder_hash(files[0].path)]
        departed = _departed_from(folder, files, [record for record in folder_records if record in unclaimed])
        is_partition = "=" in _base_name(folder)
        if is_partition and departed and len(departed) == len(folder_records):
            raise InputError(
                f"{printable(folder)} has lost the files that the model counted and gained others, as when a "
                f"partition is written anew, so they may repeat old rows. {_RETRAIN}"
            )
        all_departed += departed
    return all_departed


def _namesakes(files: Sequence[File]) -> list[Entry]:
    """List the files, in the one folder that holds all of these, that have the stem of any of them."""
    if files[0].archive:
        return []
    folder_prefix = files[0].path.removesuffix(_base_name(files[0].path))
    store = storage.store_of(files[0].path)
    stems = {_stem(_base_name(file.path)) for file in files}
    if storage.is_remote(files[0].path):  # One listing saves a request for each file. On a disk it would be recursive.
        entries = store.entries(folder_prefix + os.path.commonprefix(list(stems)))  # noqa: RUF071
        return [entry for entry in entries if _stem(entry.path.removeprefix(folder_prefix)) in stems]
    names = [name for name in store.names_in(folder_prefix or ".") if _stem(name) in stems]
    return [entry for name in names if (entry := store.status(folder_prefix + name))]


def _find_overwritten(
    source: FileSource, new_files: Sequence[File], records: Sequence[FileRecord], unclaimed: Collection[FileRecord]
) -> list[File]:
    """Return the new files that may have replaced a counted file of their folder and stem.

    `sales.feb.csv` has the stem of `sales.jan.csv`, but has not replaced it if that is still there, with its old size.
    """
    unclaimed_places = {record.place for record in unclaimed}
    # A plain text file that the user names is left out. It is most often each day's export under one name, and if it
    # had only grown, its digest would have shown that. The others may hold the old rows in another order.
    suspects = [
        file
        for file in new_files
        if location_hash(file) in unclaimed_places and not (file.path in source.patterns and source.can_resume(file))
    ]
    new_paths = {file.path for file in new_files}
    n_lost = Counter((record.place, record.size) for record in records)
    for files in _by_folder(suspects).values():
        place_of_stem = {_stem(_base_name(file.path)): location_hash(file) for file in files}
        old_files = [entry for entry in _namesakes(files) if entry.path not in new_paths]
        n_lost.subtract((place_of_stem.get(_stem(_base_name(entry.path)), 0), entry.size) for entry in old_files)
    lost_places = {record.place for record in unclaimed if n_lost[record.place, record.size] > 0}
    return [file for file in suspects if location_hash(file) in lost_places]


class RewriteCheck:
    """Compares the `files` that an update reads with the model's `records`, some of which are `unclaimed`.

    `held` says, by stamp, how much is skipped of each file that has grown. The other files are new.
    Making it refuses the clear cases, before any row is read. `check_row_count` judges the others afterwards.
    """

    def __init__(
        self,
        source: FileSource,
        files: Sequence[File],
        held: Mapping[int, Progress],
        records: Sequence[FileRecord],
        unclaimed: Collection[FileRecord],
    ) -> None:
        new_files = [file for file in files if stamp_of(file) not in held]
        _refuse_rewritten_tables(source, new_files, unclaimed)
        self._source = source
        self._new_in_folders = [file for file in new_files if file.path not in source.patterns]
        self.departed = _find_departed(self._new_in_folders, records, unclaimed)
        _refuse_edited_files(source, files, held, records, unclaimed)
        self._overwritten_paths = [file.path for file in _find_overwritten(source, new_files, records, unclaimed)]

    def check_row_count(self, n_new_rows: int) -> None:
        """Refuse the update if it looks like a compaction, and warn if it may be a rewrite."""
        n_lost = len(self.departed)
        n_gained = len(self._new_in_folders)
        has_equal_rows = self._departed_files_held(n_new_rows)
        if has_equal_rows and n_lost != n_gained:
            raise InputError(f"{self._describe_change()} with exactly as many rows, as after a compaction. {_RETRAIN}")
        if self._overwritten_paths:
            paths = quoted_list(self._overwritten_paths, 3, 200)
            warn(
                f"The model holds an earlier file under the name of {paths}. All the rows are added; "
                "any that were in the earlier file now count twice. If so, `forget` that file, or retrain."
            )
        elif n_lost and (has_equal_rows or n_lost != n_gained):
            warn(
                f"{self._describe_change()}. All the new rows are added. "
                "If the files were only rewritten, they count twice: retrain."
            )

    def _departed_files_held(self, n_rows: int) -> bool:
        """Tell whether the departed files held exactly this many rows.

        Only their lines are recorded, so each is taken to have had a header like the model's, or like the new files'.
        """
        if not self.departed:
            return False
        layout = self._source.usual_layout
        header_sizes = {1 if self._source.schema.dialect.header else 0, layout.skipped if layout else 0}
        n_lines = sum(record.lines for record in self.departed)
        return any(n_lines - len(self.departed) * header_size == n_rows for header_size in header_sizes)

    def _describe_change(self) -> str:
        folder = printable(_parent(self._new_in_folders[0].path) or ".")
        n_lost = counted(len(self.departed), "file")
        return f"{folder} has lost {n_lost} that the model counted, and gained {len(self._new_in_folders):,}"

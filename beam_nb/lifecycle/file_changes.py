"""Plans an `update` or a `forget` by files, so that no file is added twice and no request is served twice.

A plan is made before the rows are counted, and says which of them to read:

    held      how much of each file is to be skipped, by the file's stamp
    has_rows  whether anything is left to read
    notes     what to tell the user about the skipped files

The rows are then counted without the model's lock. So the model to which the plan is at last applied may be a later one
than it was made for, and the plan checks that no other run has handled the same files meanwhile.
"""

from collections import Counter
from collections.abc import Sequence

from beam_nb.errors import RunError, counted, quoted_list, warn
from beam_nb.learn.settings import Settings
from beam_nb.lifecycle.changes import ADD_AGAIN, FORGET_AGAIN, Change, forget, named_request, update
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.history import History
from beam_nb.lifecycle.known_files import KnownFiles, forget_request_of
from beam_nb.lifecycle.rewrites import RewriteCheck
from beam_nb.lifecycle.state import AnyModel
from beam_nb.read.files.audit import Progress
from beam_nb.read.files.identity import stamp_of
from beam_nb.read.files.layout import File
from beam_nb.read.files.source import FileSource


def _quoted_paths(files: Sequence[File]) -> str:
    return quoted_list([file.path for file in files], 3, 200)


class FileUpdate:
    """The plan to add the rows of `source` that the model `before` lacks. With `again`, all of them are added."""

    def __init__(self, before: CountedRows, source: FileSource, again: bool, new_classes: bool) -> None:
        self._history_before = before.history
        self._again = again
        self._new_classes = new_classes
        self.held: dict[int, Progress] = {}
        self.notes: list[str] = []
        self._repeated_files: list[File] = []
        self._forgotten_files: list[File] = []
        files = [file for file in source.files() if file.size]
        known = KnownFiles(before.history, source)
        self._files_to_read = files if again else self._skip_known_files(files, known, before, source)
        self.has_rows = bool(self._files_to_read or not files)  # Without any file, reading gives the usual error.
        files_to_check = [] if again else self._files_to_read
        self._rewrite_check = RewriteCheck(source, files_to_check, self.held, before.history.files, known.unclaimed())
        self._explain_skipped_files(before)

    def _skip_known_files(
        self, files: list[File], known: KnownFiles, before: CountedRows, source: FileSource
    ) -> list[File]:
        """Fill in `held`, and return the files that are new or have grown."""
        to_read = []
        for file in files:
            # A forgotten file stays out when its folder is added again, but not when the user names it.
            is_named = file.path in source.patterns
            if not is_named and before.history.requests and before.history.has_served(forget_request_of(file)):
                self.held[stamp_of(file)] = Progress(file.size)
                self._forgotten_files.append(file)
                continue
            progress = known.claim(file)
            if not progress:
                to_read.append(file)
                continue
            self.held[stamp_of(file)] = progress
            if progress.offset == file.size:
                self._repeated_files.append(file)
            else:
                to_read.append(file)
                n_lines = counted(progress.lines, "line")
                self.notes.append(f"{file.path} has grown: its first {n_lines} are passed over.")
        return to_read

    def _explain_skipped_files(self, before: CountedRows) -> None:
        if self._repeated_files:
            self.notes.append(f"The rows of {_quoted_paths(self._repeated_files)} were added already. {ADD_AGAIN}")
            n_held_out = before.rows.get("held_out")
            if n_held_out:
                warn(
                    f"Training held {counted(n_held_out, 'row')} out to test on. They were never added, and an update "
                    "with the same file does not add them. To use every row, train without --holdout."
                )
        if self._forgotten_files:
            self.notes.append(
                f"Left out {_quoted_paths(self._forgotten_files)}, which the model was told to forget. {ADD_AGAIN}"
            )

    def apply(self, model: AnyModel, rows: CountedRows, settings: Settings) -> Change[AnyModel]:
        """Add the counted `rows` to the model as it is now."""
        added_meanwhile = Counter[object]() if self._again else model.history.inputs() - self._history_before.inputs()
        if rows.history.inputs() <= added_meanwhile:
            return Change(model, [f"These rows were added already. {ADD_AGAIN}"])
        if rows.history.inputs() & added_meanwhile:
            raise RunError("Another update added some of these files meanwhile. Nothing was changed; run it again.")
        history = model.history.with_departed(set(self._rewrite_check.departed))
        if history.requests:
            history = history.without_requests([forget_request_of(file) for file in self._files_to_read])
        change = update(model, rows, settings, again=self._again, new_classes=self._new_classes, history=history)
        if change.model is not model:
            self._rewrite_check.check_row_count(rows.rows["read"])
        return change


class FileForgetting:
    """The plan to remove the rows of `source` from the model `before`.

    Each file is a request of its own, unless `batch` names them all as one. A request that the model has served is
    skipped, unless `again`.
    """

    def __init__(self, before: CountedRows, source: FileSource, again: bool, batch: str | None) -> None:
        self._again = again
        request_of_file = {
            file: named_request(batch) if batch else forget_request_of(file) for file in source.files() if file.size
        }
        served = [] if again else [file for file, text in request_of_file.items() if before.history.has_served(text)]
        to_read = [file for file in request_of_file if file not in served]
        self.held = {stamp_of(file): Progress(file.size) for file in served}
        self.has_rows = bool(to_read or not served)  # Without any file, reading gives the usual error.
        self.notes: list[str] = []
        if served:
            subject = f"The batch {quoted_list([batch])} was" if batch else f"The rows of {_quoted_paths(served)} were"
            self.notes.append(f"{subject} forgotten already. {FORGET_AGAIN}")
        self._requests = {request_of_file[file] for file in to_read}
        self._digests = _recorded_digests(to_read, before.history, source)

    def apply(self, model: AnyModel, rows: CountedRows, settings: Settings) -> Change[AnyModel]:
        """Remove the counted `rows` from the model as it is now."""
        if not self._again:
            are_served = [model.history.has_served(request) for request in self._requests]
            if any(are_served) and not all(are_served):
                raise RunError("Another run forgot some of these files meanwhile. Nothing was changed; run it again.")
        earlier_digests = self._digests - Counter(record.digest for record in rows.history.files)
        digests = list(earlier_digests.elements())
        return forget(model, rows, settings, again=self._again, requests=self._requests, digests=digests)


def _recorded_digests(files: Sequence[File], history: History, source: FileSource) -> Counter[int]:
    """Count the digests of all the records of these files, or none unless the model has counted each file in full.

    A file that grew between updates has a record for each of its earlier lengths too.
    """
    known = KnownFiles(history, source)
    digests = Counter[int]()
    for file in files:
        records = [prefix.record for prefix in known.prefixes(file)]
        if not records or records[-1].size != file.size:
            return Counter()
        digests.update(record.digest for record in records)
    return digests

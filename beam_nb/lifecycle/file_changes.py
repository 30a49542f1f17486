"""Updating or forgetting by files: which of their rows to read, and what to check once those are counted.

The rows are counted without the model's lock, so the model that is changed may be later than the one planned for.
"""

from collections import Counter

from beam_nb.errors import RunError, counted, quoted_list, warn
from beam_nb.learn.settings import Settings
from beam_nb.lifecycle.changes import ADD_AGAIN, FORGET_AGAIN, Change, forget, named_request, update
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.known_files import KnownFiles, request_of
from beam_nb.lifecycle.rewrites import Rewrites
from beam_nb.lifecycle.state import AnyModel
from beam_nb.read.files.audit import Progress
from beam_nb.read.files.identity import stamp_of
from beam_nb.read.files.source import FileSource


class FileUpdate:
    def __init__(self, before: CountedRows, source: FileSource, again: bool, new_classes: bool) -> None:
        self._history, self._again, self._new_classes = before.history, again, new_classes
        self.held: dict[int, Progress] = {}  # by stamp: how much of each file is not to be read
        self.notes: list[str] = []
        files, known = [file for file in source.files() if file.size], KnownFiles(before.history, source)
        repeats, erased, self._new = [], [], []
        for file in files:
            is_in_a_folder = file.path not in source.patterns
            if not again and is_in_a_folder and before.history.requests and before.history.has_served(request_of(file)):
                self.held[stamp_of(file)] = Progress(file.size)
                erased.append(file.path)
            elif again or not (progress := known.held_part(file)):
                self._new.append(file)
            elif progress.offset == file.size:
                self.held[stamp_of(file)] = progress
                repeats.append(file.path)
            else:
                self.held[stamp_of(file)] = progress
                self._new.append(file)
                self.notes.append(
                    f"{file.path} has grown: its first {counted(progress.lines, 'line')} are passed over."
                )
        self.has_rows = bool(self._new or not files)
        whole_files = [] if again else [file for file in self._new if stamp_of(file) not in self.held]
        self._rewrites = Rewrites(source, whole_files, before.history.files, known.unclaimed())
        if repeats:
            self.notes.append(f"The rows of {quoted_list(repeats, 3, 200)} were added already. {ADD_AGAIN}")
        if repeats and (held_out := before.rows.get("held_out")):
            warn(
                f"Training held {counted(held_out, 'row')} out to test on. They were never added, and an update with "
                "the same file does not add them. To use every row, train without --holdout."
            )
        if erased:
            self.notes.append(
                f"Left out {quoted_list(erased, 3, 200)}, which the model was told to forget. {ADD_AGAIN}"
            )

    def applied(self, model: AnyModel, rows: CountedRows, settings: Settings) -> Change[AnyModel]:
        added_meanwhile = Counter[object]() if self._again else model.history.inputs() - self._history.inputs()
        if rows.history.inputs() <= added_meanwhile:
            return Change(model, [f"These rows were added already. {ADD_AGAIN}"])
        if rows.history.inputs() & added_meanwhile:
            raise RunError("Another update added some of these files meanwhile. Nothing was changed; run it again.")
        history = model.history.with_departed(set(self._rewrites.departed))
        if history.requests:
            history = history.without_requests([request_of(file) for file in self._new])
        change = update(model, rows, settings, again=self._again, new_classes=self._new_classes, history=history)
        if change.model is not model:
            self._rewrites.check(rows.rows["read"])
        return change


class FileForgetting:
    def __init__(self, before: CountedRows, source: FileSource, again: bool, batch: str | None) -> None:
        self._again = again
        requests = {file: named_request(batch) if batch else request_of(file) for file in source.files() if file.size}
        served = [file for file in requests if not again and before.history.has_served(requests[file])]
        self.held = {stamp_of(file): Progress(file.size) for file in served}
        self.has_rows = len(served) < len(requests) or not served
        paths = quoted_list([file.path for file in served], 3, 200)
        what = f"The batch {quoted_list([batch])} was" if batch else f"The rows of {paths} were"
        self.notes = [f"{what} forgotten already. {FORGET_AGAIN}"] if served else []
        self._requests = {request for file, request in requests.items() if file not in served}
        # A file that grew between updates has a record for each of its earlier lengths too.
        known = KnownFiles(before.history, source)
        records = {file: [prefix.record for prefix in known.prefixes(file)] for file in requests if file not in served}
        are_held = all(held and held[-1].size == file.size for file, held in records.items())
        self._digests = Counter(record.digest for held in records.values() for record in held if are_held)

    def applied(self, model: AnyModel, rows: CountedRows, settings: Settings) -> Change[AnyModel]:
        if not self._again and len(set(map(model.history.has_served, self._requests))) > 1:
            raise RunError("Another run forgot some of these files meanwhile. Nothing was changed; run it again.")
        earlier_lengths = list((self._digests - Counter(record.digest for record in rows.history.files)).elements())
        return forget(model, rows, settings, again=self._again, requests=self._requests, digests=earlier_lengths)

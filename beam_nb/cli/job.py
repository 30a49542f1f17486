"""What the commands that read data share: previewing the input, launching pipelines, and publishing the results."""

from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from beam_nb.beam_internals import import_beam_lightly
from beam_nb.cli.console import Console, short_names
from beam_nb.cli.flags import options_of
from beam_nb.errors import InputError, counted, quoted, quoted_list, warn
from beam_nb.model.file import load
from beam_nb.model.reports import model_page, save_page
from beam_nb.read import storage
from beam_nb.read.files.audit import skipped_row_notes
from beam_nb.read.files.part_files import part_path
from beam_nb.read.files.preview.survey import Survey, survey
from beam_nb.read.files.source import FileSource
from beam_nb.schema import Schema, name_key
from beam_nb.score.decision import Decision

if TYPE_CHECKING:
    from beam_nb.beam.launch.jobs import JobResult
    from beam_nb.beam.launch.launcher import Launcher
    from beam_nb.beam.launch.runners.base import JobRunner

ALARM_EXIT_STATUS = 3  # The exit status of a command that ran well, and found drift or a worse model.

Reject = tuple[str, int, str, str]  # A bad row's file, its line number, the reason, and the row's text.


class Job:
    """One run of a command that reads data. It may launch several pipelines, and collects the bad rows of them all."""

    def __init__(self, arguments: Namespace) -> None:
        self.arguments = arguments
        self.console = Console(arguments)
        self.options = options_of(arguments)
        self.on_cluster = bool(arguments.beam_flags) and self._runner.is_remote  # Without flags, Beam stays unimported.
        self._rejects: list[Iterable[Reject]] = []
        self._n_rejects = 0
        self._worker_libraries: set[str] = set()

    @cached_property
    def _runner(self) -> "JobRunner":
        from beam_nb.beam.launch.runners import runner_for

        return runner_for(self.arguments.beam_flags)

    def preview_files(
        self,
        patterns: Sequence[str],
        purpose: str,
        schema: Schema | None = None,
        labels: Sequence[str] = (),
        splits: bool = False,
    ) -> FileSource:
        """Preview the files, which refuses most bad input before Beam is even imported.

        `schema` and `labels` are those of a model, if there is one. With `splits`, some rows are to be tested on.
        """
        if "-" in patterns:
            raise InputError("Only `predict -` reads stdin, and then nothing else. Save the rows to a file first.")
        patterns = tuple(map(self._runner.path_for_workers, patterns) if self.on_cluster else patterns)
        file_survey = survey(patterns, self.options, purpose, schema, labels, splits)
        self._worker_libraries |= _libraries_to_read(file_survey)
        self._note_layouts(file_survey, purpose, has_model=schema is not None)
        return FileSource(
            patterns,
            self.options,
            file_survey,
            purpose,
            detail=bool(getattr(self.arguments, "report", None)),
            show_rows=getattr(self.arguments, "show_rows", False),
            rejects="" if self.arguments.rejects else None,  # The launcher replaces "" by a folder for each job.
        )

    def _note_layouts(self, file_survey: Survey, purpose: str, has_model: bool) -> None:
        """Tell the user of each previewed file's title lines, and of columns that it lacks or that will not be used."""
        schema_keys = {name_key(column.name) for column in file_survey.schema.columns}
        columns_from_folders = {column.name for column in file_survey.schema.feature_inputs if column.in_path}
        note = self.console.note
        if file_survey.metadata_paths:
            names = dict.fromkeys(path.rpartition("/")[2] for path in file_survey.metadata_paths)
            note(f"Passed over metadata beside the data: {quoted_list(names)}.")
        for path, layout in file_survey.layouts.items():
            if layout.title:
                note(f"{path}: skipped {counted(len(layout.title), 'line')} above the data: {quoted(layout.title[0])}.")
            for name, value in layout.constants:
                if has_model and name in columns_from_folders and not value:
                    note(f"No folder gives {quoted(name)} for these rows, as in training, so it is a gap.")
            unused = [
                name for name in layout.columns if name_key(name) not in schema_keys and name not in layout.unnamed
            ]
            if unused and purpose == "train":
                note(f"Left out {quoted_list(unused)}, which the {'model' if has_model else 'first file'} lacks.")

    @contextmanager
    def launcher(self) -> Iterator["Launcher"]:
        """Import Beam and give a Launcher. Any rejects are published at the end, while the run folder still exists."""
        import_beam_lightly()
        from beam_nb.beam.launch.launcher import launching

        with launching(self._runner, self.console.progress, sorted(self._worker_libraries)) as launcher:
            yield launcher
            self.publish_rejects()

    def report_outcome(self, done: "JobResult") -> "JobResult":
        """Show a finished pipeline's warnings and every kind of row that it skipped, and collect its rejects."""
        for warning in done.result.pop("warnings", ()):
            warn(**warning)
        self._note_skipped_rows(done)
        self._collect_rejects(done)
        return done

    def _note_skipped_rows(self, done: "JobResult") -> None:
        files = ", ".join(done.source.patterns)[:200]
        for note in skipped_row_notes(done.ledger.rows, done.source.schema.several_labels):
            self.console.note(f"{files}: {note}")
        n_ungrouped = done.ledger.rows["ungrouped"]
        if self.options.group and n_ungrouped:
            self.console.note(
                f"--group is empty in {counted(n_ungrouped, 'row')}. Each such row is a group of its own."
            )

    def _collect_rejects(self, done: "JobResult") -> None:
        """Queue a pipeline's bad rows. Their files in the run folder are read only when they are published."""
        n_rejected = done.ledger.rows["rejected"]
        if not n_rejected:
            return
        from beam_nb.export.predictions.rejects import bad_rows

        blocks = [block for block in done.ledger.blocks if block.rejected]
        parts = (bad_rows(part_path(str(done.source.rejects), block.key), block.first_line) for block in blocks)
        self._rejects.append(chain.from_iterable(parts))
        self._n_rejects += n_rejected

    def add_reject(self, reject: Reject) -> None:
        """Queue a bad row that no pipeline has read, such as a line of stdin."""
        self._rejects.append([reject])
        self._n_rejects += 1

    def publish_rejects(self) -> None:
        """Write the bad rows to the file of --rejects, if that is given."""
        path = self.arguments.rejects
        if not path:
            return
        from beam_nb.export.predictions.rejects import write_rejects

        as_json = path.lower().endswith((".jsonl", ".json"))
        with storage.replacing(path) as file:
            write_rejects(chain.from_iterable(self._rejects), file, as_json)
        if self._n_rejects:
            self.console.note(f"Set {counted(self._n_rejects, 'bad row')} aside in {path}.")

    def write_model(self, path: str, is_private: bool, method: str, evaluation: dict[str, Any] | None) -> None:
        """Publish the model at `path` in the run folder as --model.

        After a test by some `method`, the model records the `evaluation`'s score and takes any threshold that it found.
        A model that holds training rows `is_private`, so that only its owner can read the file.
        """
        with storage.owner_only(is_private):
            if not evaluation:
                storage.copy(path, self.arguments.model)
                return
            model = load(path).with_decision(Decision.from_json(evaluation))
            model.record = model.record.tested(method, evaluation)
            model.save(self.arguments.model)

    def write_report(self, model: str, title: str, result: dict[str, Any] | None) -> None:
        """Write the page of --report, if that is given, about the model at the path `model`.

        The files' names replace {} in the `title`. The detail that only the page needs is then removed from `result`.
        """
        if not self.arguments.report:
            return
        title = title.format(short_names(self.arguments.files))
        save_page(model_page(load(model), title, result, list(self.console.warnings)), self.arguments.report)
        if result:
            result.pop("detail", None)
        self.console.note(f"Wrote the report {self.arguments.report}.")


def _libraries_to_read(file_survey: Survey) -> set[str]:
    """Name the libraries that workers need for the previewed files, beyond those that Beam itself needs."""
    libraries = set()
    if file_survey.expected.tables:
        libraries.add("deltalake")
    for layout in file_survey.layouts.values():
        if layout.container == "xlsx":
            libraries.add("python-calamine")
        if layout.dialect.format == "avro":
            libraries |= {"backports.zstd", "cramjam", "lz4"}  # for its codecs
        if (layout.container or "").startswith("gzip"):
            libraries.add("isal")
    return libraries

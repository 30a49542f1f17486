"""What the commands that read data share."""

from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from beam_nb.beam_internals import import_beam_lightly
from beam_nb.cli.console import Console
from beam_nb.cli.flags import options_of
from beam_nb.errors import InputError, counted, quoted, quoted_list, warn
from beam_nb.model.file import load
from beam_nb.read import storage
from beam_nb.read.files.part_files import part_path
from beam_nb.read.files.preview.survey import survey
from beam_nb.read.files.source import FileSource
from beam_nb.schema import Schema, name_key
from beam_nb.score.decision import Decision

if TYPE_CHECKING:
    from beam_nb.beam.launch.jobs import Done
    from beam_nb.beam.launch.launcher import Launcher
    from beam_nb.beam.launch.runners.local import Local

ALARM = 3  # the exit status of a command that ran well, and found drift or a worse model
_LEFT_OUT = {
    "unlabelled": "without a label",
    "weightless": "of weight 0",
    "totals": "of totals",
    "headers": "repeating the header",
}


class Job:
    def __init__(self, arguments: Namespace) -> None:
        self.arguments, self.console, self.options = arguments, Console(arguments), options_of(arguments)
        self.on_cluster = bool(arguments.beam_flags) and self._runner.remote
        self._rejects: list[Iterable[tuple[str, int, str, str]]] = []
        self._rejected, self._needs = 0, set[str]()

    @cached_property
    def _runner(self) -> "Local":
        from beam_nb.beam.launch.runners import runner_for

        return runner_for(self.arguments.beam_flags)

    def input(
        self,
        patterns: Sequence[str],
        purpose: str,
        schema: Schema | None = None,
        labels: Sequence[str] = (),
        splits: bool = False,
    ) -> FileSource:
        """Samples the files, which refuses most bad input before Beam is even imported."""
        if "-" in patterns:
            raise InputError("Only `predict -` reads stdin, and then nothing else. Save the rows to a file first.")
        patterns = tuple(map(self._runner.reachable, patterns) if self.on_cluster else patterns)
        found = survey(patterns, self.options, purpose, schema, labels, splits)
        known = {name_key(column.name) for column in found.schema.columns}
        in_path = {column.name for column in found.schema.feature_inputs if column.in_path}
        self._needs |= {"deltalake"} if found.expected.tables else set()
        for path, layout in found.layouts.items():
            self._needs |= {"python-calamine"} if layout.container == "xlsx" else set()
            self._needs |= {"cramjam"} if layout.dialect.format == "avro" else set()
            self._needs |= {"isal"} if (layout.container or "").startswith("gzip") else set()
            if layout.title:
                self.console.note(
                    f"{path}: skipped {counted(len(layout.title), 'title line')}: {quoted(layout.title[0])}."
                )
            for name in (name for name, value in layout.constants if name in in_path and not value and schema):
                self.console.note(f"No folder gives {quoted(name)} for these rows, as in training, so it is a gap.")
            extra = [name for name in layout.columns if name_key(name) not in known and name not in layout.unnamed]
            if extra and purpose == "train":
                self.console.note(
                    f"Left out {quoted_list(extra)}, which the {'model' if schema else 'first file'} lacks."
                )
        return FileSource(
            patterns,
            self.options,
            found,
            purpose,
            detail=bool(getattr(self.arguments, "report", None)),
            show_rows=getattr(self.arguments, "show_rows", False),
            rejects="" if self.arguments.rejects else None,
        )

    @contextmanager
    def launcher(self) -> Iterator["Launcher"]:
        import_beam_lightly()
        from beam_nb.beam.launch.launcher import launching

        with launching(self._runner, self.console.progress, sorted(self._needs)) as launcher:
            yield launcher
            self.publish_rejects()

    def report(self, done: "Done") -> "Done":
        """Nothing is left out in silence."""
        for warning in done.result.pop("warnings", ()):
            warn(**warning)
        for reason, words in _LEFT_OUT.items():
            if count := done.ledger.rows[reason]:
                if reason == "unlabelled" and done.source.schema.several_labels:
                    words += ". Write [] for a row that truly has none"
                self.console.note(f"{', '.join(done.source.patterns)[:200]}: left out {counted(count, 'row')} {words}.")
        if self.options.group and (count := done.ledger.rows["ungrouped"]):
            self.console.note(f"--group is empty in {counted(count, 'row')}. Each such row is a group of its own.")
        if count := done.ledger.rows["rejected"]:
            from beam_nb.export.predictions.rejects import bad_rows

            blocks = [block for block in done.ledger.blocks if block.rejected]
            parts = (bad_rows(part_path(str(done.source.rejects), block.key), block.first_line) for block in blocks)
            self._rejects.append(chain.from_iterable(parts))
            self._rejected += count
        return done

    def write_model(self, path: str, is_private: bool, method: str, evaluation: dict[str, Any] | None) -> None:
        """Publish a model of the run folder, with the score of any test and any threshold that the test found."""
        with storage.for_its_owner(is_private):
            if not evaluation:
                storage.copy(path, self.arguments.model)
                return
            model = load(path).with_decision(Decision.from_json(evaluation))
            model.record = model.record.tested(method, evaluation)
            model.save(self.arguments.model)

    def write_report(self, model: str, title: str, result: dict[str, Any] | None) -> None:
        """If one is asked for. Its `title` has {} for the files. Takes the report's detail out of the result."""
        if self.arguments.report:
            from beam_nb.cli.reporting import short_names, write_report

            title = title.format(short_names(self.arguments.files))
            write_report(self.arguments.report, load(model), title, result, list(self.console.warnings))
            (result or {}).pop("detail", None)
            self.console.note(f"Wrote the report {self.arguments.report}.")

    def set_aside(self, rows: list[tuple[str, int, str, str]]) -> None:
        self._rejects += [rows] * bool(rows)
        self._rejected += len(rows)

    def publish_rejects(self) -> None:
        if path := self.arguments.rejects:
            from beam_nb.export.predictions.rejects import write_rejects

            with storage.replacing(path) as file:
                write_rejects(chain.from_iterable(self._rejects), file, path.lower().endswith((".jsonl", ".json")))
            if self._rejected:
                self.console.note(f"Set {counted(self._rejected, 'bad row')} aside in {path}.")

"""What the commands that read data share."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING

from beam_nb.cli.console import Console
from beam_nb.cli.flags import choices_of
from beam_nb.detect.survey import survey
from beam_nb.errors import counted, quoted
from beam_nb.schema import Schema
from beam_nb.work.inputs import Input

if TYPE_CHECKING:
    from beam_nb.launch.jobs import Done
    from beam_nb.launch.launcher import Launcher
    from beam_nb.launch.runners import Local

_LEFT_OUT = {
    "unlabelled": "without a label",
    "weightless": "of weight 0",
    "totals": "of totals",
}


class Job:
    def __init__(self, options: Namespace) -> None:
        self.options, self.console, self.choices = options, Console(options), choices_of(options)
        self.on_cluster = bool(options.beam_flags) and self._runner.remote

    @cached_property
    def _runner(self) -> "Local":
        from beam_nb.launch.runners import runner_for

        return runner_for(self.options.beam_flags)

    def input(self, patterns: Sequence[str], purpose: str, schema: Schema | None = None) -> Input:
        """Samples the files, which refuses most bad input before Beam is even imported."""
        patterns = tuple(map(self._runner.reachable, patterns) if self.on_cluster else patterns)
        found = survey(patterns, self.choices, purpose, schema)
        for path, layout in found.layouts.items():
            if layout.title:
                lines = counted(len(layout.title), "title line")
                self.console.note(f"{path}: skipped {lines}: {quoted(layout.title[0])}.")
        return Input(patterns, self.choices, found, purpose)

    def launcher(self) -> AbstractContextManager["Launcher"]:
        from beam_nb.launch.launcher import launching

        return launching(self._runner, self.console.progress)

    def report(self, done: "Done") -> "Done":
        """Nothing is left out in silence."""
        for reason, words in _LEFT_OUT.items():
            if count := done.ledger.rows[reason]:
                self.console.note(f"{', '.join(done.source.patterns)[:200]}: left out {counted(count, 'row')} {words}.")
        return done

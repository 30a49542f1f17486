"""What the commands that read data share."""

import contextlib
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from beam_nb.cli.console import Console
from beam_nb.cli.flags import choices_of
from beam_nb.detect.choices import Choices
from beam_nb.detect.survey import survey
from beam_nb.errors import counted, quoted
from beam_nb.schema import Schema
from beam_nb.work.inputs import Input

if TYPE_CHECKING:
    from beam_nb.launch.jobs import Done
    from beam_nb.launch.launcher import Launcher

_LEFT_OUT = {
    "unlabelled": "without a label",
    "weightless": "of weight 0",
    "totals": "of totals",
}


class Job:
    def __init__(self, options: Namespace) -> None:
        self.options, self.console, self.choices = options, Console(options), choices_of(options)

    def input(
        self, patterns: Sequence[str], purpose: str, schema: Schema | None = None, choices: Choices | None = None
    ) -> Input:
        """Samples the files, which refuses most bad input before Beam is even imported."""
        choices = choices or self.choices
        found = survey(patterns, choices, purpose, schema)
        for path, layout in found.layouts.items():
            if layout.title:
                self.console.note(
                    f"{path}: skipped {counted(len(layout.title), 'title line')}: {quoted(layout.title[0])}."
                )
        return Input(tuple(patterns), choices, found, purpose)

    @contextlib.contextmanager
    def launcher(self) -> Iterator["Launcher"]:
        from beam_nb.launch.launcher import launching

        with launching(self.options.beam_flags, self.console.progress) as launcher:
            yield launcher

    def report(self, done: "Done") -> "Done":
        """Nothing is left out in silence."""
        for reason, words in _LEFT_OUT.items():
            if count := done.ledger.rows[reason]:
                self.console.note(f"{', '.join(done.source.patterns)[:200]}: left out {counted(count, 'row')} {words}.")
        return done

"""Prints results to stdout, and notes and progress to stderr. Users' text never acts as markup or control codes."""

import json
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from beam_nb.cli.progress import JobProgress, showing_progress
from beam_nb.errors import InputWarning, printable

_MAX_CELL_CHARACTERS = 100
_MAX_NAMED_FILES = 3
_BOLD = "\x1b[1m"
_END_BOLD = "\x1b[0m"


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> None:
    """Print aligned columns. The first `left` of them are text and align left; the rest are figures and align right."""
    from rich.cells import cell_len

    table = [[printable(_shorten(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    lines = []
    for row in table:
        padded_cells = []
        for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - cell_len(cell))
            padded_cells.append(cell + padding if index < left else padding + cell)
        lines.append("  ".join(padded_cells).rstrip())
    if sys.stdout.isatty():
        lines[0] = f"{_BOLD}{lines[0]}{_END_BOLD}"
    print("", *lines, sep="\n")


def short_names(paths: Sequence[str]) -> str:
    """Name some files for a title. A page gets passed on, so it does not say in which folders they are."""
    names = ", ".join(path.rstrip("/").rpartition("/")[2] for path in paths[:_MAX_NAMED_FILES])
    return f"{names} and more" if len(paths) > _MAX_NAMED_FILES else names


def _shorten(cell: str) -> str:
    return cell if len(cell) <= _MAX_CELL_CHARACTERS else f"{cell[: _MAX_CELL_CHARACTERS - 3]}..."


class Console:
    """Shows notes, progress and InputWarnings. Each note and each warning is shown only once.

    Making a Console replaces Python's hook for showing warnings. `main.run` restores it when the command ends.
    """

    def __init__(self, arguments: Namespace) -> None:
        self._quiet = arguments.quiet
        self._shown_notes: set[str] = set()
        self.warnings: dict[str, InputWarning] = {}  # By message.
        self._show_other_warning = warnings.showwarning
        warnings.showwarning = self._show_warning
        warnings.simplefilter("always", InputWarning)

    def _show_warning(self, message: Warning | str, *details: Any, **keywords: Any) -> None:
        if not isinstance(message, InputWarning):
            self._show_other_warning(message, *details, **keywords)
        elif str(message) not in self.warnings:
            self.warnings[str(message)] = message
            print(f"Warning: {printable(str(message))}", file=sys.stderr)

    def print_json(self, result: dict[str, Any]) -> None:
        """Print a command's result with its warnings."""
        print_json(result | {"warnings": [warning.to_json() for warning in self.warnings.values()]})

    def note(self, text: str) -> None:
        """Print a remark on stderr, unless --quiet is given."""
        if not self._quiet and text not in self._shown_notes:
            self._shown_notes.add(text)
            print(printable(text), file=sys.stderr)

    def progress(self, title: str, size: int | None) -> AbstractContextManager[JobProgress]:
        return showing_progress(title, size, self.note, with_bar=not self._quiet and sys.stderr.isatty())

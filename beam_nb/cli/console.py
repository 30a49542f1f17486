"""Results to stdout; notes and progress to stderr. Users' text is never taken for markup or control codes."""

import json
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from beam_nb.cli.progress import Progress, showing_progress
from beam_nb.errors import InputWarning, printable


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> None:
    """The first `left` columns are text, and the rest figures."""
    from rich.cells import cell_len

    cells = [[printable(cell if len(cell) <= 100 else f"{cell[:97]}...") for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    print()
    for number, row in enumerate(cells):
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        line = "  ".join(
            cell + pad if n < left else pad + cell for n, (cell, pad) in enumerate(zip(row, pads, strict=True))
        )
        print(f"\x1b[1m{line.rstrip()}\x1b[0m" if number == 0 and sys.stdout.isatty() else line.rstrip())


class Console:
    """Shows notes and progress, and every InputWarning from its making on. `main` restores the warning hook."""

    def __init__(self, arguments: Namespace) -> None:
        self._quiet = arguments.quiet
        self._said: set[str] = set()
        self.warnings: dict[str, InputWarning] = {}  # by message
        self._show_other_warning = warnings.showwarning
        warnings.showwarning = self._show_warning
        warnings.simplefilter("always", InputWarning)

    def _show_warning(self, message: Warning | str, *details: Any, **more: Any) -> None:
        if not isinstance(message, InputWarning):
            self._show_other_warning(message, *details, **more)
        elif str(message) not in self.warnings:
            self.warnings[str(message)] = message
            print(f"Warning: {printable(str(message))}", file=sys.stderr)

    def print_json(self, result: dict[str, Any]) -> None:
        """Print a command's result with its warnings."""
        print_json(result | {"warnings": [warning.to_json() for warning in self.warnings.values()]})

    def note(self, text: str) -> None:
        if not self._quiet and text not in self._said:
            self._said.add(text)
            print(printable(text), file=sys.stderr)

    def progress(self, title: str, size: int | None) -> AbstractContextManager[Progress]:
        return showing_progress(title, size, self.note, with_bar=not self._quiet and sys.stderr.isatty())

"""The package's exceptions and warnings, and helpers that put the user's text safely into a message."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable
from contextvars import ContextVar

# Control characters, line and paragraph separators, bidirectional overrides, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(ValueError):
    """Bad usage or bad input. The message says what is wrong, where, and how to fix it."""


class FileChanged(InputError):
    """A file is no longer the one that was previewed or listed."""

    def __init__(self, message: str = "the file changed during the run. Run again when it is complete, or on a copy."):
        super().__init__(message)


class RunError(RuntimeError):
    """The input was fine, but the run failed."""


class InputWarning(UserWarning):
    """Input that is ambiguous, or legal but very likely a mistake. The message names the flag that settles it."""

    def __init__(self, message: str, column: str | None = None) -> None:
        super().__init__(message)
        self.column = column

    def to_json(self) -> dict[str, str | None]:
        return {"column": self.column, "message": str(self)}


# Each InputWarning passes through this function before it is issued. See keywords.py.
warning_hook = ContextVar[Callable[[InputWarning], InputWarning]]("warning_hook", default=lambda warning: warning)


def warn_caller(warning: Warning | str) -> None:
    """Issue a warning from the line at which the package was called, however deep in it the cause was found."""
    package_folder = os.path.dirname(__file__) + os.sep
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_code.co_filename.startswith(package_folder):
        frame = frame.f_back
        level += 1
    warnings.warn(warning, stacklevel=level)


def warn(message: str, column: str | None = None) -> None:
    """Issue an InputWarning. The command line prints each one once, and puts it into --json and the report."""
    issue([InputWarning(message, column)])


def issue(input_warnings: Iterable[InputWarning]) -> None:
    """Issue warnings that are made already."""
    for warning in input_warnings:
        warn_caller(warning_hook.get()(warning))


def missing_extra(what: str, extra: str) -> InputError:
    """Return the error for a feature whose optional dependencies are not installed."""
    return InputError(f"{what} needs beam-nb's {extra} extra. In a checkout of beam-nb, run: pip install '.[{extra}]'")


def name_twice(name: str) -> InputError:
    """Return the error for a table with two columns of one name."""
    return InputError(f"two columns are called {quoted(name)}, so one of them would be lost. Rename one.")


def printable(text: str) -> str:
    """Escape each character that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def quoted(text: str, max_length: int = 60) -> str:
    """Return the text in quotes, escaped and cut to `max_length` characters."""
    ellipsis = "..." if len(text) > max_length else ""
    return f"'{printable(text[:max_length])}{ellipsis}'"


def quoted_list(texts: Iterable[str], max_items: int = 6, max_length: int = 30) -> str:
    """Return the first few texts in quotes, as in `'a', 'b' and 3 more`."""
    items = list(texts)
    remainder = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(quoted(text, max_length) for text in items[:max_items]) + remainder


def last_line(error: BaseException) -> str:
    """Return the reason for an error, without the traceback and the step's name that Beam and the runners add."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith(("\t", "  "))]
    reason = lines[-1] if lines else type(error).__name__
    return reason.partition(" [while running")[0][:500]


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in `1 row`, `1,200 rows` and `2 classes`."""
    if count != 1:
        noun += "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}"

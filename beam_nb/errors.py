"""The two ways in which a run fails, warnings, and how users' text is shown in a message."""

import re
import warnings
from collections.abc import Iterable

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(ValueError):
    """Bad usage or bad input. The message says what is wrong, where, and what mends it."""


class FileChanged(InputError):
    """A file is no longer the one that was sampled or listed."""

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


def warn(message: str, column: str | None = None) -> None:
    """Issue an InputWarning. The command line prints each one once, and puts it into --json and the report."""
    warnings.warn(InputWarning(message, column), stacklevel=3)


def missing_extra(what: str, extra: str) -> InputError:
    return InputError(f"{what} needs beam-nb's {extra} extra. In a checkout of beam-nb, run: pip install '.[{extra}]'")


def name_twice(name: str) -> InputError:
    return InputError(f"two columns are called {quoted(name)}, so one of them would be lost. Rename one.")


def printable(text: str) -> str:
    """`text` with each character that a terminal would act on written as an escape."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def quoted(text: str, most: int = 60) -> str:
    return f"'{printable(text[:most])}{'...' if len(text) > most else ''}'"


def quoted_list(texts: Iterable[str], most: int = 6, longest: int = 30) -> str:
    items = list(texts)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(quoted(text, longest) for text in items[:most]) + more


def last_line(error: BaseException) -> str:
    """Beam and the runners put a whole traceback in front of the reason."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith(("\t", "  "))]
    return (lines or [type(error).__name__])[-1].partition(" [while running")[0][:500]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"

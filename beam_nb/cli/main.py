"""The program's entry point: runs a command, and turns whatever stops it into a message and an exit status."""

import gc
import importlib
import logging
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

from beam_nb.cli.arguments import parse
from beam_nb.errors import InputError, RunError, last_line, printable

_FAILED_RUN_STATUS = 1
_BAD_INPUT_STATUS = 2
_SIGNAL_STATUS_BASE = 128  # As in a shell, the status after a signal is this plus the signal's number.


def main() -> NoReturn:
    """Tune the process for a short command, run the command in `sys.argv`, and exit."""
    if not any(argument == "export" or argument.startswith("--runner") for argument in sys.argv):
        sys.meta_path.insert(0, _PandasBlocker)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # We share the work among threads ourselves.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator returns pages to the system, only to fetch them again.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Importing Beam makes half a million objects that all stay. Searching them for garbage is a fifth of the import.
    gc.set_threshold(1_000_000)
    status = run(sys.argv[1:])
    gc.freeze()  # This spares the search for garbage at exit too.
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    debug = "--debug" in arguments
    if debug:
        logging.basicConfig(level=logging.INFO)
    elif not logging.root.handlers:  # With a handler in place, Beam does not install one that prints.
        logging.root.addHandler(logging.NullHandler())

    with _interrupt_on_signals() as received_signals:
        try:
            with warnings.catch_warnings(action="default" if debug else "ignore"):
                parsed = parse(arguments)
                command = importlib.import_module(f"beam_nb.cli.{parsed.command}")
                status = command.run(parsed)
            sys.stdout.flush()
        except (KeyboardInterrupt, Exception) as error:
            if received_signals or isinstance(error, KeyboardInterrupt):
                return _report_stop(error, received_signals[0] if received_signals else signal.SIGINT)
            return _report_failure(error, debug)
    return status or 0


@contextmanager
def _interrupt_on_signals() -> Iterator[list[int]]:
    """Raise KeyboardInterrupt at the first signal to stop, and give the list of the signals that have been received.

    The list is needed because Beam turns KeyboardInterrupt into other errors.
    """
    received_signals: list[int] = []

    def interrupt(signal_number: int, _: FrameType | None) -> None:
        received_signals.append(signal_number)
        if len(received_signals) == 1:  # A second interrupt would cut the cleanup short.
            raise KeyboardInterrupt

    stop_signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup, SIGHUP is ignored and must stay so.
        stop_signals.append(signal.SIGHUP)
    previous_handlers = {number: signal.signal(number, interrupt) for number in stop_signals}
    try:
        yield received_signals
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _report_stop(error: BaseException, signal_number: int) -> int:
    """Say that the command was stopped, and return the exit status. The error's notes say what became of any job."""
    _print_error(" ".join(["Stopped.", *getattr(error, "__notes__", [])]))
    return _SIGNAL_STATUS_BASE + signal_number


def _report_failure(error: Exception, debug: bool) -> int:
    """Print the message for the error that is being handled, and return the exit status."""
    if isinstance(error, BrokenPipeError):  # The reader has had enough, as under `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Otherwise the flush at exit would fail too.
        return 0
    if debug:
        traceback.print_exc()
    _print_error(_message_of(error))
    return _BAD_INPUT_STATUS if isinstance(error, InputError) else _FAILED_RUN_STATUS


def _message_of(error: Exception) -> str:
    if isinstance(error, InputError | RunError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}."
    return f"{last_line(error)} (--debug shows more.)"


def _print_error(message: str) -> None:
    print("beam-nb:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)


class _PandasBlocker:
    """An import finder that hides pandas. Arrow imports it if it can, which takes longer than reading a small file."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("This command does without pandas.", name=name)

"""The program's entry: runs a command, and turns whatever stops it into a message and an exit status."""

import gc
import importlib
import logging
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn

from beam_nb.cli.arguments import parse
from beam_nb.errors import InputError, RunError, last_line, printable


def _fail(status: int, message: str, debug: bool) -> int:
    if debug:
        traceback.print_exc()
    print("beam-nb:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return status


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}{f': {error.filename}' if error.filename else ''}."
    return f"{last_line(error)} (--debug shows more.)"


def run(arguments: Sequence[str]) -> int:
    debug, signals = "--debug" in arguments, []

    def stop(number: int, _: FrameType | None) -> None:
        signals.append(number)  # Beam turns KeyboardInterrupt into other errors, so remember it
        if len(signals) == 1:  # a second one would cut the cleaning up short
            raise KeyboardInterrupt

    if debug:
        logging.basicConfig(level=logging.INFO)
    elif not logging.root.handlers:  # with a handler in place, Beam does not install one that prints
        logging.root.addHandler(logging.NullHandler())
    stoppers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        stoppers.append(signal.SIGHUP)
    handlers = {number: signal.signal(number, stop) for number in stoppers}
    try:
        with warnings.catch_warnings(action="default" if debug else "ignore"):
            options = parse(arguments)
            status = importlib.import_module(f"beam_nb.cli.{options.command}").run(options)
        sys.stdout.flush()
    except (KeyboardInterrupt, Exception) as error:
        if signals or isinstance(error, KeyboardInterrupt):
            return _fail(
                128 + [*signals, signal.SIGINT][0], " ".join(["Stopped.", *getattr(error, "__notes__", [])]), False
            )
        if isinstance(error, BrokenPipeError):  # as under `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        if isinstance(error, InputError | RunError):
            return _fail(2 if isinstance(error, InputError) else 1, str(error), debug)
        return _fail(1, _cause(error), debug)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return status or 0


class _WithoutPandas:
    """An import finder. Arrow imports pandas if it is installed, which takes longer than reading a small file."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("This command does without pandas.", name=name)


def main() -> NoReturn:
    if not any(argument == "export" or argument.startswith("--runner") for argument in sys.argv):
        sys.meta_path.insert(0, _WithoutPandas)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # we share the work among threads ourselves
    os.environ.setdefault(
        "ARROW_DEFAULT_MEMORY_POOL", "system"
    )  # Arrow's own gives pages back only to fetch them again
    # Importing Beam makes half a million objects that all stay; looking for garbage among them is a fifth of it.
    gc.set_threshold(1_000_000)
    status = run(sys.argv[1:])
    gc.freeze()  # nor need they be searched at exit
    sys.exit(status)

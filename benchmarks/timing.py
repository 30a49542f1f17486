"""Wall time and peak memory of one whole process."""

import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# With these, every start recompiles Python sources, or BLAS uses kernels meant for another processor.
UNSET = ("PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
ERROR_LINES = 20


class CommandError(Exception):
    pass


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int
    """Of the largest process, among the command and the descendants that it waited for."""


def time_command(command: list[str]) -> Timing:
    finished = subprocess.run(
        [sys.executable, "-I", "-S", str(PACKAGE / "stopwatch.py"), *command],
        cwd=PACKAGE.parent,
        env={name: value for name, value in os.environ.items() if name not in UNSET},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if finished.returncode:
        raise CommandError("\n".join([shlex.join(command), *finished.stderr.splitlines()[-ERROR_LINES:]]))
    seconds, peak_bytes = finished.stdout.split()
    return Timing(float(seconds), int(peak_bytes))


def warm_page_cache(file: Path) -> None:
    buffer = bytearray(1 << 20)
    with file.open("rb", buffering=0) as source:
        while source.readinto(buffer):
            pass

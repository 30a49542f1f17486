"""The tools that are compared, and how each is started."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import readers
from benchmarks.agreement import Statistics
from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Peer:
    name: str
    title: str
    distribution: str
    read: Callable[[Path], Statistics] | None
    skips: tuple[str, ...] = ()

    def command(self, python: str, workload: Workload, file: Path, model: Path) -> list[str]:
        return [python, "-m", f"benchmarks.peers.with_{self.name}", workload.name, str(file), str(model)]


@dataclass(frozen=True)
class OwnCommand:
    """A beam-nb command line.

    {flags} asks for the plain model, whose statistics the peers compute too, and {target} only names the label.
    {model} is what `train` wrote, {fitted} what `fitted` did, and {tiny} is the workload at the smallest scale.
    """

    title: str
    arguments: str
    only: tuple[str, ...] = ()

    def command(self, workload: Workload, file: Path, tiny: Path, model: Path, scratch: Path) -> list[str]:
        target = "--target 1" if workload.family else ""
        flags = f"{target} --plain --family {workload.family or 'auto'}"
        # Split before the paths go in, since they may hold spaces.
        words = self.arguments.replace("{flags}", flags).replace("{target}", target).split()
        filled = [
            word.format(file=file, tiny=tiny, model=model, scratch=scratch, fitted=scratch.parent / "fitted" / "m.nb")
            for word in words
        ]
        return [sys.executable, "-m", "beam_nb", *filled, "--quiet"]


LINE_COUNT = "wc -l"
TRAIN = OwnCommand("beam-nb", "train {file} {flags} --model {model}")

# Those that keep the most statistics come first, since the first model is the one that the others are held to.
PEERS = (
    Peer("duckdb", "DuckDB", "duckdb", readers.read_aggregates),
    Peer("polars", "Polars", "polars", readers.read_aggregates),
    Peer("sklearn", "scikit-learn", "scikit-learn", readers.read_sklearn),
    Peer("spark", "Spark ML", "pyspark", readers.read_spark, skips=("mixed",)),
    Peer("sklearn_cv", "scikit-learn cv", "scikit-learn", None, skips=("float", "sparse", "mixed")),
)
TOOL_NAMES = ("wc", "beam-nb", *(peer.name for peer in PEERS))

# Timed with --commands, as ratios to TRAIN. A row here is a column in the report.
OTHER_COMMANDS = {
    "fitted": OwnCommand("fitted", "train {file} {target} --model {scratch}/m.nb"),
    # These four need `fitted` before them.
    "drift": OwnCommand("drift", "drift {file} --model {fitted}"),
    "evaluate": OwnCommand("evaluate", "evaluate {file} --model {fitted}"),
    "predict": OwnCommand("predict", "predict {file} --model {fitted} --output {scratch}/predictions.csv"),
    "explain": OwnCommand("--explain 3", "predict {file} --model {fitted} --output {scratch}/p.csv --explain 3"),
    "auto": OwnCommand("--family auto", "train {file} {target} --plain --model {scratch}/m.nb", ("float",)),
    "one-worker": OwnCommand("one worker", "train {file} {flags} --model {scratch}/m.nb --direct_num_workers 1"),
    "two-workers": OwnCommand("two workers", "train {file} {flags} --model {scratch}/m.nb --direct_num_workers 2"),
    "start-up": OwnCommand("start-up", "train {tiny} {flags} --model {scratch}/m.nb --direct_num_workers 1"),
    "cv": OwnCommand("cv", "cv {file} {flags}"),
    "tune": OwnCommand("cv --plain --tune", "cv {file} {flags} --tune", ("dense", "float", "mixed")),
}


def installed_version(python: str, distribution: str) -> str | None:
    program = f"from importlib.metadata import version; print(version({distribution!r}))"
    try:
        return subprocess.run([python, "-c", program], capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None

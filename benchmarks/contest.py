"""All the chosen commands on one file: timed in turns, then held to the same model."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.agreement import Statistics, differences
from benchmarks.readers import read_beam_nb
from benchmarks.resaving import resaved
from benchmarks.timing import CommandError, Timing, time_command, warm_page_cache
from benchmarks.tools import LINE_COUNT, OTHER_COMMANDS, PEERS, TRAIN
from benchmarks.workloads import SMALLEST_SCALE, Workload


@dataclass(frozen=True)
class Plan:
    folder: Path
    scale: float
    runs: int
    tools: list[str]
    commands: list[str]
    peers_python: str
    saved_as: str | None = None


@dataclass(frozen=True)
class Entrant:
    title: str
    command: list[str]
    output: Path
    """A folder that is emptied before each run, so that no run profits from the last or is checked in its place."""
    read: Callable[[Path], Statistics] | None = None


@dataclass
class Outcome:
    file: str
    rows: int
    size_bytes: int
    timings: dict[str, list[Timing]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    agreeing: list[str] = field(default_factory=list)
    """The reference, then each tool whose model matched it."""
    differing: dict[str, list[str]] = field(default_factory=dict)

    def seconds(self, title: str) -> float | None:
        return median(run.seconds for run in self.timings[title]) if title in self.timings else None

    def peak_bytes(self, title: str) -> int | None:
        return max(run.peak_bytes for run in self.timings[title]) if title in self.timings else None


def hold_contest(workload: Workload, plan: Plan) -> Outcome:
    file = workload.cached(plan.folder, plan.scale, _progress)
    file = resaved(workload, file, plan.saved_as) if plan.saved_as else file
    outcome = Outcome(workload.name, workload.rows(plan.scale), file.stat().st_size)
    with tempfile.TemporaryDirectory(dir=plan.folder, prefix="models-") as scratch:
        entrants = list(_entrants(workload, plan, file, Path(scratch)))
        # Taking turns spreads any drift in the machine's speed over all the tools.
        for _ in range(plan.runs):
            for entrant in entrants:
                if entrant.title not in outcome.failures:
                    _time_once(entrant, file, outcome)
        _check_models(entrants, outcome)
    return outcome


def _entrants(workload: Workload, plan: Plan, file: Path, scratch: Path) -> Iterator[Entrant]:
    if "wc" in plan.tools:
        yield Entrant(LINE_COUNT, ["wc", "-l", str(file)], scratch / "wc")
    if "beam-nb" in plan.tools:
        model, tiny = scratch / "beam-nb" / "model", workload.cached(plan.folder, SMALLEST_SCALE, _progress)
        yield Entrant(TRAIN.title, TRAIN.command(workload, file, tiny, model, model.parent), model.parent, read_beam_nb)
        for name in plan.commands:
            other = OTHER_COMMANDS[name]
            if not other.only or workload.name in other.only:
                yield Entrant(other.title, other.command(workload, file, tiny, model, scratch / name), scratch / name)
    for peer in PEERS:
        if peer.name in plan.tools and workload.name not in peer.skips:
            model = scratch / peer.name / "model"
            yield Entrant(peer.title, peer.command(plan.peers_python, workload, file, model), model.parent, peer.read)


def _time_once(entrant: Entrant, file: Path, outcome: Outcome) -> None:
    shutil.rmtree(entrant.output, ignore_errors=True)
    entrant.output.mkdir()
    warm_page_cache(file)
    try:
        timing = time_command(entrant.command)
    except CommandError as error:
        outcome.failures[entrant.title] = str(error)
        outcome.timings.pop(entrant.title, None)
        _progress(f"{outcome.file}: {entrant.title} failed")
    else:
        outcome.timings.setdefault(entrant.title, []).append(timing)
        _progress(f"{outcome.file}: {entrant.title} {timing.seconds:.2f} s, {timing.peak_bytes / 1e6:,.0f} MB")


def _check_models(entrants: list[Entrant], outcome: Outcome) -> None:
    reference: Statistics | None = None
    for entrant in entrants:
        if entrant.read is None or entrant.title in outcome.failures:
            continue
        model = entrant.read(entrant.output / "model")
        if reference is None:
            reference = model
        elif found := differences(reference, model):
            outcome.differing[entrant.title] = found
            continue
        outcome.agreeing.append(entrant.title)


def _progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)

"""The results as Markdown and as JSON."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass

from benchmarks.agreement import TOLERANCES
from benchmarks.contest import Outcome
from benchmarks.tools import LINE_COUNT, OTHER_COMMANDS, PEERS, TRAIN

BASELINES = ("DuckDB", "Polars")
THREAD_COMMANDS = ("one-worker", "two-workers", "start-up")
TOOL_TITLES = [LINE_COUNT, TRAIN.title, *(peer.title for peer in PEERS)]
COMMAND_TITLES = [command.title for command in OTHER_COMMANDS.values()]


@dataclass(frozen=True)
class Report:
    hardware: str
    versions: dict[str, str]
    scale: float
    runs: int
    outcomes: list[Outcome]

    def as_markdown(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        sections = [
            f"{self.hardware}. {versions}".strip(" .") + ".",
            f"Whole processes at scale {self.scale:g}, file in the page cache. Median of {self.runs}, taking turns.",
            self._table("Seconds, and as a multiple of the faster of DuckDB and Polars:", TOOL_TITLES, _against_peers),
            self._table("Other commands: seconds, and as a multiple of `train --plain`:", COMMAND_TITLES, _against_own),
            self._threads(),
            self._table("Peak resident memory of the largest process, in MB:", TOOL_TITLES + COMMAND_TITLES, _memory),
            f"Models compared (counts exactly, sums within {TOLERANCES['sum']:g} and variances within "
            f"{TOLERANCES['variance']:g}, relatively; Spark ML by its probabilities):",
            "\n".join(f"- {outcome.file}: {_verdict(outcome)}" for outcome in self.outcomes),
        ]
        return "\n\n".join(filter(None, sections))

    def as_json(self) -> str:
        record = asdict(self)
        for outcome, entry in zip(self.outcomes, record["outcomes"], strict=True):
            entry["median_seconds"] = {title: outcome.seconds(title) for title in outcome.timings}
        return json.dumps(record, indent=2) + "\n"

    def _threads(self) -> str:
        gains = []
        for outcome in self.outcomes:
            one, two, start = (outcome.seconds(OTHER_COMMANDS[name].title) for name in THREAD_COMMANDS)
            if one and two and start and two > start:
                gains.append(f"{outcome.file} {(one - start) / (two - start):.2f}x")
        return f"Two workers against one, start-up aside: {', '.join(gains)}." if gains else ""

    def _table(self, caption: str, titles: list[str], cell: Callable[[Outcome, str], str]) -> str:
        shown = [title for title in titles if any(title in {*each.timings, *each.failures} for each in self.outcomes)]
        if not shown:
            return ""
        rows = [["File", *shown], ["---", *["---:"] * len(shown)]]
        for outcome in self.outcomes:
            cells = ["failed" if title in outcome.failures else cell(outcome, title) for title in shown]
            rows.append([f"{outcome.file}, {outcome.size_bytes / 1e6:,.0f} MB", *cells])
        return "\n".join([caption, "", *(f"| {' | '.join(row)} |" for row in rows)])


def _against_peers(outcome: Outcome, title: str) -> str:
    return _with_ratio(outcome.seconds(title), min(filter(None, map(outcome.seconds, BASELINES)), default=None))


def _against_own(outcome: Outcome, title: str) -> str:
    return _with_ratio(outcome.seconds(title), outcome.seconds(TRAIN.title))


def _with_ratio(seconds: float | None, baseline: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.2f} ({seconds / baseline:.2f}x)" if baseline else f"{seconds:.2f}"


def _memory(outcome: Outcome, title: str) -> str:
    peak = outcome.peak_bytes(title)
    return "" if peak is None else f"{peak / 1e6:,.0f}"


def _verdict(outcome: Outcome) -> str:
    findings = [f"{', '.join(outcome.agreeing)} agree"] if len(outcome.agreeing) > 1 else []
    for title, found in outcome.differing.items():
        findings.append(f"**{title} differs from {outcome.agreeing[0]}** ({'; '.join(found)})")
    return "; ".join(findings) or "not checked, for want of a second model"

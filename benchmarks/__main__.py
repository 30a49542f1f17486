"""Time beam-nb and its peers from file to model, and check that their models agree.

Prints Markdown. The exit status is 1 if a command failed or a model differed.
"""

import argparse
import os
import shutil
import sys
from collections.abc import Collection
from pathlib import Path

from benchmarks.contest import Plan, hold_contest
from benchmarks.hardware import describe_hardware
from benchmarks.report import Report
from benchmarks.resaving import SUFFIXES
from benchmarks.tools import OTHER_COMMANDS, PEERS, TOOL_NAMES, installed_version
from benchmarks.workloads import DEFAULT_FOLDER, SMALLEST_SCALE, WORKLOADS


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    plan = _plan(parser, options)
    versions = _versions(parser, plan)
    outcomes = [hold_contest(WORKLOADS[name], plan) for name in options.files]
    report = Report(describe_hardware(), versions, plan.scale, plan.runs, outcomes)
    print(report.as_markdown(), flush=True)
    for outcome in outcomes:
        for title, reason in outcome.failures.items():
            print(f"\n{title} failed on the {outcome.file} file.\n{reason}", file=sys.stderr)
    if options.json:
        options.json.write_text(report.as_json())
    return int(any(outcome.failures or outcome.differing for outcome in outcomes))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)

    def add_names(flag: str, names: Collection[str], purpose: str, nargs: str = "+") -> None:
        default = list(names) if nargs == "+" else None
        listing = f"{purpose}: {', '.join(names)}"
        parser.add_argument(flag, nargs=nargs, choices=names, default=default, metavar="NAME", help=listing)

    add_names("--files", WORKLOADS, "the files to use (default: all)")
    add_names("--tools", TOOL_NAMES, "the tools to time (default: all)")
    add_names("--commands", OTHER_COMMANDS, "also time these against train --plain (all, if none is named)", "*")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="report the median of N runs (default: 3)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows; at 1, the files total 3.9 GB")
    parser.add_argument(
        "--folder",
        type=Path,
        default=DEFAULT_FOLDER,
        help="where the files are kept between runs (default: %(default)s)",
    )
    parser.add_argument(
        "--peers-python",
        default=sys.executable,
        metavar="PYTHON",
        help="an interpreter that has benchmarks/requirements.txt (default: this one)",
    )
    parser.add_argument("--saved-as", choices=SUFFIXES, help="convert the files first; for beam-nb, DuckDB and Polars")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every run's figures to FILE")
    return parser


def _plan(parser: argparse.ArgumentParser, options: argparse.Namespace) -> Plan:
    commands = [] if options.commands is None else list(dict.fromkeys(options.commands or OTHER_COMMANDS))
    if any("{fitted}" in OTHER_COMMANDS[name].arguments for name in commands):
        commands = list(dict.fromkeys(["fitted", *commands]))
    python = shutil.which(options.peers_python)
    if python is None:
        parser.error(f"--peers-python: cannot run {options.peers_python}")
    if options.runs < 1 or not options.scale >= SMALLEST_SCALE:
        parser.error(f"--runs must be at least 1, and --scale at least {SMALLEST_SCALE}")
    if commands and "beam-nb" not in options.tools:
        parser.error("--commands needs beam-nb among --tools")
    if options.saved_as and not set(options.tools) <= {"wc", "beam-nb", "duckdb", "polars"}:
        parser.error("--saved-as needs --tools, from wc, beam-nb, duckdb and polars")
    if options.saved_as == "parquet" and "sparse" in options.files:
        parser.error("the sparse file is no table: leave it out of --files")
    # Absolute because commands start in the checkout; not resolved, since that would leave a virtual environment.
    return Plan(
        options.folder.absolute(),
        options.scale,
        options.runs,
        options.tools,
        commands,
        os.path.abspath(python),
        options.saved_as,
    )


def _versions(parser: argparse.ArgumentParser, plan: Plan) -> dict[str, str]:
    versions = {}
    if "beam-nb" in plan.tools:
        for distribution in ("beam-nb", "apache-beam"):
            versions[distribution] = installed_version(sys.executable, distribution) or "(not installed)"
    for peer in PEERS:
        if peer.name in plan.tools:
            version = installed_version(plan.peers_python, peer.distribution)
            if version is None:
                parser.error(
                    f"{plan.peers_python} has no {peer.distribution}: install benchmarks/requirements.txt and name "
                    f"that interpreter with --peers-python, or leave {peer.name} out of --tools"
                )
            versions[peer.title] = version
    return versions


if __name__ == "__main__":
    sys.exit(main())

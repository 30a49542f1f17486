"""Time and memory far from the usual shapes, each from one run of a whole command.

`shapes` runs a few extreme inputs. `growth` runs every command on a table, and then on ten times its rows, its classes
and its columns.
"""

import argparse
import shlex
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.timing import Timing, time_command
from benchmarks.workloads import DEFAULT_FOLDER, WORKLOADS

_BASE = {"rows": 50_000, "classes": 10, "columns": 20}
_COMMANDS = (
    "train {file} --model {scratch}/m.nb",
    "train {file} --plain --model {scratch}/plain.nb",
    "evaluate {file} --model {scratch}/m.nb",
    "predict {file} --model {scratch}/m.nb --output {scratch}/p.csv",
    "predict {file} --model {scratch}/m.nb --output {scratch}/p.csv --explain 3",
    "cv {file} --folds 3",
    "cv {file} --plain --tune",
    "update {file} --model {scratch}/m.nb --again --output {scratch}/twice.nb",
    "forget {file} --model {scratch}/twice.nb --output {scratch}/once.nb",
    "merge {scratch}/m.nb {scratch}/m.nb --again --output {scratch}/merged.nb",
    "inspect {scratch}/m.nb --report {scratch}/report.html",
    "export {scratch}/m.nb --to sql --output {scratch}/m.sql",
)


def _table(path: Path, rows: int, classes: int, columns: int) -> Path:
    """Write labels, and columns that say a little about them: three in four are numbers, and the rest categories."""
    random, labels = np.random.default_rng(0), np.arange(rows) % classes
    table: dict[str, np.ndarray] = {"label": np.char.add("c", labels.astype(str))}
    for number in range(columns):
        values = (random.normal(size=rows) + 0.3 * random.normal(size=classes)[labels]).round(2)
        table[f"x{number}"] = np.char.add("k", (2 * values).astype(int).astype(str)) if number % 4 == 3 else values
    pyarrow.csv.write_csv(pa.table(table), path, pyarrow.csv.WriteOptions(quoting_style="none"))
    return path


def _timed(template: str, file: Path, scratch: Path) -> Timing:
    words = [word.format(file=file, scratch=scratch) for word in template.split()]
    return time_command([sys.executable, "-m", "beam_nb", *words, "--quiet"])


def _cell(timing: Timing) -> str:
    return f"{timing.seconds:.1f} s, {timing.peak_bytes / 1e6:,.0f} MB"


def _inputs(folder: Path, scratch: Path) -> Iterator[tuple[str, str, Path]]:
    train, text = "train {file} --model {scratch}/m.nb", WORKLOADS["text"].cached(folder, 0.078)
    yield "100,000 classes in 4 MB", train, _table(scratch / "a.csv", 200_000, 100_000, 2)
    yield "10,000 columns of 30 rows", train, _table(scratch / "a.csv", 30, 2, 10_000)
    with text.open() as lines, (scratch / "a.tsv").open("w") as file:
        file.writelines(islice(lines, 40))
        file.write("0\t" + (" ".join(line.partition("\t")[2].strip() for line in lines) * 2)[:63_000_000] + "\n")
    yield "One line of 63 MB", train, scratch / "a.tsv"
    yield "`cv` on 39 MB of text", "cv {file}", text
    yield "`cv --tune` on the same", "cv {file} --tune", text


def shapes(folder: Path, scratch: Path) -> None:
    print("| Input | `--plain` | Default |\n| --- | ---: | ---: |")
    for title, template, file in _inputs(folder, scratch):
        cells = [_cell(_timed(template + flag, file, scratch)) for flag in (" --plain", "")]
        print(f"| {title} | {' | '.join(cells)} |", flush=True)
    file, cells = _table(scratch / "a.csv", 40_000, 20_000, 800), []
    for flag in ("--plain", ""):
        command = shlex.join([sys.executable, "-m", "beam_nb", "train", str(file), f"--model={scratch}/m.nb"])
        capped = f"ulimit -v 2000000; {command} {flag} 2>&1 | grep 'larger than the limit'"
        cells.append(_cell(time_command(["sh", "-c", capped])))
    print(f"| Refusing 20,000 classes by 600 numbers, under a cap of 2 GB | {' | '.join(cells)} |")


def growth(_: Path, scratch: Path) -> None:
    shapes = [_BASE, *(_BASE | {name: 10 * size} for name, size in _BASE.items())]
    tables = (_table(scratch / "a.csv", **shape) for shape in shapes)
    timings = [[_timed(template, file, scratch) for template in _COMMANDS] for file in tables]
    print("| Command | Base | Rows | Classes | Columns |\n| --- | ---: | ---: | ---: | ---: |")
    for template, (base, *others) in zip(_COMMANDS, zip(*timings, strict=True), strict=True):
        words = template.split()
        title = " ".join(
            [words[0], *(word for word in words if word in ("--plain", "--explain", "--tune", "--report"))]
        )
        ratios = (f"{own.seconds / base.seconds:.1f}×, {own.peak_bytes / base.peak_bytes:.1f}×" for own in others)
        print(f"| `{title}` | {_cell(base)} | {' | '.join(ratios)} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.extremes", description=__doc__)
    parser.add_argument("trial", choices=("shapes", "growth"))
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER, help="where the files are kept between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (shapes if options.trial == "shapes" else growth)(options.folder, Path(scratch))


if __name__ == "__main__":
    main()

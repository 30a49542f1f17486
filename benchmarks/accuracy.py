"""Accuracy, log loss and training time of beam-nb and of other classifiers on public data sets, as Markdown.

Test rows are those whose index is a multiple of 5, unless the set has its own split. A set of under 2,000 rows is
tested on all five such folds. beam-nb's time is that of the whole command; a peer's leaves out starting Python.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.classifiers import CLASSIFIERS, Classifier, Score
from benchmarks.public_sets import LARGE_TEXTS, SETS, SUITE, TABLES, TEXTS, write_splits


def mean(scores: Sequence[Score], by_rows: bool) -> Score:
    """Average the scores of folds by their rows, or those of sets equally."""
    rows = [score.rows for score in scores]
    figures = [(score.accuracy, score.log_loss, score.seconds) for score in scores]
    return Score(sum(rows), *np.average(figures, axis=0, weights=rows if by_rows else None).tolist())


def _print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _print_scores(name: str, scores: Iterable[Score]) -> None:
    _print_row([name, *(f"{100 * s.accuracy:.1f} / {s.log_loss:.3f} / {s.seconds:.2f}" for s in scores)])


def _compare(kind: str, names: Sequence[str], classifiers: Sequence[Classifier], data: Path, folder: Path) -> None:
    print()
    _print_row([kind, *(classifier.title for classifier in classifiers)])
    _print_row(["---", *("---:" for _ in classifiers)])
    table = []
    for name in names:
        splits = write_splits(name, data, folder)
        table.append([mean([one.run(*split) for split in splits], by_rows=True) for one in classifiers])
        _print_scores(name, table[-1])
    _print_scores("**Mean**", (mean(column, by_rows=False) for column in zip(*table, strict=True)))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of the public sets")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--tools", nargs="+", choices=CLASSIFIERS, default=list(CLASSIFIERS))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the splits here, as CSV files")
    options = parser.parse_args(arguments)
    if not options.data.is_dir():
        parser.error(f"there is no folder {options.data}; --data names the folder of the public sets")
    installed = []
    for classifier in map(CLASSIFIERS.__getitem__, options.tools):
        if find_spec(classifier.module):
            installed.append(classifier)
        else:
            print(f"{classifier.title} is skipped: install it from benchmarks/requirements.txt.", file=sys.stderr)
    print("Accuracy in percent / log loss / seconds to train.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for kind, sets in (("Table", TABLES), ("Table", SUITE), ("Text", TEXTS), ("Text", LARGE_TEXTS)):
            names = [name for name in options.sets if name in sets]
            classifiers = [classifier for classifier in installed if kind in classifier.kinds]
            if names and classifiers:
                _compare(kind, names, classifiers, options.data, folder)


if __name__ == "__main__":
    main()

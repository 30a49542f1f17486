"""The costs that do not grow with the data: starting, scoring one row, and opening many files.

It needs lightgbm and fasttext-wheel, and the public data sets.
"""

import argparse
import sys
import tempfile
import timeit
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import beam_nb
from benchmarks.public_sets import read_split, write_splits
from benchmarks.timing import time_command
from benchmarks.workloads import WORKLOADS

FILES, ROWS_A_FILE = 100_000, 10
PROGRAM = [sys.executable, "-m", "beam_nb"]
Row = tuple[str, float, str, float]


def _in_turns(*commands: list[str], runs: int = 5) -> list[float]:
    rounds = [[time_command(command).seconds for command in commands] for _ in range(runs)]
    return [median(seconds) for seconds in zip(*rounds, strict=True)]


def _python(script: str) -> list[str]:
    return [sys.executable, "-c", script]


def _starting(folder: Path) -> Iterator[Row]:
    WORKLOADS["mixed"].write(rows := folder / "thousand.csv", 1000 / WORKLOADS["mixed"].full_rows)
    ours, beam = _in_turns([*PROGRAM, "train", str(rows), "--holdout", "0.2"], _python("import apache_beam"))
    yield "Train and evaluate on 1,000 rows", ours, "importing Beam", beam


def _a_call(*timed: tuple[Callable[[Any], Any], Sequence[Any]]) -> list[float]:
    """Return the seconds that each function takes for one of its rows."""
    rounds = [
        [timeit.timeit(partial(deque, map(call, rows), 0), number=1) / len(rows) for call, rows in timed]
        for _ in range(3)
    ]
    return [median(seconds) for seconds in zip(*rounds, strict=True)]


def _trained(train: Path, *flags: str) -> str:
    time_command(
        [*PROGRAM, "train", str(train), "--target", "y", "--model", path := f"{train}{''.join(flags)}.nb", *flags]
    )
    return path


def _one_message(folder: Path, data: Path) -> Iterator[Row]:
    import fasttext

    [(train, test)] = write_splits("sms", data, folder)
    first = _python(f"import beam_nb; beam_nb.load({(path := _trained(train))!r}).predict(['win cash now'])")
    ours, theirs = _in_turns(first, _python("import sklearn"))
    yield "Load a model and predict once", ours, "importing scikit-learn", theirs
    features, labels = read_split(train)
    (lines := folder / "lines").write_text("".join(map("__label__{} {}\n".format, labels, features.text)))
    peer, texts = fasttext.train_supervised(str(lines), wordNgrams=2, verbose=0), list(read_split(test)[0].text)
    ours, theirs = _a_call(
        (beam_nb.load(path).predict_one, texts), (lambda text: peer.f.predict(f"{text}\n", 1, 0.0, "strict"), texts)
    )
    yield "`predict_one` on an SMS", ours, "fastText", theirs


def _one_row(folder: Path, data: Path) -> Iterator[Row]:
    import lightgbm

    [(train, _)] = write_splits("adult", data, folder)
    features, labels = read_split(train)
    rows = features[:3000].astype(object).where(features.notna(), None).to_dict("records")
    coded = features.apply(lambda cells: cells if cells.dtype.kind in "if" else cells.factorize()[0]).to_numpy(float)
    peer = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(coded, labels == labels[0]))
    for flags in ([], ["--boost"]):
        model = beam_nb.load(_trained(train, *flags))
        ours, theirs = _a_call(
            (model.predict_one, rows), (partial(peer.predict, num_threads=1), list(coded[:3000, None]))
        )
        yield f"`predict_one` on a dict of adult {' '.join(flags)}".strip(), ours, "LightGBM on coded numbers", theirs


def _many_trees(folder: Path, data: Path) -> Iterator[Row]:
    """Both have as many trees, and score a DataFrame. LightGBM may use every core."""
    import lightgbm

    [(train, _)] = write_splits("flights", data, folder)
    features, labels = read_split(train)
    rows = features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
    model = beam_nb.load(_trained(train, "--boost"))
    settings, n_trees = {"objective": "binary", "verbose": -1}, model.summary()["trees"]
    peer = lightgbm.train(settings, lightgbm.Dataset(rows, labels == labels[0]), n_trees)
    ours, theirs = _a_call((model.predict_proba, [rows]), (peer.predict, [rows]))
    yield f"`predict_proba` on {len(rows):,} flights, with {n_trees} trees", ours, "LightGBM", theirs


def _many_files(folder: Path) -> Iterator[Row]:
    WORKLOADS["mixed"].write(one := folder / "one.csv", FILES * ROWS_A_FILE / WORKLOADS["mixed"].full_rows)
    (many := folder / "many").mkdir()
    header, *lines = one.read_bytes().splitlines(keepends=True)
    for number in range(FILES):
        (many / f"{number}.csv").write_bytes(
            header + b"".join(lines[number * ROWS_A_FILE : (number + 1) * ROWS_A_FILE])
        )
    opening = _python(f"import os\nfor file in os.scandir({str(many)!r}): file.stat(); open(file, 'rb').read()")
    train = [*PROGRAM, "train", "--plain", "--model", str(folder / "m.nb")]
    ours, opened, single = _in_turns([*train, str(many)], opening, [*train, str(one)], runs=3)
    yield (
        f"Train on {FILES:,} files, minus {opened:.2f} s to open them",
        ours - opened,
        "the same rows in one file",
        single,
    )


def _shown(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds > 0.01 else f"{1e6 * seconds:.1f} µs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of the public sets")
    data = parser.parse_args().data
    print("| Task | beam-nb | Against | Its time | Ratio |\n| --- | ---: | --- | ---: | ---: |")
    with tempfile.TemporaryDirectory() as name:
        for rows in (
            _starting(Path(name)),
            _one_row(Path(name), data),
            _one_message(Path(name), data),
            _many_trees(Path(name), data),
            _many_files(Path(name)),
        ):
            for task, ours, other, theirs in rows:
                print(f"| {task} | {_shown(ours)} | {other} | {_shown(theirs)} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()

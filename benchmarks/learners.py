"""From file to model: the default beam-nb beside LightGBM on the mixed file, and beside fastText on the text file.

Each trains as a whole process on the scale 1 file, with its default settings and every core. Each is then tested on
the rows that the generator draws next. It needs lightgbm, pandas and fasttext-wheel.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import time_command, warm_page_cache
from benchmarks.workloads import DEFAULT_FOLDER, WORKLOADS

_PEERS = {"mixed": "LightGBM", "text": "fastText"}
_WITH_TEST_ROWS = 1.04  # the scale of a file that starts with the rows of scale 1


def _table(file: Path) -> tuple[Any, Any]:
    import pandas as pd

    kinds = dict.fromkeys((f"kind{number}" for number in range(12)), "category")
    table = pd.read_csv(file, engine="pyarrow", dtype=kinds)
    return table.drop(columns="label"), table.label == "churn"


def _train_peer(name: str, file: Path, model: Path) -> None:
    if name == "mixed":
        import lightgbm

        lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(*_table(file))).save_model(model)
    else:
        import fasttext

        from beam_nb.threads import cores

        fasttext.train_supervised(str(file), thread=cores(), verbose=0).save_model(str(model))


def _peer_accuracy(name: str, test: Path, model: Path) -> float:
    if name == "mixed":
        import lightgbm

        features, churned = _table(test)
        return float(((np.asarray(lightgbm.Booster(model_file=model).predict(features)) > 0.5) == churned).mean())
    import fasttext

    return fasttext.load_model(str(model)).test(str(test))[1]


def _split(name: str, folder: Path, scratch: Path) -> tuple[Path, Path]:
    """Write the training and the test file. fastText's marks on the labels are read by beam-nb too."""
    workload = WORKLOADS[name]
    whole = workload.cached(folder, _WITH_TEST_ROWS)
    paths = scratch / "train", scratch / "test"
    with whole.open("rb") as lines:
        header = next(lines) if workload.has_header else b""
        for path, count in zip(paths, (workload.rows(1), None), strict=True):
            with path.open("wb") as file:
                file.write(header)
                file.writelines(b"__label__" * (name == "text") + line for line in islice(lines, count))
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.learners", description=__doc__)
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER, help="where the files are kept between runs")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--train-peer", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.train_peer:
        _train_peer(options.train_peer[0], *map(Path, options.train_peer[1:]))
        return
    print("| File | beam-nb | Its accuracy | Peer | Its time | Its accuracy | Speed-up |")
    print("| --- | ---: | ---: | --- | ---: | ---: | ---: |")
    program = [sys.executable, "-m", "beam_nb"]
    for name, peer in _PEERS.items():
        with tempfile.TemporaryDirectory() as scratch:
            train, test = _split(name, options.folder, Path(scratch))
            ours, theirs = f"--model={scratch}/ours", Path(scratch, "theirs")
            commands = (
                [*program, "train", str(train), ours],
                [sys.executable, "-m", "benchmarks.learners", "--train-peer", name, str(train), str(theirs)],
            )
            warm_page_cache(train)
            runs = [[time_command(command).seconds for command in commands] for _ in range(options.runs)]
            own, other = map(statistics.median, zip(*runs, strict=True))
            accuracy = json.loads(subprocess.check_output([*program, "evaluate", test, ours, "--json"]))["accuracy"]
            figures = f"{own:.1f} | {accuracy:.2%} | {peer} | {other:.1f} | {_peer_accuracy(name, test, theirs):.2%}"
            print(f"| {name} | {figures} | {other / own:.1f}× |", flush=True)


if __name__ == "__main__":
    main()

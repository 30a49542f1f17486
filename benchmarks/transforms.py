"""The public transforms beside the command, and on single rows.

python -m benchmarks.transforms FILE...
"""

import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

import apache_beam as beam
import numpy as np

import beam_nb
from benchmarks.workloads import WORKLOADS

_ROWS = 200_000
_RUNS = 3
_PIPELINE = """
from beam_nb.beam_internals import import_beam_lightly
import_beam_lightly()  # as the command does, so that only the pipelines differ
import apache_beam as beam, beam_nb
with beam.Pipeline("FnApiRunner") as p:
    (p | beam_nb.ReadRows({path!r}) | beam_nb.Train(**{options!r})).model | beam_nb.WriteModel({model!r})
"""


def _seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def _on_files(path: str, model: str) -> None:
    workload = next(one for one in WORKLOADS.values() if path.endswith(one.name + one.suffix))
    options = {"target": "1"} if workload.family else {}
    flags = [f"--{name}={value}" for name, value in options.items()]
    script = _PIPELINE.format(path=path, options=options, model=model)
    runs = [
        (_seconds("-m", "beam_nb", "train", path, "--model", model, *flags), _seconds("-c", script))
        for _ in range(_RUNS)
    ]
    command, pipeline = map(statistics.median, zip(*runs, strict=True))
    print(
        f"{workload.name}: the command {command:.2f} s, ReadRows | Train {pipeline:.2f} s ({pipeline / command:.2f}x)"
    )


def _on_rows(model: str) -> None:
    rng = np.random.default_rng(0)
    rows = [
        {"label": "ab"[n % 2]}
        | {f"amount{i}": round(rng.lognormal(3), 2) for i in range(8)}
        | {f"kind{i}": f"value-{rng.integers(3 + 10 * i)}" for i in range(12)}
        for n in range(2000)
    ]
    columns = {name: "auto" if name.startswith("amount") else "categorical" for name in rows[0] if name != "label"}
    steps: dict[str, Any] = {
        "Train": lambda p, rows: (rows | beam_nb.Train("label", columns)).model | beam_nb.WriteModel(model),
        "Classify": lambda p, rows: rows | beam_nb.Classify(p | beam_nb.ReadModel(model)),
    }
    for name, step in steps.items():
        start = time.perf_counter()
        with beam.Pipeline("FnApiRunner") as pipeline:
            step(pipeline, pipeline | beam.Create([0]) | beam.FlatMap(lambda _: rows * (_ROWS // len(rows))))
        print(f"{name}: {_ROWS / (time.perf_counter() - start):,.0f} dicts of 21 columns a second")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for path in sys.argv[1:]:
            _on_files(path, f"{folder}/model.nb")
        _on_rows(f"{folder}/model.nb")


if __name__ == "__main__":
    main()

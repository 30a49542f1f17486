"""Times `train`, `evaluate` and `drift` as commands and as Python calls, on small and large inputs.

The commands read Parquet. The calls take the same rows from pandas, Polars, Arrow and the path. It needs pandas and
Polars.
"""

import argparse
import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import beam_nb
from beam_nb.errors import InputWarning
from benchmarks.timing import time_command

_READERS: dict[str, Callable[[Path], Any]] = {
    "pandas": pd.read_parquet,
    "Polars": pl.read_parquet,
    "Arrow": pq.read_table,
    "Path": str,
}
_GROWTH = 10  # the large input has this many times the rows of the small one


def _rare_class(n_rows: int) -> pa.Table:
    """Return 15 numbers and 5 categories, with one class in 1% of the rows."""
    random = np.random.default_rng(0)
    is_rare = random.random(n_rows) < 0.01
    numbers = random.normal(size=(20, n_rows)) + 0.3 * is_rare
    columns = {f"x{i}": values for i, values in enumerate(numbers[:15])}
    columns |= {
        f"c{i}": np.char.add("k", (2 * values).astype(int).astype(str)) for i, values in enumerate(numbers[15:])
    }
    return pa.table(columns | {"label": np.where(is_rare, "fraud", "fine")})


def _korean(n_rows: int) -> pa.Table:
    """Return texts of 12 words out of 30,000, each of three Korean syllables, in 5 classes."""
    random = np.random.default_rng(0)
    words = np.array(["".join(map(chr, word)) for word in 0xAC00 + random.integers(0, 1000, (30_000, 3))])
    labels = random.integers(0, 5, n_rows)
    ranks = random.zipf(1.2, (n_rows, 12)) + labels[:, None] * (random.random((n_rows, 12)) < 0.3)
    texts = list(map(" ".join, words[ranks % len(words)].tolist()))
    return pa.table({"text": texts, "label": np.char.add("c", labels.astype(str))})


def _embeddings(n_rows: int) -> pa.Table:
    """Return a list column of 768 values, in 20 classes."""
    random = np.random.default_rng(0)
    centres = 0.08 * random.standard_normal((20, 768), np.float32)
    labels = random.integers(0, 20, n_rows)
    values = random.standard_normal((n_rows, 768), np.float32) + centres[labels]
    embeddings = pa.FixedSizeListArray.from_arrays(values.ravel(), 768).cast(pa.list_(pa.float32()))
    return pa.table({"embedding": embeddings, "label": np.char.add("c", labels.astype(str))})


_INPUTS: dict[str, tuple[Callable[[int], pa.Table], int]] = {  # each with the rows of its small size
    "A rare class": (_rare_class, 100_000),
    "Korean text": (_korean, 100_000),
    "Embeddings": (_embeddings, 10_000),
}


def _time_jobs(file: Path) -> Iterator[tuple[str, list[float]]]:
    """Yield each job's seconds as a command, and then as a call on each form of the rows."""
    model_path = file.with_suffix(".nb")
    forms = [read(file) for read in _READERS.values()]
    for job in ("train", "evaluate", "drift"):
        flags = ["--target", "label"] if job == "train" else []
        command = time_command([sys.executable, "-m", "beam_nb", job, str(file), f"--model={model_path}", *flags])
        call = partial(beam_nb.train, target="label") if job == "train" else getattr(beam_nb.load(model_path), job)
        yield job, [command.seconds, *(timeit.timeit(partial(call, rows), number=1) for rows in forms)]


def main() -> None:
    argparse.ArgumentParser(prog="python -m benchmarks.python_calls", description=__doc__).parse_args()
    warnings.simplefilter("ignore", InputWarning)  # A model is evaluated on its own training rows.
    print(f"| Input | Job | Command | {' | '.join(_READERS)} |")
    print("| --- | --- |" + " ---: |" * (1 + len(_READERS)))
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "rows.parquet"
        for title, (make_rows, n_rows) in _INPUTS.items():
            pq.write_table(make_rows(n_rows), file)
            small = dict(_time_jobs(file))
            pq.write_table(make_rows(_GROWTH * n_rows), file)
            for job, large in _time_jobs(file):
                cells = (f"{first:.2f}, {second:.2f}" for first, second in zip(small[job], large, strict=True))
                print(f"| {title} | `{job}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

"""One program per peer: `python -m benchmarks.peers.with_duckdb WORKLOAD FILE MODEL_FOLDER`.

They are timed whole, so each imports its own library and nothing of the harness. Each is told the file's columns and
types, which beam-nb has to detect, and saves its result in whatever shape is cheapest for it.
"""

import sys
from collections.abc import Callable
from pathlib import Path

DENSE_FEATURES = [f"c{number}" for number in range(2, 102)]
FLOAT_FEATURES = [f"c{number}" for number in range(2, 52)]
AMOUNTS = [f"amount{number}" for number in range(8)]
KINDS = [f"kind{number}" for number in range(12)]


def serve(**trainers: Callable[[str, Path], None]) -> None:
    workload, file, model = sys.argv[1:]
    Path(model).mkdir()
    trainers[workload](file, Path(model))

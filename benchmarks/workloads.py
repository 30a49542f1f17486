"""The five benchmark files, and their cache on disk."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.csv

from benchmarks import generators

DEFAULT_FOLDER = Path(tempfile.gettempdir()) / f"beam-nb-benchmarks-{os.getuid()}"
SEED = 1
ROWS_PER_DRAW = 40_000
# Below this a class may have no rows, and Spark's unnamed classes could not be matched to labels.
SMALLEST_SCALE = 0.001


@dataclass(frozen=True)
class Workload:
    name: str
    suffix: str
    full_rows: int
    generator: Callable[[np.random.Generator], generators.Generator]
    family: str | None = None
    """Passed to beam-nb with `--target 1`. With None, beam-nb works out the target and the families itself."""
    has_header: bool = False

    @property
    def separator(self) -> str:
        return "\t" if self.suffix == ".tsv" else ","

    def rows(self, scale: float) -> int:
        return round(self.full_rows * scale)

    def path(self, folder: Path, scale: float) -> Path:
        return folder / f"scale-{scale:g}" / f"{self.name}{self.suffix}"

    def cached(self, folder: Path, scale: float, announce: Callable[[str], None] | None = None) -> Path:
        """Return the file's path in the folder, writing the file first if it is not there."""
        if not (file := self.path(folder, scale)).exists():
            if announce:
                announce(f"writing {file}")
            self.write(file, scale)
        return file

    def write(self, path: Path, scale: float) -> None:
        """The same scale gives the same bytes, for one version of NumPy."""
        generator = self.generator(np.random.default_rng(SEED))
        bare_cells = pyarrow.csv.WriteOptions(delimiter=self.separator, include_header=False, quoting_style="none")
        path.parent.mkdir(parents=True, exist_ok=True)
        # An interrupted run must not leave a short file that the next run takes for a cached one.
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            with draft.open("wb") as sink:
                for remaining in range(self.rows(scale), 0, -ROWS_PER_DRAW):
                    drawn = generator.draw(min(remaining, ROWS_PER_DRAW))
                    if self.has_header and not sink.tell():
                        sink.write(f"{self.separator.join(drawn.schema.names)}\n".encode())
                    pyarrow.csv.write_csv(drawn, sink, bare_cells)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("dense", ".csv", 5_000_000, generators.Counts, family="multinomial"),
        Workload("float", ".csv", 2_400_000, generators.Measurements, family="gaussian"),
        Workload("text", ".tsv", 1_000_000, generators.Documents),
        Workload("sparse", ".svm", 1_000_000, generators.SparseVectors),
        Workload("mixed", ".csv", 5_000_000, generators.Customers, has_header=True),
    )
}

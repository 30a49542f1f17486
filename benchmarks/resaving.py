"""A benchmark file as Parquet or under gzip, with the defaults of DuckDB and of the gzip command."""

import gzip
import shutil
from pathlib import Path

from benchmarks.workloads import Workload

SUFFIXES = {"parquet": ".parquet", "gzip": ".gz"}


def _write_parquet(workload: Workload, file: Path, new: Path) -> None:
    import duckdb

    duckdb.execute("SET enable_progress_bar = false")
    rows = duckdb.read_csv(str(file), header=workload.has_header, sep=workload.separator)
    if not workload.has_header:
        names = ["label", *(f"c{number + 1}" for number in range(1, len(rows.columns)))]
        rows = rows.project(", ".join(f"{old} AS {name}" for old, name in zip(rows.columns, names, strict=True)))
    rows.write_parquet(str(new))


def resaved(workload: Workload, file: Path, form: str) -> Path:
    """Kept beside the file."""
    path, draft = file.with_name(file.name + SUFFIXES[form]), file.with_name(f".{file.name}.{form}")
    if not path.exists():
        if form == "parquet":
            _write_parquet(workload, file, draft)
        else:
            with file.open("rb") as old, gzip.open(draft, "wb", 6) as new:
                shutil.copyfileobj(old, new)
        draft.replace(path)
    return path

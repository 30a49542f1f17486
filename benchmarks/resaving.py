"""A benchmark file as Parquet or under gzip, with the defaults of pyarrow and of the gzip command."""

import gzip
import shutil
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet

from benchmarks.workloads import Workload

SUFFIXES = {"parquet": ".parquet", "gzip": ".gz"}


def _write_parquet(workload: Workload, file: Path, new: Path) -> None:
    table = pyarrow.csv.read_csv(
        file,
        pyarrow.csv.ReadOptions(autogenerate_column_names=not workload.has_header),
        pyarrow.csv.ParseOptions(delimiter=workload.separator),
        pyarrow.csv.ConvertOptions(strings_can_be_null=True),
    )
    names = table.column_names if workload.has_header else ["label", *(f"c{n + 1}" for n in range(1, table.shape[1]))]
    pyarrow.parquet.write_table(table.rename_columns(names), new)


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

"""The statistics as Polars queries, saved in the layout that `readers.read_aggregates` describes."""

from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.peers import AMOUNTS, DENSE_FEATURES, FLOAT_FEATURES, KINDS, serve


def dense(file: str, model: Path) -> None:
    rows = _scan(file, dict.fromkeys(["label", *DENSE_FEATURES], pl.Int64))
    _save(model, classes=_by_class(rows, pl.col(DENSE_FEATURES).sum().name.suffix(" sum")))


def floats(file: str, model: Path) -> None:
    rows = _scan(file, {"label": pl.Int32} | dict.fromkeys(FLOAT_FEATURES, pl.Float64))
    _save(model, classes=_by_class(rows, *_moments(FLOAT_FEATURES)))


def text(file: str, model: Path) -> None:
    rows = _scan(file, {"label": pl.Int32, "text": pl.String}, separator="\t")
    words = rows.select("label", value=pl.col("text").str.split(" ")).explode("value")
    counts = words.group_by("value", "label").len("count")
    _save(model, classes=_by_class(rows), values=counts.with_columns(column=pl.lit("c2")))


def sparse(file: str, model: Path) -> None:
    fields, pair = pl.col("line"), pl.col("entry").struct
    rows = (
        _scan(file, {"line": pl.String})
        .select(fields.str.split(" "))
        .select(label=fields.list.first().cast(pl.Int32), entry=fields.list.slice(1))
    )
    sums = (
        rows.explode("entry")
        .with_columns(pl.col("entry").str.split_exact(":", 1))
        .select("label", value=pair[0].cast(pl.Int32), amount=pair[1].cast(pl.Float64))
        .group_by("value", "label")
        .agg(count=pl.len(), sum=pl.col("amount").sum())
    )
    _save(model, classes=_by_class(rows), values=sums.with_columns(column=pl.lit("features")))


def mixed(file: str, model: Path) -> None:
    types = {"label": pl.String} | dict.fromkeys(AMOUNTS, pl.Float64) | dict.fromkeys(KINDS, pl.String)
    # Thirteen aggregations of one frame in memory measured faster than streaming the file into all of them.
    rows = _scan(file, types, header=True).collect().lazy()
    counts = pl.concat(
        rows.group_by("label", value=kind).len("count").drop_nulls("value").with_columns(column=pl.lit(kind))
        for kind in KINDS
    )
    classes = _by_class(rows, pl.col(AMOUNTS).count().name.suffix(" count"), *_moments(AMOUNTS))
    _save(model, engine="in-memory", classes=classes, values=counts)


def _scan(file: str, types: dict[str, Any], separator: str = ",", header: bool = False) -> pl.LazyFrame:
    if file.endswith(".parquet"):
        return pl.scan_parquet(file, glob=False).select(pl.nth(n).alias(name) for n, name in enumerate(types))
    return pl.scan_csv(file, schema=types, separator=separator, has_header=header, quote_char=None, glob=False)


def _moments(columns: list[str]) -> list[pl.Expr]:
    return [pl.col(columns).sum().name.suffix(" sum"), pl.col(columns).var(ddof=0).name.suffix(" variance")]


def _by_class(rows: pl.LazyFrame, *aggregates: pl.Expr) -> pl.LazyFrame:
    return rows.group_by("label").agg(*aggregates, rows=pl.len())


def _save(model: Path, engine: Any = "streaming", **queries: pl.LazyFrame) -> None:
    # Run together, the queries share one scan of the file.
    sinks = [
        query.sink_parquet(
            model / f"{name}.parquet", compression="uncompressed", statistics=False, maintain_order=False, lazy=True
        )
        for name, query in queries.items()
    ]
    pl.collect_all(sinks, engine=engine)


if __name__ == "__main__":
    serve(dense=dense, float=floats, text=text, sparse=sparse, mixed=mixed)

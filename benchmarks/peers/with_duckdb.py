"""The statistics as DuckDB queries, saved in the layout that `readers.read_aggregates` describes."""

from pathlib import Path

import duckdb

from benchmarks.peers import AMOUNTS, DENSE_FEATURES, FLOAT_FEATURES, KINDS, serve


def dense(file: str, model: Path) -> None:
    rows = _scan(file, dict.fromkeys(["label", *DENSE_FEATURES], "INTEGER"))
    _save_classes(rows, _aggregates(DENSE_FEATURES, sum="sum"), model)


def floats(file: str, model: Path) -> None:
    rows = _scan(file, {"label": "INTEGER"} | dict.fromkeys(FLOAT_FEATURES, "DOUBLE"))
    _save_classes(rows, _aggregates(FLOAT_FEATURES, sum="sum", variance="var_pop"), model)


def text(file: str, model: Path) -> None:
    rows = _scan(file, {"label": "INTEGER", "text": "VARCHAR"}, separator="\t")
    _save_classes(rows, [], model)
    _save(
        f"""SELECT 'c2' AS "column", value, label, count(*) AS count
            FROM (SELECT label, unnest(string_split(text, ' ')) AS value FROM {rows})
            GROUP BY value, label""",
        model / "values.parquet",
    )


def sparse(file: str, model: Path) -> None:
    lines = _scan(file, {"line": "VARCHAR"})
    _save_classes(f"(SELECT line[:strpos(line, ' ') - 1]::INTEGER AS label FROM {lines})", [], model)
    _save(
        f"""WITH split AS (SELECT string_split(line, ' ') AS fields FROM {lines}),
                 entries AS (SELECT fields[1]::INTEGER AS label, unnest(fields[2:]) AS entry FROM split),
                 pairs AS (SELECT label, string_split(entry, ':') AS pair FROM entries)
            SELECT 'features' AS "column", pair[1]::INTEGER AS value, label,
                   count(*) AS count, sum(pair[2]::DOUBLE) AS sum
            FROM pairs GROUP BY value, label""",
        model / "values.parquet",
    )


def mixed(file: str, model: Path) -> None:
    types = {"label": "VARCHAR"} | dict.fromkeys(AMOUNTS, "DOUBLE") | dict.fromkeys(KINDS, "VARCHAR")
    # Two scans that each parse only their own columns cost about as much as one scan into a table, in far less memory.
    rows = _scan(file, types, header=True)
    _save_classes(rows, _aggregates(AMOUNTS, count="count", sum="sum", variance="var_pop"), model)
    column = " ".join(f"WHEN {kind} IS NOT NULL THEN '{kind}'" for kind in KINDS)
    _save(
        f"""SELECT CASE {column} END AS "column", coalesce({", ".join(KINDS)}) AS value, label, count(*) AS count
            FROM {rows} GROUP BY GROUPING SETS ({", ".join(f"(label, {kind})" for kind in KINDS)})
            HAVING value IS NOT NULL""",
        model / "values.parquet",
    )


def _scan(file: str, types: dict[str, str], separator: str = ",", header: bool = False) -> str:
    if file.endswith(".parquet"):
        return f"read_parquet({_literal(file)}) AS _({', '.join(types)})"
    return f"""read_csv({_literal(file)}, columns = {types}, delim = '{separator}', header = {header},
                        quote = '', escape = '', auto_detect = false)"""


def _aggregates(columns: list[str], **functions: str) -> list[str]:
    return [f'{function}({column}) AS "{column} {name}"' for column in columns for name, function in functions.items()]


def _save_classes(rows: str, aggregates: list[str], model: Path) -> None:
    selection = ", ".join(["label", 'count(*) AS "rows"', *aggregates])
    _save(f"SELECT {selection} FROM {rows} GROUP BY label", model / "classes.parquet")


def _save(query: str, path: Path) -> None:
    duckdb.execute(f"COPY ({query}) TO {_literal(str(path))} (FORMAT parquet, COMPRESSION uncompressed)")


def _literal(content: str) -> str:
    return "'" + content.replace("'", "''") + "'"


if __name__ == "__main__":
    duckdb.execute("SET preserve_insertion_order = false; SET enable_progress_bar = false")
    serve(dense=dense, float=floats, text=text, sparse=sparse, mixed=mixed)

"""The same predictions in other systems. What a target cannot express is refused, by the column's name."""

TARGETS = ("sklearn", "spark", "sql")
SQL_DIALECTS = ("duckdb", "postgres", "bigquery")

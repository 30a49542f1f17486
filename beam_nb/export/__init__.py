"""The same predictions in other systems. What a target cannot express is refused, by the column's name."""

TARGETS = ("nb", "onnx", "sklearn", "spark", "sql")
SQL_DIALECTS = ("duckdb", "postgres", "bigquery")

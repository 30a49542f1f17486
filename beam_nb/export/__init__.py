"""Writes a model for other systems, and writes predictions as files.

Each target has a package or module with an `export` function: `sklearn`, `sql`, `onnx` and `spark`. An export gives the
model's own predictions, and refuses by the column's name whatever its target cannot express. The other modules here
hold what several targets share.
"""

TARGETS = ("nb", "onnx", "sklearn", "spark", "sql")
SQL_DIALECTS = ("duckdb", "postgres", "bigquery")

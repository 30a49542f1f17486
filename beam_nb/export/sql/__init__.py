"""The export to SQL: one query that scores a table inside DuckDB, PostgreSQL or BigQuery.

The query is a chain of lateral joins, each of which gives every row some further values. They read the cells
(`numbers`, `categories`, `dates`), add up each class's score (`convert`), and choose the prediction (`decision`).
"""

from beam_nb.export.sql.convert import export, scores_of, to_sql
from beam_nb.export.sql.names import probability_columns, renamed_columns

__all__ = ["export", "probability_columns", "renamed_columns", "scores_of", "to_sql"]

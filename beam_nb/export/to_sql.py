"""The old path of the export to SQL, which some tests still import."""

from beam_nb.export.sql import to_sql

__all__ = ["to_sql"]

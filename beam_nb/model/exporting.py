"""Writes a model for another system, or a copy without its sample."""

import importlib
from typing import Any

from beam_nb.errors import InputError, missing_extra, quoted
from beam_nb.export import SQL_DIALECTS, TARGETS
from beam_nb.lifecycle import archive
from beam_nb.lifecycle.state import ModelState


def check_export_options(to: str, table: str | None, dialect: str | None, proba: bool) -> None:
    if to not in TARGETS:
        raise InputError(f"--to: {quoted(str(to))} is not one of {', '.join(TARGETS)}.")
    if dialect and dialect not in SQL_DIALECTS:
        raise InputError(f"--dialect: {quoted(dialect)} is not one of {', '.join(SQL_DIALECTS)}.")
    if to != "sql" and (table or dialect):
        raise InputError("--table and --dialect are for --to sql.")
    if to != "sql" and proba:
        raise InputError(f"--proba is for --to sql. An export to {to} always gives every class's probability.")


def export(
    model: ModelState, path: str, to: str, table: str | None, dialect: str | None, proba: bool
) -> dict[str, Any]:
    """Write the export, and return the dict of `export --json`."""
    check_export_options(to, table, dialect, proba)
    report = {"to": to, "output": path, "labels": model.labels}
    if to == "nb":
        archive.save(model.without_sample(), path)
        return report
    try:
        target = importlib.import_module(f"beam_nb.export.{to}")
    except ModuleNotFoundError as error:
        raise missing_extra(f"--to {to}", "export") from error
    if to != "sql":
        target.export(model.additive, path)
        return report
    dialect = dialect or "duckdb"
    details = {"table": table or "data", "dialect": dialect}
    if proba:
        details["probability_columns"] = target.probability_columns(model.additive, dialect)
    target.export(model.additive, path, **details)
    if dialect == "bigquery":
        details["renamed_columns"] = target.renamed_columns(model.additive, dialect)
    return report | details

"""Writes the pages that `--report` asks for. Commands import it only then, since Jinja is slow to import."""

from collections.abc import Sequence
from typing import Any

from beam_nb.judge.report.page import render_drift_page, render_model_page
from beam_nb.lifecycle.spelling_warnings import training_warnings
from beam_nb.model.describing import subject_of
from beam_nb.model.model import Model
from beam_nb.read import storage

_MAX_NAMED_FILES = 3


def short_names(paths: Sequence[str]) -> str:
    """Name some files for a title. A page gets passed on, so it does not say in which folders they are."""
    names = ", ".join(path.rstrip("/").rpartition("/")[2] for path in paths[:_MAX_NAMED_FILES])
    return f"{names} and more" if len(paths) > _MAX_NAMED_FILES else names


def _write_page(path: str, html: str) -> None:
    with storage.replacing(path) as file:
        file.write(html.encode())


def write_report(
    path: str, model: Model, title: str, result: dict[str, Any] | None, warnings: Sequence[str] = ()
) -> None:
    """Write the report on a model, and on its evaluation if there is a `result`."""
    all_warnings = [*warnings, *map(str, training_warnings(model))]
    _write_page(path, render_model_page(subject_of(model), title, result, all_warnings))


def write_drift_report(path: str, title: str, result: dict[str, Any], warnings: Sequence[str]) -> None:
    _write_page(path, render_drift_page(title, result, warnings))

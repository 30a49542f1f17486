"""Writes the page that `--report` asks for."""

from collections.abc import Sequence
from typing import Any

from beam_nb.judge.report.page import page
from beam_nb.lifecycle.spelling_warnings import training_warnings
from beam_nb.model.describing import subject_of
from beam_nb.model.model import Model
from beam_nb.read import storage


def short_names(paths: Sequence[str]) -> str:
    """A page gets passed on, so it does not say where on a machine the files are."""
    names = ", ".join(path.rstrip("/").rpartition("/")[2] for path in paths[:3])
    return f"{names} and more" if len(paths) > 3 else names


def write_report(
    path: str, model: Model, title: str, result: dict[str, Any] | None, warnings: Sequence[str] = ()
) -> None:
    text = page(subject_of(model), title, result, [*warnings, *map(str, training_warnings(model))])
    with storage.replacing(path) as file:
        file.write(text.encode())

"""Makes the pages of `--report` for a model, and shows them in notebooks. Jinja is imported only for a page."""

import html
import json
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from beam_nb.errors import InputWarning
from beam_nb.lifecycle.state import ModelState
from beam_nb.lifecycle.training_warnings import training_warnings
from beam_nb.model.types import FilePath
from beam_nb.read import storage

_FRAME_STYLE = "width: 100%; height: 640px; resize: vertical; box-sizing: border-box; border: 1px solid #9aa3ad"


def model_page(model: ModelState, title: str, result: dict[str, Any] | None, warnings: Sequence[str]) -> str:
    """Render the report on a model, and on its evaluation if there is a `result`."""
    from beam_nb.judge.report.page import render_model_page
    from beam_nb.model.describing import subject_of

    return render_model_page(subject_of(model), title, result, [*warnings, *map(str, training_warnings(model))])


def drift_page(title: str, result: dict[str, Any], warnings: Sequence[str]) -> str:
    from beam_nb.judge.report.page import render_drift_page

    return render_drift_page(title, result, warnings)


def save_page(page: str, path: FilePath) -> None:
    with storage.replacing(os.fspath(path)) as file:
        file.write(page.encode())


def in_frame(page: str) -> str:
    """Wrap a page for a notebook. In a sandboxed frame its styles reach nothing else, and nothing can run."""
    return f'<iframe title="beam-nb report" sandbox style="{_FRAME_STYLE}" srcdoc="{html.escape(page)}"></iframe>'


class Findings(dict[str, Any]):
    """The dict that a command prints with `--json`. A notebook shows it as the command's report."""

    _render: Callable[[], str]

    @classmethod
    def of(
        cls, report: dict[str, Any], warnings: Iterable[InputWarning], render: Callable[[Sequence[str]], str]
    ) -> "Findings":
        """`render` makes the page, given the messages of the warnings."""
        by_message = {str(warning): warning.to_json() for warning in warnings}
        findings = cls(json.loads(json.dumps(report)), warnings=list(by_message.values()))
        findings._render = partial(render, list(by_message))
        return findings

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a plain dict. The report needs the model, which may hold training rows."""
        return dict, (dict(self),)

    def save_report(self, path: FilePath) -> None:
        """Write the page that the command's `--report` would."""
        save_page(self._render(), path)

    def _repr_html_(self) -> str:
        return in_frame(self._render())

"""One self-contained HTML page about a model, and how it did."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2

from beam_nb import storage
from beam_nb.errors import printable
from beam_nb.model.model import Model
from beam_nb.report import charts
from beam_nb.report.doubts import doubts_about
from beam_nb.report.evidence import evidence_of
from beam_nb.report.insight import insight

_SHOWN_COLUMNS = 18
_TELLING_CLASSES = 200


def short_names(paths: Sequence[str]) -> str:
    """A page gets passed on, so it does not say where on a machine the files are."""
    names = ", ".join(path.rstrip("/").rpartition("/")[2] for path in paths[:3])
    return f"{names} and more" if len(paths) > 3 else names


def page(model: Model, title: str, result: dict[str, Any] | None, warnings: Sequence[str]) -> str:
    """`result` is an evaluation with its "detail"."""
    evidence, sizes = list(evidence_of(model)), model.class_counts
    findings = insight(model, evidence)
    by_column = {one.column: one for one in evidence}
    shown = charts.charted(sizes)
    numbers = [model.labels.index(label) for label in shown]
    columns = [by_column[entry["column"]] for entry in findings["information"][:_SHOWN_COLUMNS]]
    # Every value is escaped as HTML, and has its control characters spelt out first.
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"percent": "{:.1%}".format, "commas": "{:,.0f}".format, "score": "{:.3f}".format}
    return environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8")).render(
        title=title,
        warnings=list(dict.fromkeys([*warnings, *map(str, doubts_about(model))])),
        summary=model.summary(),
        settings=model.settings,
        result=result,
        matrix=result and charts.matrix(result),
        shown=shown,
        telling={label: findings["telling"][label] for label in charts.largest(sizes, _TELLING_CLASSES)},
        information=findings["information"],
        distributions=[charts.distribution(one, numbers, len(sizes)) for one in columns],
        points=charts.points,
    )


def write_report(
    path: str, model: Model, title: str, result: dict[str, Any] | None, warnings: Sequence[str] = ()
) -> None:
    text = page(model, title, result, warnings)
    with storage.replacing(path) as file:
        file.write(text.encode())

"""One self-contained HTML page about a model, and how it did."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2

from beam_nb import storage
from beam_nb.errors import printable
from beam_nb.metrics.ranking import Ranking
from beam_nb.model.decision import Decision
from beam_nb.model.focus import focus_of
from beam_nb.model.model import Model
from beam_nb.report import charts
from beam_nb.report.costs import amount, cost_chart, lift_table
from beam_nb.report.doubts import doubts_about
from beam_nb.report.effect_charts import effect_chart, grid_chart
from beam_nb.report.effects import effects_of, pairs_of
from beam_nb.report.evidence import evidence_of
from beam_nb.report.insight import fitted_insight, insight

_SHOWN_COLUMNS = 18
_SHOWN_PAIRS = 12
_TELLING_CLASSES = 200


def short_names(paths: Sequence[str]) -> str:
    """A page gets passed on, so it does not say where on a machine the files are."""
    names = ", ".join(path.rstrip("/").rpartition("/")[2] for path in paths[:3])
    return f"{names} and more" if len(paths) > 3 else names


def _threshold_parts(result: dict[str, Any] | None, focus: str | None) -> dict[str, Any]:
    """Work out the parts that need two classes, each with test rows. A row of a third class has no known cost."""
    if not result or focus is None or focus not in result["detail"]["rankings"]:
        return {"costs": None, "lift": []}
    ranking = Ranking.from_json(result["detail"]["rankings"][focus])
    costs = cost_chart(result, ranking, focus) if len(result["classes"]) == 2 else None
    return {"costs": costs, "lift": lift_table(ranking)}


def page(model: Model, title: str, result: dict[str, Any] | None, warnings: Sequence[str]) -> str:
    """`result` is an evaluation with its "detail"."""
    sizes = model.class_counts
    effects = sorted(effects_of(model), key=lambda one: -one.size) if model.fit else []
    evidence = [one.evidence for one in effects] if model.fit else list(evidence_of(model))
    findings = fitted_insight(model, effects) if model.fit else insight(model, evidence)
    by_column = {one.column: one for one in evidence}
    shown = charts.charted(sizes)
    numbers = [model.labels.index(label) for label in shown]
    columns = [by_column[entry["column"]] for entry in findings["information"][:_SHOWN_COLUMNS]]
    decision = Decision.from_json(result) if result else model.settings.decision
    focus = focus_of(sizes, decision)
    drawn = shown if focus is None else [focus]  # of two classes, each one's curve mirrors the other's
    charted = [one for one in effects if not one.evidence.many][:_SHOWN_COLUMNS]
    # Every value is escaped as HTML, and has its control characters spelt out first.
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"percent": "{:.1%}".format, "commas": "{:,.0f}".format, "score": "{:.3f}".format}
    environment.filters["amount"] = amount
    return environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8")).render(
        title=title,
        warnings=list(dict.fromkeys([*warnings, *map(str, doubts_about(model))])),
        summary=model.summary(),
        settings=model.settings,
        decision=decision,
        focus=focus,
        result=result,
        **_threshold_parts(result, focus),
        matrix=result and charts.matrix(result),
        shown=shown,
        telling={label: findings["telling"][label] for label in charts.largest(sizes, _TELLING_CLASSES)},
        information=findings["information"],
        distributions=[charts.distribution(one, numbers, len(sizes)) for one in columns],
        forms={name: one.family for name, one in by_column.items()},
        fitted=model.fit is not None,
        drawn=drawn,
        effects=[effect_chart(model, one, [model.labels.index(label) for label in drawn]) for one in charted],
        pairs=findings.get("pairs", []),
        grids=[grid_chart(model, pair, numbers) for pair in pairs_of(model)[:_SHOWN_PAIRS]],
        points=charts.points,
    )


def write_report(
    path: str, model: Model, title: str, result: dict[str, Any] | None, warnings: Sequence[str] = ()
) -> None:
    text = page(model, title, result, warnings)
    with storage.replacing(path) as file:
        file.write(text.encode())

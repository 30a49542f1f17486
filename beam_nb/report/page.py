"""One self-contained HTML page about a model, and how it did."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2

from beam_nb.additive.decision import Decision
from beam_nb.additive.focus import focus_of
from beam_nb.errors import printable
from beam_nb.metrics.ranking import Ranking
from beam_nb.report import charts
from beam_nb.report.costs import amount, cost_chart, lift_table
from beam_nb.report.effect_charts import effect_chart, grid_chart
from beam_nb.report.insight import Subject, columns_of, insight, pairs_of

_SHOWN_COLUMNS = 18
_SHOWN_PAIRS = 12
_TELLING_CLASSES = 200


def _threshold_parts(result: dict[str, Any] | None, focus: str | None) -> dict[str, Any]:
    """Work out the parts that need two classes, each with test rows. A row of a third class has no known cost."""
    if not result or focus is None or focus not in result["detail"]["rankings"]:
        return {"costs": None, "lift": []}
    ranking = Ranking.from_json(result["detail"]["rankings"][focus])
    costs = cost_chart(result, ranking, focus) if len(result["classes"]) == 2 else None
    return {"costs": costs, "lift": lift_table(ranking)}


def page(subject: Subject, title: str, result: dict[str, Any] | None, warnings: Sequence[str]) -> str:
    """`result` is an evaluation with its "detail"."""
    model, sizes, several_labels = subject.model, subject.model.class_counts, subject.model.schema.several_labels
    columns = columns_of(model)
    findings = insight(subject, columns)
    by_name = {column.evidence.column: column for column in columns}
    ranked = [by_name[entry["column"]] for entry in findings["information"]]
    shown = charts.charted(sizes)
    numbers = [model.labels.index(label) for label in shown]
    decision = Decision.from_json(result) if result else model.decision
    focus = None if several_labels else focus_of(sizes, decision)
    drawn = shown if focus is None else [focus]  # of two classes, each one's curve mirrors the other's
    charted = [column for column in ranked if column.effect and not column.evidence.many][:_SHOWN_COLUMNS]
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
        warnings=list(dict.fromkeys(warnings)),
        summary=subject.summary,
        settings=subject.summary["settings"],
        training_rows=model.training.n_rows,
        decision=decision,
        focus=focus,
        result=result,
        **_threshold_parts(result, focus),
        matrix=charts.matrix(result) if result and not several_labels else None,
        tested=result
        and charts.largest({label: scores["support"] for label, scores in result["classes"].items()}, _TELLING_CLASSES),
        shown=shown,
        telling={label: findings["telling"][label] for label in charts.largest(sizes, _TELLING_CLASSES)},
        information=findings["information"],
        distributions=[charts.distribution(column.evidence, numbers) for column in ranked[:_SHOWN_COLUMNS]],
        forms={name: column.evidence.form for name, column in by_name.items()},
        fitted=model.is_fitted,
        drawn=drawn,
        effects=[effect_chart(model, one, [model.labels.index(label) for label in drawn]) for one in charted],
        forest=findings.get("forest"),
        pairs=findings.get("pairs", []),
        grids=[grid_chart(model, *pair, numbers) for pair in pairs_of(model)[:_SHOWN_PAIRS]],
        points=charts.points,
    )

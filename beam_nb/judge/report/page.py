"""Self-contained HTML pages: one about a model and how it did, and one about drift."""

from collections.abc import Sequence
from typing import Any

import jinja2

from beam_nb.errors import printable
from beam_nb.judge.ranking import Ranking
from beam_nb.judge.report import charts
from beam_nb.judge.report.costs import amount, cost_chart, lift_table
from beam_nb.judge.report.effect_charts import effect_chart, grid_chart
from beam_nb.judge.report.insight import Subject, columns_of, insight, pairs_of
from beam_nb.score.decision import Decision
from beam_nb.score.focus import focus_of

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


def _template(name: str) -> jinja2.Template:
    """Every value is escaped as HTML, and has its control characters spelt out first."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"percent": "{:.1%}".format, "commas": "{:,.0f}".format, "score": "{:.3f}".format}
    environment.filters["amount"] = amount
    return environment.get_template(name)


def drift_page(title: str, result: dict[str, Any], warnings: Sequence[str]) -> str:
    """`result` is that of a drift pass, with each column's "chart"."""
    then, now = result["expected_in_training"], result["expected"]
    names = charts.shortened(charts.largest(then, 2 * _SHOWN_PAIRS), 18)
    return _template("drift.html").render(
        title=title,
        result=result,
        warnings=warnings,
        moved=[column for column in result["columns"] if column["moved"] or column["drifted"]],
        classes=[(name, then[label], now[label]) for label, name in names.items()],
    )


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
    labels = sorted({*model.labels, *(result["classes"] if result else ())})
    return _template("page.html").render(
        short=charts.shortened(labels, 30),
        shorter=charts.shortened(labels, 12),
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
        tested=result and charts.listed(result["classes"], _TELLING_CLASSES),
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

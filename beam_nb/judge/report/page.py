"""Renders the self-contained HTML reports: page.html about a model and how it did, and drift.html about drift."""

from collections.abc import Sequence
from typing import Any

import jinja2

from beam_nb.errors import printable
from beam_nb.judge import headline
from beam_nb.judge.ranking import Ranking
from beam_nb.judge.report import charts
from beam_nb.judge.report.costs import cost_chart, lift_table, recall_steps
from beam_nb.judge.report.effect_charts import effect_chart, grid_chart
from beam_nb.judge.report.insight import Subject, describe_columns, rank_features, rank_pairs
from beam_nb.judge.splits import split_sentence
from beam_nb.score.decision import Decision
from beam_nb.score.focus import focus_of

_MAX_CHARTED_COLUMNS = 18
_MAX_CHARTED_PAIRS = 12
_MAX_LISTED_CLASSES = 200
_MAX_DRIFT_CLASSES = 24


def _template(name: str) -> jinja2.Template:
    """Load a template that escapes every value as HTML, after spelling out its control characters."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "percent": "{:.1%}".format,
        "commas": "{:,.0f}".format,
        "score": "{:.3f}".format,
        "amount": headline.format_cost,
    }
    return environment.get_template(name)


def render_drift_page(title: str, result: dict[str, Any], warnings: Sequence[str]) -> str:
    """Render the result of a drift pass that was run with `detail`, so that each column has a "chart"."""
    old_shares = result["expected_in_training"]
    new_shares = result["expected"]
    short_names = charts.shorten_labels(charts.largest_classes(old_shares, _MAX_DRIFT_CLASSES), 18)
    return _template("drift.html").render(
        title=title,
        result=result,
        warnings=warnings,
        drifted=[column for column in result["columns"] if column["drifted"]],
        moved=[column for column in result["columns"] if column["moved"] and not column["drifted"]],
        labels=result.get("labels"),
        classes=[(name, label, old_shares[label], new_shares[label]) for label, name in short_names.items()],
    )


def _evaluation_variables(
    result: dict[str, Any] | None, positive_class: str | None, several_labels: bool
) -> dict[str, Any]:
    """Return the template's variables for the sections on how the model did."""
    variables: dict[str, Any] = {"result": result, "words": headline}
    variables |= dict.fromkeys(["table_labels", "matrix", "costs", "steps", "lift"])
    if not result:
        return variables
    variables["table_labels"] = charts.classes_to_tabulate(result["classes"], _MAX_LISTED_CLASSES)
    if not several_labels:
        variables["matrix"] = charts.confusion_chart(result)
    # There are rankings only if the model has two classes, and the test rows have both positives and negatives.
    if positive_class is not None and positive_class in result["detail"]["rankings"]:
        ranking = Ranking.from_json(result["detail"]["rankings"][positive_class])
        variables["lift"] = lift_table(ranking)
        if len(result["classes"]) == 2:  # A test row of a third class would have no known cost.
            if "costs" in result:
                variables["costs"] = cost_chart(result, ranking, positive_class)
            else:
                variables["steps"] = recall_steps(result, ranking, positive_class)
    return variables


def _model_variables(subject: Subject, positive_class: str | None) -> dict[str, Any]:
    """Return the template's variables for the sections on what the model has learnt."""
    model = subject.model
    columns = describe_columns(model)
    rankings = rank_features(subject, columns)
    column_of_name = {column.evidence.column: column for column in columns}
    ranked_columns = [column_of_name[entry["column"]] for entry in rankings["information"]]
    # An embedding has no values to chart.
    ranked_columns = [column for column in ranked_columns if column.evidence.measured_bits is None]
    effect_columns = [column for column in ranked_columns if column.effect and not column.evidence.many]
    coloured_labels = charts.classes_to_chart(model.class_counts)
    coloured_classes = [model.labels.index(label) for label in coloured_labels]
    # Of two classes, each one's curve mirrors the other's, so only the positive class is drawn.
    drawn_labels = coloured_labels if positive_class is None else [positive_class]
    drawn_classes = [model.labels.index(label) for label in drawn_labels]
    listed_labels = charts.largest_classes(model.class_counts, _MAX_LISTED_CLASSES)
    return {
        "shown": coloured_labels,
        "drawn": drawn_labels,
        "telling": {label: rankings["telling"][label] for label in listed_labels},
        "information": rankings["information"],
        "forms": {name: column.evidence.form for name, column in column_of_name.items()},
        "forest": rankings.get("forest"),
        "pairs": rankings.get("pairs", []),
        "distributions": [
            charts.distribution_chart(column.evidence, coloured_classes)
            for column in ranked_columns[:_MAX_CHARTED_COLUMNS]
        ],
        "effects": [effect_chart(model, column, drawn_classes) for column in effect_columns[:_MAX_CHARTED_COLUMNS]],
        "grids": [
            grid_chart(model, pair, summary, coloured_classes)
            for pair, summary in rank_pairs(model)[:_MAX_CHARTED_PAIRS]
        ],
    }


def render_model_page(subject: Subject, title: str, result: dict[str, Any] | None, warnings: Sequence[str]) -> str:
    """Render the report on a model. `result` is the JSON of an evaluation with its "detail", if there was a test."""
    model = subject.model
    several_labels = model.schema.several_labels
    decision = Decision.from_json(result) if result else model.decision
    positive_class = None if several_labels else focus_of(model.class_counts, decision)
    labels = sorted({*model.labels, *(result["classes"] if result else ())})
    return _template("page.html").render(
        title=title,
        warnings=list(dict.fromkeys(warnings)),
        split=split_sentence(result or {}),
        summary=subject.summary,
        settings=subject.summary["settings"],
        training_rows=model.training.n_rows,
        fitted=model.is_fitted,
        decision=decision,
        focus=positive_class,
        short_names=charts.shorten_labels(labels, 30),
        axis_names=charts.shorten_labels(labels, 12),
        points=charts.svg_points,
        **_evaluation_variables(result, positive_class, several_labels),
        **_model_variables(subject, positive_class),
    )

"""Puts an evaluation's JSON into words, for both the terminal and the report.

The headline follows the decision rule, since accuracy says little about a model that has a threshold or costs.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from beam_nb.errors import counted, quoted
from beam_nb.score.decision import Decision

WORSE_THAN_SHARES = "worse than the class shares"
WORSE_THAN_SHARES_NOTE = (
    "On the marked rows, giving every row the classes' shares of the training rows would have had a lower log loss."
)
_GENERAL_METRICS = {"accuracy": "Accuracy", "macro_f1": "Macro F1", "roc_auc": "ROC AUC"}


class Figure(NamedTuple):
    """One figure of a headline."""

    name: str
    value: str
    caption: str  # follows the value in the report
    sentence: str  # says the same in the terminal


def format_cost(cost: float) -> str:
    return f"{round(cost, 2):,.12g}" if cost >= 1 else f"{cost:.3g}"


def _cost_figure(result: Mapping[str, Any]) -> Figure:
    cost = format_cost(result["cost"])
    baseline = format_cost(result["baseline_cost"])
    return Figure(
        "cost",
        cost,
        f"total cost of the mistakes, against {baseline} for the best single answer",
        f"The mistakes cost {cost} in all. The best single answer for every row costs {baseline}.",
    )


def _abstaining_figures(result: Mapping[str, Any]) -> Iterator[Figure]:
    n_undecided = result.get("undecided", 0)
    n_decided = result["rows"] - n_undecided
    if n_decided:
        accuracy = f"{result['correct'] / n_decided:.1%}"
        counts = f"{result['correct']:,} of the {counted(n_decided, 'row')} that it decides"
        yield Figure("decided-accuracy", accuracy, f"right: {counts}", f"Right on {accuracy}: {counts}.")
    share = f"{n_undecided / result['rows']:.1%} of the {counted(result['rows'], 'test row')}"
    yield Figure(
        "undecided",
        f"{n_undecided:,}",
        f"left undecided, which is {share}",
        f"No prediction for {counted(n_undecided, 'row')}, {share}. They count as wrong below.",
    )


def _threshold_figures(result: Mapping[str, Any], label: str | None) -> Iterator[Figure]:
    """Yield the recall and precision of a label, or for None those of all labels together."""
    classes = [metrics for name, metrics in result["classes"].items() if label in (None, name)]
    n_true = sum(metrics["support"] for metrics in classes)
    n_flagged = sum(metrics["predicted"] for metrics in classes)
    n_hits = sum(round(metrics["recall"] * metrics["support"]) for metrics in classes)
    if label:
        found = f"finds {n_hits:,} of the {counted(n_true, 'row')} of {quoted(label)}"
        right = f"{n_hits:,} of the {counted(n_flagged, 'row')} that it flags as {quoted(label)}"
        right += f", where flagging at random would get {n_true / result['rows']:.1%}"
    else:
        found = f"finds {n_hits:,} of the {counted(n_true, 'true label')}"
        right = f"{n_hits:,} of the {counted(n_flagged, 'label')} that it gives"
    for measure, total, words in (("recall", n_true, found), ("precision", n_flagged, f"is right about {right}")):
        value = f"{n_hits / total:.1%}" if total else "n/a"
        sentence = f"{measure.title()} {value}: it {words}."
        yield Figure(f"threshold-{measure}", value, f"{measure}: it {words}", sentence)


def headline(result: Mapping[str, Any]) -> list[Figure]:
    """Return the figures by which the evaluation's decision rule is judged. Without a rule, there are none."""
    figures: list[Figure] = []
    for label, _ in Decision.from_json(dict(result)).thresholds:
        figures += _abstaining_figures(result) if "decided" in result else _threshold_figures(result, label)
    if "cost" in result:
        figures.append(_cost_figure(result))
    return figures


def goal_sentence(result: Mapping[str, Any]) -> str | None:
    """Say what new rows will get, if the threshold was found for a goal."""
    if "goal" not in result:
        return None
    goal = result["goal"]
    low, high = result["interval"]
    measure = f"a {goal['measure']}" if goal["label"] else "an accuracy among the decided rows"
    return (
        f"The threshold was chosen on these rows, for {measure} of {100 * goal['minimum']:g}%. "
        f"On new rows like them, expect {low:.1%} to {high:.1%} (a 95% interval)."
    )


def _title_of(test: Mapping[str, Any], result: Mapping[str, Any]) -> str:
    if test["measure"] == "cost":
        return "Cost per row"
    if test["label"]:
        return f"{test['measure'].title()} of {quoted(test['label'])}"
    if "confusion" not in result:
        return f"{test['measure'].title()} of all labels"
    return "Right among all rows" if test["measure"] == "recall" else "Right among the decided rows"


def _format_metric(value: float | None) -> str:
    return "" if value is None else f"{value:.4f}"


def comparison_rows(result: Mapping[str, Any]) -> list[list[str]]:
    """Tabulate a comparison: each measure's title, new and old value, the interval of its change, and any verdict."""
    old = result["against"]
    loss = {"new": result["log_loss"], "old": old["log_loss"], "interval": old["interval"]}
    tests = [(_title_of(test, result), test) for test in old["decisions"]]
    tests.append(("Log loss", loss | {"worse": "log_loss" in old["reasons"]}))
    rows = []
    for title, test in tests:
        change = "{:+.4f} to {:+.4f}".format(*test["interval"]) if test["interval"] else ""
        verdict = "worse" if test["worse"] else ""
        rows.append([title, _format_metric(test["new"]), _format_metric(test["old"]), change, verdict])
    for metric, title in _GENERAL_METRICS.items():
        if result.get(metric) is not None and old.get(metric) is not None:
            rows.append([title, _format_metric(result[metric]), _format_metric(old[metric]), "", ""])
    return rows


def _listed(measures: Sequence[str], conjunction: str) -> str:
    *others, last = (measure.replace("_", " ") for measure in dict.fromkeys(measures))
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def comparison_sentence(result: Mapping[str, Any]) -> str:
    """Say whether the new model is worse than the old, and in what."""
    old = result["against"]
    if old["worse"]:
        return f"This model is worse in {_listed(old['reasons'], 'and')}, beyond both chance and the tolerance."
    tested = [test["measure"] for test in old["decisions"] if test["tolerance"] is not None]
    return f"This model is not shown to be worse in {_listed(['log_loss', *tested], 'or')}."

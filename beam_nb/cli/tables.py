"""Prints the JSON of models and evaluations as sentences and tables, for people."""

from collections import defaultdict
from typing import Any

from beam_nb.cli.console import print_table
from beam_nb.errors import counted, printable, quoted
from beam_nb.families import family_named
from beam_nb.judge.headline import WORSE_THAN_SHARES, WORSE_THAN_SHARES_NOTE, goal_sentence, headline
from beam_nb.judge.report.charts import (
    MAX_TABULATED_CLASSES,
    classes_to_tabulate,
    commonest_confusions,
    largest_classes,
)
from beam_nb.schema import EMBEDDING
from beam_nb.score.decision import Decision

_MAX_TABLE_ROWS = 40
_MAX_SEPARATE_COLUMNS = 20  # More columns are listed by their form, several to a line.
_LINE_WIDTH = 72  # of such a line
_MAX_NAMED_PAIRS = 3
_MAX_CONFUSIONS = 15  # listed in place of a large confusion matrix
_SEGMENT_METRICS = {  # the title and format of each
    "rows": ("Rows", ","),
    "precision_at_1": ("Precision at 1", ".3f"),
    "accuracy": ("Accuracy", ".2%"),
    "log_loss": ("Log loss", ".4f"),
    "roc_auc": ("ROC AUC", ".4f"),
}


def print_omitted(n_shown: int, n_total: int) -> None:
    """Say how many rows a table has left out, if any."""
    if n_total > n_shown:
        print(f"... and {n_total - n_shown:,} more; --json lists them all.")


def _describe_form(column: dict[str, Any], is_fitted: bool) -> str:
    """Say how a column is scored. Its "family" is that of its counts, which a fitted model uses in its own way."""
    if column["family"] == "ignore":
        return f"left out: {column['note']}"
    is_vector = "width" in column
    width = f", {counted(column['width'], 'value')}" if is_vector else ""
    if not is_fitted:
        return column["family"] + width + (", text" if column["kind"] == "text" else "")
    if column["family"] == EMBEDDING:
        return EMBEDDING + width
    holds_counts = is_vector and any(family_named(name).non_negative for name in column["family"].split("+"))
    if column["kind"] == "number" and not holds_counts:
        return f"curves{width}" if is_vector else "curve"
    return {"category": "categorical", "text": "text"}.get(column["kind"], "counts") + width


def _wrap_names(names: list[str]) -> list[str]:
    """Join names with commas into lines, without breaking a name."""
    lines = names[:1]
    for name in names[1:]:
        if len(lines[-1]) + len(name) < _LINE_WIDTH:
            lines[-1] += f", {name}"
        else:
            lines[-1] += ","
            lines.append(name)
    return lines


def count_training_rows(summary: dict[str, Any]) -> int:
    """Count a model's rows. The class counts of a multilabel model would count a row once for each label."""
    return summary["rows"]["used"] if summary["several_labels"] else sum(summary["classes"].values())


def _print_class_counts(summary: dict[str, Any]) -> None:
    counts = summary["classes"]
    n_rows = count_training_rows(summary)
    labels = largest_classes(counts, _MAX_TABLE_ROWS)
    rows = [[label, f"{counts[label]:,}", f"{counts[label] / n_rows:.1%}"] for label in labels]
    print_table(["Label" if summary["several_labels"] else "Class", "Rows", "Share"], rows)
    print_omitted(len(labels), len(counts))


def _print_columns(columns: list[dict[str, Any]], is_fitted: bool) -> None:
    if len(columns) <= _MAX_SEPARATE_COLUMNS:
        rows = [[column["name"], _describe_form(column, is_fitted)] for column in columns]
    else:
        names_by_form = defaultdict(list)
        for column in columns:
            names_by_form[_describe_form(column, is_fitted)].append(column["name"])
        rows = []
        for form, names in names_by_form.items():
            first_line, *other_lines = _wrap_names(names)
            rows += [[first_line, form], *([line, ""] for line in other_lines)]
    print_table(["Column", "Form" if is_fitted else "Family"], rows, left=2)


def _print_pairs(pairs: list[dict[str, Any]]) -> None:
    names = ", ".join(" & ".join(pair["columns"]) for pair in pairs[:_MAX_NAMED_PAIRS])
    lead_in = ", the strongest being" if len(pairs) > _MAX_NAMED_PAIRS else ":"
    with_pairs = f", with {counted(len(pairs), 'pair')} of columns{lead_in} {names}" if pairs else ""
    print(f"\nThe model is fitted{printable(with_pairs)}.")


def print_model(summary: dict[str, Any]) -> None:
    """Print a model's classes and columns, and what its fit has added."""
    _print_class_counts(summary)
    _print_columns(summary["columns"], summary["fitted"])
    if summary["fitted"]:
        _print_pairs(summary.get("pairs", []))
    if summary["trees"]:
        print(f"It has {counted(summary['trees'], 'tree')} too.")
    if summary["fitted"] and summary["group"]:
        print(
            f"The rows of each {quoted(summary['group'])} are weighed together, as one piece of evidence. "
            "Training with --no-group takes them singly."
        )
    if summary["sample_rows"]:
        print(f"Its file holds {counted(summary['sample_rows'], 'training row')}. export --to nb makes a copy without.")


def print_decision(fields: dict[str, Any]) -> None:
    """Print any thresholds and costs in the JSON of a model's settings or of an evaluation."""
    decision = Decision.from_json(fields)
    for label, threshold in decision.thresholds:
        print(f"Predicts {quoted(label) if label else 'a class only'} from a probability of {threshold:g} up.")
    if decision.costs:
        costs = ", ".join(f"a missed {quoted(label)} costs {cost:g}" for label, cost in decision.costs)
        print(f"{costs[0].upper()}{costs[1:]}, and any other mistake 1.")


def print_segments(heading: str, names: list[str], segments: list[dict[str, Any]]) -> None:
    """Print the metrics of each fold, or of each value of a column."""
    metrics = [metric for metric in _SEGMENT_METRICS if any(segment.get(metric) is not None for segment in segments)]
    marks = [WORSE_THAN_SHARES if "worse_than_shares" in segment else "" for segment in segments[:_MAX_TABLE_ROWS]]
    rows = [
        [name, *(_format_metric(segment, metric) for metric in metrics), mark]
        for name, segment, mark in zip(names, segments, marks, strict=False)
    ]
    print_table([heading, *(_SEGMENT_METRICS[metric][0] for metric in metrics), ""], rows)
    print_omitted(len(rows), len(segments))
    if any(marks):
        print(WORSE_THAN_SHARES_NOTE)


def _format_metric(segment: dict[str, Any], metric: str) -> str:
    _, format_spec = _SEGMENT_METRICS[metric]
    return "" if segment.get(metric) is None else format(segment[metric], format_spec)


def _print_class_metrics(classes: dict[str, Any], heading: str) -> None:
    labels = classes_to_tabulate(classes, len(classes))[:_MAX_TABLE_ROWS]
    rows = [
        [
            label,
            *(f"{classes[label][metric]:.3f}" for metric in ("precision", "recall", "f1")),
            f"{classes[label]['support']:,}",
            f"{classes[label]['expected']:,.1f}",
        ]
        for label in labels
    ]
    print_table([heading, "Precision", "Recall", "F1", "Rows", "Expected"], rows)
    print_omitted(len(labels), len(classes))


def _print_confusion(confusion: dict[str, dict[str, int]]) -> None:
    """Print a small confusion matrix whole, and the commonest mistakes of a large one."""
    if len(confusion) <= MAX_TABULATED_CLASSES:
        rows = [[true, *(f"{counts[predicted]:,}" for predicted in confusion)] for true, counts in confusion.items()]
        print_table(["True \\ predicted", *confusion], rows)
        return
    mistakes = commonest_confusions(confusion, _MAX_CONFUSIONS)
    if mistakes:
        rows = [[true, predicted, f"{count:,}"] for count, true, predicted in mistakes]
        print_table(["True", "Mistaken for", "Rows"], rows, left=2)


def _print_single_label_metrics(result: dict[str, Any]) -> None:
    print(
        f"Accuracy {result['accuracy']:.2%}: {result['correct']:,} of {counted(result['rows'], 'test row')}. "
        f"Always guessing their commonest class gets {result['baseline']:.2%}."
    )
    auc = "" if result.get("roc_auc") is None else f", ROC AUC {result['roc_auc']:.4f}"
    if "undecided" in result:  # The confidence covers the undecided rows too, so the accuracy is no yardstick for it.
        calibration = f"mean confidence {result['confidence']:.2%}"
    elif len(result["classes"]) > 2:
        calibration = f"mean confidence {result['confidence']:.2%} against that accuracy"
    else:
        calibration = f"calibration error {result['calibration_error']:.4f}"
    print(f"Log loss {result['log_loss']:.4f}{auc}, {calibration}.")
    precision = ""
    if result.get("average_precision") is not None:
        precision = f", average precision for {quoted(result['positive_class'])} {result['average_precision']:.4f}"
    print(f"Macro F1 {result['macro_f1']:.4f}{precision}.")
    if "advice" in result:
        print(result["advice"])
    _print_class_metrics(result["classes"], "Class")
    _print_confusion(result["confusion"])


def _print_multilabel_metrics(result: dict[str, Any]) -> None:
    print(
        f"Precision at 1 is {result['precision_at_1']:.3f} on {counted(result['rows'], 'test row')}. "
        f"Always guessing their commonest label gets {result['baseline']:.3f}.\n"
        f"Precision at 5 {result['precision_at_5']:.3f}, recall at 5 {result['recall_at_5']:.3f}, "
        f"micro F1 {result['micro_f1']:.3f}, macro F1 {result['macro_f1']:.3f}.\n"
        f"All labels are right in {result['accuracy']:.2%} of the rows."
    )
    _print_class_metrics(result["classes"], "Label")


def print_headline(result: dict[str, Any]) -> None:
    """Print an evaluation's decision rule and the figures by which that is judged, if it has a rule."""
    figures = headline(result)
    if not figures:
        return
    print_decision(result)
    for figure in figures:
        print(figure.sentence)
    if sentence := goal_sentence(result):
        print(sentence)
    print()


def print_metrics(result: dict[str, Any]) -> None:
    if "confusion" in result:
        _print_single_label_metrics(result)
    else:
        _print_multilabel_metrics(result)

"""Results as tables for people."""

from collections import defaultdict
from typing import Any

from beam_nb.cli.console import print_table
from beam_nb.errors import counted, printable, quoted
from beam_nb.families import family_named
from beam_nb.judge.report.charts import MANY_CLASSES, largest, listed
from beam_nb.score.decision import Decision

_MOST_ROWS = 40
_NAMED_PAIRS = 3
_LINE_WIDTH = 72


def print_rest(shown: int, total: int) -> None:
    if total > shown:
        print(f"... and {total - shown:,} more; --json lists them all.")


def _form(column: dict[str, Any], fitted: bool) -> str:
    """Say how a column is scored. Its `family` is that of its counts, which a fitted model reads in its own way."""
    if column["family"] == "ignore":
        return f"left out: {column['note']}"
    width = f", {counted(column['width'], 'value')}" if "width" in column else ""
    if not fitted:
        return column["family"] + width + (", text" if column["kind"] == "text" else "")
    is_counts = width and any(family_named(name).non_negative for name in column["family"].split("+"))
    if column["kind"] == "number" and not is_counts:
        return ("curves" if width else "curve") + width
    return {"category": "categorical", "text": "text"}.get(column["kind"], "counts") + width


def _lines(names: list[str]) -> list[str]:
    """Fill lines with all the names, and break no name."""
    lines = names[:1]
    for name in names[1:]:
        if len(lines[-1]) + len(name) < _LINE_WIDTH:
            lines[-1] += f", {name}"
        else:
            lines[-1:] = f"{lines[-1]},", name
    return lines


def _print_fit(pairs: list[dict[str, Any]]) -> None:
    names = ", ".join(" & ".join(pair["columns"]) for pair in pairs[:_NAMED_PAIRS])
    strongest = ", the strongest being" if len(pairs) > _NAMED_PAIRS else ":"
    with_pairs = f", with {counted(len(pairs), 'pair')} of columns{strongest} {names}" if pairs else ""
    print(f"\nThe model is fitted{printable(with_pairs)}.")


def print_model(summary: dict[str, Any]) -> None:
    classes, several = summary["classes"], summary["several_labels"]
    total = summary["rows"]["used"] if several else sum(classes.values())
    labels = largest(classes, _MOST_ROWS)
    print_table(
        ["Label" if several else "Class", "Rows", "Share"],
        [[label, f"{classes[label]:,}", f"{classes[label] / total:.1%}"] for label in labels],
    )
    print_rest(len(labels), len(classes))
    groups = defaultdict(list)
    for column in summary["columns"]:
        groups[_form(column, summary["fitted"])].append(column["name"])
    if len(summary["columns"]) <= 20:
        family_of = {name: family for family, names in groups.items() for name in names}
        rows = [[column["name"], family_of[column["name"]]] for column in summary["columns"]]
    else:
        rows = [
            [line, "" if number else form]
            for form, names in groups.items()
            for number, line in enumerate(_lines(names))
        ]
    print_table(["Column", "Form" if summary["fitted"] else "Family"], rows, left=2)
    if summary["fitted"]:
        _print_fit(summary.get("pairs", []))
    if summary["trees"]:
        print(f"It has {counted(summary['trees'], 'tree')} too.")
    if summary["fitted"] and summary["group"]:
        print(f"The rows of each {quoted(summary['group'])} are weighed together, as one piece of evidence.")
    if summary["sample_rows"]:
        print(f"Its file holds {counted(summary['sample_rows'], 'training row')}. export --to nb makes a copy without.")


def print_decision(found: dict[str, Any]) -> None:
    """Say what the `costs` and `threshold` of a model's settings or of an evaluation are, if it has any."""
    for label, least in Decision.from_json(found).thresholds:
        print(f"Predicts {quoted(label) if label else 'a class only'} from a probability of {least:g} up.")
    if costs := found.get("costs"):
        listed = ", ".join(f"a missed {quoted(label)} costs {cost:g}" for label, cost in costs.items())
        print(f"{listed[0].upper()}{listed[1:]}, and any other mistake 1.")


def _print_by_class(classes: dict[str, Any], noun: str) -> list[str]:
    labels = listed(classes, len(classes))[:_MOST_ROWS]
    rows = [
        [
            label,
            *(f"{classes[label][score]:.3f}" for score in ("precision", "recall", "f1")),
            f"{classes[label]['support']:,}",
            f"{classes[label]['expected']:,.1f}",
        ]
        for label in labels
    ]
    print_table([noun, "Precision", "Recall", "F1", "Rows", "Expected"], rows)
    print_rest(len(labels), len(classes))
    return labels


def print_segments(heading: str, names: list[str], segments: list[dict[str, Any]]) -> None:
    """Print the scores of each fold, or of each value of a column."""
    forms = {"rows": ("Rows", ","), "precision_at_1": ("Precision at 1", ".3f"), "accuracy": ("Accuracy", ".2%")}
    forms |= {"log_loss": ("Log loss", ".4f"), "roc_auc": ("ROC AUC", ".4f")}
    forms = {key: form for key, form in forms.items() if any(scores.get(key) is not None for scores in segments)}
    rows = [
        [name, *("" if scores.get(key) is None else format(scores[key], form) for key, (_, form) in forms.items())]
        for name, scores in zip(names[:_MOST_ROWS], segments, strict=False)
    ]
    print_table([heading, *(title for title, _ in forms.values())], rows)
    print_rest(len(rows), len(segments))


def _print_of_several_labels(result: dict[str, Any]) -> None:
    print(
        f"Precision at 1 is {result['precision_at_1']:.3f} on {counted(result['rows'], 'test row')}. "
        f"Always guessing their commonest label gets {result['baseline']:.3f}.\n"
        f"Precision at 5 {result['precision_at_5']:.3f}, recall at 5 {result['recall_at_5']:.3f}, "
        f"micro F1 {result['micro_f1']:.3f}, macro F1 {result['macro_f1']:.3f}.\n"
        f"All labels are right in {result['accuracy']:.2%} of the rows."
    )
    _print_by_class(result["classes"], "Label")


def print_evaluation(result: dict[str, Any]) -> None:
    print_decision(result)
    if "cost" in result:
        cost, baseline = (f"{round(result[name], 2):,.12g}" for name in ("cost", "baseline_cost"))
        print(f"The mistakes cost {cost} in all. The best single answer for every row costs {baseline}.")
    if "micro_f1" in result:
        _print_of_several_labels(result)
        return
    if undecided := result.get("undecided"):
        decided = result["rows"] - undecided
        right = f" Of the others, {result['correct'] / decided:.2%} are right." if decided else ""
        print(f"No prediction for {counted(undecided, 'row')}, which count as wrong below.{right}")
    print(
        f"Accuracy {result['accuracy']:.2%}: {result['correct']:,} of {counted(result['rows'], 'test row')}. "
        f"Always guessing their commonest class gets {result['baseline']:.2%}."
    )
    auc = "" if result.get("roc_auc") is None else f", ROC AUC {result['roc_auc']:.4f}"
    calibration = f"calibration error {result['calibration_error']:.4f}"
    if len(result["classes"]) > 2:
        calibration = f"mean confidence {result['confidence']:.2%} against that accuracy"
    print(f"Log loss {result['log_loss']:.4f}{auc}, {calibration}.")
    ranked = ""
    if result.get("average_precision") is not None:
        ranked = f", average precision for {quoted(result['positive_class'])} {result['average_precision']:.4f}"
    print(f"Macro F1 {result['macro_f1']:.4f}{ranked}.")
    if "advice" in result:
        print(result["advice"])
    classes, confusion = result["classes"], result["confusion"]
    labels = _print_by_class(classes, "Class")
    if len(classes) <= MANY_CLASSES:
        rows = [[true, *(f"{confusion[true][guess]:,}" for guess in labels)] for true in labels]
        print_table(["True \\ predicted", *labels], rows)
        return
    errors = [
        (count, true, guess)
        for true, row in confusion.items()
        for guess, count in row.items()
        if count and true != guess
    ]
    if errors:
        rows = [[true, guess, f"{count:,}"] for count, true, guess in sorted(errors, key=lambda error: -error[0])[:15]]
        print_table(["True", "Mistaken for", "Rows"], rows, left=2)

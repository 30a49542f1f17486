"""Feature importance: which values tell most for each class, and which columns and pairs of columns matter most.

A fitted model is ranked by what it contributes to the log odds. A plain model is ranked by its counts: values by their
likelihood ratio, and columns by their mutual information with the class.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from beam_nb.score.evidence import MIN_LEAK_SHARE, Evidence, entropy, share_below
from beam_nb.score.forest import Forest
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel
from beam_nb.score.term import Effect, Term

_MIN_CONTRIBUTION = 0.005  # Less would be printed as 0.00.
_SHRINKAGE_COUNT = 20  # A value that a class had n times ranks by n / (n + 20) of its contribution.
_MAX_GAUSSIAN_CLASSES = 200  # A Gaussian column gives the usual range of this many of the largest classes.


class Subject(NamedTuple):
    """The model that `inspect` or a report describes."""

    model: AdditiveModel
    plain_model: AdditiveModel | None  # of a fitted single-label model's counts; it shows what a column tells alone
    summary: dict[str, Any]  # the rows, classes, columns and settings


class ColumnInsight(NamedTuple):
    """One column of a model: the term that scores it, its counts by value and class, and any fitted effect."""

    term: Term
    evidence: Evidence
    effect: Effect | None  # None in a plain model


def _column_evidence(model: AdditiveModel) -> Iterator[tuple[Term, Evidence]]:
    for term in model.terms:
        for evidence in term.evidence(model.schema, model.training.rows_per_weight):
            yield term, evidence


def describe_columns(model: AdditiveModel) -> list[ColumnInsight]:
    """Describe every column that a model uses."""
    return [
        ColumnInsight(term, evidence, term.effect(evidence, model.link, model.training) if model.is_fitted else None)
        for term, evidence in _column_evidence(model)
    ]


def rank_pairs(model: AdditiveModel) -> list[tuple[Lookup, dict[str, Any]]]:
    """List the pairs of columns that have any effect, the strongest first. Each is its term and its summary as JSON."""
    pairs = []
    for term in model.terms:
        if isinstance(term, Lookup) and len(term.axes) > 1:
            effect = term.size(model.link, model.training)
            if effect:
                names = [model.schema.features[feature].name for feature in term.features]
                pairs.append((term, {"columns": names, "effect": effect, "weight": term.weight}))
    return sorted(pairs, key=lambda pair: -pair[1]["effect"])


class _ValueCounts(NamedTuple):
    """How often each value of a column came in each class. Every array has one entry for each such combination."""

    classes: np.ndarray
    values: np.ndarray
    in_class: np.ndarray  # the value's count in the class
    in_all_classes: np.ndarray  # the value's count in all the classes together
    name_values: Callable[[np.ndarray], list[str]]  # takes values in ascending order


def _value_counts(evidence: Evidence, class_totals: np.ndarray) -> _ValueCounts:
    """Tabulate a column. The values of a Gaussian column are the classes' usual ranges, mean ± standard deviation."""
    if not evidence.normal:
        counts = evidence.counts
        values = counts.cell_of_entries()
        return _ValueCounts(counts.classes, values, counts.values, counts.totals[values], evidence.names)
    means, stds = evidence.normal
    classes = np.argsort(-class_totals, kind="stable")[:_MAX_GAUSSIAN_CLASSES]
    values = np.arange(len(classes))
    low = means[classes] - stds[classes]
    high = means[classes] + stds[classes]
    # Of shape (n_classes, n_ranges):
    expected_counts = class_totals[:, None] * (share_below(high, means, stds) - share_below(low, means, stds))

    def name_ranges(ranges: np.ndarray) -> list[str]:
        ends = [(f"{low[index]:.4g}", f"{high[index]:.4g}") for index in ranges]
        return [start if start == end else f"{start} to {end}" for start, end in ends]

    return _ValueCounts(classes, values, expected_counts[classes, values], expected_counts.sum(axis=0), name_ranges)


def _log_likelihood_ratios(counts: _ValueCounts, class_size: np.ndarray, total: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each entry's log(P(value | class) / P(value | the rest)), Laplace-smoothed, and its standard error."""
    in_rest = np.maximum(counts.in_all_classes - counts.in_class, 0)
    rest_size = np.maximum(total - class_size, 0)
    log_ratios = np.log((counts.in_class + 1) / (class_size + 2)) - np.log((in_rest + 1) / (rest_size + 2))
    return log_ratios, np.sqrt(1 / (counts.in_class + 1) + 1 / (in_rest + 1))


class _TellingValue(NamedTuple):
    """A value that speaks for a class."""

    class_index: int
    strength: float  # what it is ranked by
    entry: dict[str, Any]  # in the JSON


def _telling_values(column: ColumnInsight, limit: int) -> Iterator[_TellingValue]:
    """Yield up to `limit` of a column's strongest values for each class.

    A rare value is ranked down, so that one seen three times does not lead one seen three hundred times: a fitted
    contribution by shrinkage, and a likelihood ratio by two standard errors.
    """
    _, evidence, effect = column
    class_totals = np.bincount(evidence.counts.classes, evidence.counts.values, evidence.counts.n_classes)
    total = evidence.counts.totals.sum()
    counts = _value_counts(evidence, class_totals)
    class_size = class_totals[counts.classes]
    log_ratios, standard_errors = _log_likelihood_ratios(counts, class_size, total)
    if effect:
        strengths = effect.pushes * counts.in_class / (counts.in_class + _SHRINKAGE_COUNT)
        favours_class = effect.pushes > _MIN_CONTRIBUTION
    else:
        strengths = log_ratios - 2 * standard_errors
        is_overrepresented = counts.in_class * total > counts.in_all_classes * class_size * 1.0001  # without smoothing
        favours_class = (log_ratios > 0) & is_overrepresented

    candidates = np.flatnonzero(favours_class)
    candidates = candidates[np.lexsort((-strengths[candidates], counts.classes[candidates]))]
    sorted_classes = counts.classes[candidates]
    rank_within_class = np.arange(len(candidates)) - np.searchsorted(sorted_classes, sorted_classes)
    chosen = candidates[rank_within_class < limit]
    distinct_values, name_indices = np.unique(counts.values[chosen], return_inverse=True)
    names = counts.name_values(distinct_values)
    for index, name_index in zip(chosen.tolist(), name_indices.tolist(), strict=True):
        entry = {
            "column": evidence.column,
            "value": names[name_index],
            "times_likelier": float(np.exp(log_ratios[index])),
        }
        if effect:
            entry["log_odds"] = float(effect.pushes[index])
        entry["seen"] = round(float(counts.in_class[index]))
        yield _TellingValue(int(counts.classes[index]), strengths[index], entry)


def _most_telling(
    labels: Sequence[str], columns: Sequence[ColumnInsight], limit: int
) -> dict[str, list[dict[str, Any]]]:
    """List the `limit` strongest values of all the columns for each class."""
    # One column fills at most a third of a list, unless there are fewer than three columns.
    limit_per_column = math.ceil(limit / min(max(len(columns), 1), 3))
    values_by_class: list[list[_TellingValue]] = [[] for _ in labels]
    for column in columns:
        for value in _telling_values(column, limit_per_column):
            values_by_class[value.class_index].append(value)
    telling = {}
    for label, values in zip(labels, values_by_class, strict=True):
        strongest = sorted(values, key=lambda value: -value.strength)[:limit]
        telling[label] = sorted((value.entry for value in strongest), key=lambda entry: -entry.get("log_odds", 0))
    return telling


def _mutual_information(model: AdditiveModel, evidence: Evidence) -> dict[str, Any]:
    """Say how many bits a column tells of the class by itself, and what share of the class's entropy that is."""
    class_rows = model.training.shares * model.training.n_rows
    bits = evidence.information(class_rows)
    class_entropy = entropy(class_rows)
    return {
        "bits": bits,
        "share": bits / class_entropy if class_entropy else 0.0,
        "gives_away_label": evidence.entropy_share(class_rows) >= MIN_LEAK_SHARE,
    }


def _rank_columns(subject: Subject, columns: Sequence[ColumnInsight]) -> list[dict[str, Any]]:
    model = subject.model
    plain_evidence = {}
    if subject.plain_model:
        plain_evidence = {evidence.column: evidence for _, evidence in _column_evidence(subject.plain_model)}
    entries = []
    for column in columns:
        evidence = plain_evidence.get(column.evidence.column, column.evidence)
        entry: dict[str, Any] = {"column": evidence.column, "family": evidence.form, "rough": evidence.many}
        if not model.schema.several_labels:  # A multilabel row has no one class to tell of.
            entry |= _mutual_information(model, evidence)
        if column.effect:
            entry |= {"effect": column.effect.size, "weight": column.term.weight}
        entries.append(entry)
    importance = "effect" if model.is_fitted else "bits"
    return sorted(entries, key=lambda entry: -entry[importance])


def _describe_forest(model: AdditiveModel, forest: Forest) -> dict[str, Any]:
    """Say how much the trees contribute to the log odds, and each column's share of that."""
    shares = forest.shares()
    features = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].tolist()
    columns = [{"column": model.schema.features[feature].name, "share": shares[feature]} for feature in features]
    return {"effect": forest.size, "columns": columns}


def rank_features(subject: Subject, columns: Sequence[ColumnInsight], n_values: int = 10) -> dict[str, Any]:
    """Return the rankings of `inspect --json`, with up to `n_values` telling values for each class."""
    model = subject.model
    rankings: dict[str, Any] = {
        "telling": _most_telling(model.labels, columns, n_values),
        "information": _rank_columns(subject, columns),
    }
    if model.is_fitted:
        rankings["pairs"] = [summary for _, summary in rank_pairs(model)]
    forest = next((term for term in model.terms if isinstance(term, Forest)), None)
    if forest is not None:
        rankings["forest"] = _describe_forest(model, forest)
    return rankings

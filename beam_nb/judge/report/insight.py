"""Which values tell most for each class, and which columns and pairs of columns matter most."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from beam_nb.score.evidence import GIVES_AWAY, Evidence, entropy, share_below
from beam_nb.score.forest import Forest
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel
from beam_nb.score.term import Effect, Term

_LEAST_PUSH = 0.005  # less would be printed as 0.00
_RARE = 20  # a value that a class had this often ranks by half its push
_RANGES = 200  # the largest classes for which a Gaussian column gives its usual range


class Subject(NamedTuple):
    model: AdditiveModel
    alone: AdditiveModel | None  # beside a fitted model of classes, the plain one, which says what a column tells alone
    summary: dict[str, Any]  # its rows, classes, columns and settings


class ColumnInsight(NamedTuple):
    term: Term
    evidence: Evidence
    effect: Effect | None  # in a fitted model


def _evidence_of(model: AdditiveModel) -> Iterator[tuple[Term, Evidence]]:
    return ((term, one) for term in model.terms for one in term.evidence(model.schema, model.training.rows_per_weight))


def columns_of(model: AdditiveModel) -> list[ColumnInsight]:
    """Describe every column that a model uses."""
    return [
        ColumnInsight(term, evidence, term.effect(evidence, model.link, model.training) if model.is_fitted else None)
        for term, evidence in _evidence_of(model)
    ]


def pairs_of(model: AdditiveModel) -> list[tuple[Lookup, dict[str, Any]]]:
    """List the pairs of columns that have any effect, the strongest first, each with its figures."""
    pairs = []
    for term in model.terms:
        if isinstance(term, Lookup) and len(term.axes) > 1 and (size := term.size(model.link, model.training)):
            names = [model.schema.features[feature].name for feature in term.features]
            pairs.append((term, {"columns": names, "effect": size, "weight": term.weight}))
    return sorted(pairs, key=lambda pair: -pair[1]["effect"])


def _log_ratios(
    inside: np.ndarray, all_inside: np.ndarray, outside: np.ndarray, all_outside: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log of how much likelier a value is in a class than outside it; and that less two standard errors.

    Ranking by the second keeps a value that was seen three times from leading one that was seen three hundred.
    """
    outside = np.maximum(outside, 0)
    ratios = np.log((inside + 1) / (all_inside + 2)) - np.log((outside + 1) / (np.maximum(all_outside, 0) + 2))
    return ratios, ratios - 2 * np.sqrt(1 / (inside + 1) + 1 / (outside + 1))


def _telling(evidence: Evidence, effect: Effect | None, most: int) -> Iterator[tuple[int, float, dict[str, Any]]]:
    """Yield a column's best values for each class, with their ranks: a fitted model's pushes, or else the ratios."""
    counts = evidence.counts
    class_totals, total = np.bincount(counts.classes, counts.values, counts.n_classes), counts.totals.sum()
    if evidence.normal:  # its values are each class's usual range
        means, deviations = evidence.normal
        classes = np.argsort(-class_totals, kind="stable")[:_RANGES]
        low, high, values = (
            means[classes] - deviations[classes],
            means[classes] + deviations[classes],
            np.arange(len(classes)),
        )
        table = class_totals[:, None] * (share_below(high, means, deviations) - share_below(low, means, deviations))
        inside, everyone = table[classes, values], table.sum(axis=0)
    else:
        classes, values, inside = counts.classes, counts.cell_of_entries(), counts.values
        everyone = counts.totals[values]
    ratios, ranks = _log_ratios(inside, class_totals[classes], everyone - inside, total - class_totals[classes])
    if effect:
        likelier, ranks = np.flatnonzero(effect.pushes > _LEAST_PUSH), effect.pushes * inside / (inside + _RARE)
    else:
        likelier = np.flatnonzero((ratios > 0) & (inside * total > everyone * class_totals[classes] * 1.0001))
    order = likelier[np.lexsort((-ranks[likelier], classes[likelier]))]
    chosen = order[np.arange(len(order)) - np.searchsorted(classes[order], classes[order]) < most]
    wanted = np.unique(values[chosen])
    if evidence.normal:
        names = [" to ".join(dict.fromkeys(f"{edge[value]:.4g}" for edge in (low, high))) for value in wanted]
    else:
        names = evidence.names(wanted)
    for entry, position in zip(chosen.tolist(), wanted.searchsorted(values[chosen]).tolist(), strict=True):
        telling = {"column": evidence.column, "value": names[position], "times_likelier": float(np.exp(ratios[entry]))}
        telling |= {"log_odds": float(effect.pushes[entry])} if effect else {}
        yield int(classes[entry]), ranks[entry], telling | {"seen": round(float(inside[entry]))}


def _most_telling(
    labels: Sequence[str], columns: Sequence[ColumnInsight], most: int
) -> dict[str, list[dict[str, Any]]]:
    by_class: list[list[tuple[float, dict[str, Any]]]] = [[] for _ in labels]
    from_each = max(-(-most // 3), -(-most // max(len(columns), 1)))  # so that one column cannot fill the list
    for _, evidence, effect in columns:
        for number, rank, entry in _telling(evidence, effect, from_each):
            by_class[number].append((rank, entry))
    best = [[entry for _, entry in sorted(ranked, key=lambda pair: -pair[0])[:most]] for ranked in by_class]
    return {
        label: sorted(entries, key=lambda e: -e.get("log_odds", 0)) for label, entries in zip(labels, best, strict=True)
    }


def _information(model: AdditiveModel, evidence: Evidence) -> dict[str, Any]:
    """Say how much a column tells of the class without the others. That has no meaning among several labels."""
    about = {"column": evidence.column, "family": evidence.form, "rough": evidence.many}
    if model.schema.several_labels:
        return about
    class_rows = model.training.shares * model.training.n_rows
    bits, uncertainty = evidence.information(class_rows), entropy(class_rows)
    share = bits / uncertainty if uncertainty else 0.0
    return about | {"bits": bits, "share": share, "gives_away_label": evidence.share_told(class_rows) >= GIVES_AWAY}


def _forest(model: AdditiveModel) -> dict[str, Any]:
    """Say how much any trees add to the log odds, and through which columns."""
    for term in model.terms:
        if isinstance(term, Forest):
            shares = term.shares()
            features = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].tolist()
            columns = [
                {"column": model.schema.features[feature].name, "share": shares[feature]} for feature in features
            ]
            return {"forest": {"effect": term.size, "columns": columns}}
    return {}


def insight(subject: Subject, columns: Sequence[ColumnInsight], most: int = 10) -> dict[str, Any]:
    """Rank values, columns and pairs by what they do to a fitted model's log odds, or by a plain one's counts."""
    model = subject.model
    alone = {evidence.column: evidence for _, evidence in _evidence_of(subject.alone)} if subject.alone else {}
    information = [
        _information(model, alone.get(evidence.column, evidence))
        | ({"effect": effect.size, "weight": term.weight} if effect else {})
        for term, evidence, effect in columns
    ]
    return {
        "telling": _most_telling(model.labels, columns, most),
        "information": sorted(information, key=lambda column: -column["effect" if model.is_fitted else "bits"]),
        **({"pairs": [figures for _, figures in pairs_of(model)]} if model.is_fitted else {}),
        **_forest(model),
    }

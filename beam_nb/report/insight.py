"""Which values tell most for each class, and which columns carry most information."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from beam_nb.families.evidence import Evidence, share_below
from beam_nb.model.model import Model
from beam_nb.report.effects import Effect, pairs_of
from beam_nb.report.evidence import evidence_of

GIVES_AWAY = 0.95  # of the uncertainty about the class
_FEW_ROWS = 30  # below this, any column may match the labels by chance
_LEAST_PUSH = 0.005  # less would be printed as 0.00
_RARE = 20  # a value that a class had this often ranks by half its push
_RANGES = 200  # the largest classes for which a Gaussian column gives its usual range


def _ratios(
    own: np.ndarray, own_total: np.ndarray, others: np.ndarray, others_total: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log of how much likelier a value is in a class than outside it; and that less two standard errors.

    Ranking by the second keeps a value that was seen three times from leading one that was seen three hundred.
    """
    others = np.maximum(others, 0)
    ratio = np.log((own + 1) / (own_total + 2)) - np.log((others + 1) / (others_total + 2))
    return ratio, ratio - 2 * np.sqrt(1 / (own + 1) + 1 / (others + 1))


def _telling(
    evidence: Evidence, classes: int, most: int, pushes: np.ndarray | None
) -> Iterator[tuple[int, float, dict[str, Any]]]:
    """Yield a column's best values for each class, with their ranks: a fitted model's `pushes`, or else the ratios."""
    totals = np.bincount(evidence.classes, evidence.sums, classes)
    if evidence.normal:
        means, deviations = evidence.normal
        owners = np.argsort(-totals, kind="stable")[:_RANGES]
        low, high = means[owners] - deviations[owners], means[owners] + deviations[owners]
        inside = totals[:, None] * (share_below(high, means, deviations) - share_below(low, means, deviations))
        own, values = inside[owners, np.arange(len(owners))], np.arange(len(owners))
        others = inside.sum(axis=0) - own
    else:
        owners, own, values = evidence.classes, evidence.sums, evidence.values
        others = np.bincount(values, own)[values] - own
    ratios, bounds = _ratios(own, totals[owners], others, totals.sum() - totals[owners])
    if pushes is None:
        likelier = np.flatnonzero((ratios > 0) & (own * totals.sum() > (own + others) * totals[owners] * 1.0001))
    else:
        likelier = np.flatnonzero(pushes > _LEAST_PUSH)
        bounds = pushes * own / (own + _RARE)
    order = likelier[np.lexsort((-bounds[likelier], owners[likelier]))]
    chosen = order[np.arange(len(order)) - np.searchsorted(owners[order], owners[order]) < most]
    wanted = np.unique(values[chosen])
    if evidence.normal:
        names = [" to ".join(dict.fromkeys(f"{edge[value]:.4g}" for edge in (low, high))) for value in wanted]
    else:
        names = evidence.names(wanted)
    for entry, place in zip(chosen.tolist(), wanted.searchsorted(values[chosen]).tolist(), strict=True):
        telling = {"column": evidence.column, "value": names[place], "times_likelier": float(np.exp(ratios[entry]))}
        telling |= {} if pushes is None else {"log_odds": float(pushes[entry])}
        yield int(owners[entry]), bounds[entry], telling | {"seen": round(float(own[entry]))}


def _information(evidence: Evidence, rows: np.ndarray, uncertainty: float) -> float:
    """Measure, in bits a row, how much better the class is told from this column than from nothing.

    Each count is judged with one of its rows left out, so a column whose values are all different scores none.
    """
    sums, values = evidence.sums, evidence.values
    if not len(sums) or not uncertainty:
        return 0.0
    prior, own = (np.bincount(evidence.classes, sums) / sums.sum())[evidence.classes], np.bincount(values, sums)[values]
    chance = sums / own if evidence.normal else (np.maximum(sums - 1, 0) + prior) / (np.maximum(own - 1, 0) + 1)
    bits = max(0.0, float(sums @ np.log2(np.maximum(chance, 1e-300) / np.maximum(prior, 1e-300)) / rows.sum()))
    # Words are correlated, so their sum overstates it. This keeps the estimate below the whole.
    return uncertainty * -float(np.expm1(-bits / uncertainty)) if evidence.many else min(bits, uncertainty)


def _uncertainty(rows: np.ndarray) -> float:
    shares = rows[rows > 0] / rows.sum()
    return -float(shares @ np.log2(shares))


def _rows_and_uncertainty(model: Model) -> tuple[np.ndarray, float]:
    rows = model.totals.rows.weight / model.totals.rows.weight.sum() * model.totals.rows.count.sum()
    return rows, _uncertainty(rows)


def share_told(evidence: Evidence, rows: np.ndarray) -> float:
    """Return the share of the uncertainty about the class that one column removes, given each class's rows."""
    uncertainty = _uncertainty(rows)
    if evidence.many or rows.sum() < _FEW_ROWS or not uncertainty:
        return 0.0
    return _information(evidence, rows, uncertainty) / uncertainty


def gives_away_label(evidence: Evidence, model: Model) -> bool:
    return share_told(evidence, _rows_and_uncertainty(model)[0]) >= GIVES_AWAY


def _alone(model: Model, evidence: Evidence) -> dict[str, Any]:
    """Say how much a column tells of the class without the others."""
    rows, uncertainty = _rows_and_uncertainty(model)
    bits = _information(evidence, rows, uncertainty)
    return {
        "column": evidence.column,
        "family": evidence.family,
        "bits": bits,
        "share": bits / uncertainty if uncertainty else 0.0,
        "rough": evidence.many,
        "gives_away_label": gives_away_label(evidence, model),
    }


def _most_telling(
    model: Model, columns: Sequence[tuple[Evidence, np.ndarray | None]], most: int
) -> dict[str, list[dict[str, Any]]]:
    by_class: list[list[tuple[float, dict[str, Any]]]] = [[] for _ in model.labels]
    each = max(-(-most // 3), -(-most // max(len(columns), 1)))  # so that one column cannot fill the list
    for evidence, pushes in columns:
        for number, rank, entry in _telling(evidence, len(by_class), each, pushes):
            by_class[number].append((rank, entry))
    ranked = [[entry for _, entry in sorted(own, key=lambda pair: -pair[0])[:most]] for own in by_class]
    return dict(zip(model.labels, ranked, strict=True))


def insight(model: Model, evidence: Sequence[Evidence], most: int = 10) -> dict[str, Any]:
    """Rank the values and columns of a plain model by their counts."""
    return {
        "telling": _most_telling(model, [(one, None) for one in evidence], most),
        "information": sorted((_alone(model, one) for one in evidence), key=lambda column: -column["bits"]),
    }


def fitted_insight(model: Model, effects: Sequence[Effect], most: int = 10) -> dict[str, Any]:
    """Rank the values, columns and pairs of a fitted model by what they do to its log odds."""
    counted = {one.column: one for one in evidence_of(model)}
    columns = [
        _alone(model, counted.get(one.evidence.column, one.evidence)) | {"effect": one.size, "weight": one.weight}
        for one in effects
    ]
    telling = _most_telling(model, [(one.evidence, one.pushes) for one in effects], most)
    return {
        "telling": {label: sorted(own, key=lambda entry: -entry["log_odds"]) for label, own in telling.items()},
        "information": sorted(columns, key=lambda column: -column["effect"]),
        "pairs": [pair.to_json() for pair in pairs_of(model)],
    }

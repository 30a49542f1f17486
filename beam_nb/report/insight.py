"""Which values tell most for each class, and which columns carry most information."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from beam_nb.families.evidence import Evidence, share_below
from beam_nb.model.model import Model

GIVES_AWAY = 0.95  # of the uncertainty about the class
_FEW_ROWS = 30  # below this, any column may match the labels by chance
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


def _telling(evidence: Evidence, classes: int, most: int) -> Iterator[tuple[int, float, dict[str, Any]]]:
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
    likelier = np.flatnonzero((ratios > 0) & (own * totals.sum() > (own + others) * totals[owners] * 1.0001))
    order = likelier[np.lexsort((-bounds[likelier], owners[likelier]))]
    chosen = order[np.arange(len(order)) - np.searchsorted(owners[order], owners[order]) < most]
    wanted = np.unique(values[chosen])
    if evidence.normal:
        names = [" to ".join(dict.fromkeys(f"{edge[value]:.4g}" for edge in (low, high))) for value in wanted]
    else:
        names = evidence.names(wanted)
    for entry, place in zip(chosen.tolist(), wanted.searchsorted(values[chosen]).tolist(), strict=True):
        telling = {"column": evidence.column, "value": names[place], "times_likelier": float(np.exp(ratios[entry]))}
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


def _rows_and_uncertainty(model: Model) -> tuple[np.ndarray, float]:
    rows = model.totals.rows.weight / model.totals.rows.weight.sum() * model.totals.rows.count.sum()
    return rows, -float(rows @ np.log2(rows / rows.sum()) / rows.sum())


def gives_away_label(evidence: Evidence, model: Model) -> bool:
    """Tell whether one column removes nearly all the uncertainty about the class."""
    rows, uncertainty = _rows_and_uncertainty(model)
    if evidence.many or rows.sum() < _FEW_ROWS or not uncertainty:
        return False
    return _information(evidence, rows, uncertainty) >= GIVES_AWAY * uncertainty


def insight(model: Model, evidence: Sequence[Evidence], most: int = 10) -> dict[str, Any]:
    rows, uncertainty = _rows_and_uncertainty(model)
    by_class: list[list[tuple[float, dict[str, Any]]]] = [[] for _ in rows]
    columns, each = [], max(-(-most // 3), -(-most // max(len(evidence), 1)))  # so that one column cannot fill the list
    for one in evidence:
        for number, bound, entry in _telling(one, len(rows), each):
            by_class[number].append((bound, entry))
        bits = _information(one, rows, uncertainty)
        share = bits / uncertainty if uncertainty else 0.0
        columns.append(
            {
                "column": one.column,
                "family": one.family,
                "bits": bits,
                "share": share,
                "rough": one.many,
                "gives_away_label": gives_away_label(one, model),
            }
        )
    ranked = [[entry for _, entry in sorted(own, key=lambda pair: -pair[0])[:most]] for own in by_class]
    return {
        "telling": dict(zip(model.labels, ranked, strict=True)),
        "information": sorted(columns, key=lambda column: -column["bits"]),
    }

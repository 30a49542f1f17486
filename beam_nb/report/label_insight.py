"""Which values tell most for each label, where a row may have several."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from beam_nb.families.factor import MISSING
from beam_nb.families.terms import TermFactor
from beam_nb.features.batch import Bag, ranges, starts_of
from beam_nb.fitted.sparse import places_in
from beam_nb.fitted.table_scores import Curve
from beam_nb.fitted.term_counts import TermScores
from beam_nb.fitted.text import GRAMS, WORDS, Sequences
from beam_nb.fitted.text_scores import Text
from beam_nb.model.model import Model
from beam_nb.report.effects import joined_bins, range_names

_RANGES = 8
_RARE = 5  # a value that a label had this often ranks by half its push


class _Entries(NamedTuple):
    """For each value and label that met: their rows, and what the value adds to the label's log odds."""

    feature: int
    names: Callable[[np.ndarray], Sequence[str]]
    values: np.ndarray
    classes: np.ndarray
    seen: np.ndarray
    pushes: np.ndarray


def _pushes(scores: TermScores, classes: int, terms: np.ndarray, labels: np.ndarray) -> np.ndarray:
    keys = Bag(scores.starts, scores.classes).owners().astype(np.int64) * classes + scores.classes
    order = np.argsort(keys)
    values, firsts = np.append(scores.scores[order], 0), terms.astype(np.int64) * classes
    return values[places_in(keys[order], firsts + labels)] - values[places_in(keys[order], firsts)]


def _of_curve(curve: Curve) -> _Entries:
    groups, counts, scores = joined_bins(curve, _RANGES)
    names = range_names(curve.bins, groups)
    classes, values = np.nonzero(counts)
    pushes = scores[classes, values] - scores[0, values]
    return _Entries(
        curve.features[0], lambda own: [names[n] for n in own], values, classes, counts[classes, values], pushes
    )


def _of_terms(model: Model, feature: int, scores: TermScores) -> _Entries:
    counted = next(model.basis.counted[feature].evidence(model.schema, 1.0, np.zeros(0, bool)))
    pushes = _pushes(scores, len(model.basis.sizes), counted.values, counted.classes)
    return _Entries(feature, counted.names, counted.values, counted.classes, counted.sums, pushes)


def _of_text(model: Model, text: Text) -> _Entries:
    """A word's push is that in a text of the usual length, with its grams and without its pairs."""
    counts, scores, sizes = text.counts, text.scores(), model.basis.sizes
    scales = {kind: counts.scales(own.class_totals[0] / sizes[0]) for kind, own in counts.counts.items()}
    entries = _of_terms(model, text.features[0], scores[WORDS])
    pushes = entries.pushes * scales[WORDS]
    numbers = np.arange(len(counts.words), dtype=np.int32)
    alone = Sequences(Bag(np.arange(len(numbers) + 1), numbers), counts.words, numbers)
    for grams in (view.rows for view in counts.views(alone) if view.kind == GRAMS):
        starts, places = ranges(grams.starts, entries.values)
        owners = Bag(starts, places).owners()
        of_grams = _pushes(scores[GRAMS], len(sizes), grams.ids[places], entries.classes[owners])
        pushes += scales[GRAMS] * np.bincount(owners, of_grams, len(pushes))
    return entries._replace(pushes=pushes)


def _entries(model: Model) -> Iterator[_Entries]:
    for part in model.scored:
        if isinstance(part, Curve):
            yield _of_curve(part)
        elif isinstance(part, Text):
            yield _of_text(model, part)
        elif isinstance(part, TermFactor) and part.feature not in model.basis.texts:
            sums = part.sums
            yield _of_terms(model, part.feature, TermScores(starts_of(sums.listed), sums.classes, sums.sums))


def label_insight(model: Model, most: int = 10) -> dict[str, Any]:
    """List the `most` values that add most to each label's log odds, passing over rare ones for commoner ones."""
    found: list[list[tuple[float, dict[str, Any]]]] = [[] for _ in model.totals.labels]
    scale = model.row_count / model.basis.sizes[0]
    for feature, names, values, classes, weights, pushes in _entries(model):
        seen = weights * scale
        ranks = pushes * seen / (seen + _RARE)
        order = np.lexsort((-ranks, classes))
        order = order[(np.arange(len(order)) - classes[order].searchsorted(classes[order]) < most) & (ranks[order] > 0)]
        wanted = np.unique(values[order])
        named = dict(zip(wanted.tolist(), names(wanted), strict=True))
        for entry in order.tolist():
            telling = {"column": model.schema.features[feature].name, "value": named[values[entry]] or MISSING}
            telling_more = {"log_odds": float(pushes[entry]), "seen": round(float(seen[entry]))}
            found[classes[entry]].append((ranks[entry], telling | telling_more))
    best = [[entry for _, entry in sorted(own, key=lambda pair: -pair[0])[:most]] for own in found[1:]]
    by_push = [sorted(own, key=lambda entry: -entry["log_odds"]) for own in best]
    return {"telling": dict(zip(model.labels, by_push, strict=True))}

"""Multiplies a fit's weights into the tables that score rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from beam_nb.families import FOR_COUNTS, family_named
from beam_nb.families._score import LINEAR
from beam_nb.families.factor import Scored
from beam_nb.families.numbers import NumberFactor
from beam_nb.families.terms import TermFactor
from beam_nb.families.weights import NumberWeights, TermWeights
from beam_nb.fitted.basis import Basis
from beam_nb.fitted.bins import Bins
from beam_nb.fitted.fit import Fit
from beam_nb.fitted.multilabel.counts import VIEW_OF, LabelCounts, curve_of
from beam_nb.fitted.pairs import Axis, PairCounts
from beam_nb.fitted.sparse import NOTHING, places_in
from beam_nb.fitted.table_scores import Curve, Grid
from beam_nb.fitted.term_counts import TermScores
from beam_nb.fitted.text import GRAMS, PAIRS, VOTES, WORDS, TextCounts
from beam_nb.fitted.text_scores import Text


def _scores(basis: Basis, fit: Fit, feature: int) -> TermScores:
    counts, weights = basis.counts(feature, fit.unit), fit.weights_of(feature)
    if basis.schema.several_labels:
        return LabelCounts.of(counts).scores(basis.sizes, weights, 0)
    return counts.scores(weights[WORDS], weights[VOTES], fit.details_of(feature).corrections)


def _curve(basis: Basis, fit: Fit, bins: Bins) -> np.ndarray:
    weights = fit.weights_of(bins.feature)
    if basis.schema.several_labels:
        return curve_of(bins, basis.sizes, weights, fit.unit)
    return np.einsum("tk,tkc->kc", weights[: bins.kinds], bins.terms(basis.sizes, fit.unit))


def _text_scores(basis: Basis, text: TextCounts, fit: Fit, feature: int) -> dict[int, TermScores]:
    weights, details = fit.weights_of(feature), fit.details_of(feature)
    if basis.schema.several_labels:
        views = text.counts.items()
        return {kind: LabelCounts.of(own).scores(basis.sizes, weights, VIEW_OF[kind]) for kind, own in views}
    of_pairs = replace(details.pair_corrections, keys=places_in(text.pair_keys, details.pair_corrections.keys))
    corrections = {WORDS: details.corrections, PAIRS: of_pairs, GRAMS: NOTHING}
    return {
        kind: counts.scores(weights[kind], weights[VOTES] * (kind == WORDS), corrections[kind])
        for kind, counts in text.counts.items()
    }


def _with_scores(factor: TermFactor, scores: TermScores) -> TermFactor:
    sums = replace(factor.sums, listed=np.diff(scores.starts), classes=scores.classes, sums=scores.scores)
    weights = TermWeights(np.zeros(len(sums.class_weights)), scores.scores)
    return replace(factor, sums=sums, formula=lambda _sums, _log: weights)


def _term_factors(basis: Basis, fit: Fit) -> Iterator[TermFactor]:
    """A text's words have no scores here, and only keep their place in the numbering of the terms."""
    for feature, factor in basis.counted.items() if len(basis.counted) > len(basis.texts) else ():
        blank = TermScores(np.zeros(len(factor.sums.terms) + 1, np.int64), NOTHING.classes, NOTHING.values)
        yield _with_scores(factor, blank if feature in basis.texts else _scores(basis, fit, feature))


def _list_factor(basis: Basis, fit: Fit, feature: int) -> NumberFactor:
    slots = basis.lists[feature]
    weights = NumberWeights(LINEAR, _scores(basis, fit, feature).dense(len(basis.sizes)))
    features = [basis.schema.numbers[slot] for slot in slots]
    moments = basis.totals.moments[:, slots]
    return NumberFactor(family_named(FOR_COUNTS), features, slots, moments, lambda _moments, _log: weights)


def fitted_factors(basis: Basis, fit: Fit) -> list[Scored]:
    """Return a Curve for each number, a TermFactor for each category or sparse vector, a NumberFactor for each list of
    counts, a Text for each text and a Grid for each pair.
    """
    factors: list[Scored] = [Curve([feature], bins, _curve(basis, fit, bins)) for feature, bins in basis.bins.items()]
    factors += _term_factors(basis, fit)
    factors += [_list_factor(basis, fit, feature) for feature in basis.lists]
    for feature in basis.texts:
        text = TextCounts(basis, feature, fit.unit, fit.details_of(feature).pair_counts)
        scores = partial(_text_scores, basis, text, fit, feature)
        factors.append(Text([feature], basis.first_terms[feature], len(basis.sizes), text, scores))
    for features, counts, weights in fit.pairs:
        axes = Axis.of(basis, features[0]), Axis.of(basis, features[1])
        categories = [(basis.counted[own], basis.first_terms[own]) for own in features if own in basis.counted]
        table = weights[:, None, None] * PairCounts(axes, counts, fit.unit).term()
        factors.append(Grid(list(features), axes, table, categories))
    return factors

"""Fits a model's weights on a sample: the single columns, then pairs of them, then the corrections."""

from dataclasses import replace

import numpy as np

from beam_nb.fitted.basis import Basis
from beam_nb.fitted.bins import GAUSSIAN, LINE
from beam_nb.fitted.corrections import fitted_corrections
from beam_nb.fitted.design import TABLE_PENALTY, Design
from beam_nb.fitted.fit import MOST_CLASSES_APART, Fit, Pair
from beam_nb.fitted.multilabel.fitting import fitted_for_labels
from beam_nb.fitted.observations import Observations
from beam_nb.fitted.pair_search import MOST_PAIRS, chosen_pairs
from beam_nb.fitted.pairs import Axis, PairCounts
from beam_nb.fitted.regression import (
    CLASS_PENALTY,
    Limits,
    Weights,
    fitted_weights,
    likeliest_penalty,
    probabilities_of,
    temperature,
)
from beam_nb.fitted.sparse import Sparse, places_in
from beam_nb.fitted.text import PAIRS
from beam_nb.fitted.trust import earlier_rows, update_step


class _Fitting:
    """The sample is of `share` of the model's rows. `before` holds the weights of the others, or the plain ones."""

    def __init__(self, basis: Basis, seen: Observations, before: Fit, share: float) -> None:
        self._basis = basis
        self._seen = seen
        self._before = before
        self._share = share
        self._unit = seen.unit + (1 - share) * (before.unit - seen.unit)
        self._details, self._texts = seen.with_word_pairs(before, self._unit)
        self._pairs = [self._with_sample(pair) for pair in before.pairs]
        columns = len(seen.cells) if len(basis.sizes) <= MOST_CLASSES_APART else 0
        self._new_pairs = min(MOST_PAIRS, columns * (columns - 1) // 2)
        self._design = Design(basis, seen, self._unit, self._texts, len(self._pairs) + self._new_pairs)
        self._singles = len(self._design.limits.penalties)

    def _with_sample(self, pair: Pair) -> PairCounts:
        first, second = (Axis.of(self._basis, feature) for feature in pair.features)
        return PairCounts((first, second), pair.counts + self._seen.pair_counts(first, second), self._unit)

    def _by_term(self, fit: Fit) -> Weights:
        """Lay a fit's weights out as the design's terms and classes."""
        design = self._design
        used = design.term_of >= 0
        weights = np.zeros((self._singles + len(self._pairs), len(design.classes)))
        own = fit.weights[used]
        weights[design.term_of[used]] = own if own.shape[1] == 1 else own[:, design.classes]
        for place, pair in enumerate(fit.pairs, self._singles):
            weights[place] = pair.weights[design.classes]
        return Weights(weights, fit.offsets[design.classes])

    def _add_pairs(self, single: Weights, centre: Weights) -> None:
        design, seen = self._design, self._seen
        if self._new_pairs:
            strengths = np.abs(single.terms + centre.terms).mean(axis=1)
            importance = {
                feature: spread * strengths[[term for term in design.term_of[feature] if term >= 0]].sum()
                for feature, spread in design.importance.items()
            }
            scores = single.scores(design.terms[:, : len(strengths)], design.targets)
            taken = [pair.features for pair in self._before.pairs]
            new = chosen_pairs(self._basis, seen, design, scores, importance, taken)
            self._place(new, self._singles + len(self._pairs))
            self._pairs += new

    def _place(self, pairs: list[PairCounts], first: int) -> None:
        design = self._design
        for place, pair in enumerate(pairs, first):
            cells = [axis.cells[self._seen.cells[axis.feature][design.rows]] for axis in pair.axes]
            design.terms[:, place] = pair.left_out(design.classes, cells[0], cells[1], design.own)

    def _fitted(self, centre: Weights, start: Weights, apart: bool) -> Weights:
        design = self._design
        of_pairs = Limits.of(len(self._pairs), TABLE_PENALTY, by_class=len(self._basis.sizes) > 2)
        penalties, by_class, signed = map(np.append, design.limits, of_pairs)
        start = start._replace(terms=np.pad(start.terms, ((0, len(penalties) - len(start.terms)), (0, 0))))
        limits = Limits(penalties, by_class * apart, signed)
        terms, targets = design.terms[:, : len(penalties)], design.targets
        if self._share < 1:  # the earlier rows are taken to be like these, with labels as the earlier weights expect
            masses = targets.masses * earlier_rows(self._share)
            targets = targets._replace(earlier=masses * probabilities_of(centre.scores(terms, targets)))
        return fitted_weights(terms, targets, centre, limits, start)

    def _free_lines(self, weights: Weights) -> bool:
        """Let each class have its own slope for each number, if the rows call for that or it has had one."""
        design = self._design
        if not design.lines:
            return False
        others = weights.terms.copy()
        others[np.subtract(design.lines, LINE - GAUSSIAN)] *= self._share < 1  # the lines may take the Gaussians' place
        scores = Weights(others, weights.offsets).scores(design.terms[:, : len(others)], design.targets)
        penalty = likeliest_penalty(design.terms[:, design.lines], design.targets, scores)
        design.limits.by_class[design.lines] = (
            penalty or CLASS_PENALTY * np.ptp(weights.terms[design.lines], axis=1).any()
        )
        return bool(penalty)

    def _weights(self) -> Weights:
        design = self._design
        self._place(self._pairs, self._singles)
        if self._share == 1:
            shares = self._by_term(self._before).terms[:, 0]
            cooling = temperature(design.terms[:, : self._singles], design.targets, shares)
            self._before = replace(self._before, weights=self._before.weights * cooling)
        centre = self._by_term(self._before)
        weights = centre if self._share < 1 else self._fitted(centre, centre, apart=False)
        if self._free_lines(weights) or self._share < 1:
            weights = self._fitted(centre, weights, apart=True)
        self._add_pairs(weights, centre)
        centre = self._by_term(self._before)
        if len(centre.terms) > len(weights.terms) or (len(design.classes) > 2 and design.limits.by_class.any()):
            weights = self._fitted(centre, weights, apart=True)
        old = np.pad(centre.terms, ((0, len(weights.terms) - len(centre.terms)), (0, 0)))
        step = update_step(self._share)
        return Weights(old + step * (weights.terms - old), centre.offsets + step * (weights.offsets - centre.offsets))

    def _correct(self, weights: Weights) -> Weights:
        design = self._design
        earlier = []
        for feature, kind, _, _ in design.correctable:
            details = self._before.details_of(feature)
            own = details.pair_corrections if kind == PAIRS else details.corrections
            earlier.append(
                replace(own, keys=places_in(self._texts[feature].pair_keys, own.keys)) if kind == PAIRS else own
            )
        scores = weights.scores(design.terms[:, : len(weights.terms)], design.targets)
        found, offsets = fitted_corrections(design, scores, earlier, (1 - self._share) / self._unit, self._basis.texts)
        for (feature, kind, _, _), old, new in zip(design.correctable, earlier, found, strict=True):
            both = old.where(old.keys >= 0) + new
            details = self._details.get(feature, self._before.details_of(feature))
            if kind == PAIRS:
                keyed = Sparse(self._texts[feature].pair_keys[both.keys], both.classes, both.values)
                self._details[feature] = details._replace(pair_corrections=keyed)
            else:
                self._details[feature] = details._replace(corrections=both)
        return weights._replace(offsets=weights.offsets + offsets * self._share)

    def fit(self) -> Fit:
        design, classes = self._design, len(self._basis.sizes)
        if len(design.classes) < 2 or not self._singles:
            return replace(self._before, unit=self._unit, details=self._details)
        fitted = self._weights()
        if design.correctable:
            fitted = self._correct(fitted)
        apart = 2 <= classes <= MOST_CLASSES_APART
        by_class = np.repeat(fitted.terms.mean(axis=1, keepdims=True), classes if apart else 1, axis=1)
        if apart:
            differ = np.flatnonzero(np.ptp(fitted.terms, axis=1))
            by_class[differ[:, None], design.classes] = fitted.terms[differ]
        weights = np.where(
            (design.term_of >= 0)[:, :, None],
            by_class[design.term_of],
            self._before.weights.mean(axis=2, keepdims=True),
        )
        offsets = self._before.offsets.copy()
        offsets[design.classes] = fitted.offsets
        pairs = [
            Pair((pair.axes[0].feature, pair.axes[1].feature), pair.counts, own + np.zeros(classes))
            for pair, own in zip(self._pairs, by_class[self._singles :], strict=True)
        ]
        return Fit(self._unit, offsets, weights, strongest(pairs), self._details)


def strongest(pairs: list[Pair]) -> tuple[Pair, ...]:
    """Bound the pairs that updates and merges gather, and drop those of no weight."""
    ranked = sorted((pair for pair in pairs if pair.weights.any()), key=lambda pair: -np.abs(pair.weights).mean())
    return tuple(sorted(ranked[: 2 * MOST_PAIRS], key=lambda pair: pair.features))


def fitted(basis: Basis, seen: Observations, before: Fit | None = None, share: float = 1.0) -> Fit:
    """Fit on a sample of all the rows, or move the weights from `before` by a sample of that `share` of them."""
    share = share if before else 1.0
    if basis.schema.several_labels:
        return fitted_for_labels(basis, seen, before, share)
    return _Fitting(basis, seen, before or Fit.plain(basis), share).fit()

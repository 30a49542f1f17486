"""Fits weights that all labels share, and then each label's departure from them."""

from dataclasses import replace

import numpy as np

from beam_nb.fitted.basis import Basis
from beam_nb.fitted.fit import MOST_CLASSES_APART, Fit
from beam_nb.fitted.multilabel.cells import Cells, CellSampler
from beam_nb.fitted.multilabel.counts import FUNCTIONS, VIEWS, log_odds_of, shares_of
from beam_nb.fitted.multilabel.logistic import Outcomes, fitted_offsets, fitted_steps, logistic
from beam_nb.fitted.observations import Observations
from beam_nb.fitted.trust import earlier_rows, update_step

_TABLE_PENALTY = 5.0
_TERMS_PENALTY = 1.0
_LABEL_PENALTY = 10.0  # on a label's departure from a shared weight
_PRIOR_PENALTY = 5.0


def plain_fit(basis: Basis) -> Fit:
    """Return the weights of plain Naive Bayes, in which each column's log odds ratios add up to one."""
    weights = np.zeros((len(basis.schema.features), VIEWS * FUNCTIONS, 1))
    weights[:, 0] = 1
    with_views = [*basis.texts, *(feature for feature, bins in basis.bins.items() if bins.kinds > 1)]
    weights[with_views, ::FUNCTIONS] = 1 / VIEWS
    return Fit(1.0, np.zeros(len(basis.sizes)), weights)


def start_of(basis: Basis, fit: Fit) -> np.ndarray:
    """Return each class's score before any column is read."""
    return fit.offsets + fit.prior_weight * log_odds_of(shares_of(basis.sizes, fit.unit))


class _Fitting:
    """Each step fits what to add to the weights so far, and keeps the cells' log odds up to date."""

    def __init__(self, basis: Basis, sampler: CellSampler, cells: Cells, before: Fit, share: float) -> None:
        self._basis = basis
        self._sampler = sampler
        self._cells = cells
        self.fit = before
        start = start_of(basis, before)
        self._log_odds = cells.evidence + start[cells.classes] - start[0]
        earlier = earlier_rows(share)
        truths = (cells.truths + earlier * logistic(self._log_odds)) / (1 + earlier)
        self._outcomes = Outcomes(truths, cells.masses * (1 + earlier))
        self._used = sampler.term_of >= 0
        self._penalties = np.full(sampler.count, _TERMS_PENALTY)
        self._signed = np.zeros(sampler.count, bool)
        self._by_label = np.zeros(sampler.count, bool)
        for view in sampler.views:
            places = sampler.term_of[view.feature, view.kinds]
            is_table = view.feature in basis.bins or view.feature in basis.categories
            self._penalties[places] = _TABLE_PENALTY if is_table else _TERMS_PENALTY
            self._signed[places[1:]] = not is_table
            self._by_label[places] = view.counts.dense and not sampler.is_pooled

    def _least(self, weights: np.ndarray) -> np.ndarray:
        """Return how far each term may fall before one of these weights, by feature and kind, is below 0."""
        least = np.full(self._sampler.count, -np.inf)
        np.maximum.at(least, self._sampler.term_of[self._used], -weights[self._used])
        return np.where(self._signed, -np.inf, np.minimum(least, 0))

    def _by_feature(self, steps: np.ndarray) -> np.ndarray:
        return np.append(steps, 0)[self._sampler.term_of]

    def cool(self) -> None:
        """Scale the plain weights by one fitted factor, which gives the others something sensible to shrink to."""
        evidence = self._cells.evidence
        start = self._log_odds - evidence
        centre = 1 / max(1, float(np.abs(evidence).mean()))
        terms = np.column_stack([evidence, np.ones(len(start))])
        steps = fitted_steps(terms, start + centre * evidence, self._outcomes, np.ones(2), np.array([-centre, -np.inf]))
        self._log_odds = start + (centre + steps[0]) * evidence
        self.fit = replace(self.fit, weights=self.fit.weights * (centre + steps[0]))

    def shared(self) -> None:
        fit, cells = self.fit, self._cells
        priors = log_odds_of(shares_of(self._basis.sizes, fit.unit))[cells.classes]
        terms = np.column_stack([cells.terms, priors, np.ones(len(priors))])
        penalties = np.append(self._penalties, [_PRIOR_PENALTY, 0.1])
        least = np.append(self._least(fit.weights.min(axis=2)), [-fit.prior_weight, -np.inf])
        steps = fitted_steps(terms, self._log_odds, self._outcomes, penalties, least)
        self._log_odds = self._log_odds + terms @ steps
        self.fit = replace(
            fit,
            weights=fit.weights + self._by_feature(steps[:-2])[:, :, None],
            prior_weight=fit.prior_weight + float(steps[-2]),
            offsets=np.append(fit.offsets[0] - steps[-1], fit.offsets[1:]),
        )

    def offsets(self) -> None:
        steps = fitted_offsets(self._cells.classes, len(self._basis.sizes), self._log_odds, self._outcomes)
        self.fit = replace(self.fit, offsets=self.fit.offsets + steps)

    def by_label(self) -> None:
        offsets, free = self.fit.offsets.copy(), np.flatnonzero(self._by_label)
        weights = self.fit.weights + np.zeros(len(offsets))
        penalties = np.append(np.full(len(free), _LABEL_PENALTY), 1)
        for label in range(1, len(offsets)):
            own = np.flatnonzero(self._cells.classes == label)
            terms = np.column_stack([self._cells.terms[np.ix_(own, free)], np.ones(len(own))])
            least = np.append(self._least(weights[:, :, label])[free], -np.inf)
            outcomes = Outcomes(*(array[own] for array in self._outcomes))
            steps = fitted_steps(terms, self._log_odds[own], outcomes, penalties, least)
            weights[:, :, label] += self._by_feature(np.bincount(free, steps[:-1], self._sampler.count))
            offsets[label] += steps[-1]
        self.fit = replace(self.fit, weights=weights, offsets=offsets)


def fitted_for_labels(basis: Basis, seen: Observations, before: Fit | None, share: float) -> Fit:
    """Fit on a sample of all the rows, or move the weights from `before` by a sample of that `share` of them."""
    fit = before or plain_fit(basis)
    unit = seen.unit + (1 - share) * (fit.unit - seen.unit)
    details, texts = seen.with_word_pairs(fit, unit)
    fit = replace(fit, unit=unit, details=details)
    sampler = CellSampler(basis, seen, unit, texts)
    cells = sampler.cells(fit)
    if not len(cells.classes):
        return fit
    fitting = _Fitting(basis, sampler, cells, fit, share)
    if not before:
        fitting.cool()
    fitting.shared()
    if 2 < len(basis.sizes) <= MOST_CLASSES_APART:
        fitting.by_label()
    else:
        fitting.offsets()
    new, step = fitting.fit, update_step(share)
    return replace(
        fit,
        weights=fit.weights + step * (new.weights - fit.weights),
        offsets=fit.offsets + step * (new.offsets - fit.offsets),
        prior_weight=fit.prior_weight + step * (new.prior_weight - fit.prior_weight),
    )

"""Fits the base learner's parameters on a sample, for rows of one class or of several labels.

1. Temper plain Naive Bayes by one fitted factor. The ridge penalty shrinks every weight towards this.
2. Fit the weights that all classes share.
3. For rows of one class: let each class have its own slopes if that helps, and search for pairs of columns.
4. Fit each class's deviations from the shared weights.
5. For rows of one class: fit a correction for each word, word pair and id of a vector.

An update skips the first two steps. It starts from the model's weights, and shrinks towards those.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.predictors.numbers import GAUSSIAN, LINE
from beam_nb.learn.predictors.pairs import PairCounts
from beam_nb.learn.predictors.text import TextCounts
from beam_nb.learn.predictors.word_pairs import WordPairs
from beam_nb.learn.solver.losses import Coefficients, SoftmaxLoss, softmax
from beam_nb.learn.solver.regression import Penalties, fit_coefficients
from beam_nb.learn.weights.corrections import correction_scores, fit_corrections
from beam_nb.learn.weights.design import CLASS_PENALTY, TABLE_PENALTY, Design
from beam_nb.learn.weights.pair_search import find_pairs, max_new_pairs, strongest_pairs
from beam_nb.learn.weights.parameters import MIN_ROWS_TO_FIT, Pair, Parameters
from beam_nb.learn.weights.sigmoid_design import sigmoid_design
from beam_nb.learn.weights.softmax_design import softmax_design
from beam_nb.learn.weights.tempering import inverse_temperature

# In an update, copies of the new rows stand in for the earlier ones; see Loss.with_pseudo_rows. A few odd rows are poor
# stand-ins, and leave some weights unconstrained. So a small update is fitted as if it had this share of the rows, and
# the weights then move only part of the way.
_MIN_UPDATE_SHARE = 0.2
_EARLIER_ROW_DISCOUNT = 0.5  # the earlier weights were fitted to sparser counts, so their rows count for less
_SMALL_SAMPLE_ROWS = 10  # penalties are multiplied by 1 + n_predictors * (this / effective sample size) ** 2

_SLOPE_PENALTIES = 2.0 ** np.arange(-4, 9)  # the candidates for the penalty on each class's slopes
_MIN_SLOPE_GAIN = 6.0  # in log marginal likelihood, for the slopes to be used at all


class FitResult(NamedTuple):
    parameters: Parameters
    design: Design | None = None  # None if the sample could teach nothing
    coefficients: Coefficients | None = None  # the parameters in the design's layout, with those of the pairs


def build_design(
    sample: EncodedSample, previous: Parameters, texts: Mapping[int, TextCounts], n_pairs: int = 0
) -> Design:
    if sample.tables.schema.several_labels:
        return sigmoid_design(sample, previous, texts)
    return softmax_design(sample, previous, texts, n_pairs)


def _best_slope_penalty(lines: np.ndarray, loss: SoftmaxLoss, scores: np.ndarray) -> float:
    """Choose the penalty on the classes' slopes by empirical Bayes, or return 0 if slopes do not clearly help.

    `scores` are those without the slopes. In Laplace's approximation, along an eigenvector of the Hessian with
    eigenvalue h and gradient g, a penalty p gains (g ** 2 / (h + p) - log(1 + h / p)) / 2 in log marginal likelihood.
    """
    probabilities = softmax(scores)
    score_gradients = loss(scores)[1]
    gains = np.zeros(len(_SLOPE_PENALTIES))
    free_classes = [1] if loss.n_classes == 2 else range(loss.n_classes)  # of two classes, one determines the other
    for k in free_classes:
        hessians = probabilities[k] * (1 - probabilities[k]) * loss.row_weights
        centred = lines[k] - (lines[k] @ hessians / (hessians.sum() + 1))[:, None]
        eigenvalues, eigenvectors = np.linalg.eigh((centred * hessians) @ centred.T)
        eigenvalues = np.maximum(eigenvalues, 0)[:, None]
        gradients = (eigenvectors.T @ (centred @ score_gradients[k]))[:, None]
        by_direction = gradients**2 / (eigenvalues + _SLOPE_PENALTIES) - np.log1p(eigenvalues / _SLOPE_PENALTIES)
        gains += by_direction.sum(axis=0) / 2
    return float(_SLOPE_PENALTIES[gains.argmax()]) if gains.max() > _MIN_SLOPE_GAIN else 0


class _Fitter:
    """One fit in progress. The sample was drawn from `share` of the model's rows, which is below 1 in an update."""

    def __init__(
        self, sample: EncodedSample, design: Design, start: Parameters, pairs: list[PairCounts], share: float
    ) -> None:
        self._sample = sample
        self._design = design
        self._share = share
        self._is_update = share < 1
        self._penalties = design.penalties
        self.pairs = pairs
        of_columns = design.coefficients_of(start)
        pair_weights = [pair.weights[design.classes] for pair in start.pairs]
        self._centre = Coefficients(np.vstack([of_columns.weights, *pair_weights]), of_columns.offsets)
        self._coefficients = self._centre

    def _solve(self, per_class: bool) -> None:
        """Minimise the penalised loss, starting from the coefficients so far."""
        penalties = self._penalties
        n_predictors = len(penalties.shared)
        predictors = self._design.predictors[:, :n_predictors]
        centre = self._centre.padded(n_predictors)
        loss = self._design.loss
        if self._is_update:
            earlier_rows_per_new_row = 1 / max(self._share, _MIN_UPDATE_SHARE) - 1
            n_copies = earlier_rows_per_new_row * _EARLIER_ROW_DISCOUNT
            loss = loss.with_pseudo_rows(loss.scores(predictors, centre), n_copies)
        else:
            caution = 1 + n_predictors * (_SMALL_SAMPLE_ROWS / self._sample.effective_size) ** 2
            penalties = penalties._replace(shared=penalties.shared * caution, per_class=penalties.per_class * caution)
        if not per_class:
            penalties = penalties._replace(per_class=np.zeros(n_predictors))
        start = self._coefficients.padded(n_predictors)
        self._coefficients = fit_coefficients(predictors, loss, centre, penalties, start)

    def _allow_slopes(self, loss: SoftmaxLoss) -> bool:
        """Let each class have its own slope for each number, and return True, if the sample calls for that."""
        design = self._design
        if not design.line_features:
            return False
        lines = design.layout.positions[LINE][design.line_features]
        weights = self._coefficients.weights.copy()
        if not self._is_update:  # the slopes may take the place of the Gaussians, which are linear too
            weights[design.layout.positions[GAUSSIAN][design.line_features]] = 0
        scores = loss.scores(design.predictors, Coefficients(weights, self._coefficients.offsets))
        penalty = _best_slope_penalty(design.predictors[:, lines], loss, scores)
        had_slopes = np.ptp(self._coefficients.weights[lines], axis=1).any()  # then an update must keep them
        design.penalties.per_class[lines] = penalty or (CLASS_PENALTY if had_slopes else 0)
        return bool(penalty)

    def _add_pair_predictors(self, first_pair: int) -> None:
        """Put the predictors of self.pairs[first_pair:] into the design, and give all the pairs their penalties."""
        design = self._design
        assert design.left_out is not None
        for position, pair in enumerate(self.pairs[first_pair:], design.layout.n_positions + first_pair):
            first, second = (axis.cells[self._sample.cells[axis.feature][design.rows]] for axis in pair.axes)
            design.predictors[:, position] = pair.leave_one_out(design.classes, first, second, design.left_out)
        class_penalty = CLASS_PENALTY if self._sample.tables.n_classes > 2 else 0.0
        self._penalties = design.penalties.followed_by(Penalties.uniform(len(self.pairs), TABLE_PENALTY, class_penalty))

    def _add_slopes_and_pairs(self, loss: SoftmaxLoss) -> bool:
        """Return whether new pairs were found, which still need their weights."""
        has_slopes = self._allow_slopes(loss)
        self._add_pair_predictors(0)
        if has_slopes or self._is_update:  # pairs are tested on the residuals, which must be up to date
            self._solve(per_class=True)
        n_earlier_pairs = len(self.pairs)
        taken = [pair.features for pair in self.pairs]
        self.pairs += find_pairs(self._sample, self._design, self._coefficients, self._centre, taken)
        self._add_pair_predictors(n_earlier_pairs)
        return len(self.pairs) > n_earlier_pairs

    def fit(self) -> Coefficients:
        """Run steps 2 to 4."""
        design = self._design
        if not self._is_update:
            self._solve(per_class=False)
        is_stale = self._is_update
        if isinstance(design.loss, SoftmaxLoss):
            is_stale = self._add_slopes_and_pairs(design.loss)
        if is_stale or (design.loss.degrees_of_freedom > 1 and design.penalties.per_class.any()):
            self._solve(per_class=True)

        step = min(1, self._share / _MIN_UPDATE_SHARE)
        old = self._centre.padded(len(self._coefficients.weights))
        new = self._coefficients
        return Coefficients(
            old.weights + step * (new.weights - old.weights), old.offsets + step * (new.offsets - old.offsets)
        )


def _fit(sample: EncodedSample, start: Parameters, texts: Mapping[int, TextCounts], share: float) -> FitResult:
    tables = sample.tables
    is_update = share < 1
    rows_per_class = np.bincount(sample.labels, sample.raw.copies)
    start = replace(start, minority_rows=start.minority_rows + int(rows_per_class.sum() - rows_per_class.max()))
    if not is_update and tables.totals.row_count < MIN_ROWS_TO_FIT:
        return FitResult(start.cautious(tables))

    pairs = []
    for pair in start.pairs:
        axes = (tables.pair_axis(pair.features[0]), tables.pair_axis(pair.features[1]))
        pairs.append(PairCounts(axes, pair.counts + sample.count_pair(*axes), start.unit))
    design = build_design(sample, start, texts, len(pairs) + max_new_pairs(sample))
    if design.is_empty and is_update:  # only the pairs' counts change
        recounted = (old._replace(counts=new.counts) for old, new in zip(start.pairs, pairs, strict=True))
        return FitResult(replace(start, pairs=tuple(recounted)))
    if design.loss.degrees_of_freedom < 1:
        return FitResult(start.cautious(tables))
    if design.is_empty:  # there is no column to weigh, but the blend needs the rows' loss
        return FitResult(start, design, design.coefficients_of(start))

    design.loss = replace(design.loss, fixed_scores=correction_scores(design, sample, start, texts))
    if not is_update:
        start = start.scaled(inverse_temperature(design.predictors, design.loss, design.coefficients_of(start)))
    fitter = _Fitter(sample, design, start, pairs, share)
    coefficients = fitter.fit()
    if design.corrected_views:
        start, coefficients = fit_corrections(design, start, coefficients, texts, share)

    pair_weights = design.for_all_classes(coefficients.weights[len(design.penalties.shared) :], tables.n_classes)
    weighted_pairs = [
        Pair(pair.features, pair.counts, weights + np.zeros(tables.n_classes))
        for pair, weights in zip(fitter.pairs, pair_weights, strict=True)
    ]
    parameters = replace(design.with_coefficients(start, coefficients), pairs=strongest_pairs(weighted_pairs))
    return FitResult(parameters, design, coefficients)


def fit_from_scratch(
    sample: EncodedSample, word_pairs: Mapping[int, WordPairs], texts: Mapping[int, TextCounts]
) -> FitResult:
    """Fit on a sample of all the rows, given the results of its `count_texts`."""
    start = replace(Parameters.naive_bayes(sample.tables), unit=sample.unit, word_pairs=word_pairs)
    return _fit(sample, start, texts, share=1.0)


def fit_update(sample: EncodedSample, previous: Parameters, share: float) -> Parameters:
    """Move fitted parameters towards a sample of new rows, which make up `share` of all the rows."""
    unit = sample.unit + (1 - share) * (previous.unit - sample.unit)
    word_pairs, texts = sample.count_texts(previous.word_pairs, unit)
    start = replace(previous, unit=unit).with_word_pairs(word_pairs)
    return _fit(sample, start, texts, share).parameters

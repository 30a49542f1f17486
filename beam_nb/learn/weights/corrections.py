"""Fits the corrections: what a single token adds to a class's score, on top of the weighted predictors.

They are a sparse ridge logistic regression on the tokens, with the scores so far held fixed. A token has a correction
only for the classes in which it was counted.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.predictors.keyed_values import KeyedValues
from beam_nb.learn.predictors.text import TextCounts
from beam_nb.learn.predictors.tokens import TOKENS
from beam_nb.learn.solver.lbfgs import minimise
from beam_nb.learn.solver.losses import Coefficients, SoftmaxLoss, softmax
from beam_nb.learn.weights._corrections import add_to_scores, sum_by_correction
from beam_nb.learn.weights.design import CorrectedView, Design
from beam_nb.learn.weights.parameters import Parameters
from beam_nb.read.features.batch import Bag, offsets_of, select_runs

CURVATURE_PER_ROW = 0.05  # about what one row adds to the second derivative of the loss in a correction
_MAX_CORRECTIONS = 400_000  # of all the views together, which bounds the size of the model
_MAX_PRODUCTS = 16_000_000  # in one pass over the rows, which bounds the time
_TEXT_SHRINKAGE = 0.5  # of a text's corrections in a first fit, since its margins will say part of the same


def correction_penalty(n_classes: int) -> float:
    """Return the ridge penalty. It is higher for few classes, where a token's corrections nearly mirror each other."""
    return max(6, 40 / n_classes)


class _Block(NamedTuple):
    """The corrections of one view that are being fitted, in CSR form over the tokens that get any."""

    rows: Bag  # with those tokens numbered from 0
    offsets: np.ndarray
    classes: np.ndarray  # by correction: its class, among those that are fitted
    tokens: np.ndarray  # by correction: the model's number for its token
    penalties: np.ndarray  # by correction


def _choose_tokens(counts_offsets: np.ndarray, rows_per_token: np.ndarray, n_views: int) -> np.ndarray:
    """Return the tokens that get corrections. The rarest are dropped to save space, and the commonest to save time.

    The commonest tokens have the most reliable counts, and so need correcting least.
    """
    commonest_first = np.argsort(-rows_per_token, kind="stable")[: np.count_nonzero(rows_per_token)]
    n_corrections = np.diff(counts_offsets)[commonest_first]
    fits_space = np.cumsum(n_corrections) <= _MAX_CORRECTIONS // n_views
    products = np.where(fits_space, n_corrections * rows_per_token[commonest_first], 0)
    fits_time = np.cumsum(products[::-1])[::-1] <= _MAX_PRODUCTS // n_views
    return np.sort(commonest_first[fits_space & fits_time])


def _make_block(
    view: CorrectedView, class_positions: np.ndarray, n_views: int, earlier_rows_per_count: float
) -> _Block:
    """Lay out one view's corrections. In an update, the earlier rows of a token add to its penalty."""
    counts = view.counts
    rows = view.rows
    assert rows.values is not None
    rows_per_token = np.bincount(rows.ids, minlength=len(counts))
    chosen = _choose_tokens(counts.offsets, rows_per_token, n_views)

    offsets, entries = select_runs(counts.offsets, chosen)
    classes = Bag(offsets, class_positions[counts.classes[entries]])
    classes = classes.where(classes.ids >= 0)
    tokens = chosen[classes.row_of_entries()]

    mean_squares: np.ndarray | float = 1
    if view.view == TOKENS:  # a vector's penalties scale with its values, so that their unit does not matter
        mean_squares = np.bincount(rows.ids, rows.values**2, len(counts))[tokens] / rows_per_token[tokens] + 1e-200
    earlier_curvatures = CURVATURE_PER_ROW * earlier_rows_per_count * counts.totals[tokens] / np.sqrt(mean_squares)
    penalties = (correction_penalty(counts.n_classes) + earlier_curvatures) * mean_squares

    new_ids = np.full(len(counts), -1, np.int32)
    new_ids[chosen] = np.arange(len(chosen))
    rows = rows._replace(ids=new_ids[rows.ids])
    return _Block(rows.where(rows.ids >= 0), classes.offsets, classes.ids, tokens, penalties)


def _solve(loss: SoftmaxLoss, scores: np.ndarray, blocks: Sequence[_Block], offset_penalty: float) -> list[np.ndarray]:
    """Return the change to the offsets, followed by each block's corrections, that are best added to the scores."""
    n_classes = loss.n_classes
    scores_by_row = np.ascontiguousarray(scores.T)
    penalties = np.concatenate([np.full(n_classes, offset_penalty), *(block.penalties for block in blocks)])
    block_starts = n_classes + offsets_of(np.array([len(block.tokens) for block in blocks]))[:-1]

    def sum_by_parameter(by_score: np.ndarray, squared: bool) -> np.ndarray:
        """Sum derivatives in the scores, times each token's value or its square, for each parameter."""
        by_row = np.ascontiguousarray(by_score.T)
        sums = np.zeros(len(penalties))
        sums[:n_classes] = by_row.sum(axis=0)
        for block, block_sums in zip(blocks, np.split(sums, block_starts)[1:], strict=True):
            assert block.rows.values is not None
            rows = block.rows._replace(values=block.rows.values**2) if squared else block.rows
            sum_by_correction(rows, block.offsets, block.classes, by_row, block_sums)
        return sums

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        offsets, *corrections = np.split(point, block_starts)
        new_scores = scores_by_row + offsets
        for block, values in zip(blocks, corrections, strict=True):
            add_to_scores(block.rows, block.offsets, block.classes, values, new_scores)
        loss_value, score_gradients = loss(np.ascontiguousarray(new_scores.T))
        penalty_gradient = penalties * point
        gradient = sum_by_parameter(score_gradients, squared=False) + penalty_gradient
        return loss_value + penalty_gradient @ point / 2, gradient

    probabilities = softmax(scores)
    hessian_diagonal = (
        sum_by_parameter(probabilities * (1 - probabilities) * loss.row_weights, squared=True) + penalties
    )
    best = minimise(objective, np.zeros(len(penalties)), hessian_diagonal, np.arange(0), tolerance=1e-4, max_steps=30)
    return np.split(best, block_starts)


def fit_corrections(
    design: Design, parameters: Parameters, coefficients: Coefficients, texts: Mapping[int, TextCounts], share: float
) -> tuple[Parameters, Coefficients]:
    """Return the parameters with new corrections added, and the coefficients with their offsets adjusted to those.

    The design's rows were drawn from `share` of the model's rows, which is less than 1 in an update.
    """
    assert isinstance(design.loss, SoftmaxLoss)
    views = design.corrected_views
    class_positions = np.full(len(parameters.offsets), -1, np.int32)
    class_positions[design.classes] = np.arange(len(design.classes))
    earlier_rows_per_count = (1 - share) / parameters.unit
    blocks = [_make_block(view, class_positions, len(views), earlier_rows_per_count) for view in views]
    scores = design.loss.scores(design.predictors, coefficients)
    offsets, *corrections = _solve(design.loss, scores, blocks, 1 + CURVATURE_PER_ROW * earlier_rows_per_count)

    for view, block, values in zip(views, blocks, corrections, strict=True):
        more = KeyedValues(block.tokens.astype(np.int64), design.classes[block.classes].astype(np.int32), values)
        if share == 1 and view.feature in texts:
            more *= _TEXT_SHRINKAGE
        parameters = parameters.plus_corrections(view.feature, view.view, texts.get(view.feature), more)
    return parameters, Coefficients(coefficients.weights, coefficients.offsets + offsets * share)


def correction_scores(
    design: Design, sample: EncodedSample, parameters: Parameters, texts: Mapping[int, TextCounts]
) -> np.ndarray | None:
    """Return what the existing corrections add to a design's scores, or None if there are none."""
    if not parameters.corrections:
        return None
    rows, row_positions = np.unique(design.rows, return_inverse=True)
    classes, class_positions = np.unique(design.score_classes, return_inverse=True)
    bags = {(feature, TOKENS): sample.vectors(feature, rows) for feature in sample.tables.vectors}
    for feature, text in texts.items():
        for tokens in text.views.tokens_of(sample.texts(feature, rows), with_details=False):
            lengths = np.diff(tokens.bag.offsets)
            bags[feature, tokens.name] = tokens.bag._replace(values=np.repeat(text.views.scales(lengths), lengths))

    scores = np.zeros((len(rows), len(classes)))
    for (feature, view), bag in bags.items():
        corrections = parameters.corrections_by_token(feature, view, texts.get(feature))
        corrections = corrections.where(np.isin(corrections.classes, classes))
        offsets = offsets_of(np.bincount(corrections.keys, minlength=bag.ids.max(initial=0) + 1))
        columns = classes.searchsorted(corrections.classes).astype(np.int32)
        add_to_scores(bag, offsets, columns, corrections.values, scores)
    return scores[row_positions, class_positions.reshape(design.score_classes.shape)]

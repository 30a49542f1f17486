"""Builds the design for rows that may have several labels, within a fixed budget of memory and time.

Among few labels, every row is an example for every label. Among many, nearly all of those examples would be easy
negatives, so the design keeps all the positives and an importance sample of the negatives.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.predictors import MAX_CLASSES_WITH_OWN_WEIGHTS
from beam_nb.learn.predictors.labels import (
    BANDWIDTHS,
    FUNCTIONS,
    LabelCounts,
    label_shares,
    predictor_names,
    prior_log_odds,
)
from beam_nb.learn.predictors.numbers import BINS
from beam_nb.learn.predictors.text import TextCounts
from beam_nb.learn.predictors.tokens import TOKENS
from beam_nb.learn.solver.losses import SigmoidLoss
from beam_nb.learn.solver.regression import Penalties
from beam_nb.learn.weights.design import (
    CLASS_PENALTY,
    CONSTANT_POSITION,
    PRIOR_POSITION,
    TABLE_PENALTY,
    TOKENS_PENALTY,
    Design,
    PredictorLayout,
    dtype_for,
)
from beam_nb.learn.weights.parameters import Parameters
from beam_nb.read.features.batch import Bag
from beam_nb.score.views import TextViews

# The budget. The design takes the sample's rows in order until one of these is used up.
_MAX_VALUES = 10_000_000  # examples times predictors
_MAX_SCORES = 4_000_000  # rows times classes
_MAX_TOKEN_PRODUCTS = 100_000_000  # entries of the counts that all the rows' tokens have
_MIN_ROWS = 300
_MAX_PREDICTORS = 400  # with more, the columns of a kind are pooled, and share their weights
_CHUNK_VALUES = 1 << 21  # rows times classes times predictors, that are computed at once

_CONSTANT_PENALTY = 0.1  # is small, so that the overall rate of labels can move freely
_MIN_SAMPLING_RATE = 0.02  # of the negatives that nothing speaks for
_HARDNESS = FUNCTIONS.index("sure_lift")  # the predictor that measures how much speaks for a label


class _LabelView(NamedTuple):
    """One view of one feature, with the sampled rows' tokens in it."""

    feature: int
    names: list[str]  # the predictors that are used, which are the first of its four
    counts: LabelCounts
    bag: Bag
    repeats: np.ndarray | None = None
    text: TextViews | None = None


class _Examples(NamedTuple):
    """A chunk of the design, in the layout of the solver."""

    predictors: np.ndarray
    labels: np.ndarray
    truths: np.ndarray
    row_weights: np.ndarray
    rows: np.ndarray


def _views(
    sample: EncodedSample, rows: np.ndarray, previous: Parameters, texts: Mapping[int, TextCounts]
) -> Iterator[_LabelView]:
    tables = sample.tables

    def cells_of(feature: int) -> Bag:
        return Bag(np.arange(len(rows) + 1), sample.cells[feature][rows])

    def token_counts(feature: int) -> LabelCounts:
        return LabelCounts.from_tokens(tables.smoothed_counts(feature, previous.unit))

    for feature, number in tables.numbers.items():
        for view in (BINS, *BANDWIDTHS):
            ratio = predictor_names(view)[0]
            if view == BINS or number.has_curve or previous.uses(ratio, feature):
                yield _LabelView(
                    feature, [ratio], LabelCounts.from_bins(number, view, previous.unit), cells_of(feature)
                )
    names = predictor_names(TOKENS)
    has_many_labels = tables.n_classes > MAX_CLASSES_WITH_OWN_WEIGHTS
    for feature in tables.categories:
        needs_all = has_many_labels or any(previous.uses(name, feature) for name in names[1:])
        yield _LabelView(feature, names if needs_all else names[:1], token_counts(feature), cells_of(feature))
    for feature in tables.vectors:
        yield _LabelView(feature, names, token_counts(feature), sample.vectors(feature, rows))
    for feature, text in texts.items():
        for tokens in text.views.tokens_of(sample.texts(feature, rows)):
            counts = LabelCounts.from_tokens(text.counts[tokens.name])
            yield _LabelView(feature, predictor_names(tokens.name), counts, tokens.bag, tokens.repeats, text.views)


class _SigmoidBuilder:
    def __init__(self, sample: EncodedSample, previous: Parameters, texts: Mapping[int, TextCounts]) -> None:
        tables = sample.tables
        self._sample = sample
        self._unit = previous.unit
        self._rows = sample.all_rows[: max(_MIN_ROWS, _MAX_SCORES // tables.n_classes)]
        self._views = list(_views(sample, self._rows, previous, texts))
        self._samples_negatives = tables.n_classes > MAX_CLASSES_WITH_OWN_WEIGHTS
        self._is_pooled = sum(len(view.names) for view in self._views) > _MAX_PREDICTORS
        self._prior_log_odds = prior_log_odds(tables.class_sizes, previous.unit)
        features = tables.schema.features
        keys = {
            (view.feature, name): (features[view.feature].column.kind if self._is_pooled else view.feature, name)
            for view in self._views
            for name in view.names
        }
        self._layout = PredictorLayout(len(features), keys)
        self._n_predictors = self._layout.n_positions + 2  # with the prior and the constant

    def _penalties(self) -> Penalties:
        penalties = Penalties.uniform(self._n_predictors, TABLE_PENALTY)
        penalties.shared[CONSTANT_POSITION] = _CONSTANT_PENALTY
        penalties.may_be_negative[[PRIOR_POSITION, CONSTANT_POSITION]] = True
        for view in self._views:
            positions = [self._layout.positions[name][view.feature] for name in view.names]
            if view.feature not in self._sample.cells:  # a text or a vector
                penalties.shared[positions] = TOKENS_PENALTY
                penalties.may_be_negative[positions[1:]] = True
            may_deviate = view.counts.is_dense and not (self._is_pooled or self._samples_negatives)
            penalties.per_class[positions] = CLASS_PENALTY if may_deviate else 0
        return penalties

    def _chunk_bounds(self) -> np.ndarray:
        """Divide the rows that there is time for into chunks, without splitting a group."""
        n_products = sum(int(np.diff(view.counts.offsets)[view.bag.ids].sum()) for view in self._views)
        affordable_rows = len(self._rows) * _MAX_TOKEN_PRODUCTS // max(n_products, 1)
        n_rows = min(len(self._rows), max(_MIN_ROWS, affordable_rows))
        values_per_row = self._sample.tables.n_classes * max(self._n_predictors, len(FUNCTIONS))
        even_bounds = [*range(0, n_rows, max(1, _CHUNK_VALUES // values_per_row)), n_rows]
        group_offsets = self._sample.group_offsets(self._rows[:n_rows])
        return np.unique(group_offsets[group_offsets.searchsorted(even_bounds)])

    def _examples(self, first: int, end: int, random: np.random.Generator) -> _Examples:
        """Compute the examples of one chunk of rows. Until its end, arrays have shape (n_rows, n_classes, ...)."""
        sample = self._sample
        tables = sample.tables
        rows = self._rows[first:end]
        truths = sample.truths(rows) > 0
        added = truths * sample.left_out_weights[rows, None]
        group_offsets = sample.group_offsets(rows)
        subtracted = added
        if sample.is_grouped:
            subtracted = np.repeat(np.add.reduceat(added, group_offsets[:-1]), np.diff(group_offsets), axis=0)
        shares = label_shares(np.maximum(tables.class_sizes - subtracted, 0), self._unit)

        predictors = np.zeros((*truths.shape, self._n_predictors))
        predictors[:, 1:, PRIOR_POSITION] = self._prior_log_odds
        predictors[:, :, CONSTANT_POSITION] = 1
        hardness = np.zeros(truths.shape)
        for view in self._views:
            bag = view.bag._replace(offsets=view.bag.offsets[first : end + 1])
            values, n_known = view.counts.leave_one_out(bag, view.repeats, added, shares, group_offsets)
            if view.text:
                values *= view.text.scales(n_known)[:, None, None]
            hardness += values[:, :, _HARDNESS]
            position = self._layout.positions[view.names[0]][view.feature]
            predictors[:, :, position : position + len(view.names)] += values[:, :, : len(view.names)]

        # Leaving out a label's only group would empty its counts, and teach that nothing speaks for a true label.
        is_usable = (tables.totals.rows.count > 1) & (tables.class_sizes > subtracted * (1 + 1e-9))
        is_usable[:, 0] = False
        row_weights = is_usable * (sample.row_weights[rows, None] / sample.unit)
        labels = np.broadcast_to(np.arange(tables.n_classes) - 1, truths.shape)
        if not self._samples_negatives:
            by_label = np.moveaxis(predictors[:, 1:], 0, 2)
            return _Examples(by_label, labels[:, 1:].T, truths[:, 1:].T, row_weights[:, 1:].T, rows)

        # The more a negative looks like a positive, the likelier it is kept. It then weighs 1 / that probability.
        is_positive = truths & is_usable
        mean_of_positives = hardness[is_positive].sum() / max(np.count_nonzero(is_positive), 1) + 1e-100
        rates = np.where(truths, 1, np.minimum(1, _MIN_SAMPLING_RATE + (hardness / mean_of_positives) ** 2))
        is_kept = is_usable & (random.random(truths.shape) < rates)
        return _Examples(
            predictors[is_kept].T[None],
            labels[is_kept][None],
            truths[is_kept][None],
            (row_weights / rates)[is_kept][None],
            rows[np.nonzero(is_kept)[0]],
        )

    def build(self) -> Design:
        random = np.random.default_rng(0)
        chunks = []
        n_values = 0
        for first, end in pairwise(self._chunk_bounds()):
            chunks.append(self._examples(first, end, random))
            n_values += chunks[-1].predictors.size
            if n_values >= _MAX_VALUES:
                break
        predictors, labels, truths, row_weights, rows = zip(*chunks, strict=True)
        loss = SigmoidLoss(
            np.hstack(labels), np.hstack(truths).astype(float), np.hstack(row_weights), self._prior_log_odds
        )
        return Design(
            layout=self._layout,
            predictors=np.concatenate(predictors, axis=2, dtype=dtype_for(n_values), casting="same_kind"),
            loss=loss,
            penalties=self._penalties(),
            classes=np.arange(1, self._sample.tables.n_classes),
            rows=np.concatenate(rows),
            score_classes=loss.labels + 1,
        )


def sigmoid_design(sample: EncodedSample, previous: Parameters, texts: Mapping[int, TextCounts]) -> Design:
    """Build a design that has every predictor which `previous` uses."""
    return _SigmoidBuilder(sample, previous, texts).build()

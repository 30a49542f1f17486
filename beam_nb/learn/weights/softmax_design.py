"""Builds the design for rows of one class each, within a fixed budget of memory and time."""

from collections.abc import Hashable, Mapping

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.predictors import MAX_CLASSES_WITH_OWN_WEIGHTS
from beam_nb.learn.predictors.left_out import LeftOutCounts
from beam_nb.learn.predictors.numbers import BINS, GAUSSIAN, LINE, NUMBER_PREDICTORS, SMOOTHED_BINS
from beam_nb.learn.predictors.text import TextCounts
from beam_nb.learn.predictors.tokens import RATIO, TOKENS, VOTES, SmoothedCounts, TokenPredictors
from beam_nb.learn.sample.selection import choose_rows
from beam_nb.learn.solver.losses import SoftmaxLoss
from beam_nb.learn.solver.regression import Penalties
from beam_nb.learn.weights.design import (
    CLASS_PENALTY,
    TABLE_PENALTY,
    TOKENS_PENALTY,
    CorrectedView,
    Design,
    PredictorLayout,
    dtype_for,
)
from beam_nb.learn.weights.parameters import Parameters
from beam_nb.read.features.batch import Bag
from beam_nb.score.views import GRAMS, WORDS
from beam_nb.threads import parallel_map

# The budget. To stay within it, the design first drops rows, then pools columns, and last drops classes.
_MAX_VALUES = 20_000_000  # classes times predictors times rows
_MAX_SCORES = 1_000_000  # classes times rows
_MAX_TOKEN_PRODUCTS = 120_000_000  # classes times the tokens of all the rows
_TOKENS_PER_WORD = 6  # roughly: the word itself, a pair and its grams
_MIN_ROWS = 2000  # rather than fit on fewer rows, the columns of a kind are pooled, and share one weight
_MIN_ROWS_PER_CLASS = 4  # rather than fit on fewer, only some of the classes are fitted
_MAX_CATEGORIES_FOR_CLASS_WEIGHTS = 2000  # weights by class need a dense table, so a larger category shares its weight
_MAX_LINES = 300  # number columns; with more, none gets a `line`

_CURVE_PENALTIES = {BINS: 20.0, SMOOTHED_BINS: 5.0, GAUSSIAN: 1.5, LINE: 1.0}  # a smoother predictor fits less noise


def _table_predictors(tables: CountTables, previous: Parameters, n_rows: int) -> tuple[dict[int, list[str]], bool]:
    """Name the predictors of each number and category, and tell whether the columns must be pooled."""
    has_many_classes = tables.n_classes > MAX_CLASSES_WITH_OWN_WEIGHTS
    usual: dict[int, tuple[str, ...]] = {
        feature: NUMBER_PREDICTORS if number.has_curve else (BINS,) for feature, number in tables.numbers.items()
    }
    usual |= dict.fromkeys(tables.categories, (RATIO, VOTES) if has_many_classes else (RATIO,))
    values_per_row = sum(map(len, usual.values())) * min(tables.n_classes, MAX_CLASSES_WITH_OWN_WEIGHTS)
    is_pooled = values_per_row * min(n_rows, _MIN_ROWS) > _MAX_VALUES
    # A line is the same for all classes, so it is useless unless each class can have its own slope.
    has_lines = not (has_many_classes or is_pooled or len(tables.numbers) > _MAX_LINES)
    names = {}
    for feature, usual_names in usual.items():
        possible = NUMBER_PREDICTORS if feature in tables.numbers else (RATIO, VOTES)
        is_needed = [
            (name in usual_names and (has_lines or name != LINE)) or previous.uses(name, feature) for name in possible
        ]
        names[feature] = list(possible[: np.flatnonzero(is_needed)[-1] + 1])  # all up to the last that is needed
    return names, is_pooled


def _choose_classes_and_rows(sample: EncodedSample, n_predictors: int) -> tuple[np.ndarray, np.ndarray]:
    """Choose what to fit on. Under a softmax, a subset of the classes has the same shared weights as all of them."""
    tables = sample.tables
    # Leaving out a class's only group would empty its counts, and teach that its own tokens speak against it.
    subtracted = sample.left_out_weights
    if sample.is_grouped:
        runs = np.unique(sample.groups * tables.n_classes + sample.labels, return_inverse=True)[1]
        subtracted = np.bincount(runs, subtracted)[runs]
    is_usable = tables.class_sizes[sample.labels] > subtracted * (1 + 1e-9)
    classes = np.unique(sample.labels[is_usable])

    max_scores = min(_MAX_SCORES, _MAX_VALUES // max(n_predictors, 1))
    max_classes = max(2, int(np.sqrt(max_scores / _MIN_ROWS_PER_CLASS)))
    if len(classes) > max_classes:  # keep classes of all sizes
        by_size = classes[np.argsort(-np.round(tables.class_sizes[classes], 6), kind="stable")]
        classes = np.sort(by_size[np.linspace(0, len(classes) - 1, max_classes).astype(int)])

    tokens_per_row = len(sample.raw.bag.ids) / sample.n_rows * (_TOKENS_PER_WORD if tables.texts else 1)
    products_per_row = tokens_per_row * min(tables.n_classes, MAX_CLASSES_WITH_OWN_WEIGHTS) + 1
    max_rows = min(max_scores // max(len(classes), 1), max(_MIN_ROWS, int(_MAX_TOKEN_PRODUCTS / products_per_row)))
    rows = np.flatnonzero(is_usable & np.isin(sample.labels, classes))
    is_kept, _ = choose_rows(classes.searchsorted(sample.labels[rows]), np.ones(len(rows), int), len(classes), max_rows)
    return classes, rows[is_kept].astype(np.int32)


class _SoftmaxBuilder:
    """Fills in a design, one feature at a time."""

    def __init__(self, sample: EncodedSample, layout: PredictorLayout, unit: float, n_pairs: int) -> None:
        self._sample = sample
        self._unit = unit
        n_predictors = layout.n_positions + n_pairs
        classes, rows = _choose_classes_and_rows(sample, n_predictors)
        self._class_positions = np.full(sample.tables.n_classes, -1, np.int32)
        self._class_positions[classes] = np.arange(len(classes))

        true_classes = self._class_positions[sample.labels[rows]]
        row_weights = sample.row_weights[rows] / sample.unit
        # The prior is that of these rows, since a class may be sampled more densely, or be commoner in an update.
        log_prior = np.log(np.bincount(true_classes, row_weights, len(classes)) + 1)
        added = (true_classes == np.arange(len(classes))[:, None]) * sample.left_out_weights[rows]
        self._left_out = LeftOutCounts(added, sample.groups[rows] if sample.is_grouped else None)
        shape = (len(classes), n_predictors, len(rows))
        self.design = Design(
            layout=layout,
            predictors=np.zeros(shape, dtype_for(int(np.prod(shape)))),
            loss=SoftmaxLoss(true_classes, row_weights, log_prior),
            penalties=Penalties.uniform(layout.n_positions, TABLE_PENALTY),
            classes=classes,
            rows=rows,
            score_classes=classes[:, None],
            left_out=self._left_out,
        )

    def _token_predictors(self, counts: SmoothedCounts, bag: Bag, repeats: np.ndarray | None = None) -> TokenPredictors:
        sample = self._sample
        rows = self.design.rows
        group_offsets = sample.group_offsets(rows)
        return counts.leave_one_out(
            bag, repeats, sample.labels[rows], sample.left_out_weights[rows], group_offsets, self._class_positions
        )

    def add_column(self, feature: int, names: list[str], has_class_weights: bool) -> float:
        """Add the predictors of a number or a category. Return how much the main one varies between the classes."""
        design = self.design
        tables = self._sample.tables
        cells = self._sample.cells[feature][design.rows]
        if feature in tables.numbers:
            evaluate = tables.numbers[feature].leave_one_out
            values = {
                name: evaluate(name, tables.class_sizes, self._unit, design.classes, cells, self._left_out)
                for name in names
            }
        else:
            one_token_each = Bag(np.arange(len(cells) + 1), cells)
            ratios, votes, _ = self._token_predictors(tables.smoothed_counts(feature, self._unit), one_token_each)
            values = {RATIO: ratios, VOTES: votes}
            has_class_weights &= tables.n_tokens(feature) <= _MAX_CATEGORIES_FOR_CLASS_WEIGHTS
        is_curve = SMOOTHED_BINS in names
        for name in names:
            position = design.layout.positions[name][feature]
            design.predictors[:, position] += values[name]
            design.penalties.shared[position] = _CURVE_PENALTIES[name] if is_curve else TABLE_PENALTY
            # Lines get their slopes by class later, if the fit finds that they help.
            may_deviate = has_class_weights and name not in (LINE, VOTES)
            design.penalties.per_class[position] = CLASS_PENALTY if may_deviate else 0
            # Beside correlated columns, a linear predictor may have to slope against its column's own trend.
            design.penalties.may_be_negative[position] = name in (GAUSSIAN, LINE)
        return float(values[SMOOTHED_BINS if is_curve else names[0]].std(axis=0).mean())

    def _set_token_predictor(self, feature: int, name: str, values: np.ndarray) -> None:
        position = self.design.layout.positions[name][feature]
        self.design.predictors[:, position] = values
        self.design.penalties.shared[position] = TOKENS_PENALTY

    def add_text(self, feature: int, text: TextCounts) -> None:
        for view in text.views.tokens_of(self._sample.texts(feature, self.design.rows)):
            counts = text.counts[view.name]
            ratios, votes, is_known = self._token_predictors(counts, view.bag, view.repeats)
            known = view.bag.where(is_known)
            n_known = np.diff(known.offsets)
            scales = text.views.scales(n_known)
            self._set_token_predictor(feature, view.name, ratios * scales)
            if view.name == WORDS:
                self._set_token_predictor(feature, VOTES, votes * scales)
            if view.name != GRAMS:
                scaled = known._replace(values=np.repeat(scales, n_known))
                self.design.corrected_views.append(CorrectedView(feature, view.name, counts, scaled))

    def add_vector(self, feature: int) -> None:
        counts = self._sample.tables.smoothed_counts(feature, self._unit)
        bag = self._sample.vectors(feature, self.design.rows)
        ratios, votes, is_known = self._token_predictors(counts, bag)
        self._set_token_predictor(feature, RATIO, ratios)
        self._set_token_predictor(feature, VOTES, votes)
        self.design.corrected_views.append(CorrectedView(feature, TOKENS, counts, bag.where(is_known)))


def softmax_design(
    sample: EncodedSample, previous: Parameters, texts: Mapping[int, TextCounts], n_pairs: int
) -> Design:
    """Build a design that has every predictor which `previous` uses, and room for `n_pairs` pairs of columns."""
    tables = sample.tables
    names_by_feature, is_pooled = _table_predictors(tables, previous, sample.n_rows)
    keys: dict[tuple[int, str], Hashable] = {
        (feature, name): (name, len(names)) if is_pooled else (feature, name)
        for feature, names in names_by_feature.items()
        for name in names
    }
    keys |= {(feature, name): (feature, name) for feature, text in texts.items() for name in (VOTES, *text.counts)}
    keys |= {(feature, name): (feature, name) for feature in tables.vectors for name in (RATIO, VOTES)}
    builder = _SoftmaxBuilder(sample, PredictorLayout(len(tables.schema.features), keys), previous.unit, n_pairs)
    design = builder.design
    if design.is_empty:
        return design

    has_class_weights = 2 < tables.n_classes <= MAX_CLASSES_WITH_OWN_WEIGHTS and not is_pooled
    spreads = parallel_map(
        lambda feature: builder.add_column(feature, names_by_feature[feature], has_class_weights),
        names_by_feature,
        work=0 if is_pooled else 30 * len(design.classes) * len(design.rows),  # pooled columns add to the same array
    )
    design.column_spreads = dict(zip(names_by_feature, spreads, strict=True))
    design.line_features = [feature for feature, names in names_by_feature.items() if LINE in names]
    for feature, text in texts.items():
        builder.add_text(feature, text)
    for feature in tables.vectors:
        builder.add_vector(feature)
    return design

"""The design of rows that have one class each, within a fixed budget of memory."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from beam_nb.learn.count_tables import MOST_CLASSES_APART, CountTables
from beam_nb.learn.fit import Fit
from beam_nb.learn.fitted.bins import BINS, GAUSSIAN, LINE, NUMBER_TERMS, SMOOTHED_BINS
from beam_nb.learn.fitted.design import TABLE_PENALTY, TOKENS_PENALTY, Design, precision_for
from beam_nb.learn.fitted.left_out import LeftOut
from beam_nb.learn.fitted.losses import SoftmaxLoss
from beam_nb.learn.fitted.regression import CLASS_PENALTY, Limits
from beam_nb.learn.fitted.text import TextCounts
from beam_nb.learn.fitted.token_counts import RATIO, VOTES, TokenCounts
from beam_nb.learn.sample.encoded import Observations
from beam_nb.learn.sample.sample import first_rows
from beam_nb.read.features.batch import Bag
from beam_nb.score.views import GRAMS, WORDS, TextViews, TokenRows
from beam_nb.threads import each

_MOST_CELLS = 20_000_000  # classes times terms times rows
_MOST_SCORES = 1_000_000  # classes times rows
_MOST_PRODUCTS = 120_000_000  # classes times the tokens of all the rows
_TOKENS_IN_WORD = 6  # itself, a pair and its grams
_FEWEST_ROWS = 2000  # rather than fit fewer, the columns of a kind share one weight
_FEWEST_CLASS_ROWS = 4  # rather than fit fewer, some classes stand for all
_MOST_VALUES_APART = 2000  # a category with more has one weight for all classes
_MOST_LINES = 300
_NUMBER_PENALTIES = {BINS: 20.0, SMOOTHED_BINS: 5.0, GAUSSIAN: 1.5, LINE: 1.0}  # a smoother term fits less noise


class Correctable(NamedTuple):
    """The scaled tokens of the rows in a text's view or in a vector."""

    feature: int
    name: str
    counts: TokenCounts
    rows: Bag


def _table_terms(basis: CountTables, before: Fit, n_rows: int) -> tuple[dict[int, list[str]], bool]:
    """Name the terms of each number and category, and tell whether they are so many that columns must share weights."""
    many_classes = basis.n_classes > MOST_CLASSES_APART
    names = {feature: list(NUMBER_TERMS) if number.has_a_shape else [BINS] for feature, number in basis.numbers.items()}
    names |= {feature: [RATIO, VOTES] if many_classes else [RATIO] for feature in basis.categories}
    n_scores = sum(map(len, names.values())) * min(basis.n_classes, MOST_CLASSES_APART)
    is_pooled = n_scores * min(n_rows, _FEWEST_ROWS) > _MOST_CELLS
    has_lines = not (many_classes or is_pooled or len(basis.numbers) > _MOST_LINES)  # each class needs its own slopes
    for feature, usual in names.items():
        possible = NUMBER_TERMS if feature in basis.numbers else (RATIO, VOTES)
        wanted = [(name in usual and (has_lines or name != LINE)) or before.has(name, feature) for name in possible]
        names[feature] = list(possible[: np.flatnonzero(wanted)[-1] + 1])  # with all before the last that is wanted
    return names, is_pooled


class ClassDesign(Design[SoftmaxLoss]):
    """`terms` has room for `n_pairs` more at its end, for the pairs of columns."""

    def __init__(self, sample: Observations, before: Fit, texts: Mapping[int, TextCounts], n_pairs: int) -> None:
        self._basis = basis = sample.basis
        self._sample = sample
        self._unit, self.n_rows = before.unit, sample.weights.sum() / sample.unit
        names, is_pooled = _table_terms(basis, before, len(sample.labels))
        keys: dict[tuple[int, str], object] = {
            (feature, name): (name, len(terms)) if is_pooled else (feature, name)
            for feature, terms in names.items()
            for name in terms
        }
        keys |= {(feature, name): (feature, name) for feature, text in texts.items() for name in (VOTES, *text.counts)}
        keys |= {(feature, name): (feature, name) for feature in basis.vectors for name in (RATIO, VOTES)}
        super().__init__(len(basis.schema.features), keys)
        self._choose_rows(self.n_terms + n_pairs)
        shape = len(self.classes), self.n_terms + n_pairs, len(self.rows)
        self.terms = np.zeros(shape, precision_for(int(np.prod(shape))))
        self.limits = Limits.of(self.n_terms, TABLE_PENALTY)
        self.importance: dict[int, float] = {}  # by column of a table: how far its terms move the scores
        self.lines: list[int] = []  # the terms that are a number's line
        self.gaussians: list[int] = []  # of the same numbers
        self.correctable: list[Correctable] = []
        if len(self.classes) < 2:
            return
        per_class = 2 < basis.n_classes <= MOST_CLASSES_APART and not is_pooled
        # Columns that share their terms must add to them in turn.
        work = 0 if is_pooled else 30 * len(self.classes) * len(self.rows)
        self.importance = dict(
            zip(names, each(lambda item: self._add_column(*item, per_class), names.items(), work), strict=True)
        )
        for feature in (feature for feature, terms in names.items() if LINE in terms):
            self.lines.append(self.term_of[LINE][feature])
            self.gaussians.append(self.term_of[GAUSSIAN][feature])
        for feature, text in texts.items():
            for view, rows, _ in text.views.of(sample.sequences(feature, self.rows)):
                self._add_tokens(feature, view, text.counts[view], rows, text.views)
        for feature in basis.vectors:
            self._add_tokens(
                feature, RATIO, basis.counts(feature, self._unit), sample.vectors(feature, self.rows), None
            )

    def _choose_rows(self, n_terms: int) -> None:
        """Choose the classes and rows to fit. Any subset of the classes has the same weights as all of them."""
        basis, sample, drawn = self._basis, self._sample, self._sample.drawn
        # A class whose only group is left out has no counts, and would teach that its own words speak against it.
        leaving = sample.left_out_weights
        if sample.is_grouped:
            runs = np.unique(sample.groups * basis.n_classes + sample.labels, return_inverse=True)[1]
            leaving = np.bincount(runs, leaving)[runs]
        is_usable = basis.class_weights[sample.labels] > leaving * (1 + 1e-9)
        classes = np.unique(sample.labels[is_usable])
        most_scores = min(_MOST_SCORES, _MOST_CELLS // max(n_terms, 1))
        most_classes = max(2, int(np.sqrt(most_scores / _FEWEST_CLASS_ROWS)))
        if len(classes) > most_classes:
            by_size = classes[np.argsort(-np.round(basis.class_weights[classes], 6), kind="stable")]
            classes = np.sort(by_size[np.linspace(0, len(classes) - 1, most_classes).astype(int)])
        self.classes = classes
        self.positions = np.full(basis.n_classes, -1, np.int32)  # of each class among those
        self.positions[classes] = np.arange(len(classes))

        rows = np.flatnonzero(is_usable & (self.positions[sample.labels] >= 0))
        true_classes = self.positions[sample.labels[rows]]
        tokens_in_row = len(drawn.bag.ids) / len(drawn.hashes) * (_TOKENS_IN_WORD if basis.texts else 1)
        products = tokens_in_row * min(basis.n_classes, MOST_CLASSES_APART) + 1
        most_rows = min(most_scores // max(len(classes), 1), max(_FEWEST_ROWS, int(_MOST_PRODUCTS / products)))
        is_kept, _ = first_rows(true_classes, np.ones(len(rows)), len(classes), most_rows)
        self.rows = rows[is_kept].astype(np.int32)

        # The prior is that of these rows, since a class may be sampled more densely, or be commoner in an update.
        true_classes, sample_weights = true_classes[is_kept], sample.weights[self.rows] / sample.unit
        self.loss = SoftmaxLoss(
            true_classes, sample_weights, np.log(np.bincount(true_classes, sample_weights, len(classes)) + 1)
        )
        is_true_class = self.loss.true_classes == np.arange(len(classes))[:, None]
        self.left_out = LeftOut(
            is_true_class * sample.left_out_weights[self.rows], sample.groups[self.rows] if sample.is_grouped else None
        )

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        return self.rows, self.classes[:, None]

    def _left_out(self, counts: TokenCounts, rows: TokenRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sample = self._sample
        return counts.left_out(
            rows,
            sample.labels[self.rows],
            sample.left_out_weights[self.rows],
            sample.group_offsets(self.rows),
            self.positions,
        )

    def _add_column(self, feature: int, names: list[str], per_class: bool) -> float:
        """Fill in the terms of a number or a category, and return its importance."""
        basis, limits, cells = self._basis, self.limits, self._sample.cells[feature][self.rows]
        if number := basis.numbers.get(feature):
            terms = [
                number.left_out(name, basis.class_weights, self._unit, self.classes, cells, self.left_out)
                for name in names
            ]
        else:
            terms = list(self._left_out(basis.counts(feature, self._unit), TokenRows(np.arange(len(cells) + 1), cells)))
            per_class &= len(basis.counted[feature].tokens) <= _MOST_VALUES_APART
        for name, values in zip(names, terms, strict=False):
            term = self.term_of[name][feature]
            self.terms[:, term] += values
            # A line has no slopes by class until the fit finds that they are worth it.
            limits.class_penalties[term] = CLASS_PENALTY if per_class and name not in (LINE, VOTES) else 0
            limits.penalties[term] = _NUMBER_PENALTIES[name] if SMOOTHED_BINS in names else TABLE_PENALTY
            # Beside correlated columns, a straight line may have to slope against the column's own trend.
            limits.signed[term] = name in (GAUSSIAN, LINE)
        return float(terms[names.index(SMOOTHED_BINS) if SMOOTHED_BINS in names else 0].std(axis=0).mean())

    def _add_tokens(
        self, feature: int, name: str, counts: TokenCounts, rows: TokenRows, text: TextViews | None
    ) -> None:
        ratios, votes, is_known = self._left_out(counts, rows)
        bag = Bag(*rows[:3]).where(is_known)
        n_known = np.diff(bag.offsets)
        scales = text.scales(n_known) if text else 1
        for term_name, values in {name: ratios, **({VOTES: votes} if name in (WORDS, RATIO) else {})}.items():
            self.terms[:, self.term_of[term_name][feature]] = values * scales
            self.limits.penalties[self.term_of[term_name][feature]] = TOKENS_PENALTY
        if name != GRAMS:
            scaled = bag._replace(values=np.repeat(scales, n_known)) if text else bag
            self.correctable.append(Correctable(feature, name, counts, scaled))

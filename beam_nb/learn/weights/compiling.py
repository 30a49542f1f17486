"""Multiplies the weights into the predictors' tables, which gives one term for each column and each pair of columns."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.predictors.labels import BANDWIDTHS, LabelCounts, counts_by_label, predictor_names, prior_log_odds
from beam_nb.learn.predictors.numbers import BINS, LINE, NUMBER_PREDICTORS, BinCounts
from beam_nb.learn.predictors.pairs import PairCounts
from beam_nb.learn.predictors.text import TextCounts
from beam_nb.learn.predictors.tokens import RATIO, TOKENS, VOTES, SmoothedCounts
from beam_nb.learn.predictors.word_pairs import WordPairs
from beam_nb.learn.settings import Settings
from beam_nb.learn.weights.parameters import Pair, Parameters
from beam_nb.score.kernels._score import LINEAR
from beam_nb.score.lookup import Lookup
from beam_nb.score.numeric import Formula, Numeric
from beam_nb.score.tables import ClassTable
from beam_nb.score.term import Term
from beam_nb.score.text import Text
from beam_nb.score.tokens import TokenTerm
from beam_nb.score.views import WORDS


class Compiler:
    """Makes the terms of a model whose rows have one class each. LabelCompiler overrides the first five methods."""

    def __init__(self, tables: CountTables, parameters: Parameters) -> None:
        self._tables = tables
        self._parameters = parameters

    def intercept(self, settings: Settings) -> np.ndarray:
        tables = self._tables
        if settings.prior != Settings.prior:
            return self._parameters.offsets + settings.log_prior(list(tables.totals.labels), tables.class_sizes)
        smoothed_sizes = tables.class_sizes + self._parameters.unit
        return self._parameters.offsets + np.log(smoothed_sizes / smoothed_sizes.sum())

    def _support(self, counts: ClassTable) -> ClassTable:
        """Return training counts as a term keeps them, for the report."""
        return counts

    def _ratio_name(self, view: str) -> str:
        """Name the predictor that is a view's log ratio."""
        return RATIO if view == TOKENS else view

    def _curve(self, number: BinCounts) -> tuple[np.ndarray, list[str]]:
        """Return a number's scores, of shape (n_classes, n_cells), and the views whose weights are reported."""
        parameters = self._parameters
        feature = number.bins.feature
        names = [name for name in NUMBER_PREDICTORS if parameters.uses(name, feature)]
        scores = np.zeros(number.counts.shape)
        for name in names:
            table = number.table(name, self._tables.class_sizes, parameters.unit)
            scores += parameters.weight(name, feature)[:, None] * table
        return scores, [name for name in names if name != LINE]

    def _weighted_predictors(self, feature: int, view: str, counts: SmoothedCounts) -> ClassTable:
        """Return the scores of a view's tokens, without their corrections."""
        votes_weight = self._parameters.weight(VOTES, feature)[0] if view in (TOKENS, WORDS) else 0
        return counts.scores(self._parameters.weight(self._ratio_name(view), feature), votes_weight)

    def _reported_weight(self, feature: int, views: Sequence[str]) -> float:
        """Sum a column's weights that add up to 1 in plain Naive Bayes, averaged over the classes by their sizes."""
        shares = self._tables.class_sizes / self._tables.class_sizes.sum()
        return float(sum(shares @ self._parameters.weight(self._ratio_name(view), feature) for view in views))

    def _view_scores(self, feature: int, text: TextCounts | None, view: str) -> ClassTable:
        """Return the scores of a category's or a vector's tokens, or of one view of a text."""
        counts = text.counts[view] if text else self._tables.smoothed_counts(feature, self._parameters.unit)
        table = self._weighted_predictors(feature, view, counts)
        corrections = self._parameters.corrections_by_token(feature, view, text)
        return table.plus(corrections.classes - self._tables.first_label, corrections.keys, corrections.values)

    def _number_term(self, number: BinCounts) -> Term:
        scores, views = self._curve(number)
        weight = self._reported_weight(number.bins.feature, views)
        support = self._support(ClassTable.of(number.counts))
        return Lookup.of_column(number.bins, scores, support, form="curve", weight=weight)

    def _token_term(self, feature: int) -> Term:
        tokens = self._tables.counted[feature].tokens
        return TokenTerm(
            features=[feature],
            form="categorical" if tokens.are_categories else "counts",
            weight=self._reported_weight(feature, [TOKENS]),
            tokens=tokens,
            support=self._support(self._tables.token_counts(feature)),
            scores=partial(self._token_scores, feature),
            is_fitted=True,
        )

    def _token_scores(self, feature: int) -> tuple[ClassTable, None]:
        return self._view_scores(feature, None, TOKENS), None

    def _dense_vector_term(self, feature: int, slots: list[int]) -> Term:
        tables = self._tables
        return Numeric(
            features=[tables.schema.numbers[slot] for slot in slots],
            form="counts",
            weight=self._reported_weight(feature, [TOKENS]),
            slots=slots,
            formula=Formula(LINEAR, self._view_scores(feature, None, TOKENS).dense()),
            moments=tables.totals.moments[:, slots],
            counts=self._support(tables.token_counts(feature)),
        )

    def _text_term(self, feature: int) -> Term:
        word_pairs = self._parameters.word_pairs.get(feature, WordPairs())
        text = self._tables.text_counts(feature, self._parameters.unit, word_pairs.counts)
        return Text(
            features=[feature],
            form="text",
            weight=self._reported_weight(feature, list(text.counts)),
            views=text.views,
            support=partial(self._text_support, text),
            scores_of=partial(self._view_scores, feature, text),
        )

    def _text_support(self, text: TextCounts) -> dict[str, ClassTable]:
        return {view: self._support(counts) for view, counts in text.counts.items()}

    def _pair_term(self, pair: Pair) -> Term:
        tables = self._tables
        axes = (tables.pair_axis(pair.features[0]), tables.pair_axis(pair.features[1]))
        scores = pair.weights[:, None, None] * PairCounts(axes, pair.counts, self._parameters.unit).table()
        return Lookup(
            features=list(pair.features),
            form="pair",
            weight=float((tables.class_sizes * pair.weights).sum() / tables.class_sizes.sum()),
            axes=axes,
            scores=scores.reshape(tables.n_classes, -1),
            support=ClassTable.of(pair.counts.reshape(tables.n_classes, -1)),
        )

    def terms(self) -> Iterator[Term]:
        tables = self._tables
        yield from map(self._number_term, tables.numbers.values())
        yield from (self._token_term(feature) for feature in tables.counted if feature not in tables.texts)
        yield from (self._dense_vector_term(feature, slots) for feature, slots in tables.dense_vectors.items())
        yield from map(self._text_term, tables.texts)
        yield from map(self._pair_term, self._parameters.pairs)


class LabelCompiler(Compiler):
    """Makes the terms of a model whose rows may have several labels. They leave out class 0, which counts every row."""

    def intercept(self, settings: Settings) -> np.ndarray:
        parameters = self._parameters
        prior = prior_log_odds(self._tables.class_sizes, parameters.unit)
        return parameters.offsets[1:] + parameters.prior_weight * prior - parameters.offsets[0]

    def _support(self, counts: ClassTable) -> ClassTable:
        return counts_by_label(counts)

    def _ratio_name(self, view: str) -> str:
        return predictor_names(view)[0]

    def _curve(self, number: BinCounts) -> tuple[np.ndarray, list[str]]:
        parameters = self._parameters
        feature = number.bins.feature
        views = [BINS, *(view for view in BANDWIDTHS if parameters.uses(self._ratio_name(view), feature))]
        scores = [
            self._label_scores(feature, view, LabelCounts.from_bins(number, view, parameters.unit)).dense()
            for view in views
        ]
        return np.sum(scores, axis=0), views

    def _weighted_predictors(self, feature: int, view: str, counts: SmoothedCounts) -> ClassTable:
        return self._label_scores(feature, view, LabelCounts.from_tokens(counts))

    def _label_scores(self, feature: int, view: str, counts: LabelCounts) -> ClassTable:
        weights = np.array([self._parameters.weight(name, feature) for name in predictor_names(view)])
        return counts.scores(self._tables.class_sizes, weights)


def compiler_for(tables: CountTables, parameters: Parameters) -> Compiler:
    return (LabelCompiler if tables.schema.several_labels else Compiler)(tables, parameters)

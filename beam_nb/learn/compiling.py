"""Multiplies a fit's weights into the tables of an AdditiveModel."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.fit import Fit
from beam_nb.learn.fitted.bins import BINS, LINE, NUMBER_TERMS, BinCounts
from beam_nb.learn.fitted.corrections import corrections_of
from beam_nb.learn.fitted.label_counts import SMOOTHINGS, TOKENS, LabelCounts, by_label, prior_log_odds, term_names
from beam_nb.learn.fitted.pairs import PairCounts, axis_of
from beam_nb.learn.fitted.text import TextCounts
from beam_nb.learn.fitted.token_counts import RATIO, VOTES, TokenCounts
from beam_nb.learn.fitted.word_pairs import WordPairs
from beam_nb.learn.plain.compiling import preference_of
from beam_nb.learn.settings import Settings
from beam_nb.score.forest import Forest
from beam_nb.score.kernels._score import LINEAR
from beam_nb.score.links import Link, Sigmoid, Softmax
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel
from beam_nb.score.numeric import Formula, Numeric
from beam_nb.score.tables import ClassTable
from beam_nb.score.term import Term, Training
from beam_nb.score.text import Text
from beam_nb.score.tokens import TokenTerm
from beam_nb.score.views import GRAMS, WORD_PAIRS


class _Compiler:
    """For rows of one class."""

    only_view = RATIO  # of a category or a vector

    def __init__(self, basis: CountTables, fit: Fit) -> None:
        self.basis, self.fit = basis, fit

    def training(self) -> Training:
        rows = self.basis.totals.rows
        return Training(rows.count, rows.weight, float(rows.count.sum()), float(rows.weight.sum()))

    def support(self, counts: ClassTable) -> ClassTable:
        return counts

    def weight(self, feature: int, views: Sequence[str]) -> float:
        """Sum the weights that add up to 1 in plain Naive Bayes, averaged over the classes."""
        shares = self.basis.class_weights / self.basis.class_weights.sum()
        return float(sum(shares @ self.fit.weight(view, feature) for view in views))

    def curve(self, number: BinCounts) -> tuple[np.ndarray, float]:
        """Return a number's scores as class by cell, and its weight."""
        fit, feature, scores = self.fit, number.bins.feature, np.zeros(number.counts.shape)
        names = [name for name in NUMBER_TERMS if fit.has(name, feature)]
        for name in names:
            scores += fit.weight(name, feature)[:, None] * number.term(name, self.basis.class_weights, fit.unit)
        return scores, self.weight(feature, [name for name in names if name != LINE])

    def weighted(self, feature: int, view: str, counts: TokenCounts) -> ClassTable:
        """Return the scores of a category, a vector or one view of a text, without its corrections."""
        return counts.scores(
            self.fit.weight(view, feature), 0 if view in (WORD_PAIRS, GRAMS) else self.fit.weight(VOTES, feature)[0]
        )

    def view_scores(self, feature: int, view: str, counts: TokenCounts, text: TextCounts | None = None) -> ClassTable:
        table, corrections = self.weighted(feature, view, counts), corrections_of(self.fit, feature, view, text)
        return table.plus(
            corrections.classes - (self.basis.n_classes - table.n_classes), corrections.keys, corrections.values
        )

    def _token_scores(self, feature: int) -> tuple[ClassTable, None]:
        return self.view_scores(feature, self.only_view, self.basis.counts(feature, self.fit.unit)), None

    def _text_scores(self, feature: int, text: TextCounts, view: str) -> ClassTable:
        return self.view_scores(feature, view, text.counts[view], text)

    def _text_support(self, text: TextCounts) -> dict[str, ClassTable]:
        return {view: self.support(counts) for view, counts in text.counts.items()}

    def terms(self) -> Iterator[Term]:
        basis, fit = self.basis, self.fit
        for number in basis.numbers.values():
            scores, weight = self.curve(number)
            yield Lookup.of_column(
                number.bins, scores, self.support(ClassTable.of(number.counts)), form="curve", weight=weight
            )
        for feature, (tokens, _) in basis.counted.items():
            if feature not in basis.texts:
                yield TokenTerm(
                    features=[feature],
                    form="categorical" if tokens.are_categories else "counts",
                    weight=self.weight(feature, [self.only_view]),
                    tokens=tokens,
                    support=self.support(basis.table(feature)),
                    scores=partial(self._token_scores, feature),
                    is_fitted=True,
                )
        for feature, slots in basis.lists.items():
            yield Numeric(
                features=[basis.schema.numbers[slot] for slot in slots],
                form="counts",
                weight=self.weight(feature, [self.only_view]),
                slots=slots,
                formula=Formula(LINEAR, self._token_scores(feature)[0].dense()),
                moments=basis.totals.moments[:, slots],
                counts=self.support(basis.table(feature)),
            )
        for feature in basis.texts:
            text = TextCounts.of(basis, feature, fit.unit, fit.word_pairs.get(feature, WordPairs()).counts)
            yield Text(
                features=[feature],
                form="text",
                weight=self.weight(feature, list(text.counts)),
                views=text.views,
                support=partial(self._text_support, text),
                scores_of=partial(self._text_scores, feature, text),
            )
        for features, counts, weights in fit.pairs:
            axes = axis_of(basis, features[0]), axis_of(basis, features[1])
            yield Lookup(
                features=list(features),
                form="pair",
                weight=float((basis.class_weights * weights).sum() / basis.class_weights.sum()),
                axes=axes,
                scores=(weights[:, None, None] * PairCounts(axes, counts, fit.unit).term()).reshape(len(counts), -1),
                support=ClassTable.of(counts.reshape(len(counts), -1)),
            )


class _LabelCompiler(_Compiler):
    """For rows that may have several labels. It takes out class 0, which counts every row."""

    only_view = TOKENS

    def training(self) -> Training:
        rows = self.basis.totals.rows
        return Training(rows.count[1:], rows.weight[1:], float(rows.count[0]), float(rows.weight[0]))

    def support(self, counts: ClassTable) -> ClassTable:
        return by_label(counts)

    def weight(self, feature: int, views: Sequence[str]) -> float:
        return super().weight(feature, [term_names(view)[0] for view in views])

    def _scores(self, feature: int, view: str, counts: LabelCounts) -> ClassTable:
        return counts.scores(
            self.basis.class_weights, np.array([self.fit.weight(name, feature) for name in term_names(view)])
        )

    def curve(self, number: BinCounts) -> tuple[np.ndarray, float]:
        feature = number.bins.feature
        views = [view for view in (BINS, *SMOOTHINGS) if view == BINS or self.fit.has(term_names(view)[0], feature)]
        tables = [
            self._scores(feature, view, LabelCounts.of_number(number, view, self.fit.unit)).dense() for view in views
        ]
        return np.sum(tables, axis=0), self.weight(feature, views)

    def weighted(self, feature: int, view: str, counts: TokenCounts) -> ClassTable:
        return self._scores(feature, view, LabelCounts.of_tokens(counts))


def compile_fitted(basis: CountTables, fit: Fit, settings: Settings, rows_have_labels: bool) -> AdditiveModel:
    """With several labels a row, `rows_have_labels` says that every row should get at least one."""
    labels, class_weights = list(basis.totals.labels), basis.class_weights
    link: Link
    log_prior = settings.log_prior(labels, class_weights)
    if basis.schema.several_labels:
        compiler: _Compiler = _LabelCompiler(basis, fit)
        intercept = fit.offsets[1:] + fit.prior_weight * prior_log_odds(class_weights, fit.unit) - fit.offsets[0]
        labels, link = labels[1:], Sigmoid(np.arange(len(labels) - 1, dtype=np.int32), rows_have_labels)
    else:
        compiler, smoothed = _Compiler(basis, fit), class_weights + fit.unit
        # The offsets were fitted to the smoothed shares, which another prior replaces.
        intercept = fit.offsets + (np.log(smoothed / smoothed.sum()) if settings.prior == Settings.prior else log_prior)
        link = Softmax(preference_of(log_prior), settings.temperature)
    terms = list(compiler.terms())
    if fit.trees:
        features = list(dict.fromkeys(fit.trees.features.tolist()))
        columns = [
            basis.numbers[feature].bins if feature in basis.numbers else basis.counted[feature].tokens
            for feature in features
        ]
        terms.append(
            Forest(
                features=features,
                form="trees",
                columns=columns,
                trees=fit.trees,
                n_classes=len(labels),
                size=fit.trees_size,
            )
        )
        intercept = intercept + fit.trees.mean(len(labels))
    return AdditiveModel(
        schema=basis.schema,
        labels=labels,
        intercept=intercept,
        terms=terms,
        link=link,
        decision=settings.decision,
        index=basis.index,
        training=compiler.training(),
        is_fitted=True,
    )

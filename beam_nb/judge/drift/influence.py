"""How much each feature contributes to a model's log odds, which decides whether its drift matters.

A feature contributes *directly* through its own term, in which each value has a known score. It may also contribute
through *interactions*, the pairs and the trees, of which only the standard deviation is used. For a text or a vector,
too, only the standard deviation is used.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beam_nb.judge.drift.distributions import (
    BagDistribution,
    Distribution,
    GaussianDistribution,
    NumberDistribution,
    TokenDistribution,
)
from beam_nb.score.forest import Forest
from beam_nb.score.linear import Linear
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel
from beam_nb.score.numeric import Numeric
from beam_nb.score.term import Term
from beam_nb.score.text import Text
from beam_nb.score.tokens import TokenTerm

_MAX_CLASSES = 16  # Only the log odds of this many of the largest classes are looked at.
# Even a column of pure noise is fitted some contribution. These are the noise floors of its standard deviation.
_TERM_NOISE = 3.5  # by itself or in a pair: 3.5 times the standard error
_TREE_NOISE = 1.5  # through trees: 1.5 times the square root of the standard error
_MAX_STANDARD_ERROR = 0.07  # so that a small training set does not put every column below the noise floor


class _InteractionVariances(NamedTuple):
    """The variance of each feature's contribution through pairs and trees. Both have the shape (n_features,)."""

    total: np.ndarray
    above_noise: np.ndarray  # with each term's noise floor subtracted


class Influence:
    """The contributions of the features of a model that was trained on `n_rows` rows.

    In the shapes here, n_classes counts only the largest classes, whose shares among themselves are `class_shares`.
    """

    def __init__(self, model: AdditiveModel, n_rows: int) -> None:
        self._model = model
        self._n_rows = n_rows
        self._classes = np.argsort(-model.training.shares, kind="stable")[:_MAX_CLASSES]
        shares = model.training.shares[self._classes]
        self.class_shares = shares / shares.sum()
        self.direct_terms = _direct_terms(model)
        # A coefficient of a logistic regression has a standard error of about 1 / √(n p (1 - p)). For two classes,
        # p (1 - p) is half of the Gini impurity.
        gini_impurity = self.class_shares @ (1 - self.class_shares)
        self._standard_error = min(float(n_rows * gini_impurity / 2 + 1) ** -0.5, _MAX_STANDARD_ERROR)

    def cell_log_odds(self, distribution: Distribution) -> np.ndarray:
        """Return the direct contribution of each cell of a number or a category, of shape (n_classes, n_cells)."""
        if isinstance(distribution, NumberDistribution):
            return self.value_log_odds(distribution.feature, distribution.cell_values)
        assert isinstance(distribution, TokenDistribution)
        return self._category_log_odds(distribution)

    def value_log_odds(self, feature: int, values: np.ndarray) -> np.ndarray:
        """Return the direct contribution of some values of a number, of shape (n_classes, n_values + 1).

        The last column is the contribution of a missing value.
        """
        term = self.direct_terms.get(feature)
        scores = np.zeros((len(self._classes), len(values) + 1))
        if isinstance(term, Lookup) and term.bins:
            term_cells = np.append(term.bins.cuts.searchsorted(values), -1)
            scores = term.scores[self._classes][:, term_cells]
        elif isinstance(term, Numeric):
            formula = term.formula.of_column(term.features.index(feature))
            scores[:, :-1] = formula.of(np.tile(values, (len(self._classes), 1)), self._classes)
        return self._to_log_odds(np.clip(scores, -1e6, 1e6))

    def _category_log_odds(self, distribution: TokenDistribution) -> np.ndarray:
        """Average the scores of each cell's tokens, weighted by their counts in training."""
        term = self.direct_terms[distribution.feature]
        assert isinstance(term, TokenTerm)
        table = term.scores()[0]
        cells = distribution.cell_of_token
        n_cells = distribution.n_cells
        counts = np.where(cells == n_cells - 1, 1, distribution.token_counts)  # The missing token has no count.
        share_within_cell = counts / np.maximum(np.bincount(cells, counts, n_cells), 1)[cells]
        tokens = np.arange(len(cells))
        cell_scores = []
        for class_index in self._classes:
            token_scores = table.at(np.full_like(tokens, class_index), tokens)
            cell_scores.append(np.bincount(cells, share_within_cell * token_scores, n_cells))
        return self._to_log_odds(np.array(cell_scores))

    def _to_log_odds(self, scores: np.ndarray) -> np.ndarray:
        """Turn scores of shape (n_classes, n) into each class's log odds against the rest.

        That is the class's score minus the weighted mean of the others' scores, which for class shares p is
        (score_k - Σ_j p_j score_j) / (1 - p_k). The scores of a multilabel model are log odds already.
        """
        if self._model.schema.several_labels:
            return scores
        share_of_rest = np.maximum(1 - self.class_shares, 1e-12)[:, None]
        return (scores - self.class_shares @ scores) / share_of_rest / self._model.link.temperature

    def interaction_std(self, feature: int) -> float:
        """Return the standard deviation of a feature's contribution through pairs and trees."""
        return float(np.sqrt(self._interaction_variances.total[feature]))

    @cached_property
    def _interaction_variances(self) -> _InteractionVariances:
        model = self._model
        total = np.zeros(len(model.schema.features))
        above_noise = np.zeros(len(model.schema.features))
        for term in model.terms:
            if isinstance(term, Forest):
                variances = term.size**2 * term.shares()
                total[: len(variances)] += variances
                above_noise[: len(variances)] += np.maximum(variances - _TREE_NOISE**2 * self._standard_error, 0)
            elif isinstance(term, Lookup) and len(term.axes) > 1:
                variance = term.size(model.link, model.training) ** 2
                total[term.features] += variance
                above_noise[term.features] += max(variance - self._noise_variance, 0)
        return _InteractionVariances(total, above_noise)

    def bag_std(self, distribution: BagDistribution) -> float:
        """Return the standard deviation of a text's or vector's contribution, taking its tokens as independent."""
        model = self._model
        term = self.direct_terms[distribution.feature]
        assert isinstance(term, Text | TokenTerm)
        table = term.word_scores(distribution.mean_length) if isinstance(term, Text) else term.scores()[0]
        # These are leave-one-out counts, since a token that came once is unlikely to come again.
        rates = np.maximum(distribution.token_counts - 1, 0) / self._n_rows
        return model.link.variance(table, model.training.shares, rates, one_of=False) ** 0.5 / model.link.temperature

    @property
    def _noise_variance(self) -> float:
        return (_TERM_NOISE * self._standard_error) ** 2

    def signal_std(self, distribution: Distribution) -> float:
        """Return the standard deviation of a feature's contribution, or 0 if that is below the noise floor."""
        term = self.direct_terms.get(distribution.feature)
        if isinstance(term, Linear):  # An embedding breaks as a whole, so each used value gets the whole effect.
            is_used = term.formula.first[:, term.features.index(distribution.feature)].any()
            variance = term.size**2 if is_used else 0.0
        elif isinstance(distribution, BagDistribution):
            variance = self.bag_std(distribution) ** 2
        else:
            interaction_variance = self._interaction_variances.above_noise[distribution.feature]
            variance = self._direct_variance(distribution) + interaction_variance
        return float(variance**0.5) if variance > self._noise_variance else 0.0

    def variances(self, distributions: Sequence[Distribution]) -> np.ndarray:
        """Return the variance of every feature's contribution, noise included. A pair counts for both its columns."""
        variances = np.array(
            [
                self.bag_std(each) ** 2 if isinstance(each, BagDistribution) else self._direct_variance(each)
                for each in distributions
            ]
        )
        for term in self._model.terms:
            if isinstance(term, Linear):  # Its values are correlated, so they share the variance that was measured.
                variances[term.features] *= term.size**2 / max(variances[term.features].sum(), 1e-300)
        return variances + self._interaction_variances.total

    def id_variances(self, distribution: Distribution) -> np.ndarray:
        """Return the variance of the contribution of each id in a sparse vector's range, taking counts as Poisson."""
        term = self.direct_terms[distribution.feature]
        assert isinstance(term, TokenTerm) and isinstance(distribution, BagDistribution) and term.tokens.ids is not None
        log_odds = self._to_log_odds(term.scores()[0].dense()[self._classes])
        by_token = self.class_shares @ log_odds**2 * distribution.token_counts / self._n_rows
        seen_ids = term.tokens.keys.numbers() - term.tokens.ids.start
        return np.bincount(seen_ids, by_token[: len(seen_ids)], len(term.tokens.ids))

    def _direct_variance(self, distribution: Distribution) -> float:
        """Return the variance of a number's or category's direct contribution, averaged over the classes."""
        if isinstance(distribution, GaussianDistribution):
            log_odds = self.value_log_odds(distribution.feature, distribution.quantiles())[:, :-1]
            return self.class_shares @ log_odds.var(axis=1)
        log_odds = self.cell_log_odds(distribution)
        deviations = log_odds - (log_odds @ distribution.shares)[:, None]
        return self.class_shares @ deviations**2 @ distribution.shares


def _direct_terms(model: AdditiveModel) -> Mapping[int, Term]:
    """Map each feature to the term that scores it by itself. A Numeric term does so for several features."""
    return {
        feature: term
        for term in model.terms
        if isinstance(term, Numeric) or (len(term.features) == 1 and not isinstance(term, Forest))
        for feature in term.features
    }

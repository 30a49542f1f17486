"""The families that count: multinomial, categorical, Bernoulli and complement.

In the formulas, N[c, i] is the weighted count of feature i in class c, N[c] is its sum over the features, V is the
number of features, and n[c] is the row weight of class c. `log(count, k)` computes log(count + k * alpha).

Each family has two functions. The one for number columns works on dense arrays of shape (n_classes, n_columns). The
one for tokens returns a sparse table of scores, in which only the pairs of token and class that occurred have an entry,
and any constant of shape (n_classes,) that every row gets.

Cross-validation compiles subsets of a vocabulary. So a token's scores may depend on the other tokens only through
`class_totals` and `vocabulary_size`, and the constant is computed only for a whole vocabulary.
"""

# Part of the model format: changing these would change the scores of stored models.

import numpy as np

from beam_nb.counts.moments import Moments
from beam_nb.learn.sums import Smoothing, TokenSums, remainder
from beam_nb.score.kernels._score import LINEAR, PRESENCE
from beam_nb.score.numeric import Formula
from beam_nb.score.tables import ClassTable


def multinomial_numbers(moments: Moments, log: Smoothing) -> Formula:
    """Multinomial Naive Bayes for number columns.

    P(i | c) = (N[c, i] + alpha) / (N[c] + V * alpha)
    score(x, c) = sum_i x[i] * log P(i | c)
    """
    sums = moments.sum
    class_totals = sums.sum(axis=1, keepdims=True)
    return Formula(LINEAR, log(sums) - log(class_totals, sums.shape[1]))


def multinomial_tokens(tokens: TokenSums, log: Smoothing) -> tuple[ClassTable, None]:
    """Multinomial and categorical Naive Bayes for tokens.

    P(i | c) = (N[c, i] + alpha) / (N[c] + V * alpha)
    score(x, c) = sum_i x[i] * log P(i | c)

    A category column is a multinomial with one draw in each row that has a value.
    """
    score_if_unseen = log(0) - log(tokens.class_totals, tokens.vocabulary_size)
    gain_if_seen = log(tokens.sums)
    gain_if_seen -= log(0)
    return tokens.table(gain_if_seen, base=score_if_unseen), None


def bernoulli_numbers(moments: Moments, log: Smoothing) -> Formula:
    """Bernoulli Naive Bayes for number columns. A value above 0 is present, and N[c, i] counts the rows that have one.

    p[c, i] = (N[c, i] + alpha) / (n[c] + 2 * alpha)
    score(x, c) = sum_i (log p[c, i] if x[i] > 0 else log(1 - p[c, i]))

    Rows in which column i is missing are left out of its n[c].
    """
    log_present = log(moments.positive_weight)
    log_absent = log(remainder(moments.weight, moments.positive_weight))
    return Formula(PRESENCE, log_present - log_absent, constant=log_absent - log(moments.weight, 2))


def bernoulli_tokens(tokens: TokenSums, log: Smoothing) -> tuple[ClassTable, np.ndarray | None]:
    """Bernoulli Naive Bayes for tokens. N[c, i] counts the rows that have token i.

    p[c, i] = (N[c, i] + alpha) / (n[c] + 2 * alpha)
    score(x, c) = sum_i log(1 - p[c, i]) + the sum over the row's tokens of log(p[c, i] / (1 - p[c, i]))

    The first sum is the constant: the score of a row from which every token is absent.
    """
    class_weights = tokens.class_weights
    # For each entry, this is how much log(1 - p) differs from that of a token which the class never had.
    absence_change = log(remainder(class_weights[tokens.classes], tokens.sums)) - log(class_weights)[tokens.classes]
    log_odds = tokens.table(log(tokens.sums) - log(0) - absence_change, base=log(0) - log(class_weights))
    if tokens.is_subset:
        return log_odds, None
    absence_if_unseen = log(class_weights) - log(class_weights, 2)
    return log_odds, tokens.vocabulary_size * absence_if_unseen + tokens.by_class(absence_change)


def complement_numbers(moments: Moments, log: Smoothing) -> Formula:
    """Complement Naive Bayes for number columns. N[~c, i] and N[~c] are summed over all classes except c.

    P(i | ~c) = (N[~c, i] + alpha) / (N[~c] + V * alpha)
    score(x, c) = -sum_i x[i] * log P(i | ~c)

    This is from Rennie, Shih, Teevan and Karger (2003), without their weight normalisation.
    """
    complement_sums = remainder(moments.sum.sum(axis=0), moments.sum)
    complement_totals = complement_sums.sum(axis=1, keepdims=True)
    return Formula(LINEAR, log(complement_totals, complement_sums.shape[1]) - log(complement_sums))


def complement_tokens(tokens: TokenSums, log: Smoothing) -> tuple[ClassTable, None]:
    """Complement Naive Bayes for tokens.

    P(i | ~c) = (N[~c, i] + alpha) / (N[~c] + V * alpha)
    score(x, c) = -sum_i x[i] * log P(i | ~c)

    For every class that never had token i, N[~c, i] is the token's total, so the table stays sparse.
    """
    class_totals = tokens.class_totals
    log_token_totals = log(tokens.token_totals)
    gain_if_seen = np.repeat(log_token_totals, tokens.entries_per_token)
    gain_if_seen -= log(tokens.complement_sums)
    log_denominators = log(remainder(class_totals.sum(), class_totals), tokens.vocabulary_size)
    return tokens.table(gain_if_seen, base=log_denominators - log(0), common=log(0) - log_token_totals), None

"""The families that count. Each has one formula for number columns and one for tokens.

Tables of numbers are class by column. A formula for tokens gives their table, and what a row starts with if absent
tokens count too. Cross-validation passes it a few tokens at a time, so the table may depend on the other tokens only
through `class_totals` and `width`.
"""

import numpy as np

from beam_nb.counts.moments import Moments
from beam_nb.learn.sums import Smoothing, TokenSums, rest
from beam_nb.score.kernels._score import LINEAR, PRESENCE
from beam_nb.score.numeric import Formula
from beam_nb.score.tables import ClassTable


def multinomial_numbers(moments: Moments, log: Smoothing) -> Formula:
    """P(feature | class) = (sum + alpha) / (class total + width * alpha)."""
    sums = moments.sum
    return Formula(LINEAR, log(sums) - log(sums.sum(axis=1, keepdims=True), sums.shape[1]))


def multinomial_tokens(tokens: TokenSums, log: Smoothing) -> tuple[ClassTable, None]:
    """The same. A category is a multinomial with one draw in each row that has a value."""
    deltas = log(tokens.sums)
    deltas -= log(0)
    return tokens.table(deltas, log(0) - log(tokens.class_totals, tokens.width)), None


def bernoulli_numbers(moments: Moments, log: Smoothing) -> Formula:
    """P(present | class) = (count + alpha) / (n + 2 alpha). A value above 0 is present, and absence counts too."""
    absent = log(rest(moments.weight, moments.positive_weight))
    return Formula(PRESENCE, log(moments.positive_weight) - absent, constant=absent - log(moments.weight, 2))


def bernoulli_tokens(tokens: TokenSums, log: Smoothing) -> tuple[ClassTable, np.ndarray]:
    """A row starts as if every token were absent, and each one present adds its log odds."""
    rows = tokens.class_weights
    rarer = log(rest(rows[tokens.classes], tokens.sums)) - log(rows)[tokens.classes]
    all_absent = tokens.width * (log(rows) - log(rows, 2)) + tokens.by_class(rarer)
    return tokens.table(log(tokens.sums) - log(0) - rarer, log(0) - log(rows)), all_absent


def complement_numbers(moments: Moments, log: Smoothing) -> Formula:
    """A feature weighs -log((sum + alpha) / (total + width * alpha)), both over the other classes.

    From Rennie, Shih, Teevan and Karger (2003), without their weight normalisation.
    """
    others = rest(moments.sum.sum(axis=0), moments.sum)
    return Formula(LINEAR, log(others.sum(axis=1, keepdims=True), others.shape[1]) - log(others))


def complement_tokens(tokens: TokenSums, log: Smoothing) -> tuple[ClassTable, None]:
    class_totals, of_everyone = tokens.class_totals, log(tokens.token_totals)
    deltas = np.repeat(of_everyone, tokens.entries_per_token)
    deltas -= log(tokens.others)
    base = log(rest(class_totals.sum(), class_totals), tokens.width) - log(0)
    return tokens.table(deltas, base, common=log(0) - of_everyone), None

"""Compiles the plain model: each column's family turns the column's counts into a term of an AdditiveModel."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from beam_nb.counts.moments import Moments
from beam_nb.counts.totals import Totals
from beam_nb.families import AUTO, FOR_CATEGORIES, family_named
from beam_nb.learn.plain import counting
from beam_nb.learn.plain.binned import binned_term, gaussian_is_better, mdl_bins
from beam_nb.learn.plain.gaussian import gaussian_numbers, non_constant_columns
from beam_nb.learn.settings import Settings
from beam_nb.learn.sums import Smoothing
from beam_nb.learn.tokens import CountedTokens, counted_tokens
from beam_nb.schema import Schema
from beam_nb.score.axes import Bins
from beam_nb.score.index import TokenIndex
from beam_nb.score.links import Softmax
from beam_nb.score.model import AdditiveModel
from beam_nb.score.numeric import Numeric
from beam_nb.score.tables import ClassTable
from beam_nb.score.term import Term, Training
from beam_nb.score.tokens import TokenTerm

# The formulas by family name. The binned family is in neither table, since it needs a histogram.
NUMBER_FORMULAS = {
    "multinomial": counting.multinomial_numbers,
    "bernoulli": counting.bernoulli_numbers,
    "complement": counting.complement_numbers,
    "gaussian": gaussian_numbers,
}
TOKEN_FORMULAS = {
    "multinomial": counting.multinomial_tokens,
    "bernoulli": counting.bernoulli_tokens,
    "complement": counting.complement_tokens,
    "categorical": counting.multinomial_tokens,
}

# One factor of the Naive Bayes product, before smoothing. Given a smoothing, it returns its term.
Factor = Callable[[Smoothing], Term]


def _numeric_term(family: str, features: list[int], slots: list[int], moments: Moments, log: Smoothing) -> Numeric:
    counts = ClassTable.of(moments.sum) if family_named(family).non_negative else None
    formula = NUMBER_FORMULAS[family](moments, log)
    return Numeric(features=features, form=family, slots=slots, formula=formula, moments=moments, counts=counts)


def _token_term(schema: Schema, counted: CountedTokens, log: Smoothing) -> TokenTerm:
    tokens, sums = counted
    family = FOR_CATEGORIES if tokens.are_categories else schema.features[tokens.feature].column.family
    scores = partial(TOKEN_FORMULAS[family], sums, log)
    return TokenTerm(features=[tokens.feature], form=family, tokens=tokens, support=sums.sum_table, scores=scores)


# Part of the model format: changing this would change the scores of stored models.
def number_factors(
    schema: Schema, totals: Totals, default_family: str, slots: Iterable[int] | None = None
) -> list[Factor]:
    """Choose the family of each number column, or of those in `slots`, and return their factors.

    A column whose family is auto is Bernoulli if it holds only 0 and 1, and otherwise gets `default_family`. If that is
    auto too, the column is Gaussian or binned, whichever fits better.
    """
    overall = totals.moments.total()
    is_varying = non_constant_columns(totals.moments).tolist()
    is_binary = ((overall.others == 0) & (overall.count > 0)).tolist()
    factors: list[Factor] = []
    # The columns of one family share a term, except that each list of counts is a vector with a term of its own.
    slots_by_term: dict[tuple[str, str | None], list[int]] = defaultdict(list)
    for slot in range(len(schema.numbers)) if slots is None else slots:
        feature = schema.numbers[slot]
        column = schema.features[feature].column
        if column.is_embedded:
            continue
        family = family_named(column.family)
        if family is AUTO:
            family = family_named("bernoulli" if is_binary[slot] else default_family)
        if family.needs_spread and not is_varying[slot]:
            continue
        if family.histograms:
            histogram = totals.histograms.column(slot)
            cuts, counts = mdl_bins(histogram, len(totals.labels))
            if family is AUTO and gaussian_is_better(histogram, counts, totals.moments[:, slot : slot + 1]):
                family = family_named("gaussian")
            else:
                bins = Bins(feature, slot, cuts, (float(histogram.low[0]), float(histogram.high[-1])))
                factors.append(partial(binned_term, bins, counts))
                continue
        vector_name = column.name if column.width and family.one_vector else None
        slots_by_term[family.name, vector_name].append(slot)
    for (family_name, _), term_slots in slots_by_term.items():
        features = [schema.numbers[slot] for slot in term_slots]
        factors.append(partial(_numeric_term, family_name, features, term_slots, totals.moments[:, term_slots]))
    return factors


def uses_prior(families: Iterable[str]) -> bool:
    """Tell whether a model with terms of these families has a prior. Complement Naive Bayes alone has none."""
    names = list(families)
    return not names or any(family_named(name).has_prior for name in names)


def tie_break_order(log_prior: np.ndarray) -> np.ndarray:
    """Return the classes in the order in which they win ties: the larger prior first, then the earlier label."""
    return np.argsort(-log_prior, kind="stable").astype(np.int32)


def smooth_factors(factors: Sequence[Factor], alpha: float) -> tuple[list[Term], list[Term]]:
    """Return the factors' terms, and their vanishing terms, which exist only if alpha is 0. See `Smoothing`."""
    terms = [factor(Smoothing(alpha)) for factor in factors]
    if alpha:
        return terms, []
    return terms, [factor(Smoothing(0, vanishing=True)) for factor in factors]


def compile_plain(
    schema: Schema,
    totals: Totals,
    settings: Settings,
    numbers: Sequence[Factor],
    token_columns: Sequence[CountedTokens] | None = None,
) -> AdditiveModel:
    """Compile textbook Naive Bayes.

    `numbers` comes from `number_factors`, which is slow enough for callers to cache. If `token_columns` is given, the
    model has those tokens in place of all the tokens in `totals`.
    """
    if token_columns is None:
        token_columns = list(counted_tokens(schema, totals, settings.min_count))
    token_factors = [partial(_token_term, schema, counted) for counted in token_columns]
    terms, vanishing_terms = smooth_factors([*numbers, *token_factors], settings.alpha)
    rows = totals.rows
    log_prior = settings.log_prior(totals.labels, rows.weight)
    return AdditiveModel(
        schema=schema,
        labels=list(totals.labels),
        intercept=log_prior * uses_prior(term.form for term in terms),
        terms=terms,
        link=Softmax(tie_break_order(log_prior), settings.temperature),
        decision=settings.decision,
        index=TokenIndex(schema, [counted.tokens for counted in token_columns]),
        training=Training(rows.count, rows.weight, float(rows.count.sum()), float(rows.weight.sum())),
        alpha=settings.alpha,
        vanishing=vanishing_terms,
    )

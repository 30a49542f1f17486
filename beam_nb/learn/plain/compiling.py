"""Compiles the plain model: each column's family turns its statistics into a term."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from beam_nb.counts.moments import Moments
from beam_nb.counts.totals import Totals
from beam_nb.families import AUTO, FOR_CATEGORIES, family_named
from beam_nb.learn.plain import counting
from beam_nb.learn.plain.binned import binned_term, gaussian_is_better, mdl_bins
from beam_nb.learn.plain.gaussian import gaussian_numbers, varies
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

# By family. Binned has neither, since it makes a table from a histogram.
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

Factor = Callable[[Smoothing], Term]  # one independent part of the model, which is yet to be smoothed


def _numeric(family: str, features: list[int], slots: list[int], moments: Moments, log: Smoothing) -> Numeric:
    counts = ClassTable.of(moments.sum) if family_named(family).non_negative else None
    formula = NUMBER_FORMULAS[family](moments, log)
    return Numeric(features=features, form=family, slots=slots, formula=formula, moments=moments, counts=counts)


def number_factors(schema: Schema, totals: Totals, default: str, slots: Iterable[int] | None = None) -> list[Factor]:
    """Choose each number column's family. One whose family is auto gets `default`, unless it holds only 0 and 1."""
    whole = totals.moments.total()
    is_varying = varies(totals.moments).tolist()
    is_binary = ((whole.others == 0) & (whole.count > 0)).tolist()
    slots_by_family = defaultdict(list)
    factors: list[Factor] = []
    for slot in range(len(schema.numbers)) if slots is None else slots:
        feature = schema.numbers[slot]
        column = schema.features[feature].column
        family = family_named(column.family)
        if family is AUTO:
            family = family_named("bernoulli" if is_binary[slot] else default)
        if family.needs_spread and not is_varying[slot]:
            continue
        if family.histograms:
            histogram = totals.histograms.column(slot)
            cuts, counts = mdl_bins(histogram, len(totals.labels))
            if family is not AUTO or not gaussian_is_better(histogram, counts, totals.moments[:, slot : slot + 1]):
                bins = Bins(feature, slot, cuts, (float(histogram.low[0]), float(histogram.high[-1])))
                factors.append(partial(binned_term, bins, counts))
                continue
            family = family_named("gaussian")
        slots_by_family[family.name, column.name if column.width and family.one_vector else None].append(slot)
    for (name, _), group in slots_by_family.items():
        factors.append(
            partial(_numeric, name, [schema.numbers[slot] for slot in group], group, totals.moments[:, group])
        )
    return factors


def token_term(schema: Schema, counted: CountedTokens, log: Smoothing) -> TokenTerm:
    tokens, sums = counted
    family = FOR_CATEGORIES if tokens.are_categories else schema.features[tokens.feature].column.family
    scores = partial(TOKEN_FORMULAS[family], sums, log)
    return TokenTerm(
        features=[tokens.feature], form=family, tokens=tokens, support=sums.table(sums.sums), scores=scores
    )


def uses_prior(families: Iterable[str]) -> bool:
    names = list(families)
    return not names or any(family_named(name).has_prior for name in names)


def preference_of(log_prior: np.ndarray) -> np.ndarray:
    """Return the order in which classes win ties."""
    return np.argsort(-log_prior, kind="stable").astype(np.int32)


def smoothed(factors: Sequence[Factor], alpha: float) -> tuple[list[Term], list[Term]]:
    """Return the terms, and with alpha = 0 those of the part that vanishes."""
    terms = [factor(Smoothing(alpha)) for factor in factors]
    return terms, [] if alpha else [factor(Smoothing(0, vanishing=True)) for factor in factors]


def compile_plain(schema: Schema, totals: Totals, settings: Settings, numbers: Sequence[Factor]) -> AdditiveModel:
    """`numbers` are the factors of the number columns."""
    counted = list(counted_tokens(schema, totals, settings.min_count))
    factors: list[Factor] = [*numbers, *(partial(token_term, schema, one) for one in counted)]
    terms, vanishing = smoothed(factors, settings.alpha)
    rows = totals.rows
    log_prior = settings.log_prior(totals.labels, rows.weight)
    return AdditiveModel(
        schema=schema,
        labels=list(totals.labels),
        intercept=log_prior * uses_prior(term.form for term in terms),
        terms=terms,
        link=Softmax(preference_of(log_prior), settings.temperature),
        decision=settings.decision,
        index=TokenIndex(schema, [one.tokens for one in counted]),
        training=Training(rows.count, rows.weight, float(rows.count.sum()), float(rows.weight.sum())),
        alpha=settings.alpha,
        vanishing=vanishing,
    )

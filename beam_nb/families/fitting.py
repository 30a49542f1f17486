"""Splits a model's statistics into independent factors, and has each column's family fit its own."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from beam_nb.families import AUTO, FOR_CATEGORIES, family_named
from beam_nb.families.bernoulli import Bernoulli
from beam_nb.families.factor import Factor
from beam_nb.families.gaussian import varies
from beam_nb.families.terms import TermFactor
from beam_nb.families.weights import TermSums
from beam_nb.features.spelling import Spelling
from beam_nb.features.terms import Terms
from beam_nb.schema import Column, Schema
from beam_nb.stats.totals import Totals


def number_factors(schema: Schema, totals: Totals, default: str) -> list[Factor]:
    """Fit the number columns. One whose family is auto gets `default`, unless it holds only 0 and 1."""
    whole = totals.moments.total()
    varying = varies(totals.moments).tolist()
    binary = ((whole.others == 0) & (whole.count > 0)).tolist()
    groups = defaultdict(list)
    factors = []
    for slot, feature in enumerate(schema.numbers):
        column = schema.features[feature].column
        family = family_named(column.family)
        if family is AUTO:
            family = family_named(Bernoulli.name if binary[slot] else default)
        if family.needs_spread and not varying[slot]:
            continue
        if family.histograms:
            fit = family.fit_histogram(
                feature, slot, totals.histograms.column(slot), totals.moments[:, slot : slot + 1]
            )
            if isinstance(fit, Factor):
                factors.append(fit)
                continue
            family = fit
        groups[family.name, column.name if column.width and family.one_vector else None].append(slot)
    for (name, _), slots in groups.items():
        features = [schema.numbers[slot] for slot in slots]
        factors.append(family_named(name).fit_numbers(features, slots, totals.moments[:, slots]))
    return factors


def term_sums(totals: Totals, features: tuple[int, ...]) -> Iterator[tuple[int, TermSums, np.ndarray]]:
    """Yield each feature with its run of the sorted terms, and its entries' counts."""
    if not features:
        return
    terms = totals.terms
    offsets, starts = terms.offsets(), np.append(0, np.cumsum(totals.listed, dtype=np.int64))
    bounds = np.searchsorted(terms.features, np.add.outer([0, 1], features)).T.tolist()
    for feature, (first, end) in zip(features, bounds, strict=True):
        own = Terms(terms.data[offsets[first] : offsets[end]], terms.sizes[first:end], terms.features[first:end])
        entries, listed = totals.entries[starts[first] : starts[end]], totals.listed[first:end].astype(np.int64)
        yield (
            feature,
            TermSums(own, listed, entries.classes, entries.sums, totals.rows.weight, end - first),
            entries.counts,
        )


def _folded(feature: int, sums: TermSums, spelling: Spelling) -> tuple[TermSums, list[str]]:
    """Add up the spellings of each category, which the statistics keep apart. Return its commonest spelling too."""
    spellings = sums.terms.texts()
    if not all(present := [not spelling.is_missing(text) for text in spellings]):  # as a merged model may hold
        return _folded(feature, sums.only(np.array(present)), spelling)
    keys: dict[str, int] = {}
    key_of = np.array([keys.setdefault(key, len(keys)) for key in spelling.keys(spellings)], np.int64)
    terms = Terms.of([key.encode() for key in keys], feature)
    if len(keys) == len(spellings):
        return sums.renamed(terms), spellings
    commonest_last = np.argsort(sums.by_term(sums.sums), kind="stable").tolist()
    shown = {key_of[term]: spellings[term] for term in commonest_last}
    return sums.regrouped(key_of, terms), [shown[key] for key in range(len(keys))]


def id_range(column: Column, seen: np.ndarray) -> range:
    """Return the ids that a vector can have, given those that were seen."""
    return range(int(seen.min(initial=1)), max(int(seen.max(initial=0)), column.last_id) + 1)


def _padded(column: Column, feature: int, sums: TermSums) -> tuple[TermSums, range]:
    """Add a last term that stands for a vector's unseen ids. Return the range of its ids too."""
    seen = sums.terms.numbers()
    ids = id_range(column, seen)
    terms = Terms(sums.terms.data, np.append(sums.terms.sizes, np.uint8(0)), np.full(len(seen) + 1, feature))
    return TermSums(terms, np.append(sums.listed, 0), sums.classes, sums.sums, sums.class_weights, len(ids)), ids


def term_factors(schema: Schema, totals: Totals, min_count: int) -> Iterator[TermFactor]:
    """Fit the categories, texts and LIBSVM vectors. Words met fewer than `min_count` times are left out."""
    spelling = Spelling(schema)
    for feature, sums, counts in term_sums(totals, schema.features_of("category", "text", "sparse")):
        column = schema.features[feature].column
        family = family_named(column.family)
        if column.kind == "category" and column.kind not in family.kinds:
            family = family_named(FOR_CATEGORIES)
        factor = partial(TermFactor, family, [feature], formula=family.term_weights)
        if column.words:
            common = sums.only(sums.by_term(counts) >= min_count) if min_count > 1 else sums
            yield factor(common, hashed=bool(column.words.hash_bits))
        elif column.kind == "category":
            folded, spellings = _folded(feature, sums, spelling)
            yield factor(folded, spellings=spellings)
        else:
            padded, ids = _padded(column, feature, sums)
            yield factor(padded, ids=ids)

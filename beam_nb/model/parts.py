"""Splits a model's statistics into its independent parts, and settles each one's family from the totals."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from beam_nb.families.binned import Bins, bins_of, gaussian_is_better
from beam_nb.families.gaussian import varies
from beam_nb.families.weights import TermSums
from beam_nb.features.spelling import Spelling
from beam_nb.features.terms import Terms
from beam_nb.model.settings import Settings
from beam_nb.schema import COUNTING_FAMILIES, Column, Schema
from beam_nb.stats.moments import Moments
from beam_nb.stats.totals import Totals


@dataclass(frozen=True, eq=False)
class NumberPart:
    """Number features of one family. For a counting family they are one vector."""

    family: str
    features: list[int]
    slots: list[int]
    moments: Moments


@dataclass(frozen=True, eq=False)
class BinPart:
    feature: int
    slot: int
    bins: Bins
    family: str = "binned"

    def names(self) -> list[str]:
        cuts = [f"{cut:.10g}" for cut in self.bins.cuts]
        inner = [f"{low} to {high}" for low, high in pairwise(cuts)]
        return [f"up to {cuts[0]}", *inner, f"over {cuts[-1]}"] if cuts else ["any value"]


@dataclass(frozen=True, eq=False)
class TermPart:
    """One feature that is counted by term."""

    family: str
    feature: int
    sums: TermSums
    spellings: list[str] | None = None  # of categories, as the user most often wrote them
    ids: range | None = None  # of a LIBSVM vector, whose last term stands for the ids that training never saw
    hashed: bool = False

    def names(self, wanted: np.ndarray | None = None) -> list[str]:
        """Of all the terms, or of those marked."""
        terms = self.sums.terms if wanted is None else self.sums.terms.where(wanted)
        if self.hashed or self.ids is not None:
            names = [f"{'#' * self.hashed}{number}" for number in terms.numbers().tolist()]
            return names + [""] * (len(terms) - len(names))
        if self.spellings is None:
            return terms.texts()
        return self.spellings if wanted is None else [self.spellings[term] for term in np.flatnonzero(wanted)]


Part = NumberPart | BinPart | TermPart


def number_parts(schema: Schema, totals: Totals, settings: Settings) -> list[NumberPart | BinPart]:
    """A column that never varies says nothing under gaussian or binned, and is in no part."""
    whole, varying = totals.moments.total(), varies(totals.moments).tolist()
    binary, groups = ((whole.others == 0) & (whole.count > 0)).tolist(), defaultdict(list)
    parts: list[NumberPart | BinPart] = []
    for slot, feature in enumerate(schema.numbers):
        column = schema.features[feature].column
        family = column.family if column.family != "auto" else "bernoulli" if binary[slot] else settings.numbers
        if family in ("auto", "gaussian", "binned") and not varying[slot]:
            continue
        if family in ("auto", "binned"):
            bins = bins_of(histogram := totals.histograms.column(slot), len(totals.labels))
            if family == "binned" or not gaussian_is_better(histogram, bins, totals.moments[:, slot : slot + 1]):
                parts.append(BinPart(feature, slot, bins))
                continue
            family = "gaussian"
        groups[family, column.name if column.width and family in COUNTING_FAMILIES else None].append(slot)
    for (family, _), slots in groups.items():
        parts.append(NumberPart(family, [schema.numbers[slot] for slot in slots], slots, totals.moments[:, slots]))
    return parts


def term_sums(totals: Totals, features: tuple[int, ...]) -> Iterator[tuple[int, TermSums, np.ndarray]]:
    """Each feature's run of the sorted terms, and its entries' counts."""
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


def _categories(feature: int, sums: TermSums, spelling: Spelling) -> TermPart:
    """Statistics are kept by spelling, and folded only here."""
    spellings = sums.terms.texts()
    if not all(present := [not spelling.is_missing(text) for text in spellings]):  # as a merged model may hold
        return _categories(feature, sums.only(np.array(present)), spelling)
    keys: dict[str, int] = {}
    key_of = np.array([keys.setdefault(key, len(keys)) for key in spelling.keys(spellings)], np.int64)
    terms = Terms.of([key.encode() for key in keys], feature)
    if len(keys) == len(spellings):
        return TermPart("categorical", feature, sums.renamed(terms), spellings)
    commonest_last = np.argsort(sums.by_term(sums.sums), kind="stable").tolist()
    shown = {key_of[term]: spellings[term] for term in commonest_last}
    return TermPart("categorical", feature, sums.regrouped(key_of, terms), [shown[key] for key in range(len(keys))])


def _vector(column: Column, feature: int, sums: TermSums) -> TermPart:
    seen = sums.terms.numbers()
    ids = range(int(seen.min(initial=1)), max(int(seen.max(initial=0)), column.last_id) + 1)
    terms = Terms(sums.terms.data, np.append(sums.terms.sizes, np.uint8(0)), np.full(len(seen) + 1, feature))
    padded = TermSums(terms, np.append(sums.listed, 0), sums.classes, sums.sums, sums.class_weights, len(ids))
    return TermPart(column.family, feature, padded, ids=ids)


def term_parts(schema: Schema, totals: Totals, settings: Settings) -> Iterator[TermPart]:
    spelling = Spelling(schema)
    for feature, sums, counts in term_sums(totals, schema.features_of("category", "text", "sparse")):
        if (column := schema.features[feature].column).words:
            sums = sums.only(sums.by_term(counts) >= settings.min_count) if settings.min_count > 1 else sums
            yield TermPart(column.family, feature, sums, hashed=bool(column.words.hash_bits))
        elif column.kind == "category":
            yield _categories(feature, sums, spelling)
        else:
            yield _vector(column, feature, sums)

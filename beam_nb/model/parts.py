"""Splits a model's statistics into its independent parts, and settles each one's family from the totals."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from beam_nb.families.gaussian import varies
from beam_nb.families.weights import TermSums
from beam_nb.features.spelling import Spelling
from beam_nb.features.terms import Terms
from beam_nb.model.settings import Settings
from beam_nb.schema import COUNTING_FAMILIES, Schema
from beam_nb.stats.moments import Moments
from beam_nb.stats.totals import Totals

CONSTANT = "constant"  # in place of a family: the column says nothing, and is left out


@dataclass(frozen=True, eq=False)
class NumberPart:
    """Number features of one family. For a counting family they are one vector."""

    family: str
    features: list[int]
    slots: list[int]
    moments: Moments


@dataclass(frozen=True, eq=False)
class TermPart:
    """One feature that is counted by term."""

    family: str
    feature: int
    sums: TermSums
    spellings: list[str] | None = None  # of categories, as the user most often wrote them
    ids: range | None = None  # of a LIBSVM vector, whose last term stands for the ids that training never saw
    hashed: bool = False

    def names(self) -> list[str]:
        if self.hashed:
            return [f"#{number}" for number in self.sums.terms.numbers().tolist()]
        if self.ids is not None:
            return [*map(str, self.sums.terms.numbers().tolist()), ""]
        return self.sums.terms.texts() if self.spellings is None else self.spellings


Part = NumberPart | TermPart


def families_of(schema: Schema, totals: Totals) -> list[str]:
    """The family of each feature."""
    families = [feature.column.family for feature in schema.features]
    whole = totals.moments.total()
    binary, varying = (whole.others == 0).tolist(), varies(totals.moments).tolist()
    for slot, feature in enumerate(schema.numbers):
        if families[feature] == "auto":
            families[feature] = "bernoulli" if binary[slot] and whole.count[slot] else "gaussian"
        if families[feature] == "gaussian" and not varying[slot]:
            families[feature] = CONSTANT
    return families


def _number_parts(schema: Schema, totals: Totals, families: list[str]) -> Iterator[NumberPart]:
    groups = defaultdict(list)
    for slot, feature in enumerate(schema.numbers):
        column, family = schema.features[feature].column, families[feature]
        if family != CONSTANT:
            groups[family, column.name if column.width and family in COUNTING_FAMILIES else None].append(slot)
    for (family, _), slots in groups.items():
        yield NumberPart(family, [schema.numbers[slot] for slot in slots], slots, totals.moments[:, slots])


def term_sums(totals: Totals, features: tuple[int, ...]) -> Iterator[tuple[int, TermSums, np.ndarray]]:
    """Each feature's run of the sorted terms, and its entries' counts."""
    terms = totals.terms
    offsets, entries = terms.offsets(), np.append(0, np.cumsum(totals.listed, dtype=np.int64))
    bounds = np.searchsorted(terms.features, np.add.outer([0, 1], features)).T.tolist()
    for feature, (first, end) in zip(features, bounds, strict=True):
        own = Terms(terms.data[offsets[first] : offsets[end]], terms.sizes[first:end], terms.features[first:end])
        at, listed = slice(entries[first], entries[end]), totals.listed[first:end].astype(np.int64)
        sums = TermSums(own, listed, totals.classes[at], totals.sums[at], totals.rows.weight, end - first)
        yield feature, sums, totals.counts[at]


def _categories(feature: int, sums: TermSums, spelling: Spelling) -> TermPart:
    """Statistics are kept by spelling, and folded only here."""
    spellings = sums.terms.texts()
    keys: dict[str, int] = {}
    key_of = np.array([keys.setdefault(spelling.key(text), len(keys)) for text in spellings], np.int64)
    if len(keys) < len(spellings):
        commonest_last = np.argsort(sums.by_term(sums.sums), kind="stable").tolist()
        shown = {key_of[term]: spellings[term] for term in commonest_last}
        spellings = [shown[key] for key in range(len(keys))]
    terms = Terms.of([key.encode() for key in keys], feature)
    return TermPart(
        "categorical",
        feature,
        sums.regrouped(key_of, terms) if len(keys) < len(key_of) else sums.renamed(terms),
        spellings,
    )


def _vector(family: str, feature: int, sums: TermSums) -> TermPart:
    seen = sums.terms.numbers()
    ids = range(min(int(seen[0]), 1), int(seen[-1]) + 1) if len(seen) else range(1, 1)
    terms = Terms(sums.terms.data, np.append(sums.terms.sizes, np.uint8(0)), np.full(len(seen) + 1, feature))
    padded = TermSums(terms, np.append(sums.listed, 0), sums.classes, sums.sums, sums.class_weights, len(ids))
    return TermPart(family, feature, padded, ids=ids)


def parts_of(schema: Schema, totals: Totals, settings: Settings) -> list[Part]:
    families, spelling = families_of(schema, totals), Spelling(schema)
    parts: list[Part] = [*_number_parts(schema, totals, families)]
    for feature, sums, counts in term_sums(totals, schema.features_of("category", "text", "sparse")):
        if (column := schema.features[feature].column).words:
            sums = sums.only(sums.by_term(counts) >= settings.min_count) if settings.min_count > 1 else sums
            parts.append(TermPart(column.family, feature, sums, hashed=bool(column.words.hash_bits)))
        elif column.kind == "category":
            parts.append(_categories(feature, sums, spelling))
        else:
            parts.append(_vector(families[feature], feature, sums))
    return parts

"""Counts a text column in every way that the candidates need, in one pass.

Candidates may differ in `ngrams` and `binary`. So the rows are read by a *wide schema*, which has an extra column for
each further variant of a text. If both the binary and the full counts are needed, the extra column counts only a
token's repeats within a row: full counts = binary counts + repeats. That saves a second copy of the vocabulary.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from beam_nb.counts.runs import TokenRun, replace_token_counts
from beam_nb.counts.totals import Totals
from beam_nb.passes.cv.candidates import Candidate
from beam_nb.schema import Column, RepeatedTokens, Schema, Words


class Variant(NamedTuple):
    """Says where the wide schema holds a text or vector column, as one candidate counts it."""

    feature: int  # the column's feature in the model's schema
    wide_feature: int  # the feature that has its counts
    repeats_feature: int | None = None  # a feature whose counts must be added to those

    def counts(self, wide_totals: Totals) -> TokenRun:
        """Return the variant's counts. Its tokens belong to `wide_feature`."""
        counts = TokenRun.of(wide_totals, self.wide_feature, self.wide_feature + 1)
        if self.repeats_feature is None:
            return counts
        return counts.plus(TokenRun.of(wide_totals, self.repeats_feature, self.repeats_feature + 1))


def widen(schema: Schema, candidates: Collection[Candidate]) -> Schema:
    """Return the wide schema. Its extra columns come last, so the original features keep their numbers."""
    extra_columns: list[Column] = []
    repeats_columns: list[Column] = []  # The encoder needs each of these to come after its binary column.
    for column in schema.columns:
        if not column.words:
            continue
        needed = dict.fromkeys([column.words, *(each.configure_column(column).words for each in candidates)])
        for words in list(needed)[1:]:
            assert words is not None
            if not words.binary and replace(words, binary=True) in needed:
                repeats_columns.append(replace(column, words=RepeatedTokens(**vars(words))))
            else:
                extra_columns.append(replace(column, words=words))
    return replace(schema, columns=(*schema.columns, *extra_columns, *repeats_columns))


def variants_of(schema: Schema, wide_schema: Schema, candidate: Candidate) -> list[Variant]:
    """Return the candidate's variant of each text and vector column, in order of feature."""
    wide_features: dict[tuple[str, Words | None], int] = {
        (wide_schema.features[feature].name, wide_schema.features[feature].column.words): feature
        for feature in wide_schema.features_of("text")
    }
    variants = []
    for feature in schema.features_of("text", "sparse"):
        name = schema.features[feature].name
        words = candidate.configure_column(schema.features[feature].column).words
        if words is None:  # A vector has only one variant.
            variants.append(Variant(feature, feature))
        elif (name, words) in wide_features:
            variants.append(Variant(feature, wide_features[name, words]))
        else:
            binary_feature = wide_features[name, replace(words, binary=True)]
            variants.append(Variant(feature, binary_feature, wide_features[name, RepeatedTokens(**vars(words))]))
    return variants


def _narrow(schema: Schema, wide_totals: Totals, replacements: dict[int, list[TokenRun]]) -> Totals:
    """Drop the extra columns, and replace the counts of some features, which must be in rising order."""
    runs = []
    next_feature = 0
    for feature, replacement in replacements.items():
        runs += [TokenRun.of(wide_totals, next_feature, feature), *replacement]
        next_feature = feature + 1
    runs.append(TokenRun.of(wide_totals, next_feature, len(schema.features)))
    return replace_token_counts(wide_totals, runs)


def select_variants(schema: Schema, wide_totals: Totals, variants: Iterable[Variant]) -> Totals:
    """Return the totals that counting only these variants would have given."""
    replacements = {
        variant.feature: [variant.counts(wide_totals).as_feature(variant.feature)]
        for variant in variants
        if variant.wide_feature != variant.feature or variant.repeats_feature is not None
    }
    return _narrow(schema, wide_totals, replacements)


def drop_texts_and_vectors(schema: Schema, wide_totals: Totals) -> Totals:
    """Return the totals of the number and category columns alone."""
    return _narrow(schema, wide_totals, {feature: [] for feature in schema.features_of("text", "sparse")})

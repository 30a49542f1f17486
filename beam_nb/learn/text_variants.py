"""The wide schema of `cv --tune`, which has a twin of each text column for each other way to count it."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from beam_nb.counts.runs import TokenRun, with_runs
from beam_nb.counts.totals import Totals
from beam_nb.learn.tuning import Candidate
from beam_nb.schema import Column, Repeats, Schema, Words


class Way(NamedTuple):
    """The feature of the wide schema that holds a column as a candidate counts it, and any that must be added to it."""

    feature: int
    repeats: int | None = None

    def run(self, totals: Totals) -> TokenRun:
        run = TokenRun.of(totals, self.feature, self.feature + 1)
        return run if self.repeats is None else run.plus(TokenRun.of(totals, self.repeats, self.repeats + 1))


def widened(schema: Schema, tried: Collection[Candidate]) -> Schema:
    """Append the twins. Where tokens are counted once in a row anyway, a twin that counts all of them needs only their
    repeats, and so spares a second copy of the vocabulary.
    """
    texts = [column for column in schema.columns if column.words]
    wanted = {(column.name, own.column(column).words): column for column, own in product(texts, tried)}
    held = {(column.name, column.words) for column in texts}
    twins: list[Column] = []
    for (name, words), column in wanted.items():
        assert words is not None
        if (name, words) not in held:
            has_base = not words.binary and (name, replace(words, binary=True)) in wanted.keys() | held
            twins.append(replace(column, words=Repeats(**vars(words)) if has_base else words))
    twins.sort(key=lambda twin: isinstance(twin.words, Repeats))
    return replace(schema, columns=(*schema.columns, *twins))


def ways_of(schema: Schema, wide: Schema, candidate: Candidate) -> dict[int, Way]:
    """Return the way of each text and vector, by its feature in the schema."""
    places: dict[tuple[str, Words | None], int] = {
        (wide.features[place].name, wide.features[place].column.words): place for place in wide.features_of("text")
    }
    ways = {feature: Way(feature) for feature in schema.features_of("text", "sparse")}
    for feature in schema.features_of("text"):
        name, words = schema.features[feature].name, candidate.column(schema.features[feature].column).words
        assert words is not None
        if (name, words) in places:
            ways[feature] = Way(places[name, words])
        else:
            ways[feature] = Way(places[name, replace(words, binary=True)], places[name, Repeats(**vars(words))])
    return ways


def with_ways(schema: Schema, totals: Totals, ways: Mapping[int, Way | None]) -> Totals:
    """Return wide totals without their twins, and with some features counted in these ways, or for None left out."""
    runs, first = [], 0
    for feature, way in sorted(ways.items()):
        if way != Way(feature):
            runs.append(TokenRun.of(totals, first, feature))
            runs += [way.run(totals).as_feature(feature)] if way else []
            first = feature + 1
    return with_runs(totals, [*runs, TokenRun.of(totals, first, len(schema.features))])


def by_itself(schema: Schema, wide: Schema, totals: Totals, candidate: Candidate) -> tuple[Schema, Totals]:
    """Return the schema and totals that training with the candidate's settings would have given."""
    totals = with_ways(schema, totals, ways_of(schema, wide, candidate))
    return replace(schema, columns=tuple(map(candidate.column, schema.columns)), boosted=candidate.boosted), totals

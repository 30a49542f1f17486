"""Chooses the column whose values are a table's groups, by the tests of `read/groups.py`."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_nb.errors import printable, quoted, warn
from beam_nb.options import Options
from beam_nb.read.detect.facts import ColumnFacts
from beam_nb.read.detect.ids import has_entity_name, has_row_number_name
from beam_nb.read.detect.profile import Profile
from beam_nb.read.features.keys import GroupKey, read_numbers
from beam_nb.read.groups import Likeness, is_category, is_dominant
from beam_nb.schema import Column, Schema


class _Candidate(NamedTuple):
    """An id that is no feature, and how alike the rows of each of its values are."""

    profile: Profile
    placeholders: tuple[int, ...] = ()
    repeated_share: float = 0.0  # of the preview's rows, that share their value with another
    in_labels: Likeness = Likeness()
    in_features: Likeness = Likeness()

    @property
    def is_group(self) -> bool:
        return self.in_labels.is_evident or self.in_features.is_evident

    @property
    def may_be_group(self) -> bool:
        return self.is_group or not self.in_labels.is_ruled_out

    @property
    def strength(self) -> float:
        return self.repeated_share * (self.in_labels.kappa + self.in_features.kappa)

    @property
    def repeats_outside_preview(self) -> bool:
        """Whether the preview shows only a few repeats, and they suggest that most rows of the input have one."""
        return self.profile.preview_share < 1 and 0 < self.repeated_share < 0.5 and self.profile.rows_per_value >= 1.5


def _to_codes(values: np.ndarray) -> np.ndarray:
    """Number the distinct values from 0. NaN is a value like any other."""
    return np.unique(values, return_inverse=True)[1]


def _cell_codes(profile: Profile, n_rows: int) -> np.ndarray:
    return _to_codes(profile.by_row(GroupKey(profile.name, ("",)).read, n_rows))


def _feature_codes(profile: Profile, column: Column, n_rows: int) -> np.ndarray:
    """Return a code for each row's cell. Numbers seldom recur, so they agree if they are on one side of the median."""
    if column.kind != "number":
        return _cell_codes(profile, n_rows)
    numbers = profile.by_row(lambda frame: read_numbers(frame, profile.name, ("",)), n_rows)
    median = np.median(profile.numbers) if len(profile.numbers) else 0
    return _to_codes(np.sign(numbers - median))


def _measure(
    profile: Profile, target: Profile, features: Sequence[tuple[Profile, Column]], n_rows: int
) -> _Candidate | None:
    """Test one id. Return None if it is really a category."""
    if profile.n_distinct == profile.n_filled:
        return _Candidate(profile)
    hashes = profile.by_row(GroupKey(profile.name, ("",)).read, n_rows)
    rows = np.flatnonzero(~np.isnan(hashes))
    distinct, ids, sizes = np.unique(hashes[rows], return_inverse=True, return_counts=True)
    if is_category(sizes):
        return None
    is_placeholder = is_dominant(sizes, float(np.median(sizes)))
    rows = rows[~is_placeholder[ids]]
    ids = ids[~is_placeholder[ids]]
    return _Candidate(
        profile,
        placeholders=tuple(GroupKey.short_hashes(distinct[is_placeholder]).tolist()),
        repeated_share=np.count_nonzero(sizes[ids] > 1) / n_rows,
        in_labels=Likeness.of(ids, _cell_codes(target, n_rows)[rows]),
        in_features=Likeness.mean(Likeness.of(ids, _feature_codes(*feature, n_rows)[rows]) for feature in features),
    )


def _warn_of_second_group(chosen: str, other: str) -> None:
    warn(
        f"The rows of each {quoted(chosen)} are taken as one group, but the rows of each {quoted(other)} are alike "
        f"too. If later rows will have new values of that, give --group {printable(shlex.quote(other))}.",
        other,
    )


def _choose(candidates: Sequence[_Candidate], options: Options) -> _Candidate | None:
    """Return the id whose rows are most alike or, failing that, one whose repeats are yet to be seen."""
    groups = sorted((each for each in candidates if each.is_group), key=lambda each: -each.strength)
    if len(groups) > 1 and not options.asks_for_plain:
        _warn_of_second_group(groups[0].profile.name, groups[1].profile.name)
    if groups:
        return groups[0]
    for candidate in candidates:
        # A kept sample must equal that of retraining on all later months, in which the same customers may return.
        may_return = options.keep_sample and has_entity_name(candidate.profile.name)
        if may_return or candidate.repeats_outside_preview:
            return candidate
    return None


def with_groups(schema: Schema, table: Sequence[ColumnFacts], options: Options, n_rows: int) -> Schema:
    """Complete a schema with its group column, or else with the ids that may turn out to be groups in an update."""
    if options.group:
        return replace(schema, group=next(facts.name for facts in table if facts.role == "--group"))
    target = table[0].target
    if options.no_group or not target:
        return schema
    pairs = list(zip(table, schema.columns, strict=True))
    features = [
        (facts.raw_profile, column)
        for facts, column in pairs
        if column.kind in ("number", "category", "text", "date") and not (column.width or column.pairs)
    ]
    ids = [
        facts.raw_profile
        for facts, column in pairs
        if column.kind == "id" and not (facts.role or facts.declared_kind or has_row_number_name(facts.profile))
    ]
    measured = [_measure(profile, target, features, n_rows) for profile in ids]
    candidates = [candidate for candidate in measured if candidate and candidate.may_be_group]
    if chosen := _choose(candidates, options):
        return replace(schema, group=chosen.profile.name, placeholders=chosen.placeholders)
    return replace(schema, watched_ids=tuple(each.profile.name for each in candidates if schema.fitted))

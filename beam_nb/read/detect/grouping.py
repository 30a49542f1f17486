"""Chooses the column whose values are a table's groups, by the tests of `read/groups.py`."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beam_nb.errors import printable, quoted, warn
from beam_nb.options import Options
from beam_nb.read.detect.facts import ColumnFacts
from beam_nb.read.detect.ids import has_entity_name, has_row_number_name
from beam_nb.read.detect.profile import Profile
from beam_nb.read.features.keys import GroupKey, read_numbers
from beam_nb.read.groups import Likeness, are_one_entity, is_category, is_dominant
from beam_nb.schema import Column, Schema


class _Candidate(NamedTuple):
    """An id that is no feature, and how alike the rows of each of its values are."""

    profile: Profile
    placeholders: tuple[int, ...] = ()  # short hashes of its values that are no entities, such as the customer 0
    is_category: bool = False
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
    """Number the distinct values from 0. NaN gets -1."""
    return np.where(np.isnan(values), -1, np.unique(values, return_inverse=True)[1])


def _read_hashes(profile: Profile, n_rows: int) -> np.ndarray:
    return profile.by_row(GroupKey(profile.name, ("",)).read, n_rows)


class _Table:
    """The preview's labels and scalar features, with a code for each cell, or -1 for a gap."""

    def __init__(self, target: Profile, features: Sequence[tuple[Profile, Column]], n_rows: int) -> None:
        self._target = target
        self._features = features
        self.n_rows = n_rows

    @cached_property
    def labels(self) -> np.ndarray:
        return _to_codes(_read_hashes(self._target, self.n_rows))

    @cached_property
    def features(self) -> list[np.ndarray]:
        return [self._codes_of(profile, column) for profile, column in self._features]

    def _codes_of(self, profile: Profile, column: Column) -> np.ndarray:
        """Numbers seldom recur, so they agree if they are on the same side of the median."""
        if column.kind != "number":
            return _to_codes(_read_hashes(profile, self.n_rows))
        numbers = profile.by_row(lambda frame: read_numbers(frame, profile.name, ("",)), self.n_rows)
        median = np.median(profile.numbers) if len(profile.numbers) else 0
        return _to_codes(np.sign(numbers - median))


def _measure(profile: Profile, table: _Table) -> _Candidate:
    """Test one id.

    The name of an entity, such as patient_id, says that the id is no category. Its dominant values are then entities
    too if their rows agree in both label and features, and placeholders if not.
    """
    if profile.n_distinct == profile.n_filled or has_row_number_name(profile):
        return _Candidate(profile)
    hashes = _read_hashes(profile, table.n_rows)
    rows = np.flatnonzero(~np.isnan(hashes))
    if not len(rows):
        return _Candidate(profile)
    distinct, ids, sizes = np.unique(hashes[rows], return_inverse=True, return_counts=True)
    dominant = np.flatnonzero(is_dominant(sizes, float(np.median(sizes)))).tolist()
    names_entities = has_entity_name(profile.name)

    def is_placeholder(value: int) -> bool:
        if not names_entities:
            return True
        value_rows = rows[ids == value]
        return not (are_one_entity([table.labels], value_rows) and are_one_entity(table.features, value_rows))

    placeholders = GroupKey.short_hashes(distinct[list(filter(is_placeholder, dominant))])
    is_usual = ~np.isin(ids, dominant)
    rows = rows[is_usual]
    ids = ids[is_usual]
    # Likeness takes codes from 0, so adding 1 makes a gap a value like any other.
    return _Candidate(
        profile,
        placeholders=tuple(placeholders.tolist()),
        is_category=is_category(sizes) and not names_entities,
        repeated_share=np.count_nonzero(sizes[ids] > 1) / table.n_rows,
        in_labels=Likeness.of(ids, table.labels[rows] + 1),
        in_features=Likeness.mean(Likeness.of(ids, codes[rows] + 1) for codes in table.features),
    )


def _warn_of_category(name: str) -> None:
    warn(
        f"A few values of {quoted(name)} hold much of the table, so it is taken for a category and not for groups. "
        f"If later rows will have new values of it, give --group {printable(shlex.quote(name))}.",
        name,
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
        if column.kind == "id" and not facts.role and facts.declared_kind != "id"
    ]
    coded_table = _Table(target, features, n_rows)
    measured = [_measure(profile, coded_table) for profile in ids]
    candidates = [candidate for candidate in measured if candidate.may_be_group and not candidate.is_category]
    if chosen := _choose(candidates, options):
        return replace(schema, group=chosen.profile.name, placeholders=chosen.placeholders)
    for candidate in measured:
        if candidate.is_category and candidate.is_group and not options.asks_for_plain:
            _warn_of_category(candidate.profile.name)
    watched = candidates if schema.fitted else []
    placeholders = tuple(short_hash for each in watched for short_hash in each.placeholders)
    return replace(schema, watched_ids=tuple(each.profile.name for each in watched), placeholders=placeholders)

"""Detects a table's schema from its preview and the options. `schema_of` lists the steps; `rules.py` has the rules."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from beam_nb.errors import InputError, printable, quoted, warn
from beam_nb.options import Options
from beam_nb.read.detect.dates import detect_date_column, parse_part_name, with_days_between, with_parts
from beam_nb.read.detect.embeddings import with_embeddings
from beam_nb.read.detect.facts import ColumnFacts, gather_facts
from beam_nb.read.detect.gaps import with_missing_markers
from beam_nb.read.detect.grouping import with_groups
from beam_nb.read.detect.ids import warn_if_id_may_be_useful
from beam_nb.read.detect.profile import Profile
from beam_nb.read.detect.rules import apply_table_rules, decide_column, has_features
from beam_nb.read.detect.target import assign_roles, boolean_labels, find_column, label_separator
from beam_nb.read.frames.frame import Frame
from beam_nb.schema import ALWAYS_MISSING, DURATIONS, INTERVAL, Column, Dialect, NameKeys, Schema


@dataclass(frozen=True)
class TablePreview:
    """The rows that detection looks at, from files or from a program, and what their source says of the columns."""

    names: Sequence[str]
    frames: Sequence[Frame]
    dialect: Dialect
    kinds: Mapping[str, str]  # by column name, where the source declares a kind
    unnamed: Sequence[str] = ()  # the columns whose header cell is empty
    share: float = 1.0  # the fraction of the input's rows that these are, as far as that is known
    n_rows: int = 0  # given only if rows differ in their keys, so that a column's frames may not hold every row
    labels: Profile | None = None  # the labels of these rows, if they are not one of the columns
    is_by_column: bool = False  # each frame holds one column, and its lines are the numbers of its rows

    def row_numbers(self) -> list[np.ndarray]:
        """Return the number, in the whole preview, of each row of each frame."""
        if self.is_by_column:
            return [frame.lines for frame in self.frames]
        ends = np.cumsum([frame.rows for frame in self.frames])
        return [np.arange(end - frame.rows, end) for frame, end in zip(self.frames, ends, strict=True)]

    @property
    def n_numbered_rows(self) -> int:
        """The number of rows, with the bad ones."""
        return self.n_rows if self.is_by_column else sum(frame.rows for frame in self.frames)


def profiles_of(preview: TablePreview, options: Options) -> list[Profile]:
    """Profile each column of the preview."""
    key = NameKeys(preview.names)
    profiles = {key(name): Profile(name) for name in preview.names}
    for name, kind in preview.kinds.items():
        profiles[key(name)].declared_kind = kind or None
    for name in preview.unnamed:
        profiles[key(name)].is_unnamed = True
    missing = ALWAYS_MISSING if options.missing is None else options.missing
    for frame, row_numbers in zip(preview.frames, preview.row_numbers(), strict=True):
        for name, source, index in frame.columns():
            if profile := profiles.get(key(name)):
                profile.add(frame, source, index, row_numbers, missing)
    for profile in profiles.values():
        profile.n_rows = preview.n_rows or profile.n_rows
        profile.preview_share = preview.share
    return list(profiles.values())


def schema_of(preview: TablePreview, options: Options, whole: bool, labelled: bool | None) -> Schema:
    """Detect the schema of a table. `whole` is whether the preview holds every row of the input.

    `labelled` is True if one of the columns must be the target, and None if the labels come separately, so that no
    column is the target whatever its name. It is False if the rows are only read, for no model, and may lack labels.
    """
    table = _gather_table_facts(preview, options, whole, labelled)
    columns = [decide_column(facts) for facts in table]
    columns, date_parts = _complete_dates(table, columns, options)
    _warn_of_useful_columns_left_out(table, columns)
    columns = apply_table_rules(table, columns)
    if labelled:
        _require_features(columns)
    if options.words:
        _require_text(columns)
    if preview.dialect.format == "jsonl":
        columns = _mark_optional_keys(table, columns)

    schema = options.apply_model_type(
        Schema(tuple(columns), preview.dialect, case=options.case, relabel=options.relabel)
    )
    if labelled:
        target = next(facts.raw_profile for facts in table if facts.role == "target")
        schema = replace(schema, label_separator=label_separator(target, options))
    if labelled is not False:
        schema = with_groups(schema, table, options, preview.n_numbered_rows)
    # Measures such as `12 kg` are numbers only in the columns that ended as number columns.
    profiles = [
        facts.profile if column.kind == "number" else facts.raw_profile
        for facts, column in zip(table, columns, strict=True)
    ]
    if labelled is not False:
        numbers = {profile.name: profile.numbers for profile in profiles}
        schema = with_embeddings(schema, numbers, {facts.name for facts in table if facts.has_fractional_lists})
    schema = _with_notation(schema, profiles, options)
    schema = with_missing_markers(schema, profiles, options.missing)
    schema = _with_date_parts(schema, date_parts)
    return with_days_between(schema, options)


def _gather_table_facts(
    preview: TablePreview, options: Options, whole: bool, labelled: bool | None
) -> list[ColumnFacts]:
    """Return the facts about each column, with its role."""
    profiles = profiles_of(preview, options)
    flags = _column_flags([profile.name for profile in profiles], options)
    table = [
        gather_facts(profile, options, flags.get(index), len(profiles), whole) for index, profile in enumerate(profiles)
    ]
    roles = assign_roles(table, options, labelled, has_header=preview.dialect.header is not False)
    target = next((profiles[index] for index, role in roles.items() if role == "target"), preview.labels)
    for_model = labelled is not False
    return [
        replace(facts, role=roles.get(index), target=target, for_model=for_model) for index, facts in enumerate(table)
    ]


def _column_flags(names: Sequence[str], options: Options) -> dict[int, str]:
    """Return what --column says, by column index. Flags that leave out a part of a date are applied later."""
    return {
        find_column(name, names, "--column"): str(flag)
        for name, flag in options.columns
        if not (flag == "ignore" and parse_part_name(name, names))
    }


def _complete_dates(
    table: Sequence[ColumnFacts], columns: Sequence[Column], options: Options
) -> tuple[list[Column], dict[int, list[Column]]]:
    """Work out how each date column is written. Return all columns, and the columns of each date's parts by index."""
    names = [facts.name for facts in table]
    completed = list(columns)
    date_parts = {}
    for index, facts in enumerate(table):
        if columns[index].kind == "date":
            column, parts = detect_date_column(facts.raw_profile, options, is_flagged=facts.flag == "date")
            column, *part_columns = with_parts(column, parts, names, options)
            completed[index] = column
            date_parts[index] = part_columns
    return completed, date_parts


def _warn_of_useful_columns_left_out(table: Sequence[ColumnFacts], columns: Sequence[Column]) -> None:
    for facts, column in zip(table, columns, strict=True):
        is_guessed_id = column.kind == "id" and not (facts.role or facts.declared_kind)
        if is_guessed_id and facts.for_model:
            warn_if_id_may_be_useful(facts.profile)
        if column.note in (DURATIONS, INTERVAL) and facts.for_model:
            warn(
                f"Column {quoted(column.name)} holds durations, and is left out. To learn from it, convert it to "
                f"numbers, such as seconds. Otherwise give --column {printable(shlex.quote(column.name))}=ignore.",
                column.name,
            )


def _require_features(columns: Sequence[Column]) -> None:
    if has_features(columns):
        return
    notes = "".join(f" {printable(column.name)} is left out ({column.note})." for column in columns[:20] if column.note)
    raise InputError(
        f"there is no column to learn from besides the labels.{notes} Check --separator and --column. "
        "For plain text that is labelled by its file, give --target @folder, @stem or @suffix."
    )


def _require_text(columns: Sequence[Column]) -> None:
    if not any(column.kind == "text" for column in columns):
        raise InputError(
            "the flags speak of text, but no column was found to be text. Name one with --column NAME=text."
        )


def _mark_optional_keys(table: Sequence[ColumnFacts], columns: Sequence[Column]) -> list[Column]:
    """Mark the JSON keys that have no value in some rows, since a whole file may then lack them."""
    return [
        replace(column, gaps=facts.profile.n_filled < facts.profile.n_rows)
        for facts, column in zip(table, columns, strict=True)
    ]


def _with_notation(schema: Schema, profiles: Sequence[Profile], options: Options) -> Schema:
    """Complete the schema with how the preview writes its numbers and booleans."""

    def scalar_profiles(kind: str) -> list[Profile]:
        return [
            profile
            for column, profile in zip(schema.columns, profiles, strict=True)
            if column.kind == kind and not column.width and not column.pairs
        ]

    numeric = scalar_profiles("number")
    targets = scalar_profiles("target")
    for profile in numeric:
        _warn_of_mixed_currencies(profile)
    has_thousands = any(profile.has_thousands for profile in numeric + scalar_profiles("weight"))
    binary = [profile for profile in numeric if profile.distinct_numbers[:3].tolist() in ([0], [1], [0, 1])]
    return replace(
        schema,
        units=tuple(sorted({profile.unit for profile in numeric if profile.unit})),
        thousands=bool(options.dialect.decimal) or has_thousands,
        binary_columns=tuple(profile.name for profile in binary),
        boolean_labels=boolean_labels(targets[0]) if targets else (),
    )


def _warn_of_mixed_currencies(profile: Profile) -> None:
    if len(profile.currencies) > 1:
        warn(
            f"Column {quoted(profile.name)} mixes the currencies {' and '.join(sorted(profile.currencies))}, and its "
            "amounts are read as if they were of one. Convert them, unless another column names the currency.",
            profile.name,
        )


def _with_date_parts(schema: Schema, date_parts: Mapping[int, Sequence[Column]]) -> Schema:
    """Insert the columns of each date's parts right after the date."""
    columns: list[Column] = []
    for index, column in enumerate(schema.columns):
        columns += [column, *date_parts.get(index, ())]
    return replace(schema, columns=tuple(columns))

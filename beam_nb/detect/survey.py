"""Samples the input once, before any pipeline runs, and fixes the schema."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from beam_nb.detect.choices import Choices
from beam_nb.detect.header import TARGET_NAMES
from beam_nb.detect.kinds import column_of, is_soft_missing, unit_of
from beam_nb.detect.layouts import Sighting, located, sight
from beam_nb.detect.profile import Profile
from beam_nb.detect.sample import SAMPLE_BYTES
from beam_nb.detect.target import find_column, find_target
from beam_nb.errors import InputError, printable
from beam_nb.features.binding import NEEDED, Binding
from beam_nb.read.blocks import list_files
from beam_nb.read.layout import File, Layout
from beam_nb.schema import ALWAYS_MISSING, FEATURE_KINDS, Column, Dialect, Schema, name_key

SAMPLED_FILES = 32
LISTED_FILES = 20_000  # the sampled files are spread over this many; workers list the rest


@dataclass(frozen=True)
class Survey:
    schema: Schema
    layouts: dict[str, Layout]  # of the sampled files, by path
    rows: int  # in the sample, so the input has at least about as many
    size: int | None  # of all the files, if all were listed


def _sightings(
    patterns: Sequence[str], choices: Choices, schema: Schema | None, labelled: bool
) -> tuple[dict[File, Sighting], int | None, bool]:
    """The sampled files, the size of the input, and whether the sample is all of it."""
    listed = list(islice(list_files(patterns), LISTED_FILES + 1))
    files = [file for file in listed if file.size]
    count = min(len(files), SAMPLED_FILES)
    chosen = [files[n * (len(files) - 1) // max(count - 1, 1)] for n in range(count)]
    seen: dict[File, Sighting] = {}
    for file in chosen:
        if sighting := sight(file, choices, schema, labelled, max(SAMPLE_BYTES // count, 1 << 19)):
            seen[file] = sighting
            if schema is None and sighting.layout.dialect.header is False and not sighting.layout.kinds:
                # The first file sets the pattern: in a short later one, row 1 alone could pass for a header.
                columns = tuple(Column(name, "ignored") for name in sighting.layout.names)
                schema = Schema(columns, sighting.layout.dialect)
    if not any(sighting.frame.rows for sighting in seen.values()) and labelled and count == len(files):
        raise InputError(f"{printable(', '.join(patterns))}: there are no rows.")
    size = sum(file.size for file in listed) if len(listed) <= LISTED_FILES else None
    return seen, size, size is not None and count == len(files) and all(s.whole for s in seen.values())


def profiles_of(sightings: Sequence[Sighting], choices: Choices) -> list[Profile]:
    """The first file says which columns there are."""
    first = sightings[0].layout
    profiles = {name_key(name): Profile(name) for name in first.names}
    for profile, kind in zip(profiles.values(), first.kinds, strict=False):
        profile.declared = kind
    for name in first.unnamed:
        profiles[name_key(name)].unnamed = True
    for _, frame, _ in sightings:
        for name, source, index in frame.columns():
            if found := profiles.get(name_key(name)):
                found.add(frame, source, index, ALWAYS_MISSING if choices.missing is None else choices.missing)
    return list(profiles.values())


def schema_of(
    profiles: Sequence[Profile], dialect: Dialect, choices: Choices, whole: bool, labelled: bool = True
) -> Schema:
    names = [profile.name for profile in profiles]
    chosen = {find_column(name, names, "--column"): family for name, family in choices.columns}
    columns = [
        column_of(profile, choices.family, chosen.get(index), len(profiles), whole)
        for index, profile in enumerate(profiles)
    ]
    roles = {"weight": choices.weight, "target": choices.target}
    places = {role: find_column(name, names, f"--{role}") for role, name in roles.items() if name}
    if "target" not in places and labelled:
        taken = {*chosen, *places.values()}
        can_be = [not (column.width or column.pairs or index in taken) for index, column in enumerate(columns)]
        places["target"] = find_target(profiles, dialect.header is not False, can_be)
    elif "target" not in places:  # none is needed, but labels must stay text
        likely = [i for i, p in enumerate(profiles) if p.declared == "target" or name_key(p.name) in TARGET_NAMES]
        places |= {"target": likely[0]} if likely else {}
    if len({*places.values(), *chosen}) < len(places) + len(chosen):
        raise InputError("Two flags give one column different roles. Check --target, --weight and --column.")
    for role, index in places.items():
        columns[index] = Column(names[index], role)
    if not any(column.kind in FEATURE_KINDS for column in columns):
        for index, column in enumerate(columns):
            if column.kind == "id":  # the only thing to learn from, so it is no id
                columns[index] = column_of(profiles[index], choices.family, choices.family, len(profiles), whole)
    if labelled and not any(column.kind in FEATURE_KINDS for column in columns):
        notes = "".join(f" {printable(c.name)} is left out ({c.note})." for c in columns[:20] if c.note)
        raise InputError(f"There is no column to learn from besides the labels.{notes} Check --separator and --column.")
    numeric = [profile for profile, column in zip(profiles, columns, strict=True) if column.kind == "number"]
    soft = sorted({word for profile in numeric for word in profile.words if is_soft_missing(word)})
    return Schema(
        tuple(columns),
        dialect,
        case=choices.case,
        relabel=choices.relabel,
        missing_numbers=choices.missing_numbers,
        missing_categories=(*ALWAYS_MISSING, *soft) if choices.missing is None else choices.missing,
        units=tuple(sorted({unit for profile in numeric if (unit := unit_of(profile))})),
    )


def adapted(schema: Schema, choices: Choices) -> Schema:
    """A model's schema, with what the flags say of this input."""
    if choices.missing is not None:
        schema = replace(schema, missing_numbers=choices.missing, missing_categories=choices.missing)
    if choices.target and name_key(choices.target) not in {name_key(column.name) for column in schema.columns}:
        position = choices.target == "last" or choices.target.isdecimal()
        columns = [c if c.kind != "target" or position else replace(c, name=choices.target) for c in schema.columns]
        schema = replace(schema, columns=tuple(columns))
    relabel = tuple({**dict(schema.relabel), **dict(choices.relabel)}.items())
    return replace(schema, relabel=relabel, case=choices.case or schema.case)


def survey(patterns: Sequence[str], choices: Choices, purpose: str, schema: Schema | None = None) -> Survey:
    """Without a model's schema, find one. Either way, refuse now what the sample shows will fail."""
    schema = schema and adapted(schema, choices)
    labelled = purpose != "predict"
    seen, size, whole = _sightings(patterns, choices, schema, labelled)
    if schema is None:
        if not seen:
            raise InputError(f"{printable(', '.join(patterns))}: the sampled files are all blank.")
        first = next(iter(seen))
        try:
            schema = schema_of(
                profiles_of(list(seen.values()), choices), seen[first].layout.dialect, choices, whole, labelled
            )
        except InputError as error:
            raise located(error, first.path) from error
    for file, sighting in seen.items():
        try:
            Binding(schema, sighting.frame.names, NEEDED[purpose])
        except InputError as error:
            raise located(error, file.path) from error
    layouts = {file.path: sighting.layout for file, sighting in seen.items()}
    return Survey(schema, layouts, sum(s.frame.rows - len(s.frame.faults) for s in seen.values()), size)

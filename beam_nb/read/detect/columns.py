"""Makes a schema from sampled rows and the options."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from beam_nb.errors import InputError, printable, quoted, warn
from beam_nb.families import FOR_CATEGORIES
from beam_nb.options import Options
from beam_nb.read.detect.dates import date_column, holds_dates, part_named, with_days_between, with_parts
from beam_nb.read.detect.gaps import with_gaps
from beam_nb.read.detect.ids import repeating_id, returning_id
from beam_nb.read.detect.kinds import column_of, reads_as_words, refined
from beam_nb.read.detect.measures import measured
from beam_nb.read.detect.profile import Profile
from beam_nb.read.detect.target import (
    TARGET_NAMES,
    boolean_labels,
    check_classes,
    find_column,
    find_target,
    is_amount,
    label_separator,
)
from beam_nb.read.frames.frame import Frame
from beam_nb.schema import ALWAYS_MISSING, FEATURE_KINDS, Column, Dialect, NameKeys, Schema, name_key


@dataclass(frozen=True)
class TableSample:
    """Holds the sampled rows of files or of a program, and what their source says of the columns."""

    names: Sequence[str]
    frames: Sequence[Frame]
    dialect: Dialect
    kinds: Mapping[str, str]  # by name, where the source declares them
    unnamed: Sequence[str] = ()
    share: float = 1.0  # of the input's rows, as far as that is known
    rows: int = 0  # given where keys come and go, so that a column's frames may not hold every row
    labels: Profile | None = None  # of these rows, if they are no column of them


def profiles_of(sample: TableSample, options: Options) -> list[Profile]:
    key = NameKeys(sample.names)
    profiles = {key(name): Profile(name) for name in sample.names}
    for name, kind in sample.kinds.items():
        profiles[key(name)].declared = kind or None
    for name in sample.unnamed:
        profiles[key(name)].unnamed = True
    for frame in sample.frames:
        for name, source, index in frame.columns():
            if profile := profiles.get(key(name)):
                profile.add(frame, source, index, ALWAYS_MISSING if options.missing is None else options.missing)
    for profile in profiles.values():
        profile.rows = sample.rows or profile.rows
        profile.share = sample.share
    return list(profiles.values())


def _roles(
    profiles: Sequence[Profile], free: Sequence[bool], header: bool, options: Options, labelled: bool | None
) -> dict[str, int]:
    names = [profile.name for profile in profiles]
    roles = {"weight": "--weight", "fold": "--fold-column", "target": "--target"}
    places = {role: find_column(name, names, flag) for role, flag in roles.items() if (name := getattr(options, role))}
    places |= {flag: find_column(name, names, flag) for flag, name in options.splitting.items()}
    if "target" in places or labelled is None:
        return places
    if labelled:
        can_be = [is_free and index not in places.values() for index, is_free in enumerate(free)]
        return places | {"target": find_target(profiles, header, can_be)}
    # None is needed, but labels must stay text.
    likely = [i for i, p in enumerate(profiles) if p.declared == "target" or name_key(p.name) in TARGET_NAMES]
    return places | {"target": likely[0]} if likely else places


def _no_features(columns: Sequence[Column]) -> InputError:
    notes = "".join(f" {printable(column.name)} is left out ({column.note})." for column in columns[:20] if column.note)
    return InputError(
        f"there is no column to learn from besides the labels.{notes} Check --separator and --column. "
        "For plain text that is labelled by its file, give --target @folder, @stem or @suffix."
    )


def _with_notation(schema: Schema, profiles: Sequence[Profile], options: Options) -> Schema:
    """Complete the schema with how the sample writes its numbers and booleans."""
    plain = [(c.kind, p) for c, p in zip(schema.columns, profiles, strict=True) if not c.width and not c.pairs]
    numeric = [profile for kind, profile in plain if kind == "number"]
    for profile in (profile for profile in numeric if len(profile.currencies) > 1):
        warn(
            f"Column {quoted(profile.name)} mixes the currencies {' and '.join(sorted(profile.currencies))}, and its "
            "amounts are read as if they were of one. Convert them, unless another column names the currency.",
            profile.name,
        )
    return replace(
        schema,
        units=tuple(sorted({profile.unit for profile in numeric if profile.unit})),
        thousands=bool(options.dialect.decimal) or any(p.thousands for k, p in plain if k in ("number", "weight")),
        binary_columns=tuple(p.name for p in numeric if p.distinct_numbers[:3].tolist() in ([0], [1], [0, 1])),
        boolean_labels=next((boolean_labels(profile) for kind, profile in plain if kind == "target"), ()),
    )


def _dated(
    columns: Sequence[Column], profiles: Sequence[Profile], settled: Collection[int], options: Options, detects: bool
) -> dict[int, list[Column]]:
    """Return each column of dates, by its place, with its parts. Only flags make dates of the `settled` columns."""
    names = [profile.name for profile in profiles]
    return {
        index: with_parts(*date_column(profile, options, column.kind == "date"), names, options)
        for index, (column, profile) in enumerate(zip(columns, profiles, strict=True))
        if column.kind == "date" or (detects and index not in settled and holds_dates(profile))
    }


def schema_of(sample: TableSample, options: Options, whole: bool, labelled: bool | None) -> Schema:
    """Detect the columns' kinds. With `labelled` None, no column is the target, whatever its name."""
    as_written = profiles_of(sample, options)
    profiles = list(map(measured, as_written))
    dialect = sample.dialect
    names = [profile.name for profile in profiles]
    chosen = {
        find_column(name, names, "--column"): str(family)
        for name, family in options.columns
        if not (family == "ignore" and part_named(name, names))
    }
    # That flag confirms that each amount is a class, so it leaves the column free to be the target.
    confirmed = {i for i, family in chosen.items() if family == FOR_CATEGORIES and is_amount(as_written[i])}
    columns = [column_of(profile, options, chosen.get(i), len(profiles), whole) for i, profile in enumerate(profiles)]
    taken = chosen.keys() - confirmed
    free = [not (column.width or column.pairs or i in taken) for i, column in enumerate(columns)]
    roles = _roles(as_written, free, dialect.header is not False, options, labelled)
    if chosen.get(roles.get("--time", -1)) == "date":  # its weekday and month are wanted too
        del roles["--time"]
    chosen = {i: own for i, own in chosen.items() if own != "ignore" or i not in map(roles.get, options.splitting)}
    target = as_written[roles["target"]] if "target" in roles else sample.labels
    if chosen.get(roles.get("target", -1)) == FOR_CATEGORIES:
        del chosen[roles["target"]]
    elif labelled and target:
        check_classes(target)
    if len({*roles.values(), *chosen}) < len(roles) + len(chosen):
        raise InputError(
            "two flags give one column different roles. "
            "Check --target, --weight, --fold-column, --group, --time and --column."
        )
    for role, index in roles.items():
        if role in options.splitting:  # an id stays one, so that predictions carry it
            columns[index] = Column(names[index], "id" if columns[index].kind == "id" else "ignored", note=role)
        else:
            columns[index] = Column(names[index], role)
    # Rows that are read for no model, and those of a plain one, keep their dates as they are.
    detects_dates = labelled is not False and not options.asks_for_plain
    dated = _dated(columns, as_written, {*chosen, *roles.values()}, options, detects_dates)
    for index, own in dated.items():
        columns[index] = own[0]
    for index in sorted(set(range(len(columns))) - {*chosen, *roles.values(), *dated}) if labelled is not False else ():
        columns[index] = refined(columns[index], profiles[index], target, options, whole)
    has_dates = any(column.kind == "date" for column in columns)
    if not has_dates and not any(column.kind in FEATURE_KINDS for column in columns):
        for index in (
            index for index, column in enumerate(columns) if column.kind == "id" and index not in roles.values()
        ):
            columns[index] = column_of(profiles[index], options, options.family, len(profiles), whole)  # so no id
    features = [index for index, column in enumerate(columns) if column.kind in FEATURE_KINDS]
    if labelled and not features and not has_dates:
        raise _no_features(columns)
    if not any(columns[index].kind == "text" for index in features):
        # Short phrases are text too, if they are all there is to learn from or a flag speaks of text.
        for index in features:
            open_to_it = index not in chosen and columns[index].kind == "category" and options.family != "categorical"
            alone = len(features) == 1
            if (
                open_to_it
                and (alone or options.words)
                and (reads_as_words(profiles[index], 1.5) or (alone and options.words))
            ):
                columns[index] = column_of(profiles[index], options, "text", len(profiles), whole)
        if options.words and not any(column.kind == "text" for column in columns):
            raise InputError(
                "the flags speak of text, but no column was found to be text. Name one with --column NAME=text."
            )
    if dialect.format == "jsonl":
        columns = [replace(c, gaps=p.filled < p.rows) for c, p in zip(columns, profiles, strict=True)]
    schema = options.applied(Schema(tuple(columns), dialect, case=options.case, relabel=options.relabel))
    if labelled:
        ids = [p for c, p in zip(columns, as_written, strict=True) if c.kind == "id" and c.note != "--time"]
        group = names[roles["--group"]] if options.group else repeating_id(ids)
        if options.keep_sample:  # so that a model begun on one month's rows equals one retrained on all months
            group = group or returning_id(ids)
        schema = replace(schema, label_separator=label_separator(as_written[roles["target"]], options), group=group)
    profiles = [plain if c.kind != "number" else p for c, p, plain in zip(columns, profiles, as_written, strict=True)]
    schema = with_gaps(_with_notation(schema, profiles, options), profiles, options.missing)
    every = (own for index, column in enumerate(schema.columns) for own in (column, *dated.get(index, ())[1:]))
    return with_days_between(replace(schema, columns=tuple(every)), options)

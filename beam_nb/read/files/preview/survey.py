"""Samples the input once, before any pipeline runs, and fixes the schema."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import attrgetter

from beam_nb.errors import InputError, printable, quoted, warn
from beam_nb.options import Options
from beam_nb.read.detect.adapting import adapted
from beam_nb.read.detect.columns import TableSample, schema_of
from beam_nb.read.detect.dates import part_named
from beam_nb.read.detect.profile import Profile
from beam_nb.read.features.binding import NEEDED, Binding
from beam_nb.read.features.keys import GroupKey, TimeKey
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats import check_format, format_of
from beam_nb.read.files.formats.json_lines import is_under
from beam_nb.read.files.lakes import DeltaTable, Lakes
from beam_nb.read.files.layout import File, FileSample, Layout
from beam_nb.read.files.listing import list_files
from beam_nb.read.files.preview.date_orders import with_date_orders
from beam_nb.read.files.preview.keys import key_of
from beam_nb.read.files.preview.layouts import located, sample_file
from beam_nb.read.files.preview.lines import SAMPLE_BYTES
from beam_nb.read.frames.frame import Frame
from beam_nb.schema import EMPTY, Column, NameKeys, Schema, name_key

SAMPLED_FILES = 32
LISTED_FILES = 20_000  # the sampled files are spread over this many; workers list the rest


@dataclass(frozen=True)
class Survey:
    schema: Schema
    layouts: dict[str, Layout]  # of the sampled files, by path
    rows: int  # in the sample, so the input has at least about as many
    size: int | None  # of all the files, if all were listed
    expected: Expected  # what is known of a file that was not sampled
    versions: dict[str, tuple[int, int]]  # the size and time of each sampled file, by path
    key: GroupKey | TimeKey | None = None  # reads the column that splits the rows


def _file_samples(files: Sequence[File], expected: Expected) -> dict[File, FileSample]:
    seen: dict[File, FileSample] = {}
    for file in files:
        if sampled := sample_file(file, expected, max(SAMPLE_BYTES // len(files), 1 << 19)):
            seen[file], layout = sampled, sampled.layout
            if not expected.schema and layout.dialect.header is False and not layout.kinds:
                # The first file sets the pattern: in a short later one, row 1 alone could pass for a header.
                expected = replace(
                    expected, schema=Schema(tuple(Column(n, "ignored") for n in layout.names), layout.dialect)
                )
    return seen


def _with_declared_weight(options: Options, layouts: Sequence[Layout]) -> Options:
    """Return the options with the weight column that a file declares, unless a flag names one."""
    layout = next((layout for layout in layouts if "weight" in layout.kinds), None)
    if options.weight or not layout:
        return options
    # ARFF's weights are no attribute, so they are not the last one.
    last = layout.dialect.format == "arff" and options.target == "last"
    target = layout.names[-2] if last else options.target
    return replace(options, weight=layout.names[layout.kinds.index("weight")], target=target)


def _with_named_keys(samples: list[FileSample], options: Options, whole: bool) -> list[FileSample]:
    """Return the samples with a column for each JSON key that --column names and the sample lacks."""
    keys = {name_key(name): name for sampled in samples for name in sampled.layout.columns}
    late = []
    for name, _ in options.columns:
        if name_key(name) in keys or name == "last" or name.isdecimal() or part_named(name, keys):
            continue
        if whole or any(is_under(key, [name]) for key in keys):
            continue  # it is no column, which is refused as in any table
        if near := difflib.get_close_matches(name_key(name), list(keys)[:5000], 1, 0.8):
            warn(f"--column names {quoted(name)}, which the sample lacks. Did you mean {quoted(keys[near[0]])}?", name)
        late.append(name)
    first = samples[0]
    return [first._replace(layout=replace(first.layout, names=(*first.layout.names, *late))), *samples[1:]]


def _table_sample(samples: Sequence[FileSample], table: DeltaTable | None, share: float) -> TableSample:
    """Join the files' samples. The first says which columns there are, but where keys come and go all of them do.

    If the first lies in a Delta `table`, its log says.
    """
    first = samples[0].layout
    frames = [frame for sampled in samples for frame in sampled.frames]
    kinds = dict(zip(first.names, first.kinds, strict=False))
    if table:
        return TableSample([name for name, _ in table.kinds], frames, first.dialect, dict(table.kinds), share=share)
    if not format_of(first).keyed:
        return TableSample(first.columns, frames, first.dialect, kinds, first.unnamed, share)
    key = NameKeys(*(sampled.layout.columns for sampled in samples))
    names = {key(name): name for sampled in samples for name in sampled.layout.columns}
    rows = sum(int(frame.good().sum()) for frame in frames)
    return TableSample(list(names.values()), frames, first.dialect, kinds, share=share, rows=rows)


def _with_folder_columns(schema: Schema, first: Layout) -> Schema:
    in_path = {name for name, _ in first.constants}
    columns = (replace(column, in_path=True) if column.name in in_path else column for column in schema.columns)
    return replace(schema, columns=tuple(columns)) if in_path else schema


def _warn_of_filled_columns(schema: Schema, frames: Sequence[Frame]) -> None:
    for column in (column for column in schema.columns if column.note == EMPTY):
        profile = Profile(column.name)
        for frame in frames:
            if found := frame.find(column.name):
                profile.add(frame, *found, schema.missing_categories)
        if profile.filled:
            message = "was empty in training, and has values here. Only retraining will use it."
            warn(f"Column {quoted(column.name)} {message}", column.name)


def survey(
    patterns: Sequence[str],
    options: Options,
    purpose: str,
    schema: Schema | None = None,
    labels: Sequence[str] = (),
    splits: bool = False,
) -> Survey:
    """Without a model's schema, find one. Either way, refuse now what the sample shows will fail.

    With `splits`, some of the rows are to be tested on.
    """
    check_format(options.format)
    schema = schema and adapted(schema, options)
    expected = Expected(options, schema, labelled=purpose != "predict", learning=purpose in ("train", "cv"))
    expected = replace(expected, splits=splits)
    first_files = list(islice(list_files(patterns, lakes := Lakes()), LISTED_FILES + 1))
    expected = replace(expected, labels=frozenset(labels[:1000]), tables=lakes.tables)
    return _survey(patterns, first_files, expected, purpose)


def _files_to_sample(files: Sequence[File], expected: Expected) -> list[File]:
    """Choose evenly. Only the newest file of a Delta table is sure to have a column that was added later."""
    count = min(len(files), SAMPLED_FILES)
    chosen = [files[n * (len(files) - 1) // max(count - 1, 1)] for n in range(count)]
    for table in expected.tables[:SAMPLED_FILES]:
        chosen += sorted((file for file in files if table.holds(file.path)), key=attrgetter("modified"))[-1:]
    return list(dict.fromkeys(chosen))


def _survey(patterns: Sequence[str], first_files: Sequence[File], expected: Expected, purpose: str) -> Survey:
    options = expected.options
    size = sum(file.size for file in first_files) if len(first_files) <= LISTED_FILES else None
    files = [file for file in first_files if file.size]
    chosen = _files_to_sample(files, expected)
    seen = _file_samples(chosen, expected)
    if {".", ","} <= {sampled.layout.dialect.decimal for sampled in seen.values()}:
        seen = _file_samples(chosen, replace(expected, decimal=","))  # one file shows how to read 1.250 in the others
    frames = [frame for sampled in seen.values() for frame in sampled.frames]
    whole = size is not None and len(chosen) == len(files) and all(sampled.whole for sampled in seen.values())
    sampled_bytes = sum(file.size * sampled.share for file, sampled in seen.items())
    share = 1.0 if whole else min(sampled_bytes / sum(file.size for file in files), 1)
    if not (schema := expected.schema):
        if not any(frame.rows for frame in frames):
            raise InputError(f"{printable(', '.join(patterns))}: there are no rows.")
        samples = list(seen.values())
        if (weighted := _with_declared_weight(options, [sampled.layout for sampled in samples])) != options:
            return _survey(patterns, first_files, replace(expected, options=weighted), purpose)
        if keyed := format_of(samples[0].layout).keyed:
            samples = _with_named_keys(samples, options, whole)
        table_sample = _table_sample(samples, expected.table_of(next(iter(seen)).path), share)
        try:
            schema = _with_folder_columns(schema_of(table_sample, options, whole, expected.labelled), samples[0].layout)
        except InputError as error:
            raise located(error, next(iter(seen)).path) from error
        if keyed:  # now each file can be read for the keys of all
            return _survey(patterns, first_files, replace(expected, schema=schema, detected=True), purpose)
    elif expected.learning and not expected.detected:
        _warn_of_filled_columns(schema, frames)
    for file, sampled in seen.items():
        try:
            Binding(schema, [sampled.layout.columns], NEEDED[purpose])
        except InputError as error:
            raise located(error, file.path) from error
    by_path = {file.path: sampled.frames for file, sampled in seen.items()}
    schema = with_date_orders(schema, by_path)
    names = list(dict.fromkeys(name for sampled in seen.values() for name in sampled.layout.columns))
    key = key_of(schema, options, names, by_path, share) if expected.splits else None
    layouts = {file.path: sampled.layout for file, sampled in seen.items()}
    versions = {file.path: (file.size, file.modified) for file in seen}
    return Survey(schema, layouts, sum(int(frame.good().sum()) for frame in frames), size, expected, versions, key)

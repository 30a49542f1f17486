"""Surveys the input once, before any pipeline runs: previews some files, and fixes the schema and their layouts.

`SURVEY_STEPS`, at the end of this file, lists the steps in order. Each takes the `SurveyState`, does nothing if it
does not apply, and otherwise adds to the state or refuses the input. To add a step, write a function whose docstring
gives its reason, and add a line to the list. Its test case goes in tests/read/test_detection_rules.py.
"""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from operator import attrgetter

from beam_nb.errors import InputError, printable, quoted, warn
from beam_nb.options import Options
from beam_nb.read.detect.adapting import adapt_schema
from beam_nb.read.detect.columns import TablePreview, schema_of
from beam_nb.read.detect.dates import parse_part_name
from beam_nb.read.detect.profile import Profile
from beam_nb.read.detect.target import MAX_NAMES_COMPARED
from beam_nb.read.features.binding import NEEDED, Binding
from beam_nb.read.features.keys import GroupKey, TimeKey
from beam_nb.read.files.expected import MAX_EXPECTED_LABELS, Expected
from beam_nb.read.files.formats import check_format, format_of
from beam_nb.read.files.formats.avro_versions import merge_fields
from beam_nb.read.files.formats.json_keys import is_nested_in
from beam_nb.read.files.lakes import HIVE_EVENT_COLUMNS, Lakes, hive_table_error
from beam_nb.read.files.layout import File, FilePreview, Layout
from beam_nb.read.files.listing import list_files
from beam_nb.read.files.preview.date_orders import FramesByPath, with_date_orders
from beam_nb.read.files.preview.keys import find_split_key
from beam_nb.read.files.preview.layouts import name_file_in_error, preview_file
from beam_nb.read.files.preview.lines import PREVIEW_BYTES
from beam_nb.read.frames.frame import Frame
from beam_nb.schema import EMPTY, Column, NameKeys, Schema, name_key

MAX_PREVIEWED_FILES = 32  # at most this many files are previewed, and they share one budget of bytes
_MAX_LISTED_FILES = 20_000  # the previewed files are spread over this many; workers list the rest
_MIN_BYTES_PER_FILE = 1 << 19  # a file's budget, however many files share the whole one


@dataclass(frozen=True)
class Survey:
    """What the preview showed of the input."""

    schema: Schema
    layouts: dict[str, Layout]  # of the previewed files, by path
    rows: int  # in the preview, so the input has at least about as many
    size: int | None  # the bytes of all the files, or None if there were too many to list
    expected: Expected  # what is known of a file that was not previewed
    versions: dict[str, tuple[int, int]]  # the size and modification time of each previewed file, by path
    key: GroupKey | TimeKey | None = None  # reads the column that splits the rows for a test
    metadata_paths: tuple[str, ...] = ()  # the files that were passed over, since they only describe the data


@dataclass
class SurveyState:
    """What the steps of a survey have found so far."""

    patterns: Sequence[str]
    purpose: str
    expected: Expected  # what files are read with; it has a schema if there is a model, or once JSON is read again
    files: list[File] = field(default_factory=list)  # those that were listed and are not empty
    total_size: int | None = None  # None if there were too many files to list
    metadata_paths: list[str] = field(default_factory=list)
    chosen_files: list[File] = field(default_factory=list)
    previews: dict[File, FilePreview] = field(default_factory=dict)  # of the chosen files that are not blank
    schema: Schema = field(default_factory=lambda: Schema(()))  # the model's, or the one that is detected
    split_key: GroupKey | TimeKey | None = None

    @property
    def needs_detection(self) -> bool:
        """Whether the files were read without a schema."""
        return self.expected.schema is None

    @property
    def layouts(self) -> list[Layout]:
        return [preview.layout for preview in self.previews.values()]

    @property
    def first_file(self) -> File:
        return next(iter(self.previews))

    @property
    def rows_name_their_keys(self) -> bool:
        """Whether the format is one such as JSON Lines, in which each row may have different columns."""
        return format_of(self.layouts[0]).keyed

    @property
    def frames(self) -> list[Frame]:
        return [frame for preview in self.previews.values() for frame in preview.frames]

    @property
    def frames_by_path(self) -> FramesByPath:
        return {file.path: preview.frames for file, preview in self.previews.items()}

    @property
    def n_rows(self) -> int:
        """The number of good rows in the previews."""
        return sum(int(frame.good().sum()) for frame in self.frames)

    @property
    def is_whole(self) -> bool:
        """Whether the previews hold every row of the input."""
        has_every_file = self.total_size is not None and len(self.chosen_files) == len(self.files)
        return has_every_file and all(preview.whole for preview in self.previews.values())

    @property
    def share(self) -> float:
        """The approximate fraction of the listed files that the previews hold."""
        if self.is_whole:
            return 1.0
        previewed_bytes = sum(file.size * preview.share for file, preview in self.previews.items())
        return min(previewed_bytes / sum(file.size for file in self.files), 1)


def survey(
    patterns: Sequence[str],
    options: Options,
    purpose: str,
    schema: Schema | None = None,
    labels: Sequence[str] = (),
    splits: bool = False,
) -> Survey:
    """Preview the input, detect its schema unless a model's is given, and refuse at once what would fail later.

    `purpose` is "train", "cv", "evaluate" or "predict". `labels` are the model's. With `splits`, some of the rows are
    to be held out for a test.
    """
    check_format(options.format)
    if schema:
        schema = adapt_schema(schema, options)
    expected = Expected(
        options,
        schema,
        labelled=purpose != "predict",
        learning=purpose in ("train", "cv"),
        splits=splits,
        labels=frozenset(labels[:MAX_EXPECTED_LABELS]),
    )
    state = SurveyState(patterns, purpose, expected, schema=schema or Schema(()))
    for step in SURVEY_STEPS:
        step(state)
    return Survey(
        schema=state.schema,
        layouts={file.path: preview.layout for file, preview in state.previews.items()},
        rows=state.n_rows,
        size=state.total_size,
        expected=state.expected,
        versions={file.path: (file.size, file.modified) for file in state.previews},
        key=state.split_key,
        metadata_paths=tuple(state.metadata_paths),
    )


def list_first_files(state: SurveyState) -> None:
    """List only the first files, so that a job on very many starts promptly. Note the Delta tables among them."""
    lakes = Lakes()
    files = list(islice(list_files(state.patterns, lakes, state.metadata_paths), _MAX_LISTED_FILES + 1))
    state.files = [file for file in files if file.size]
    state.total_size = sum(file.size for file in files) if len(files) <= _MAX_LISTED_FILES else None
    state.expected = replace(state.expected, tables=lakes.tables)


def choose_files_evenly(state: SurveyState) -> None:
    """Choose files from the first to the last, since files that are sorted by date or by label differ."""
    count = min(len(state.files), MAX_PREVIEWED_FILES)
    last = len(state.files) - 1
    state.chosen_files = [state.files[number * last // max(count - 1, 1)] for number in range(count)]


def choose_newest_delta_files(state: SurveyState) -> None:
    """Choose each Delta table's newest file too, since only that is sure to have a column which was added later."""
    for table in state.expected.tables[:MAX_PREVIEWED_FILES]:
        oldest_first = sorted((file for file in state.files if table.holds(file.path)), key=attrgetter("modified"))
        if oldest_first and oldest_first[-1] not in state.chosen_files:
            state.chosen_files.append(oldest_first[-1])


def preview_chosen_files(state: SurveyState) -> None:
    """Work out the layout of each chosen file, and parse its preview."""
    state.previews = _preview_files(state.chosen_files, state.expected)
    if not state.expected.fields:
        _merge_avro_schemas(state)


def share_decimal_comma(state: SurveyState) -> None:
    """If the files disagree on the decimal mark, one with decimal commas shows how to read 1.250 in the others."""
    if {".", ","} <= {layout.dialect.decimal for layout in state.layouts}:
        state.previews = _preview_files(state.chosen_files, replace(state.expected, decimal=","))


def require_rows(state: SurveyState) -> None:
    """No schema can be detected without rows. For a model, an input without rows is not refused here."""
    if state.needs_detection and not any(frame.rows for frame in state.frames):
        raise InputError(f"{printable(', '.join(state.patterns))}: there are no rows.")


def adopt_declared_row_weights(state: SurveyState) -> None:
    """A column of row weights that a file declares, as ARFF and Orange can, stands in for --weight."""
    options = state.expected.options
    layout = next((layout for layout in state.layouts if "weight" in layout.kinds), None)
    if not state.needs_detection or options.weight or not layout:
        return
    if layout.dialect.format == "arff" and options.target == "last":
        options = replace(options, target=layout.names[-2])  # the row weights come last, but are no attribute
    options = replace(options, weight=layout.names[layout.kinds.index("weight")])
    _preview_again(state, replace(state.expected, options=options))


def add_flagged_json_keys(state: SurveyState) -> None:
    """A JSON key that --column names is a column even if the preview lacks it, since it may come in later rows."""
    if not (state.needs_detection and state.rows_name_their_keys) or state.is_whole:
        return
    name_by_key = {name_key(name): name for layout in state.layouts for name in layout.columns}
    unseen_names = [name for name, _ in state.expected.options.columns if _may_be_unseen_key(name, name_by_key)]
    for name in unseen_names:
        if similar := difflib.get_close_matches(name_key(name), list(name_by_key)[:MAX_NAMES_COMPARED], 1, cutoff=0.8):
            suggestion = quoted(name_by_key[similar[0]])
            warn(f"--column names {quoted(name)}, which the sample lacks. Did you mean {suggestion}?", name)
    preview = state.previews[state.first_file]
    layout = replace(preview.layout, names=(*preview.layout.names, *unseen_names))
    state.previews[state.first_file] = preview._replace(layout=layout)


def detect_schema(state: SurveyState) -> None:
    """Without a model, decide each column's kind by the rules of `read/detect/rules.py`."""
    if not state.needs_detection:
        return
    table = _join_previews(state)
    try:
        state.schema = schema_of(table, state.expected.options, state.is_whole, state.expected.labelled)
    except InputError as error:
        raise name_file_in_error(error, state.first_file.path) from error


def mark_partition_columns(state: SurveyState) -> None:
    """Mark the columns that come from folders such as day=3, since a file to score may lie outside such folders."""
    if not state.needs_detection:
        return
    names = {name for name, _ in state.layouts[0].constants}
    columns = [replace(column, in_path=True) if column.name in names else column for column in state.schema.columns]
    state.schema = replace(state.schema, columns=tuple(columns))


def reread_json_with_all_keys(state: SurveyState) -> None:
    """Each JSON file was first read for its own keys. With the schema, it can be read for the keys of all files."""
    if state.needs_detection and state.rows_name_their_keys:
        _preview_again(state, replace(state.expected, schema=state.schema, detected=True))


def warn_of_newly_filled_columns(state: SurveyState) -> None:
    """A model that is given more rows cannot start to use a column that was empty, which the user may not expect."""
    has_model = not state.needs_detection and not state.expected.detected
    if not (has_model and state.expected.learning):
        return
    frames = state.frames
    for column in state.schema.columns:
        if column.note == EMPTY and Profile.of_column(column.name, frames, state.schema.missing_categories).n_filled:
            warn(
                f"Column {quoted(column.name)} was empty in training, and has values here. "
                "Only retraining will use it.",
                column.name,
            )


def require_needed_columns(state: SurveyState) -> None:
    """Refuse a file that lacks a column which this purpose needs, before a pipeline is started for nothing."""
    for file, preview in state.previews.items():
        try:
            Binding(state.schema, [preview.layout.columns], NEEDED[state.purpose])
        except InputError as error:
            raise name_file_in_error(error, file.path) from error


def settle_date_orders(state: SurveyState) -> None:
    """All files are read with one order of day and month, so refuse a file that shows another."""
    state.schema = with_date_orders(state.schema, state.frames_by_path)


def choose_split_key(state: SurveyState) -> None:
    """If rows are to be held out, find what must keep related rows on one side, to prevent leakage into the test."""
    if state.expected.splits:
        names = list(dict.fromkeys(name for layout in state.layouts for name in layout.columns))
        state.split_key = find_split_key(state.schema, state.expected.options, names, state.frames_by_path, state.share)


def _preview_files(files: Sequence[File], expected: Expected) -> dict[File, FilePreview]:
    """Preview the files, and skip those that are blank."""
    previews = {}
    for file in files:
        preview = preview_file(file, expected, max(PREVIEW_BYTES // len(files), _MIN_BYTES_PER_FILE))
        if not preview:
            continue
        previews[file] = preview
        layout = preview.layout
        if layout.names[: len(HIVE_EVENT_COLUMNS)] == HIVE_EVENT_COLUMNS:  # The file was copied out of its table.
            raise hive_table_error(file.path)
        if not expected.schema and layout.dialect.header is False and not layout.kinds:
            # The first file without a header sets the pattern: in a short later one, row 1 could pass for a header.
            columns = tuple(Column(name, "ignored") for name in layout.names)
            expected = replace(expected, schema=Schema(columns, layout.dialect))
    return previews


def _merge_avro_schemas(state: SurveyState) -> None:
    """An Avro schema gains and renames fields over time, so preview each file again for the fields of all files."""
    versions = list(dict.fromkeys(layout.fields for layout in state.layouts if layout.fields))
    fields = merge_fields(versions, state.expected.known_names()) if versions else ()
    if all(version == fields for version in versions):
        return
    options = state.expected.options
    if state.needs_detection and options.target == "last":
        options = replace(options, target=state.layouts[0].columns[-1])  # the added fields will come after it
    state.expected = replace(state.expected, options=options, fields=fields)
    state.previews = _preview_files(state.chosen_files, state.expected)


def _preview_again(state: SurveyState, expected: Expected) -> None:
    """Repeat the steps that read the files, with more known about them."""
    state.expected = expected
    preview_chosen_files(state)
    share_decimal_comma(state)
    require_rows(state)


def _may_be_unseen_key(name: str, name_by_key: dict[str, str]) -> bool:
    """Tell whether a name from --column is neither a known key, a position, a part of a date nor a parent of keys."""
    if name_key(name) in name_by_key or name == "last" or name.isdecimal() or parse_part_name(name, name_by_key):
        return False
    return not any(is_nested_in(key, [name]) for key in name_by_key)


def _join_previews(state: SurveyState) -> TablePreview:
    """Join the files' previews into one table.

    Its columns are normally those of the first file. For a Delta table they are those of its log, and for a format
    whose rows name their keys they are those of all the files.
    """
    first = state.layouts[0]
    if delta_table := state.expected.table_of(state.first_file.path):
        names = [name for name, _ in delta_table.kinds]
        return TablePreview(names, state.frames, first.dialect, dict(delta_table.kinds), share=state.share)
    kinds = dict(zip(first.names, first.kinds, strict=False))
    if not state.rows_name_their_keys:
        return TablePreview(first.columns, state.frames, first.dialect, kinds, first.unnamed, state.share)
    key = NameKeys(*(layout.columns for layout in state.layouts))
    name_by_key = {key(name): name for layout in state.layouts for name in layout.columns}
    names = list(name_by_key.values())
    return TablePreview(names, state.frames, first.dialect, kinds, share=state.share, n_rows=state.n_rows)


SURVEY_STEPS: tuple[Callable[[SurveyState], None], ...] = (
    # Read the previews.
    list_first_files,
    choose_files_evenly,
    choose_newest_delta_files,
    preview_chosen_files,
    share_decimal_comma,
    # Without a model, detect the schema.
    require_rows,
    adopt_declared_row_weights,
    add_flagged_json_keys,
    detect_schema,
    mark_partition_columns,
    reread_json_with_all_keys,
    # Check the files against the schema.
    warn_of_newly_filled_columns,
    require_needed_columns,
    settle_date_orders,
    choose_split_key,
)

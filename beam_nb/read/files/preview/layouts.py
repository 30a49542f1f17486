"""Works out one file's format and layout from its preview, and parses the preview's rows."""

import codecs
from collections.abc import Collection
from dataclasses import replace
from typing import BinaryIO
from urllib.parse import unquote

from beam_nb.errors import InputError, printable
from beam_nb.read import storage
from beam_nb.read.detect.target import TARGET_NAMES
from beam_nb.read.files.containers import JSON_DOCUMENT, ZIP_MEMBER, container_of, open_text
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats import FORMATS, check_format, format_of, plain, text_format
from beam_nb.read.files.formats.base import BinaryFormat, TextFormat
from beam_nb.read.files.formats.tables.layout import head_lines
from beam_nb.read.files.json_documents import is_table_document
from beam_nb.read.files.lakes import DeltaTable
from beam_nb.read.files.layout import File, FilePreview, Layout
from beam_nb.read.files.preview.lines import PREVIEW_BYTES, Preview, read_preview
from beam_nb.read.files.rows import count_lines, split_text
from beam_nb.read.files.workbooks import data_sheet
from beam_nb.schema import Schema, name_key

# The names and values of columns that a file does not hold, and that have one value in all of its rows.
ConstantColumns = tuple[tuple[str, str], ...]


def preview_file(file: File, expected: Expected, budget: int = PREVIEW_BYTES) -> FilePreview | None:
    """Return a file's layout and the rows of its preview, or None if the file is blank."""
    try:
        preview = _preview_any_format(file, expected, budget)
        if preview and expected.schema and not expected.learning:
            return _with_constants(preview, absent_partitions(expected.schema, preview.layout.columns, file.path))
        return preview
    except InputError as error:
        raise name_file_in_error(error, file.path) from error


def name_file_in_error(error: InputError, path: str) -> InputError:
    """Return the error with the path of the file that it is about at the start of its message."""
    message = str(error)
    shown_path = printable(path)
    if message.startswith(shown_path):
        return error
    punctuation = "," if message.startswith("line ") else ":"
    return InputError(f"{shown_path}{punctuation} {message}")


def _preview_any_format(file: File, expected: Expected, budget: int) -> FilePreview | None:
    path_target = plain.path_target(file, expected)  # @folder, @stem or @suffix, if the path gives the label
    if path_target == "@folder":
        return plain.Documents.preview(file, expected)
    with file.open() as opened:
        magic = opened.read(16)
        opened.seek(0)
        for format_class in FORMATS.values():
            if issubclass(format_class, BinaryFormat) and format_class.recognises(magic):
                return _preview_binary_file(format_class, opened, file, expected, budget)
        container = container_of(magic) or (ZIP_MEMBER if file.archive else None)
        if container == "xlsx":
            expected = _with_chosen_sheet(opened, file, expected)
        elif not path_target and _is_json_document(file, container, expected):
            container = (container or "") + JSON_DOCUMENT
        lines = read_preview(opened, file.path, file.size, container, expected.options.dialect, budget)
    layout = text_layout(lines, expected, "lines" if path_target else None)
    if not layout:
        return None
    preview = _parse_rows(lines, layout)
    if path_target and (expected.labelled or expected.options.target):
        return _with_constants(preview, ((path_target, plain.label_of(file.path, path_target)),))
    names_its_columns = layout.dialect.header or format_of(layout).keyed
    return _with_constants(preview, _partitions(file, layout.names)) if names_its_columns else preview


def _preview_binary_file(
    format_class: type[BinaryFormat], opened: BinaryIO, file: File, expected: Expected, budget: int
) -> FilePreview:
    preview = format_class.preview(opened, file, expected, budget)
    if delta_table := expected.table_of(file.path):
        return _with_constants(preview, _absent_delta_columns(file, preview.layout.names, delta_table))
    return _with_constants(preview, _partitions(file, preview.layout.names))


def _with_chosen_sheet(opened: BinaryIO, file: File, expected: Expected) -> Expected:
    """Choose a workbook's sheet by its columns. The name of the sheet that a model was trained on plays no part."""
    options = expected.options
    if options.dialect.sheet is not None:
        return expected
    model_names = [column.name for column in expected.schema.inputs] if expected.schema else []
    names = [name for name in model_names + options.names if not name.isdecimal()]
    if not (model_names or options.target):
        names += TARGET_NAMES
    sheet = data_sheet(opened, file.path, set(map(name_key, names)))
    opened.seek(0)
    return replace(expected, options=replace(options, sheet=sheet))


def _is_json_document(file: File, container: str | None, expected: Expected) -> bool:
    """Tell whether the file is one JSON document that holds a table, as opposed to JSON Lines or another format."""
    if expected.options.dialect.format not in (None, "jsonl"):
        return False
    with file.open() as opened:  # a second time, because a decompressor closes what it has read
        return is_table_document(open_text(opened, container), expected.labelled)


def text_layout(preview: Preview, expected: Expected, format_name: str | None = None) -> Layout | None:
    """Return the layout of some text, or None if it is blank. Its format is detected unless it is named."""
    check_format(expected.options.format)
    text = preview.text.removeprefix(codecs.BOM_UTF8)
    head = head_lines(text)
    if not head:
        return None
    if preview.container == "xlsx":
        format_name = "xlsx"
    format_name = format_name or expected.options.format or _recognise_text_format(text, head, expected)
    format_class = FORMATS[format_name]
    if not issubclass(format_class, TextFormat):
        raise InputError(f"this is no {format_name} file.")
    dialect = replace(expected.options.dialect, format=format_name, encoding=preview.encoding)
    bom_bytes = len(preview.text) - len(text)
    layout = format_class.complete_layout(text, Layout(dialect, (), preview.container, bom_bytes), expected)
    return replace(layout, preamble=preview.text[: layout.start])


def _recognise_text_format(text: bytes, head: list[bytes], expected: Expected) -> str:
    for name, format_class in FORMATS.items():
        if issubclass(format_class, TextFormat) and format_class.recognises(text, head, expected):
            return name
    return "csv"


def _parse_rows(preview: Preview, layout: Layout) -> FilePreview:
    """Parse the text after the header into one frame."""
    parser = text_format(layout)
    text = preview.text[layout.start :]
    # A frame has room for every column in every row, so many short lines under a wide header would exhaust memory.
    max_cells = 4 * max(len(text), 1 << 20)
    max_rows = min(count_lines(text), 100 + max_cells // len(layout.names))
    rows = split_text(text, parser.splitter(max_rows), layout.skipped)
    frame = parser.frame(rows._replace(last=len(rows.lines) > 0))
    parsed_bytes = rows.starts[-1]
    whole = preview.whole and parsed_bytes == len(text)
    share = preview.share * max(parsed_bytes, 1) / max(len(text), 1)
    return FilePreview(layout, [frame], whole, share)


def _with_constants(preview: FilePreview, constants: ConstantColumns) -> FilePreview:
    layout = replace(preview.layout, constants=(*preview.layout.constants, *constants))
    frames = [frame.with_constants(constants) for frame in preview.frames]
    return preview._replace(layout=layout, frames=frames)


def _partitions(file: File, names: Collection[str]) -> ConstantColumns:
    """Return the columns that Hive-style folders below the input, such as `day=3`, add to a file with these `names`."""
    folders = [folder for folder in file.path[file.root :].split("/")[:-1] if "=" in folder]
    if not folders:
        return ()
    taken_keys = set(map(name_key, names))
    partitions = []
    for folder in folders:
        name, _, quoted_value = folder.partition("=")
        value = unquote(quoted_value)
        if name_key(name) not in taken_keys:
            partitions.append((name, "" if value == "__HIVE_DEFAULT_PARTITION__" else value))
    return tuple(partitions)


def _absent_delta_columns(file: File, names: Collection[str], table: DeltaTable) -> ConstantColumns:
    """Return the columns that a Delta table's log names and one of its files lacks: partitions, and later additions."""
    file_in_table = file._replace(path=storage.absolute(file.path), root=len(table.folder))
    partitions = dict(_partitions(file_in_table, names))
    present_keys = set(map(name_key, names))
    return tuple((name, partitions.get(name, "")) for name, _ in table.kinds if name_key(name) not in present_keys)


def absent_partitions(schema: Schema, names: Collection[str], path: str = "") -> ConstantColumns:
    """Return the columns that folders gave in training and that the rows to score lack.

    Each takes its value from a folder anywhere in `path`, or else is missing.
    """
    partition_names = [column.name for column in schema.feature_inputs if column.in_path]
    if not partition_names:
        return ()
    present_keys = set(map(schema.key, names))
    value_by_key = {schema.key(name): value for name, value in _partitions(File(0, path, 0), ())}
    return tuple(
        (name, value_by_key.get(schema.key(name), ""))
        for name in partition_names
        if schema.key(name) not in present_keys
    )

"""Works out one file's format and layout from its sample."""

import codecs
from collections.abc import Collection
from dataclasses import replace
from typing import BinaryIO
from urllib.parse import unquote

from beam_nb.errors import InputError, printable
from beam_nb.read import storage
from beam_nb.read.detect.target import TARGET_NAMES
from beam_nb.read.files.containers import JSON_DOCUMENT, ZIP_MEMBER, container_of, unpacked
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats import FORMATS, check_format, format_of, plain, text_format
from beam_nb.read.files.formats.base import BinaryFormat, TextFormat
from beam_nb.read.files.formats.tables.layout import head_lines
from beam_nb.read.files.json_documents import is_table_document
from beam_nb.read.files.lakes import DeltaTable
from beam_nb.read.files.layout import File, FileSample, Layout
from beam_nb.read.files.preview.lines import SAMPLE_BYTES, Preview, sample_of
from beam_nb.read.files.rows import count_lines, split_text
from beam_nb.read.files.workbooks import data_sheet
from beam_nb.schema import Schema, name_key


def _recognised(text: bytes, head: list[bytes], expected: Expected) -> str:
    for name, kind in FORMATS.items():
        if issubclass(kind, TextFormat) and kind.recognises(text, head, expected):
            return name
    return "csv"


def text_layout(sample: Preview, expected: Expected, form: str | None = None) -> Layout | None:
    """Return the layout of some text, or None if it is blank. `form` names its format, if that is known."""
    check_format(expected.options.format)
    text = sample.text.removeprefix(codecs.BOM_UTF8)
    if not (head := head_lines(text)):
        return None
    form = (
        "xlsx" if sample.container == "xlsx" else form or expected.options.format or _recognised(text, head, expected)
    )
    kind = FORMATS[form]
    if not issubclass(kind, TextFormat):
        raise InputError(f"this is no {form} file.")
    dialect = replace(expected.options.dialect, format=form, encoding=sample.encoding)
    layout = kind.complete_layout(text, Layout(dialect, (), sample.container, len(sample.text) - len(text)), expected)
    return replace(layout, preamble=sample.text[: layout.start])


def _partitions(file: File, names: Collection[str]) -> tuple[tuple[str, str], ...]:
    """Return the columns that Hive-style folders below the input, such as `day=3`, stand for."""
    folders = [folder.partition("=") for folder in file.path[file.root :].split("/")[:-1] if "=" in folder]
    taken = set(map(name_key, names if folders else ()))
    pairs = [(name, unquote(value)) for name, _, value in folders if name_key(name) not in taken]
    return tuple((name, "" if value == "__HIVE_DEFAULT_PARTITION__" else value) for name, value in pairs)


def _table_columns(file: File, names: Collection[str], table: DeltaTable) -> tuple[tuple[str, str], ...]:
    """Return the columns that a Delta table's log names and one of its files lacks: partitions, and later additions."""
    partitions = dict(_partitions(file._replace(path=storage.absolute(file.path), root=len(table.folder)), names))
    present = set(map(name_key, names))
    return tuple((name, partitions.get(name, "")) for name, _ in table.kinds if name_key(name) not in present)


def absent_partitions(schema: Schema, names: Collection[str], path: str = "") -> tuple[tuple[str, str], ...]:
    """Return the columns that folders gave in training and that rows to score lack: from their `path`, or as gaps."""
    wanted = [column.name for column in schema.feature_inputs if column.in_path]
    present = set(map(schema.key, names if wanted else ()))
    given = {schema.key(name): value for name, value in _partitions(File(0, path, 0), ())}
    return tuple((name, given.get(schema.key(name), "")) for name in wanted if schema.key(name) not in present)


def _with_constants(sampled: FileSample, constants: tuple[tuple[str, str], ...]) -> FileSample:
    frames = [frame.with_constants(constants) for frame in sampled.frames]
    return sampled._replace(
        layout=replace(sampled.layout, constants=(*sampled.layout.constants, *constants)), frames=frames
    )


def _text_sample(sample: Preview, layout: Layout) -> FileSample:
    form = text_format(layout)
    text = sample.text[layout.start :]
    most = min(count_lines(text), 100 + 4 * max(len(text), 1 << 20) // len(layout.names))
    rows = split_text(text, form.splitter(most), layout.skipped)
    frame = form.frame(rows._replace(last=len(rows.lines) > 0))
    return FileSample(
        layout,
        [frame],
        sample.whole and rows.starts[-1] == len(text),
        sample.share * max(rows.starts[-1], 1) / max(len(text), 1),
    )


def _with_sheet(opened: BinaryIO, file: File, expected: Expected) -> Expected:
    """Choose a workbook's sheet by its columns. The name of the sheet that a model was trained on plays no part."""
    options = expected.options
    if options.dialect.sheet is not None:
        return expected
    columns = [column.name for column in expected.schema.inputs] if expected.schema else []
    names = [name for name in columns + options.names if not name.isdecimal()]
    if not (columns or options.target):
        names += TARGET_NAMES
    sheet = data_sheet(opened, file.path, set(map(name_key, names)))
    opened.seek(0)
    return replace(expected, options=replace(options, sheet=sheet))


def _is_json_document(file: File, container: str | None, expected: Expected) -> bool:
    if expected.options.dialect.format not in (None, "jsonl"):
        return False
    with file.open() as opened:  # again, because a decompressor closes what it has read
        return is_table_document(unpacked(opened, container), expected.labelled)


def _sample_file(file: File, expected: Expected, budget: int) -> FileSample | None:
    place = plain.place_target(file, expected)
    if place == "@folder":
        return plain.Documents.sample(file, expected)
    with file.open() as opened:
        start = opened.read(16)
        opened.seek(0)
        for kind in FORMATS.values():
            if issubclass(kind, BinaryFormat) and kind.recognises(start):
                sampled = kind.sample(opened, file, expected, budget)
                names, table = sampled.layout.names, expected.table_of(file.path)
                return _with_constants(
                    sampled, _table_columns(file, names, table) if table else _partitions(file, names)
                )
        container = container_of(start) or (ZIP_MEMBER if file.archive else None)
        if container == "xlsx":
            expected = _with_sheet(opened, file, expected)
        elif not place and _is_json_document(file, container, expected):
            container = (container or "") + JSON_DOCUMENT
        sample = sample_of(opened, file.path, file.size, container, expected.options.dialect, budget)
    if not (layout := text_layout(sample, expected, "lines" if place else None)):
        return None
    sampled = _text_sample(sample, layout)
    if place and (expected.labelled or expected.options.target):
        return _with_constants(sampled, ((place, plain.label_of(file.path, place)),))
    if layout.dialect.header or format_of(layout).keyed:
        return _with_constants(sampled, _partitions(file, layout.names))
    return sampled


def sample_file(file: File, expected: Expected, budget: int = SAMPLE_BYTES) -> FileSample | None:
    """Return a file's layout and sampled rows, or None if it is blank."""
    try:
        sampled = _sample_file(file, expected, budget)
        if sampled and expected.schema and not expected.learning:
            return _with_constants(sampled, absent_partitions(expected.schema, sampled.layout.columns, file.path))
        return sampled
    except InputError as error:
        raise located(error, file.path) from error


def located(error: InputError, path: str) -> InputError:
    """Return the error with the file that it is about in front."""
    message = str(error)
    name = printable(path)
    if message.startswith(name):
        return error
    return InputError(f"{name}{',' if message.startswith('line ') else ':'} {message}")

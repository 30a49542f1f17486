"""Works out one file's format and layout from its sample."""

import codecs
import re
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from typing import BinaryIO, NamedTuple
from urllib.parse import unquote

from beam_nb import limits, storage
from beam_nb.errors import InputError, printable
from beam_nb.frames.frame import Frame
from beam_nb.schema import Dialect, name_key
from beam_nb.sources.detect.target import TARGET_NAMES
from beam_nb.sources.files.containers import JSON_DOCUMENT, container_of, unpacked
from beam_nb.sources.files.formats import TEXT_FORMATS, fasttext, plain
from beam_nb.sources.files.json_documents import is_table_document
from beam_nb.sources.files.layout import File, Layout
from beam_nb.sources.files.rows import split_text
from beam_nb.sources.files.sampling import lines
from beam_nb.sources.files.sampling.arff import arff_layout
from beam_nb.sources.files.sampling.expected import Expected
from beam_nb.sources.files.sampling.grid import count_lines
from beam_nb.sources.files.sampling.sample import SAMPLE_BYTES, Sample, sample_of
from beam_nb.sources.files.sampling.table import head_lines, table_layout
from beam_nb.sources.files.workbooks import data_sheet

_LAYOUTS = {
    "libsvm": lines.libsvm_layout,
    "fasttext": lines.fasttext_layout,
    "lines": lines.plain_layout,
    "jsonl": lines.json_layout,
    "arff": arff_layout,
}
_PAIR = re.compile(rb"(\d+|qid):[-+.\w]+")
_TABLE_NAME = re.compile(r"\.(csv|tsv|jsonl?|ndjson|parquet|xlsx|arff)(\.\w+)?$", re.IGNORECASE)
_PARQUET_ROWS = 50_000


class FileSample(NamedTuple):
    layout: Layout
    frames: list[Frame]  # the sampled rows
    whole: bool


def _format(text: bytes, head: list[bytes], expected: Expected) -> str:
    if re.match(rb"(\s*%.*)*\s*@relation\s", text[: 1 << 16], re.IGNORECASE):
        return "arff"
    if head[0].lstrip().startswith(fasttext.PREFIX):
        return "fasttext"
    objects = sum(bool(re.match(rb'\s*\{\s*("[^"]*"\s*:|\}|$)', line[:500])) for line in head)
    if 2 * objects >= len(head) or re.match(rb'\s*(\[\s*)?\{\s*"[^"]*"\s*:', text[:500]):
        return "jsonl"
    words = [word for line in head for word in line.partition(b"#")[0].split(None, 12)[1:12]]
    sparse = expected.schema and expected.schema.dialect.format == "libsvm" and b"," not in head[0].partition(b"#")[0]
    return "libsvm" if sparse or 2 * sum(bool(_PAIR.fullmatch(word)) for word in words) > len(words) else "csv"


def text_layout(sample: Sample, expected: Expected, form: str | None = None) -> Layout | None:
    """None if the text is blank."""
    text = sample.text.removeprefix(codecs.BOM_UTF8)
    if not (head := head_lines(text)):
        return None
    dialect = expected.options.dialect
    form = "xlsx" if sample.container == "xlsx" else form or dialect.format or _format(text, head, expected)
    if form in ("parquet", "xlsx") and form != sample.container:
        raise InputError(f"this is no {form} file.")
    if form in ("mllib", "xlsx"):
        dialect = replace(dialect, separator=",")
    dialect = replace(dialect, format=form, encoding=sample.encoding)
    layout = Layout(
        dialect, (), sample.container, len(sample.text) - len(text), kinds=("target", "list") * (form == "mllib")
    )
    layout = _LAYOUTS.get(form, table_layout)(text, layout, expected)
    return replace(layout, preamble=sample.text[: layout.start])


def _place_target(file: File, expected: Expected) -> str | None:
    """@folder, @stem or @suffix, if that is how this file is to be read."""
    target = expected.options.target or expected.name_of("target", "")
    if target.startswith("@") and target not in plain.TARGETS and not expected.schema:
        return None  # a column, such as @type
    is_table = not expected.options.target and (expected.options.dialect.format or _TABLE_NAME.search(file.path))
    return target if target in plain.TARGETS and not is_table else None


def _partitions(file: File, names: Collection[str]) -> tuple[tuple[str, str], ...]:
    """The further columns that Hive-style folders, such as `day=3`, stand for. Only folders below the input count."""
    folders = [folder.partition("=") for folder in file.path[file.root :].split("/")[:-1] if "=" in folder]
    taken = set(map(name_key, names if folders else ()))
    pairs = [(name, unquote(value)) for name, _, value in folders if name_key(name) not in taken]
    return tuple((name, "" if value == "__HIVE_DEFAULT_PARTITION__" else value) for name, value in pairs)


def _documents(file: File, expected: Expected) -> FileSample:
    labelled = expected.labelled or expected.options.target is not None
    names = (expected.name_of("text", "text"), plain.FILE, *["@folder"] * labelled)
    dialect = Dialect("documents", encoding=expected.options.dialect.encoding)
    layout = Layout(dialect, names, kinds=("text", "id", "target"))
    return FileSample(layout, [plain.documents_frame([file], [plain.document(file, dialect.encoding)], layout)], True)


def _parquet(opened: BinaryIO, file: File, expected: Expected, budget: int) -> FileSample:
    from beam_nb.sources.files.formats.parquet import Parquet

    parquet = Parquet(opened)
    if len(parquet.kinds) > limits.COLUMNS:
        raise InputError(f"the table has more than {limits.COLUMNS:,} columns, which is the limit.")
    constants = _partitions(file, parquet.kinds)
    layout = Layout(Dialect("parquet"), tuple(parquet.kinds), kinds=tuple(parquet.kinds.values()), constants=constants)
    if expected.schema:  # nothing is left to find out, so no data is read
        return FileSample(layout, [], False)
    whole = parquet.rows <= _PARQUET_ROWS and file.size <= budget
    count = parquet.groups if whole else min(parquet.groups, 8)
    groups = [n * (parquet.groups - 1) // max(count - 1, 1) for n in range(count)]
    ignored = {name_key(name) for name, family in expected.options.columns if family == "ignore"}
    wanted = {name_key(name) for name, kind in parquet.kinds.items() if kind != "bytes"} - ignored
    frames = [
        frame for group in groups for frame in islice(parquet.frames([group], wanted, 4096), None if whole else 1)
    ]
    return FileSample(layout, [frame.with_constants(constants) for frame in frames], whole)


def _with_sheet(opened: BinaryIO, file: File, expected: Expected) -> Expected:
    """Choose a workbook's sheet by its columns. The name of the sheet that a model was trained on plays no part."""
    options = expected.options
    if options.dialect.sheet is not None:
        return expected
    columns = [column.name for column in expected.schema.columns] if expected.schema else []
    names = [name for name in columns + options.names if not name.isdecimal()]
    if not (columns or options.target):
        names += TARGET_NAMES
    sheet = data_sheet(opened, file.path, set(map(name_key, names)))
    opened.seek(0)
    return replace(expected, options=replace(options, sheet=sheet))


def _is_json_document(file: File, container: str | None, expected: Expected) -> bool:
    if expected.options.dialect.format not in (None, "jsonl"):
        return False
    with storage.open_file(file.path) as opened:  # again, because a decompressor closes what it has read
        return is_table_document(unpacked(opened, container), expected.labelled)


def _sample_file(file: File, expected: Expected, budget: int) -> FileSample | None:
    place = _place_target(file, expected)
    if place == "@folder":
        return _documents(file, expected)
    with storage.open_file(file.path) as opened:
        container = container_of(opened.read(16))
        opened.seek(0)
        if container == "parquet":
            return _parquet(opened, file, expected, budget)
        if container == "xlsx":
            expected = _with_sheet(opened, file, expected)
        elif not place and _is_json_document(file, container, expected):
            container = (container or "") + JSON_DOCUMENT
        sample = sample_of(opened, file.path, file.size, container, expected.options.dialect, budget)
    if not (layout := text_layout(sample, expected, "lines" if place else None)):
        return None
    if place and (expected.labelled or expected.options.target):
        layout = replace(layout, constants=((place, plain.label_of(file.path, place)),))
    elif layout.dialect.header or layout.dialect.format == "jsonl":
        layout = replace(layout, constants=_partitions(file, layout.names))
    form, text = TEXT_FORMATS[str(layout.dialect.format)](layout), sample.text[layout.start :]
    most = min(count_lines(text), 100 + 4 * max(len(text), 1 << 20) // len(layout.names))
    rows = split_text(text, form.splitter(most), layout.skipped)
    frame = form.frame(rows._replace(last=len(rows.lines) > 0)).with_constants(layout.constants)
    return FileSample(layout, [frame], sample.whole and rows.starts[-1] == len(text))


def sample_file(file: File, expected: Expected, budget: int = SAMPLE_BYTES) -> FileSample | None:
    """None if the file is blank."""
    try:
        return _sample_file(file, expected, budget)
    except InputError as error:
        raise located(error, file.path) from error


def located(error: InputError, path: str) -> InputError:
    """The error, with the file that it is about in front."""
    message, name = str(error), printable(path)
    return (
        error
        if message.startswith(name)
        else InputError(f"{name}{',' if message.startswith('line ') else ':'} {message}")
    )

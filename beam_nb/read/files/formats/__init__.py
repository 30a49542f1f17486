"""The registry of formats. Each has a module that recognises its files and reads their rows."""

from beam_nb.errors import InputError, quoted
from beam_nb.read.files.formats.arff import Arff
from beam_nb.read.files.formats.arrow_ipc import ArrowIpc
from beam_nb.read.files.formats.avro import Avro
from beam_nb.read.files.formats.base import Format, TextFormat
from beam_nb.read.files.formats.delimited import Delimited, Mllib, Workbook
from beam_nb.read.files.formats.fasttext import FastText
from beam_nb.read.files.formats.json_lines import JsonLines
from beam_nb.read.files.formats.libsvm import Libsvm
from beam_nb.read.files.formats.orc import Orc
from beam_nb.read.files.formats.parquet import Parquet
from beam_nb.read.files.formats.plain import Documents, Lines
from beam_nb.read.files.layout import Layout

# They are asked in this order whether they recognise a file. Text that none recognises is csv.
FORMATS: dict[str, type[Format]] = {
    "csv": Delimited,
    "arff": Arff,
    "fasttext": FastText,
    "jsonl": JsonLines,
    "libsvm": Libsvm,
    "mllib": Mllib,
    "lines": Lines,
    "xlsx": Workbook,
    "parquet": Parquet,
    "avro": Avro,
    "orc": Orc,
    "arrow": ArrowIpc,
    "documents": Documents,
}


def check_format(name: str | None) -> None:
    """Refuse a format that a user cannot ask for. Documents are asked for by the target @folder."""
    choices = [choice for choice, kind in FORMATS.items() if kind is not Documents]
    if name is not None and name not in choices:
        raise InputError(f"--format: {quoted(name)} is not one of {', '.join(choices)}.")


def format_of(layout: Layout) -> type[Format]:
    """Return the format that a layout is in."""
    return FORMATS[str(layout.dialect.format)]


def text_format(layout: Layout) -> TextFormat:
    """Make the reader of a layout that is known to be one of text."""
    kind = format_of(layout)
    assert issubclass(kind, TextFormat)
    return kind(layout)

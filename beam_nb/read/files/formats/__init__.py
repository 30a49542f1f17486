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

# The formats are asked in this order whether they recognise a file. Text that none of them recognises is csv.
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
    """Refuse a --format that users cannot ask for. They ask for the format `documents` by the target @folder."""
    choices = [choice for choice, format_class in FORMATS.items() if format_class is not Documents]
    if name is not None and name not in choices:
        raise InputError(f"--format: {quoted(name)} is not one of {', '.join(choices)}.")


def format_of(layout: Layout) -> type[Format]:
    """Return the class of a layout's format."""
    return FORMATS[str(layout.dialect.format)]


def text_format(layout: Layout) -> TextFormat:
    """Create the reader for a layout whose format is known to be a text format."""
    format_class = format_of(layout)
    assert issubclass(format_class, TextFormat)
    return format_class(layout)

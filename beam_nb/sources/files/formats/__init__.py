"""One module for each format: its rows as frames."""

from beam_nb.sources.files.formats.arff import Arff
from beam_nb.sources.files.formats.delimited import Delimited
from beam_nb.sources.files.formats.fasttext import FastText
from beam_nb.sources.files.formats.json_lines import JsonLines
from beam_nb.sources.files.formats.libsvm import Libsvm
from beam_nb.sources.files.formats.plain import Lines
from beam_nb.sources.files.formats.text import TextFormat

# The formats that are split as text. Parquet and whole documents are not: see their modules.
TEXT_FORMATS: dict[str, type[TextFormat]] = {
    "csv": Delimited,
    "mllib": Delimited,
    "xlsx": Delimited,
    "libsvm": Libsvm,
    "jsonl": JsonLines,
    "arff": Arff,
    "fasttext": FastText,
    "lines": Lines,
}

"""One module for each format: its rows as frames."""

from beam_nb.read.formats.delimited import Delimited, Mllib
from beam_nb.read.formats.libsvm import Libsvm
from beam_nb.read.formats.text import TextFormat

FORMATS: dict[str, type[TextFormat]] = {"csv": Delimited, "mllib": Mllib, "libsvm": Libsvm}

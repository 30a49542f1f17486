"""An input file, and what must be known about it to read its rows."""

from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from beam_nb.read import storage
from beam_nb.read.files.archives import open_member
from beam_nb.read.frames.frame import Frame
from beam_nb.read.misspelt_keys import ModelKeys
from beam_nb.schema import Dialect


class File(NamedTuple):
    """One input file, as it was when it was listed. A member of a zip archive has a path such as `a.zip/b.csv`."""

    number: int  # its position among the run's inputs
    path: str
    size: int
    root: int = 0  # the length of the part of the path that the user gave
    modified: int = 0  # when it was last written, in nanoseconds
    archive: int = 0  # the length of the part of the path that names its zip archive, or 0

    def open(self) -> BinaryIO:
        if self.archive:
            return open_member(self.path[: self.archive], self.modified, self.path[self.archive + 1 :])
        return storage.open_file(self.path)


class DeclaredField(NamedTuple):
    """A column as an Avro schema declares it, with what is needed to read files of other versions of that schema."""

    name: str  # flattened, such as a.b
    kind: str
    aliases: tuple[str, ...]
    # For the records around the column and then for itself: the name, and the column's cell in a file that lacks that
    # field. The cell is None if the field has no default.
    defaults: tuple[tuple[str, bytes | None], ...]
    gap: bytes  # a missing cell of the column's type; each cell is an Arrow stream of one value


@dataclass(frozen=True)
class Layout:
    """How one file is written. It is detected from a preview, and lets any block of the file be read by itself."""

    dialect: Dialect
    names: tuple[str, ...]  # the names of the columns that the file itself holds
    container: str | None = None  # gzip, bz2, zstd, xz, zip or xlsx; see containers.py
    start: int = 0  # the byte offset at which the data starts, in the text as UTF-8
    skipped: int = 0  # the number of lines before the data
    preamble: bytes = b""  # all the bytes before the data
    headers: tuple[tuple[str, ...], ...] = ()  # the cells of the header rows, whose repeats are not data
    title: tuple[str, ...] = ()  # the lines before the data that do not name the columns
    optional: int = 0  # how many of the last columns a row may leave out
    unnamed: tuple[str, ...] = ()  # the columns whose header cell is empty
    kinds: tuple[str, ...] = ()  # the kind of each column, where the format declares it
    constants: tuple[tuple[str, str], ...] = ()  # the name and value of each column that the file's path adds
    thousands: bool = False  # Numbers may have thousands separators.
    multiline: bool = False  # The preview has line breaks inside quotes.
    empty_rows: bool = False  # A line of separators alone is a row, unless it comes after the last filled row.
    strict: bool = False  # A JSON key or an ARFF row weight that has no column makes its row a bad row.
    ignored_keys: tuple[str, ...] = ()  # These JSON keys, and the keys nested in them, need no column.
    model_keys: ModelKeys | None = None  # for rows to predict: what their JSON keys are checked against
    label_lists: bool = False  # A LIBSVM row may have several labels, or none.
    date_patterns: tuple[tuple[int, str], ...] = ()  # the index and strptime format of each ARFF date attribute
    sparse: bool = False  # The preview has sparse ARFF rows.
    omitted: tuple[bytes, ...] = ()  # the value that each ARFF attribute has when a sparse row omits it
    fields: tuple[DeclaredField, ...] = ()  # the columns of an Avro file's own schema
    renamed: tuple[tuple[str, str], ...] = ()  # the name in the file and the name in `names` of each aliased column
    defaults: tuple[tuple[str, bytes], ...] = ()  # the name and cell of each of `names` that only other Avro files hold

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of all columns: the file's own, and then those that its path adds."""
        return (*self.names, *(name for name, _ in self.constants))

    @property
    def is_sequential(self) -> bool:
        """Whether the file can only be read from its start, and so cannot be cut into blocks."""
        return bool(self.container) or (self.dialect.encoding or "").startswith(("utf-16", "utf-32"))


class FilePreview(NamedTuple):
    """The layout of one file, and the rows of its preview."""

    layout: Layout
    frames: list[Frame]
    whole: bool  # The frames hold all of the file's rows.
    share: float = 1.0  # the approximate fraction of the file's rows that the frames hold

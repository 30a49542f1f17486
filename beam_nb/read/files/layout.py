"""What must be known of one file to read its rows."""

from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from beam_nb.read import storage
from beam_nb.read.files.archives import open_member
from beam_nb.read.frames.frame import Frame
from beam_nb.schema import Dialect


class File(NamedTuple):
    number: int  # its place among the run's inputs
    path: str
    size: int
    root: int = 0  # how much of the path the user gave
    modified: int = 0  # when it was last written, in nanoseconds
    archive: int = 0  # how much of the path names the zip file that it lies in

    def open(self) -> BinaryIO:
        if self.archive:
            return open_member(self.path[: self.archive], self.modified, self.path[self.archive + 1 :])
        return storage.open_file(self.path)


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: tuple[str, ...]
    container: str | None = None  # gzip, bz2, zstd, xz, zip or xlsx
    start: int = 0  # where the data starts, in the text as UTF-8
    skipped: int = 0  # the lines before that
    preamble: bytes = b""  # all that stands before the data
    headers: tuple[tuple[str, ...], ...] = ()  # the cells of header rows, which are no data if they come again
    title: tuple[str, ...] = ()  # the lines before the data that do not name the columns
    optional: int = 0  # how many of the last columns a row may leave out
    unnamed: tuple[str, ...] = ()  # columns whose header cell is empty
    kinds: tuple[str, ...] = ()  # of the columns, where the format declares them
    constants: tuple[tuple[str, str], ...] = ()  # further columns that the file's path gives, with their values
    thousands: bool = False  # whether its numbers may have thousands separators
    multiline: bool = False  # the sample has line breaks inside quotes
    empty_rows: bool = False  # a line of separators alone is a row, unless it is past the last filled one
    strict: bool = False  # a JSON key or an ARFF weight that has no column makes its row a bad one
    ignored_keys: tuple[str, ...] = ()  # JSON keys that need no column, nor do the keys nested in them
    label_lists: bool = False  # a LIBSVM row may have several labels, or none
    date_patterns: tuple[tuple[int, str], ...] = ()  # by the place of an ARFF attribute, as strptime takes them
    sparse: bool = False  # the sample has sparse ARFF rows
    omitted: tuple[bytes, ...] = ()  # each attribute's value where such a row gives none

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.names, *(name for name, _ in self.constants))

    @property
    def whole(self) -> bool:
        """Tell whether the file can only be read from its start."""
        return bool(self.container) or (self.dialect.encoding or "").startswith(("utf-16", "utf-32"))


class FileSample(NamedTuple):
    layout: Layout
    frames: list[Frame]  # the sampled rows
    whole: bool  # whether they are all the file's rows
    share: float = 1.0  # about what part of them they are

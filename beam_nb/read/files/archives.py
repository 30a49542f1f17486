"""Lists and opens the members of a zip archive, which are read like the files of a folder."""

import contextlib
import io
import lzma
import shutil
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, Any, BinaryIO, cast

from beam_nb.errors import InputError, last_line
from beam_nb.read import storage
from beam_nb.read.files.containers import is_read_by_seeking

_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}  # These mark an Excel or OpenDocument file.
_SIGNATURE_BYTES = 16


@contextlib.contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, KeyError) as error:
        raise InputError(f"the zip file is cut off or damaged: {last_line(error)}") from error
    except (NotImplementedError, RuntimeError) as error:
        raise InputError("the zip file is encrypted, or packed in a rare way. Unpack it first.") from error


@lru_cache(maxsize=4)
def _open_archive(path: str, modified: int) -> zipfile.ZipFile:
    """Open an archive, cached so that its directory is not read again for each member. `modified` keys the cache."""
    with contextlib.ExitStack() as stack, _reporting_damage():
        archive = zipfile.ZipFile(stack.enter_context(storage.open_file(path)))
        weakref.finalize(archive, stack.pop_all().close)
    return archive


def members_of(path: str, modified: int) -> list[tuple[str, int]] | None:
    """Return the name and size of each member, in the order in which a folder is listed; or None for a workbook."""
    archive = _open_archive(path, modified)
    if not _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
        return None
    members = [(member.filename, member.file_size) for member in archive.infolist() if not member.is_dir()]
    if len(dict(members)) < len(members):
        raise InputError("the zip file has two files of one name, so one would be lost.")
    return sorted(members, key=lambda member: member[0].split("/"))


class _ArchiveMember(io.RawIOBase):
    """A member's stream, which reports damage as InputError."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with _reporting_damage():
            return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        with _reporting_damage():
            data = self._stream.read(len(buffer))
        memoryview(buffer).cast("B")[: len(data)] = data
        return len(data)


def open_member(path: str, modified: int, name: str) -> BinaryIO:
    """Open a member of an archive.

    Seeking backwards inflates a member again from its start, so a format that needs random access is first copied to a
    temporary file.
    """
    with _reporting_damage():
        member = _ArchiveMember(_open_archive(path, modified).open(name))
    signature = member.read(_SIGNATURE_BYTES)
    member.seek(0)
    if not is_read_by_seeking(signature):
        return cast(BinaryIO, member)
    temporary = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(member, temporary)
    temporary.seek(0)
    return cast(BinaryIO, temporary)

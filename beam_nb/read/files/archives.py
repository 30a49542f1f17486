"""The files in a zip archive, which are read as those of a folder are."""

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

_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_READ_BY_SEEKING = (b"PAR1", b"PK\x03\x04")


@contextlib.contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, KeyError) as error:
        raise InputError(f"the zip file is cut off or damaged: {last_line(error)}") from error
    except (NotImplementedError, RuntimeError) as error:
        raise InputError("the zip file is encrypted, or packed in a rare way. Unpack it first.") from error


@lru_cache(maxsize=4)  # since its directory would otherwise be read anew for each member
def _opened(path: str, modified: int) -> zipfile.ZipFile:
    with contextlib.ExitStack() as stack, _damage_reported():
        archive = zipfile.ZipFile(stack.enter_context(storage.open_file(path)))
        weakref.finalize(archive, stack.pop_all().close)
    return archive


def members_of(path: str, modified: int) -> list[tuple[str, int]] | None:
    """Return the name and size of each file in an archive, in a folder's order; or None if it is a workbook."""
    archive = _opened(path, modified)
    if not _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
        return None
    members = [(member.filename, member.file_size) for member in archive.infolist() if not member.is_dir()]
    if len(dict(members)) < len(members):
        raise InputError("the zip file has two files of one name, so one would be lost.")
    return sorted(members, key=lambda member: member[0].split("/"))


class _Member(io.RawIOBase):
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with _damage_reported():
            return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        with _damage_reported():
            data = self._stream.read(len(buffer))
        memoryview(buffer).cast("B")[: len(data)] = data
        return len(data)


def open_member(path: str, modified: int, name: str) -> BinaryIO:
    """Seeking back inflates a member from its start, so a format that needs that is unpacked into a nameless file."""
    with _damage_reported():
        member = _Member(_opened(path, modified).open(name))
    start = member.read(4)
    member.seek(0)
    if start not in _READ_BY_SEEKING:
        return cast(BinaryIO, member)
    unpacked = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(member, unpacked)
    unpacked.seek(0)
    return cast(BinaryIO, unpacked)

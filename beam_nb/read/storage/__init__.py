"""Reads and writes paths on the local disk or on any Beam file system. Beam is imported only for a remote path."""

import contextvars
import importlib
import os
import re
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import BinaryIO

from beam_nb.errors import InputError, missing_extra, printable
from beam_nb.read.storage.beam_store import BeamStore
from beam_nb.read.storage.local import LocalDisk
from beam_nb.read.storage.local import as_private_as as as_private_as
from beam_nb.read.storage.local import owner_only as owner_only
from beam_nb.read.storage.objects import COPIES_AT_ONCE
from beam_nb.read.storage.store import Store
from beam_nb.read.storage.store import no_such_file as no_such_file

_SCHEME = re.compile(r"([a-zA-Z][-a-zA-Z0-9+.]+)://")
# For each scheme: the store's module, its class, and the extra that installs its library.
_OBJECT_STORES = {"gs": ("cloud_storage", "CloudStorage", "gcp"), "s3": ("s3", "S3", "aws")}
_DISK = LocalDisk()


def scheme_of(path: str) -> str:
    """Return the `gs` of gs://, or "" for a local path."""
    match = _SCHEME.match(path)
    return match[1] if match else ""


def is_remote(path: str) -> bool:
    return bool(_SCHEME.match(path))


def store_class(scheme: str, needed_by: str) -> type:
    """Import the store class for a scheme, or raise an error that says which extra `needed_by` needs.

    Beam accepts gs:// and s3:// even without their libraries, so it cannot be left to report this.
    """
    if scheme not in _OBJECT_STORES:
        return BeamStore
    module, name, extra = _OBJECT_STORES[scheme]
    try:
        return getattr(importlib.import_module(f"beam_nb.read.storage.{module}"), name)
    except ImportError as error:
        raise missing_extra(needed_by, extra) from error


def store_without_beam(path: str) -> Store:
    """Return the store of a local, S3 or Cloud Storage path, with the library's own credentials instead of Beam's."""
    scheme = scheme_of(path)
    if not scheme:
        return _DISK
    if scheme not in _OBJECT_STORES:
        raise InputError(f"{printable(path)}: give a local path, or one that starts with s3:// or gs://.")
    return store_class(scheme, printable(path))(None)


def store_of(path: str) -> Store:
    """Return the store of any path. A remote store takes its settings from Beam's pipeline options."""
    scheme = scheme_of(path)
    if not scheme:
        return _DISK
    from apache_beam.io.filesystems import FileSystems

    store_type = store_class(scheme, printable(path))
    try:
        file_system = FileSystems.get_filesystem(path)
    except ValueError as error:
        raise InputError(
            f"{printable(path)}: Beam has no file system for this kind of path. "
            "It knows gs://, s3://, hdfs:// and azfs://."
        ) from error
    return store_type(file_system)


def join(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}"


def absolute(path: str) -> str:
    return path if is_remote(path) else os.path.abspath(path)


def is_file(path: str) -> bool:
    """Tell whether a file exists. An object whose name ends in a slash only marks a folder."""
    return not path.endswith("/") and store_of(path).status(path) is not None


def open_file(path: str) -> BinaryIO:
    return store_of(path).open(path)


def read_bytes(path: str) -> bytes:
    return store_of(path).read(path)


def replacing(path: str, durable: bool = True) -> AbstractContextManager[BinaryIO]:
    """Write a file atomically; see `Store.replacing`."""
    return store_of(path).replacing(path, durable)


def remove_folder(folder: str) -> None:
    if not is_remote(folder):
        shutil.rmtree(folder, ignore_errors=True)
    elif paths := [join(folder, name) for name in store_of(folder).names_in(folder)]:
        store_of(folder).delete(paths)


def copy(source: str, destination: str) -> None:
    """Copy a file, inside its store if that is possible, and otherwise through this machine."""
    if scheme_of(source) == scheme_of(destination) and store_of(source).copy_within(source, destination):
        return
    with open_file(source) as reader, replacing(destination) as writer:
        shutil.copyfileobj(reader, writer, 4 << 20)


def copy_all(sources: Sequence[str], destinations: Sequence[str]) -> None:
    """Copy several files at a time. The first failure ends the work."""
    context = contextvars.copy_context()  # It carries any limit on permissions into the threads.
    with ThreadPoolExecutor(COPIES_AT_ONCE) as pool:
        list(pool.map(lambda source, destination: context.copy().run(copy, source, destination), sources, destinations))

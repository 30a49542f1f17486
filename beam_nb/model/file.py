"""Opens and saves models. The format is in lifecycle/archive.py."""

import io
import os
from typing import BinaryIO

from beam_nb.lifecycle import archive
from beam_nb.lifecycle.archive import save, to_bytes
from beam_nb.model.model import Model
from beam_nb.read import storage

__all__ = ["load", "read", "save", "to_bytes"]


def read(file: BinaryIO, name: str) -> Model:
    """Read a model from an open file, which error messages refer to as `name`."""
    return archive.read(file, name, Model)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file, on the local disk or any Beam file system."""
    path = os.fspath(path)
    if storage.is_remote(path):
        return read(io.BytesIO(storage.read_bytes(path)), path)
    with storage.open_file(path) as file:
        return read(file, path)

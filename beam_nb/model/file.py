"""Opens and saves models. The format is in archive.py."""

import io
import os
from typing import BinaryIO

from beam_nb.lifecycle import archive
from beam_nb.lifecycle.archive import save, to_bytes
from beam_nb.model.model import Model
from beam_nb.read import storage

__all__ = ["load", "read", "save", "to_bytes"]


def read(file: BinaryIO, name: str) -> Model:
    """Read a model from an open file, which errors call `name`."""
    return archive.read(file, name, Model)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file, on the local disk or any Beam file system."""
    path = os.fspath(path)
    with io.BytesIO(storage.read_bytes(path)) if storage.is_remote(path) else storage.open_file(path) as file:
        return read(file, path)

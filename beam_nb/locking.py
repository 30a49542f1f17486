"""Changes a file in place so that two changes at once never lose one of them."""

import fcntl
import io
import os
from collections.abc import Callable
from typing import BinaryIO

from beam_nb import storage
from beam_nb.errors import InputError, RunError, printable

# Given the file as it is now, gives its new content, or None to leave it.
Change = Callable[[BinaryIO], bytes | None]
_TRIES = 20


def check_changeable(path: str) -> None:
    if storage.is_remote(path) and not storage.object_store(path):
        raise InputError(f"{printable(path)} cannot be locked, so a change in place could lose another. Give --output.")


def _change_local(path: str, change: Change) -> None:
    while True:
        with storage.open_file(path) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
                continue  # whoever held the lock has replaced the file
            if (data := change(file)) is not None:
                with storage.replacing(path) as new:
                    new.write(data)
            return


def change_in_place(path: str, change: Change) -> None:
    check_changeable(path)
    if not (store := storage.object_store(path)):
        _change_local(path, change)
        return
    for _ in range(_TRIES):
        version = store.version(path)
        data = change(io.BytesIO(storage.read_bytes(path)))
        if data is None or store.replace(path, version, data):
            return
    raise RunError(f"{printable(path)} kept being changed by others. This change was not made; run it again.")

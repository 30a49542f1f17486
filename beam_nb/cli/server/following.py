"""Keeps the model of a file that may be replaced."""

import gc
import io
import logging
import threading
import time

from beam_nb.cli.server.metrics import RELOADS
from beam_nb.cli.server.replies import Replier
from beam_nb.errors import last_line, printable
from beam_nb.model import file
from beam_nb.read import storage

_LOCAL_SECONDS, _REMOTE_SECONDS = 0.25, 5.0  # between two looks at the file
_LOG = logging.getLogger("uvicorn.error")


class FollowedModel:
    """`replier` is always of a whole model that is ready to score. A request keeps the one that it started with."""

    def __init__(self, path: str) -> None:
        self._path, self._store = path, storage.store_without_beam(path)
        if not self._store.status(path):
            raise storage.no_such_file(path)
        self._version = self._store.version(path)
        self.replier = self._loaded(self._store.read(path))

    def _loaded(self, data: bytes) -> Replier:
        return Replier(file.read(io.BytesIO(data), self._path).without_sample())

    def _look(self) -> None:
        if (version := self._store.version(self._path)) == self._version:
            return
        data = self._store.read(self._path)
        self._version = version  # only now, so that a read that fails is tried again, and a damaged file is not
        self.replier = self._loaded(data)
        RELOADS.labels("loaded").inc()
        _LOG.info("Now serving the new %s.", printable(self._path))
        gc.collect()  # a model refers to itself, so nothing else would free the old one soon

    def _follow(self) -> None:
        complaint = ""
        while True:
            time.sleep(_REMOTE_SECONDS if storage.is_remote(self._path) else _LOCAL_SECONDS)
            try:
                self._look()
                complaint = ""
            except Exception as error:
                if complaint != (complaint := printable(last_line(error))):
                    RELOADS.labels("failed").inc()
                    _LOG.warning("Still serving the earlier model. %s", complaint)

    def follow(self) -> None:
        threading.Thread(target=self._follow, daemon=True).start()

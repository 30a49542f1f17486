"""Holds the served model, and reloads it whenever its file is replaced."""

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

# How often the file is checked for a new version. For a remote file, each check is a request to its store.
_LOCAL_POLL_SECONDS = 0.25
_REMOTE_POLL_SECONDS = 5.0
_LOG = logging.getLogger("uvicorn.error")


class FollowedModel:
    """The latest good model of a file.

    `replier` is replaced only once a new model is ready to score, and a request keeps the replier that it started with.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._store = storage.store_without_beam(path)
        if not self._store.status(path):
            raise storage.no_such_file(path)
        self._version = self._store.version(path)
        self.replier = self._make_replier(self._store.read(path))

    def _make_replier(self, data: bytes) -> Replier:
        return Replier(file.read(io.BytesIO(data), self._path).without_sample())

    def _reload_if_changed(self) -> None:
        version = self._store.version(self._path)
        if version == self._version:
            return
        data = self._store.read(self._path)
        # The version is noted between reading and parsing, so that a failed read is retried and a damaged file is not.
        self._version = version
        self.replier = self._make_replier(data)
        RELOADS.labels("loaded").inc()
        _LOG.info("Now serving the new %s.", printable(self._path))
        gc.collect()  # A model has reference cycles, so nothing else would free the old one soon.

    def _poll_for_ever(self) -> None:
        last_failure = ""
        while True:
            time.sleep(_REMOTE_POLL_SECONDS if storage.is_remote(self._path) else _LOCAL_POLL_SECONDS)
            try:
                self._reload_if_changed()
                last_failure = ""
            except Exception as error:
                message = printable(last_line(error))
                if message != last_failure:  # A failure that lasts is logged and counted only once.
                    last_failure = message
                    RELOADS.labels("failed").inc()
                    _LOG.warning("Still serving the earlier model. %s", last_failure)

    def start_polling(self) -> None:
        threading.Thread(target=self._poll_for_ever, daemon=True).start()

"""Runs an application under Uvicorn, with limits on idle connections and on a request's head.

The *head* of a request is its request line and its headers.
"""

import asyncio
from typing import Any

import httptools
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from beam_nb.cli.server import DEFAULT_KEEP_ALIVE_SECONDS

BODY_HAS_ARRIVED = "beam_nb.body_has_arrived"  # This key is in a request's ASGI scope once its whole body has arrived.
_HEAD_TIMEOUT_SECONDS = 5
_MAX_HEAD_BYTES = 1 << 16
_SHUTDOWN_TIMEOUT_SECONDS = 90  # How long the requests in flight may take after SIGTERM.


class _HttpProtocol(HttpToolsProtocol):
    """Uvicorn's HTTP/1.1, with three changes.

    - A head that is too slow or too long is refused. Uvicorn would wait for it for ever.
    - Every idle connection is closed after the keep-alive time. Uvicorn starts that timer only at the end of a reply.
    - An offer to change protocols, such as `Upgrade: h2c`, is ignored. httptools skips the body of such a request, so
      the request is parsed again without the offer. Uvicorn's other parser, h11, keeps the body but is much slower.
    """

    _head_timer: asyncio.TimerHandle | None = None
    _head_bytes: int | None = None  # The bytes received so far, or None unless a head is being read.
    _request_ended = False  # Whether a request ended within the data that was received last.
    _offers_upgrade = False  # Whether the latest head must be parsed again.

    def _refuse(self, status: bytes, reason: str) -> None:
        body = f'{{"error": "{reason}"}}'.encode()
        head = b"HTTP/1.1 %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n"
        if not self.transport.is_closing():
            self.transport.write(head % (status, len(body)) + body)
            self.transport.close()

    def _limit_unfinished_head(self) -> None:
        if self._head_bytes and self._head_bytes > _MAX_HEAD_BYTES:
            self._refuse(b"431 Request Header Fields Too Large", "The headers are too long.")
        elif not self._head_timer:
            self._head_timer = self.loop.call_later(
                _HEAD_TIMEOUT_SECONDS, self._refuse, b"408 Request Timeout", "The request came too slowly."
            )

    def _start_idle_timer(self) -> None:
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)

    def _head_without_upgrade(self) -> bytes:
        version = self.parser.get_http_version().encode()
        request_line = b"%b %b HTTP/%b\r\n" % (self.parser.get_method(), self.url, version)
        headers = [b"%b: %b\r\n" % (name, value) for name, value in self.headers if name.strip() != b"upgrade"]
        return b"".join([request_line, *headers, b"\r\n"])

    def _parse(self, data: bytes) -> None:
        while True:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                if not self._offers_upgrade:  # What follows a CONNECT is not HTTP.
                    return
                [end_of_head] = upgrade.args
                data = self._head_without_upgrade() + data[end_of_head:]
                # After `Connection: close`, the old parser would take no further request.
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As in Uvicorn's own parser.

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_idle_timer()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
        self._head_timer = None
        self._head_bytes = None
        self._offers_upgrade = self.parser.should_upgrade() and self.parser.get_method() != b"CONNECT"
        if not self._offers_upgrade:
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self._offers_upgrade:
            self._request_ended = True
            self.scope[BODY_HAS_ARRIVED] = True  # type: ignore[literal-required]
            super().on_message_complete()

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._request_ended = False
        try:
            self._parse(data)
        except httptools.HttpParserError:
            self.logger.warning("Invalid HTTP request received.")
            self._refuse(b"400 Bad Request", "The request is not valid HTTP/1.1.")
            return
        if self._head_bytes is not None:
            if not self._request_ended:  # Otherwise some of the data belongs to earlier, pipelined requests.
                self._head_bytes += len(data)
            self._limit_unfinished_head()
        elif self.cycle is None or self.cycle.response_complete:  # A blank line came, or more of a refused body.
            self._start_idle_timer()


def serve(
    factory: str,
    host: str,
    port: int,
    workers: int,
    log_level: str,
    keep_alive_seconds: int = DEFAULT_KEEP_ALIVE_SECONDS,
) -> None:
    """Serve until a signal arrives. `factory` names the function that makes the application, as module:function."""
    uvicorn.run(
        factory,
        factory=True,
        host=host,
        port=port,
        workers=workers,
        http=_HttpProtocol,
        loop="uvloop",
        ws="none",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        log_level=log_level,
        timeout_keep_alive=keep_alive_seconds,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )

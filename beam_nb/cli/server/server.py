"""Runs an application under Uvicorn, with limits on the time and the size of a request's head."""

import asyncio
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

BODY_HAS_ARRIVED = "beam_nb.body_has_arrived"  # This key is in a request's ASGI scope once its whole body has arrived.
_HEAD_TIMEOUT_SECONDS = 5
_MAX_HEAD_BYTES = 1 << 16
_SHUTDOWN_TIMEOUT_SECONDS = 90  # How long the requests in flight may take after SIGTERM.


class _HeadLimitingProtocol(HttpToolsProtocol):
    """Refuses a request whose head is too slow or too long. Uvicorn by itself would wait for it for ever."""

    _timer: asyncio.TimerHandle | None = None
    _head_bytes: int | None = None  # The bytes received so far, or None unless a head is being read.

    def _refuse(self, status: bytes, reason: str) -> None:
        body = f'{{"error": "{reason}"}}'.encode()
        head = b"HTTP/1.1 %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n"
        if not self.transport.is_closing():
            self.transport.write(head % (status, len(body)) + body)
            self.transport.close()

    def _start_head_timer(self) -> None:
        if not self._timer:
            self._timer = self.loop.call_later(
                _HEAD_TIMEOUT_SECONDS, self._refuse, b"408 Request Timeout", "The request came too slowly."
            )

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_head_timer()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self.scope[BODY_HAS_ARRIVED] = True  # type: ignore[literal-required]
        super().on_message_complete()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            self._start_head_timer()
            if self._head_bytes > _MAX_HEAD_BYTES:
                self._refuse(b"431 Request Header Fields Too Large", "The headers are too long.")


def serve(factory: str, host: str, port: int, workers: int, log_level: str) -> None:
    """Serve until a signal arrives. `factory` names the function that makes the application, as module:function."""
    uvicorn.run(
        factory,
        factory=True,
        host=host,
        port=port,
        workers=workers,
        http=_HeadLimitingProtocol,
        loop="uvloop",
        ws="none",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        log_level=log_level,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )

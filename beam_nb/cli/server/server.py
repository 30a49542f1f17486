"""Runs an application under Uvicorn, which by itself would wait for ever for a request's head."""

import asyncio
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HAS_ARRIVED = "beam_nb.has_arrived"  # is in the scope of a request whose body needs no waiting for
_HEAD_SECONDS = 5
_HEAD_BYTES = 1 << 16
_LAST_REQUESTS_SECONDS = 90  # that those in flight get after SIGTERM


class ImpatientProtocol(HttpToolsProtocol):
    _timer: asyncio.TimerHandle | None = None
    _head_bytes: int | None = None  # so far, while a head is being read

    def _refuse(self, status: bytes, reason: str) -> None:
        body = f'{{"error": "{reason}"}}'.encode()
        head = b"HTTP/1.1 %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n"
        if not self.transport.is_closing():
            self.transport.write(head % (status, len(body)) + body)
            self.transport.close()

    def _wait_for_head(self) -> None:
        self._timer = self._timer or self.loop.call_later(
            _HEAD_SECONDS, self._refuse, b"408 Request Timeout", "The request came too slowly."
        )

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._wait_for_head()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self.scope[HAS_ARRIVED] = True  # type: ignore[literal-required]
        super().on_message_complete()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            self._wait_for_head()
            if self._head_bytes > _HEAD_BYTES:
                self._refuse(b"431 Request Header Fields Too Large", "The headers are too long.")


def serve(factory: str, host: str, port: int, workers: int, log_level: str) -> None:
    """`factory` names the function that makes the application, as module:function."""
    uvicorn.run(
        factory,
        factory=True,
        host=host,
        port=port,
        workers=workers,
        http=ImpatientProtocol,
        loop="uvloop",
        ws="none",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        log_level=log_level,
        timeout_graceful_shutdown=_LAST_REQUESTS_SECONDS,
    )

"""The web service's routes, and the limits on its requests. No row is ever logged."""

import asyncio
import contextlib
import gc
import gzip
import hmac
import io
import json
import logging
import os
import time
import traceback
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import anyio
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from beam_nb import limits
from beam_nb.cli.server import metrics
from beam_nb.cli.server.following import FollowedModel
from beam_nb.cli.server.replies import Replier
from beam_nb.cli.server.server import BODY_HAS_ARRIVED
from beam_nb.errors import InputError
from beam_nb.export.predictions.escape import json_text
from beam_nb.export.predictions.output import Output

# Environment variables, since those reach every worker process.
MODEL_VARIABLE = "BEAM_NB_SERVED_MODEL"
_TOKEN_VARIABLE = "BEAM_NB_TOKEN"

_CHUNK_TIMEOUT_SECONDS = 5  # For the next chunk of a body.
_BODY_TIMEOUT_SECONDS = 60  # For the whole body.
_MAX_SHORT_BODY_BYTES = 1 << 14  # A longer body is parsed and scored in a thread, so that other requests go on.
_THREADS_PER_POOL = 2  # There is one pool for long bodies, and one for short bodies that need a batch.
# Against the limit on a reply's size, a row counts as its probabilities and this many more numbers.
_EXTRA_NUMBERS_PER_ROW = 10
_GZIP_MAGIC = b"\x1f\x8b"
_DEFAULT_OUTPUT = Output("jsonl")  # What a request without a query gets.
_LOG = logging.getLogger("uvicorn.error")
Handler = Callable[[Request], Awaitable[Response]]


def _json_response(text: str | bytes, status: int = 200, headers: Any = None) -> Response:
    return Response(text, status, headers, "application/json")


def _error_response(_: Request, error: Any) -> Response:
    return _json_response(json_text({"error": error.detail}), error.status_code, error.headers)


def _body_too_large() -> HTTPException:
    """Return the error, which leaves the connection open so that a client that is still sending gets the reply."""
    return HTTPException(413, f"The body is over the limit of {limits.MAX_BODY_BYTES >> 20} MB.")


async def _receive_body(request: Request) -> bytes:
    """Receive a request's body, within the limits on its size and its time."""
    is_still_arriving = BODY_HAS_ARRIVED not in request.scope  # A body that has arrived is only measured below.
    if is_still_arriving and int(request.headers.get("content-length", 0)) > limits.MAX_BODY_BYTES:
        raise _body_too_large()
    chunks = []
    size = 0
    deadline = time.monotonic() + _BODY_TIMEOUT_SECONDS
    while True:
        try:
            if BODY_HAS_ARRIVED in request.scope:  # No timer is needed, and one would take as long as scoring a row.
                message = await request.receive()
            else:
                async with asyncio.timeout(min(_CHUNK_TIMEOUT_SECONDS, deadline - time.monotonic())):
                    message = await request.receive()
        except TimeoutError:
            raise HTTPException(408, "The body came too slowly.", {"Connection": "close"}) from None
        if message["type"] != "http.request":
            raise HTTPException(400, "The body was cut off.")
        chunks.append(message["body"])
        size += len(chunks[-1])
        if size > limits.MAX_BODY_BYTES:
            raise _body_too_large()
        if not message.get("more_body"):
            return b"".join(chunks)


def _unsupported_compression() -> HTTPException:
    advice = "Send the body uncompressed, or compressed once with gzip and with the header Content-Encoding: gzip."
    return HTTPException(415, advice, {"Accept-Encoding": "gzip"})


def _decode_body(body: bytes, content_encodings: list[str]) -> bytes:
    """Undo a body's Content-Encoding. Decompression stops at the limit on a body's size."""
    codings = [coding.strip().lower() for header in content_encodings for coding in header.split(",")]
    codings = [coding for coding in codings if coding not in ("", "identity")]
    if not codings:
        return body
    if codings not in (["gzip"], ["x-gzip"]):
        raise _unsupported_compression()
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as stream:
            decompressed = stream.read(limits.MAX_BODY_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise HTTPException(400, "Content-Encoding says gzip, but the body is not gzip, or is damaged.") from None
    if len(decompressed) > limits.MAX_BODY_BYTES:
        raise _body_too_large()
    return decompressed


def _parse_body(body: bytes) -> Any:
    try:
        if len(body) > _MAX_SHORT_BODY_BYTES:
            # The hook calls back into Python for each object, which lets other threads take the GIL.
            return json.loads(body, object_hook=lambda row: row)
        return json.loads(body)
    except RecursionError:
        raise HTTPException(400, "The JSON is nested too deeply.") from None
    except ValueError as error:
        if body.startswith(_GZIP_MAGIC):
            raise _unsupported_compression() from None
        raise HTTPException(400, f"The body is not JSON: {error}.") from None


def _output_of_query(request: Request) -> Output:
    """Read `explain` and `top` from the query string."""
    counts = {}
    for name, text in request.query_params.multi_items():
        if name not in ("explain", "top") or not (text.isascii() and text.isdigit() and len(text) < 10):
            raise HTTPException(400, "The query may have explain and top, each a whole number, as in ?explain=3&top=2.")
        counts[name] = int(text)
    return Output("jsonl", explain=counts.get("explain", 0), top=counts.get("top", 0))


def _check_token(request: Request, token: bytes) -> None:
    scheme, _, sent_token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(sent_token.strip().encode("latin-1"), token):
        raise HTTPException(
            401, "Send the server's token as Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"}
        )


def _answer(replier: Replier, rows: Any, output: Output) -> Response:
    """Answer a parsed body, which is one row or a list of rows, by way of batches."""
    if not isinstance(rows, dict | list):
        raise HTTPException(400, "The body must be a JSON object, or an array of them.")
    max_rows = limits.MAX_REPLY_NUMBERS // (len(replier.model.labels) + _EXTRA_NUMBERS_PER_ROW)
    if isinstance(rows, list) and len(rows) > max_rows:
        raise HTTPException(413, f"A request to this model may have at most {max_rows:,} rows.")
    try:
        if isinstance(rows, list):
            # Each batch is written as a JSON array, and the arrays are joined without their brackets.
            items = ", ".join(json_text(replies)[1:-1] for replies in replier.reply_batches(rows, output))
            return _json_response(f"[{items}]".encode(errors="replace"))
        [[reply]] = replier.reply_batches([rows], output)
        return _json_response(json_text(reply).encode(errors="replace"), 200 if "prediction" in reply else 400)
    except RecursionError:
        raise HTTPException(400, "The JSON is nested too deeply.") from None
    except InputError as error:
        raise HTTPException(400, str(error)) from None


@dataclass(frozen=True)
class _GuardedEndpoint:
    """An ASGI endpoint that checks any bearer token, counts the request, and turns any failure into a reply."""

    path: str
    handler: Handler
    token: bytes | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        start = time.perf_counter()
        try:
            if self.token:
                _check_token(request, self.token)
            response = await self.handler(request)
        except HTTPException as error:
            response = _error_response(request, error)
        except Exception as error:  # The error's own message is not logged, because it may quote a row.
            _LOG.error("%s in\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
            response = _json_response('{"error": "The server failed. Its log says where."}', 500)
        metrics.count_request(self.path, response.status_code, time.perf_counter() - start)
        await response(scope, receive, send)

    def route(self, method: str) -> Route:
        return Route(self.path, self, methods=[method])


def application() -> Starlette:
    """Load the model and build the routes. Uvicorn calls this once in each worker process."""
    gc.collect()
    gc.freeze()  # The collection that frees a replaced model then skips everything that has been imported.
    followed = FollowedModel(os.environ[MODEL_VARIABLE])
    token = os.environ.get(_TOKEN_VARIABLE, "").strip().encode() or None
    short_body_pool = anyio.CapacityLimiter(_THREADS_PER_POOL)
    long_body_pool = anyio.CapacityLimiter(_THREADS_PER_POOL)

    async def predict(request: Request) -> Response:
        output = _output_of_query(request) if request.scope["query_string"] else _DEFAULT_OUTPUT
        body = await _receive_body(request)
        if content_encodings := request.headers.getlist("content-encoding"):
            pool = long_body_pool if len(body) > _MAX_SHORT_BODY_BYTES else short_body_pool
            body = await anyio.to_thread.run_sync(_decode_body, body, content_encodings, limiter=pool)
        replier = followed.replier
        if len(body) > _MAX_SHORT_BODY_BYTES:
            return await anyio.to_thread.run_sync(
                lambda: _answer(replier, _parse_body(body), output), limiter=long_body_pool
            )
        rows = _parse_body(body)
        if output is _DEFAULT_OUTPUT and (reply := replier.quick_reply(rows)):
            return _json_response(reply)
        return await anyio.to_thread.run_sync(_answer, replier, rows, output, limiter=short_body_pool)

    async def health(_: Request) -> Response:
        return _json_response('{"status": "ok"}')

    async def describe_model(_: Request) -> Response:
        return _json_response(followed.replier.description)

    async def show_metrics(_: Request) -> Response:
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        followed.start_polling()
        yield

    routes = [
        _GuardedEndpoint("/predict", predict, token).route("POST"),
        _GuardedEndpoint("/health", health, None).route("GET"),
        _GuardedEndpoint("/model", describe_model, token).route("GET"),
        _GuardedEndpoint("/metrics", show_metrics, token).route("GET"),
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _error_response}, lifespan=lifespan)
    app.router.redirect_slashes = False  # Behind a TLS proxy, the redirect would point to http://.
    return app

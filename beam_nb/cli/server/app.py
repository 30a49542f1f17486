"""The routes, and their limits. No row is ever logged."""

import asyncio
import contextlib
import gc
import hmac
import json
import logging
import os
import time
import traceback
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
from beam_nb.cli.server.server import HAS_ARRIVED
from beam_nb.errors import InputError
from beam_nb.export.predictions.escape import json_text
from beam_nb.export.predictions.output import Output

MODEL, TOKEN = "BEAM_NB_SERVED_MODEL", "BEAM_NB_TOKEN"  # variables, which is how each worker is told
PATIENCE_SECONDS = 5  # for the next piece of a request
_BODY_SECONDS = 60
_SMALL_BYTES = 1 << 14  # a longer body is parsed and scored in a thread, so that other requests go on
_THREADS = 2  # for long bodies, and as many for short ones that need a batch
_PLAIN = Output("jsonl")
_LOG = logging.getLogger("uvicorn.error")
Handler = Callable[[Request], Awaitable[Response]]


def _json(text: str | bytes, status: int = 200, headers: Any = None) -> Response:
    return Response(text, status, headers, "application/json")


def _refusal(_: Request, error: Any) -> Response:
    return _json(json_text({"error": error.detail}), error.status_code, error.headers)


def _too_large() -> HTTPException:
    """The connection stays open, since a client that is still sending would not get the reply otherwise."""
    return HTTPException(413, f"The body is over the limit of {limits.BODY_BYTES >> 20} MB.")


async def body_of(request: Request) -> bytes:
    if HAS_ARRIVED not in request.scope and int(request.headers.get("content-length", 0)) > limits.BODY_BYTES:
        raise _too_large()
    pieces, size, deadline = [], 0, time.monotonic() + _BODY_SECONDS
    while True:
        try:
            if HAS_ARRIVED in request.scope:  # a timer would take as long as scoring a row
                message = await request.receive()
            else:
                async with asyncio.timeout(min(PATIENCE_SECONDS, deadline - time.monotonic())):
                    message = await request.receive()
        except TimeoutError:
            raise HTTPException(408, "The body came too slowly.", {"Connection": "close"}) from None
        if message["type"] != "http.request":
            raise HTTPException(400, "The body was cut off.")
        pieces.append(message["body"])
        if (size := size + len(pieces[-1])) > limits.BODY_BYTES:
            raise _too_large()
        if not message.get("more_body"):
            return b"".join(pieces)


def _parsed(body: bytes) -> Any:
    try:
        # Calling back into Python lets other threads have their turns.
        return json.loads(body, object_hook=lambda row: row) if len(body) > _SMALL_BYTES else json.loads(body)
    except RecursionError:
        raise HTTPException(400, "The JSON is nested too deeply.") from None
    except ValueError as error:
        raise HTTPException(400, f"The body is not JSON: {error}.") from None


def _asked_for(request: Request) -> Output:
    counts = {}
    for name, text in request.query_params.multi_items():
        if name not in ("explain", "top") or not (text.isascii() and text.isdigit() and len(text) < 10):
            raise HTTPException(400, "The query may have explain and top, each a whole number, as in ?explain=3&top=2.")
        counts[name] = int(text)
    return Output("jsonl", explain=counts.get("explain", 0), top=counts.get("top", 0))


def _check_token(request: Request, token: bytes) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode("latin-1"), token):
        raise HTTPException(
            401, "Send the server's token as Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"}
        )


def _answered(replier: Replier, rows: Any, output: Output) -> Response:
    if not isinstance(rows, dict | list):
        raise HTTPException(400, "The body must be a JSON object, or an array of them.")
    if isinstance(rows, list) and len(rows) * (len(replier.model.labels) + 10) > limits.REPLY_NUMBERS:
        most = limits.REPLY_NUMBERS // (len(replier.model.labels) + 10)
        raise HTTPException(413, f"A request to this model may have at most {most:,} rows.")
    try:
        if isinstance(rows, list):
            return _json(
                f"[{', '.join(json_text(some)[1:-1] for some in replier.replies(rows, output))}]".encode(
                    errors="replace"
                )
            )
        [[reply]] = replier.replies([rows], output)
        return _json(json_text(reply).encode(errors="replace"), 200 if "prediction" in reply else 400)
    except RecursionError:
        raise HTTPException(400, "The JSON is nested too deeply.") from None
    except InputError as error:
        raise HTTPException(400, str(error)) from None


@dataclass(frozen=True)
class Guarded:
    """An endpoint that checks the token, counts the request, and turns any failure into a reply."""

    path: str
    handler: Handler
    token: bytes | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, start = Request(scope, receive), time.perf_counter()
        try:
            if self.token:
                _check_token(request, self.token)
            response = await self.handler(request)
        except HTTPException as error:
            response = _refusal(request, error)
        except Exception as error:  # whose own message may quote a row
            _LOG.error("%s in\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
            response = _json('{"error": "The server failed. Its log says where."}', 500)
        metrics.count_request(self.path, response.status_code, time.perf_counter() - start)
        await response(scope, receive, send)

    def route(self, method: str) -> Route:
        return Route(self.path, self, methods=[method])


def application() -> Starlette:
    gc.collect()
    gc.freeze()  # so that freeing a replaced model does not search all that has been imported
    followed, token = FollowedModel(os.environ[MODEL]), os.environ.get(TOKEN, "").strip().encode() or None
    short_lane, long_lane = anyio.CapacityLimiter(_THREADS), anyio.CapacityLimiter(_THREADS)

    async def predict(request: Request) -> Response:
        output = _asked_for(request) if request.scope["query_string"] else _PLAIN
        body, replier = await body_of(request), followed.replier
        if len(body) > _SMALL_BYTES:
            return await anyio.to_thread.run_sync(lambda: _answered(replier, _parsed(body), output), limiter=long_lane)
        rows = _parsed(body)
        if output is _PLAIN and (reply := replier.quick_reply(rows)):
            return _json(reply)
        return await anyio.to_thread.run_sync(_answered, replier, rows, output, limiter=short_lane)

    async def health(_: Request) -> Response:
        return _json('{"status": "ok"}')

    async def model(_: Request) -> Response:
        return _json(followed.replier.description)

    async def counts(_: Request) -> Response:
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        followed.follow()
        yield

    routes = [
        Guarded("/predict", predict, token).route("POST"),
        Guarded("/health", health, None).route("GET"),
        Guarded("/model", model, token).route("GET"),
        Guarded("/metrics", counts, token).route("GET"),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refusal}, lifespan=lifespan)

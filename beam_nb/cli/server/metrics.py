"""What the server counts, for Prometheus. With several workers, each keeps its counts in a folder that all share."""

import os
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # the variable that Prometheus' client reads when it is imported
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)
_OWN = CollectorRegistry()
_REQUESTS = Counter("beam_nb_requests", "Requests that were answered.", ["path", "status"], registry=_OWN)
_SECONDS = Histogram(
    "beam_nb_request_seconds", "From a request to its reply.", ["path"], buckets=_BUCKETS, registry=_OWN
)
_CELLS = {
    kind: Counter(f"beam_nb_{kind}_cells", about, ["column"], registry=_OWN)
    for kind, about in (("missing", "Gaps in the rows."), ("unseen", "Categories that training never had."))
}
ROWS = Counter("beam_nb_rows", "Rows that were classified.", registry=_OWN)
RELOADS = Counter("beam_nb_reloads", "Changes of the model's file.", ["outcome"], registry=_OWN)


@cache
def _of_requests(path: str, status: int) -> tuple[Any, Any]:
    return _REQUESTS.labels(path, status), _SECONDS.labels(path)


def count_request(path: str, status: int, seconds: float) -> None:
    requests, latency = _of_requests(path, status)
    requests.inc()
    latency.observe(seconds)


@cache
def cells(kind: str, column: str) -> Any:
    """Return the counter of a column's `missing` or `unseen` cells."""
    return _CELLS[kind].labels(column)


def exposition() -> bytes:
    if SHARED_FOLDER not in os.environ:
        return generate_latest(_OWN)
    multiprocess.MultiProcessCollector(shared := CollectorRegistry())
    return generate_latest(shared)

"""The server's metrics for Prometheus. With several workers, each keeps its counts in a folder that they all share."""

import os
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

_SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # Prometheus' client reads this when it is imported.
_LATENCY_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)
_REGISTRY = CollectorRegistry()
_REQUESTS = Counter("beam_nb_requests", "Requests that were answered.", ["path", "status"], registry=_REGISTRY)
_LATENCY = Histogram(
    "beam_nb_request_seconds", "From a request to its reply.", ["path"], buckets=_LATENCY_BUCKETS, registry=_REGISTRY
)
_CELLS = {
    kind: Counter(f"beam_nb_{kind}_cells", description, ["column"], registry=_REGISTRY)
    for kind, description in (("missing", "Gaps in the rows."), ("unseen", "Categories that training never had."))
}
ROWS = Counter("beam_nb_rows", "Rows that were classified.", registry=_REGISTRY)
RELOADS = Counter("beam_nb_reloads", "Changes of the model's file.", ["outcome"], registry=_REGISTRY)


@cache
def _request_metrics(path: str, status: int) -> tuple[Any, Any]:
    """Return the counter and the latency histogram for such requests, cached to spare looking up their labels."""
    return _REQUESTS.labels(path, status), _LATENCY.labels(path)


def count_request(path: str, status: int, seconds: float) -> None:
    requests, latency = _request_metrics(path, status)
    requests.inc()
    latency.observe(seconds)


@cache
def cell_counter(kind: str, column: str) -> Any:
    """Return the counter of a column's `missing` or `unseen` cells."""
    return _CELLS[kind].labels(column)


def exposition() -> bytes:
    """Return the metrics of all the workers, in Prometheus' text format."""
    if _SHARED_FOLDER_VARIABLE not in os.environ:
        return generate_latest(_REGISTRY)
    shared_registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(shared_registry)
    return generate_latest(shared_registry)

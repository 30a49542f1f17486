"""Runs independent pieces of work on threads. Results never depend on the number of threads."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_MIN_PARALLEL_WORK = 1_000_000  # in array elements; with fewer, starting threads costs more than it saves

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def blas_has_threads() -> bool:
    """Tell whether a matrix product spreads over the cores by itself. The command line turns that off."""
    return os.environ.get("OPENBLAS_NUM_THREADS") != "1"


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item], work: float) -> list[Result]:
    """Return the function's result for each item, in order, using all cores if there is enough work.

    Only a function that releases the GIL, in kernels or NumPy, gains from this. `work` is about how many array
    elements all the calls handle together.
    """
    n_threads = cores() if work >= _MIN_PARALLEL_WORK else 1
    if n_threads < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, items))

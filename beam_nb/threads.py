"""Shares independent pieces of work among the cores. Results never depend on how many there are."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_LEAST_WORK = 1_000_000  # values; with fewer, starting threads costs more than it saves
Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def each(function: Callable[[Item], Result], items: Iterable[Item], work: float) -> list[Result]:
    """Map a function that spends its time in kernels or NumPy. `work` is about how many values it handles in all."""
    if work < _LEAST_WORK or (n_threads := cores()) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, items))

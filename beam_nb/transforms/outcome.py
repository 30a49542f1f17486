"""How a pipeline's result reaches the launcher: as a file in the run folder.

Bad input is part of the result. As an exception a cluster would retry it, then hand it back as a stack trace.
"""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from beam_nb import storage
from beam_nb.errors import InputError, RunError
from beam_nb.sources.files.audit import Audited, Ledger
from beam_nb.sources.files.rows import Misaligned

_FAILURES: dict[str, type[Exception]] = {"input": InputError, "run": RunError, "misaligned": Misaligned}


def outcome_of(finish: Callable[[], tuple[Ledger, dict[str, Any]]]) -> dict[str, Any]:
    try:
        ledger, result = finish()
    except (InputError, RunError, Misaligned) as error:
        return {
            "failure": next(name for name, kind in _FAILURES.items() if isinstance(error, kind)),
            "message": str(error),
        }
    return {"result": result, "rows": ledger.rows, "blocks": ledger.blocks}


def write_outcome(outcome: dict[str, Any], path: str) -> None:
    with storage.replacing(path, durable=False) as file:
        file.write(json.dumps(outcome).encode())


def read_outcome(path: str) -> tuple[Ledger, dict[str, Any]]:
    """Raises what the pipeline found wrong."""
    if not storage.exists(path):
        raise RunError(f"The job ended but left no result in {path}. Can the workers and this machine both reach it?")
    outcome = json.loads(storage.read_bytes(path))
    if "failure" in outcome:
        raise _FAILURES[outcome["failure"]](outcome["message"])
    blocks = [Audited(tuple(key), *rest) for key, *rest in outcome["blocks"]]
    return Ledger(Counter(outcome["rows"]), 0, blocks), outcome["result"]

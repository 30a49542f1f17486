"""How a pass's report reaches the command line: as a file in the run folder.

Bad input is written there too. As an exception a cluster would retry it, then hand it back as a stack trace.
"""

import json
from collections import Counter
from typing import Any

from beam_nb.errors import InputError, RunError
from beam_nb.read import storage
from beam_nb.read.files.audit import Audited, Ledger
from beam_nb.read.files.rows import Misaligned

_FAILURES: dict[str, type[Exception]] = {"input": InputError, "run": RunError, "misaligned": Misaligned}
FAILURES = tuple(_FAILURES.values())


def _write(outcome: dict[str, Any], path: str) -> None:
    with storage.replacing(path, durable=False) as file:
        file.write(json.dumps(outcome).encode())


def write_success(ledger: Ledger, report: dict[str, Any], path: str) -> None:
    _write({"report": report, "rows": ledger.rows, "blocks": ledger.blocks}, path)


def write_failure(error: Exception, path: str) -> None:
    kind = next(name for name, failure in _FAILURES.items() if isinstance(error, failure))
    _write({"failure": kind, "message": str(error)}, path)


def read_outcome(path: str) -> tuple[Ledger, dict[str, Any]]:
    """Return the ledger and the report, or raise what the pipeline found wrong."""
    if not storage.is_file(path):
        raise RunError(f"The job ended but left no result in {path}. Can the workers and this machine both reach it?")
    outcome = json.loads(storage.read_bytes(path))
    if "failure" in outcome:
        raise _FAILURES[outcome["failure"]](outcome["message"])
    blocks = [Audited(tuple(key), *rest) for key, *rest in outcome["blocks"]]
    return Ledger(Counter(outcome["rows"]), 0, blocks), outcome["report"]

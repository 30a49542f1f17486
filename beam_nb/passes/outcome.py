"""Carries a pass's report from the workers to the command line, as a file in the run folder.

An error in the input travels the same way. If it were raised, a cluster would retry the work and then show a stack
trace.
"""

import json
from collections import Counter
from typing import Any

from beam_nb.errors import InputError, RunError
from beam_nb.passes.run_folder import RunFolder
from beam_nb.read import storage
from beam_nb.read.files.audit import AuditedBlock, Ledger
from beam_nb.read.files.rows import Misaligned

_FAILURE_TYPES: dict[str, type[Exception]] = {"input": InputError, "run": RunError, "misaligned": Misaligned}
FAILURES = tuple(_FAILURE_TYPES.values())  # the errors that are reported through the file


def _write(outcome: dict[str, Any], path: str) -> None:
    with storage.replacing(path, durable=False) as file:
        file.write(json.dumps(outcome).encode())
    RunFolder.holding(path).remove_if_abandoned()


def write_success(ledger: Ledger, report: dict[str, Any], path: str) -> None:
    _write({"report": report, "rows": ledger.rows, "blocks": ledger.blocks}, path)


def write_failure(error: Exception, path: str) -> None:
    kind = next(name for name, error_type in _FAILURE_TYPES.items() if isinstance(error, error_type))
    _write({"failure": kind, "message": str(error)}, path)


def read_outcome(path: str) -> tuple[Ledger, dict[str, Any]]:
    """Return the ledger and the report, or raise the error that the pipeline reported."""
    if not storage.is_file(path):
        raise RunError(f"The job ended but left no result in {path}. Can the workers and this machine both reach it?")
    outcome = json.loads(storage.read_bytes(path))
    if "failure" in outcome:
        raise _FAILURE_TYPES[outcome["failure"]](outcome["message"])
    blocks = [AuditedBlock(tuple(key), *fields) for key, *fields in outcome["blocks"]]
    return Ledger(Counter(outcome["rows"]), 0, blocks), outcome["report"]

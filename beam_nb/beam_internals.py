"""Every use of Beam that is not its public interface. setup.py allows only the versions on which these are tested."""

import importlib
import sys
from collections.abc import Iterator
from typing import Any

# Beam imports these if it can, and does without them if it cannot. No pipeline of the commands uses them.
_OPTIONAL = ("apache_beam.io.gcp.bigquery", "bson", "pandas")


def import_beam_lightly() -> None:
    """Import Beam without its optional modules, which are most of what a small local job costs.

    They are hidden only while the import lasts, and nothing happens if Beam is imported already.
    """
    hidden = [name for name in _OPTIONAL if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        importlib.import_module("apache_beam")
    finally:
        for name in hidden:
            del sys.modules[name]


def list_objects(file_system: Any, prefix: str) -> Iterator[Any]:
    """Stream the metadata of what lies under a prefix. The public match() would hold a million names first."""
    return file_system._list(prefix)


def cloud_storage_client(file_system: Any) -> Any:
    """Return the client behind gs:// paths, since Beam's own calls know no generations."""
    return file_system._gcsIO().client


def stop_reading_ahead(file: Any) -> None:
    """Make a Cloud Storage reader fetch only what is asked for. It has no raw stream under it."""
    if hasattr(file, "_chunk_size"):
        file._chunk_size = 1


def job_id(result: Any) -> str:
    """Return a running job's id, for which portable runners have no public method."""
    return str(result.job_id() if hasattr(result, "job_id") else getattr(result, "_job_id", ""))

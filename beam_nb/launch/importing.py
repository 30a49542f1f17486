"""Imports Beam for a local run, where that is most of what a small job costs."""

import importlib
import sys

# Beam imports these if it can, and does without them if it cannot. No pipeline of the commands uses them.
_OPTIONAL = ("apache_beam.io.gcp.bigquery", "bson", "pandas")


def import_beam_lightly() -> None:
    """Hides the optional modules for as long as the import lasts. Does nothing if Beam is imported already."""
    hidden = [name for name in _OPTIONAL if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        importlib.import_module("apache_beam")
    finally:
        for name in hidden:
            del sys.modules[name]

"""The installed package's sources, and a description by which two machines can tell that they run the same code."""

import hashlib
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

_ROOT = Path(__file__).parent
_SOURCES = (".py", ".pyx", ".pxd", ".h")


def source_files() -> dict[str, bytes]:
    """Return each source file's content under its path, which starts with `beam_nb/`."""
    paths = sorted(path for path in _ROOT.rglob("*") if path.suffix in _SOURCES)
    return {f"beam_nb/{path.relative_to(_ROOT)}": path.read_bytes() for path in paths}


@cache
def description() -> str:
    """Name the versions that must match. The digest tells apart two checkouts that have one version number."""
    from beam_nb import __version__

    digest = hashlib.sha256(b"".join(source_files().values())).hexdigest()[:8]
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"beam-nb {__version__} (source {digest}), Beam {version('apache-beam')} and Python {python}"

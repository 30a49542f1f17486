"""Lists the installed package's sources, and describes them so that two machines can check they run the same code."""

import hashlib
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

_PACKAGE_FOLDER = Path(__file__).parent
_SOURCE_SUFFIXES = (".py", ".pyx", ".pxd", ".h")


def source_files() -> dict[str, bytes]:
    """Return each source file's content under its path, which starts with `beam_nb/`."""
    paths = sorted(path for path in _PACKAGE_FOLDER.rglob("*") if path.suffix in _SOURCE_SUFFIXES)
    return {f"beam_nb/{path.relative_to(_PACKAGE_FOLDER)}": path.read_bytes() for path in paths}


@cache
def description() -> str:
    """Name the versions that must match. The digest tells apart two checkouts with the same version number.

    Dask calls this function by name on machines that may have another release, so the name must stay.
    """
    from beam_nb import __version__

    digest = hashlib.sha256(b"".join(source_files().values())).hexdigest()[:8]
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"beam-nb {__version__} (source {digest}), Beam {version('apache-beam')} and Python {python}"

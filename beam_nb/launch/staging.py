"""Packs the installed package as a source distribution, which each worker compiles for its own machine."""

import io
import tarfile
from collections.abc import Sequence

import beam_nb
from beam_nb.release import source_files

_SETUP = """import runpy
from setuptools import setup

setup(**runpy.run_path("beam_nb/native/build.py")["package"](), version={version!r}, install_requires={needs!r})
"""
_PROJECT = '[build-system]\nrequires = ["setuptools>=70", "Cython>=3.0"]\nbuild-backend = "setuptools.build_meta"\n'


def source_package(folder: str, needs: Sequence[str] = ()) -> str:
    """`needs` are libraries that Beam's worker image lacks. With none, workers need no way out to the internet."""
    name, files = f"beam_nb-{beam_nb.__version__}", source_files()
    files["setup.py"] = _SETUP.format(version=beam_nb.__version__, needs=list(needs)).encode()
    files["pyproject.toml"] = _PROJECT.encode()
    path = f"{folder}/{name}.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        for member, data in sorted(files.items()):
            info = tarfile.TarInfo(f"{name}/{member}")
            info.size, info.mtime = len(data), 1_000_000_000  # a wheel is a zip, and cannot hold a date before 1980
            archive.addfile(info, io.BytesIO(data))
    return path

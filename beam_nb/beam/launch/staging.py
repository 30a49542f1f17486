"""Packs the installed package as a source distribution, which each worker compiles for its own machine."""

import io
import subprocess
import sys
import tarfile
from collections.abc import Collection
from importlib import metadata
from pathlib import Path

import beam_nb
from beam_nb.release import source_files

# Beam's worker image lacks these. Any file may need one, so they travel in the package and take no package index.
CARRIED = ("chardet", "isal", "python-calamine")
_RUNS_WITHOUT_ITS_BINARIES = "chardet"
_WORKERS_PLATFORMS = ("manylinux_2_28_x86_64", "manylinux2014_x86_64")
_FOLDER = "carried"

_SETUP = """import pathlib, runpy
from setuptools import setup

package = runpy.run_path("beam_nb/kernel_build.py")["package"]()
carried = [str(path.relative_to("beam_nb")) for path in pathlib.Path("beam_nb/{folder}").rglob("*")]
package["package_data"]["beam_nb"] = carried
setup(**package, version={version!r}, install_requires={needs!r})
"""
_PROJECT = '[build-system]\nrequires = ["setuptools>=70", "Cython>=3.1"]\nbuild-backend = "setuptools.build_meta"\n'
_LAST_ON_THE_PATH = f'\nimport sys\n\nsys.path.append(f"{{__path__[0]}}/{_FOLDER}")\n'


def _workers_build(name: str, scratch: str) -> metadata.Distribution | None:
    """Return a library as x86-64 Linux runs it: this machine's copy if that will do, or else one that pip fetches."""
    installed = metadata.distribution(name)
    tags = installed.read_text("WHEEL") or ""
    if name == _RUNS_WITHOUT_ITS_BINARIES or any(platform in tags for platform in _WORKERS_PLATFORMS):
        return installed
    target = f"{scratch}/{name}"
    flags = ["--no-deps", "--no-compile", "--only-binary=:all:", "--retries=1", f"--target={target}"]
    flags += [f"--platform={platform}" for platform in _WORKERS_PLATFORMS]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *flags, f"{name}=={installed.version}"], capture_output=True
    )
    return next(iter(metadata.distributions(path=[target])), None)


def _files_of(library: metadata.Distribution) -> dict[str, bytes]:
    paths = [path for path in library.files or () if ".." not in path.parts and path.suffix != ".pyc"]
    return {f"beam_nb/{_FOLDER}/{path}": Path(path.locate()).read_bytes() for path in paths}


def _pinned(name: str) -> str:
    return f"{name}=={metadata.version(name)}" if name in (*CARRIED, "deltalake") else name


def source_package(scratch: str, needs: Collection[str] = ()) -> str:
    """Write the package, and return its path. `needs` are libraries that the input is known to take.

    Workers fetch from a package index only those of them that cannot be carried, or that their processor cannot run.
    """
    name, files = f"beam_nb-{beam_nb.__version__}", source_files()
    carried = {library: build for library in CARRIED if (build := _workers_build(library, scratch))}
    for build in carried.values():
        files |= _files_of(build)
    required = [
        f"{_pinned(library)}; platform_machine != 'x86_64'" if library in carried else _pinned(library)
        for library in sorted(needs)
    ]
    files["beam_nb/__init__.py"] += _LAST_ON_THE_PATH.encode()
    files["setup.py"] = _SETUP.format(version=beam_nb.__version__, needs=required, folder=_FOLDER).encode()
    files["pyproject.toml"] = _PROJECT.encode()
    path = f"{scratch}/{name}.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for member, data in sorted(files.items()):
            info = tarfile.TarInfo(f"{name}/{member}")
            info.size, info.mtime = len(data), 1_000_000_000  # a wheel is a zip, and cannot hold a date before 1980
            archive.addfile(info, io.BytesIO(data))
    return path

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

# Beam's worker image lacks these libraries, and any input file may need one. They are carried inside the package, so
# that workers need no package index.
_CARRIED_LIBRARIES = ("chardet", "isal", "python-calamine")
_PORTABLE_LIBRARY = "chardet"  # It runs without its compiled modules, so any platform's copy will do.
_WORKER_PLATFORMS = ("manylinux_2_28_x86_64", "manylinux2014_x86_64")
_CARRIED_FOLDER = "carried"

_SETUP_PY = """import pathlib, runpy
from setuptools import setup

package = runpy.run_path("beam_nb/kernel_build.py")["package"]()
carried = [str(path.relative_to("beam_nb")) for path in pathlib.Path("beam_nb/{folder}").rglob("*")]
package["package_data"]["beam_nb"] = carried
setup(**package, version={version!r}, install_requires={needs!r})
"""
_PYPROJECT_TOML = (
    '[build-system]\nrequires = ["setuptools>=70", "Cython>=3.1"]\nbuild-backend = "setuptools.build_meta"\n'
)
# This is appended to __init__.py. The carried libraries go last on the path, so that a worker's own copies win.
_EXTEND_SYS_PATH = f'\nimport sys\n\nsys.path.append(f"{{__path__[0]}}/{_CARRIED_FOLDER}")\n'

_MEMBER_MTIME = 1_000_000_000  # A wheel is a zip file, which cannot hold a date before 1980.


def _distribution_for_workers(name: str, scratch: str) -> metadata.Distribution | None:
    """Return a library as x86-64 Linux runs it: this machine's copy if that will do, or else one that pip fetches."""
    installed = metadata.distribution(name)
    wheel_tags = installed.read_text("WHEEL") or ""
    if name == _PORTABLE_LIBRARY or any(platform in wheel_tags for platform in _WORKER_PLATFORMS):
        return installed
    target = f"{scratch}/{name}"
    flags = ["--no-deps", "--no-compile", "--only-binary=:all:", "--retries=1", f"--target={target}"]
    flags += [f"--platform={platform}" for platform in _WORKER_PLATFORMS]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *flags, f"{name}=={installed.version}"], capture_output=True
    )
    return next(iter(metadata.distributions(path=[target])), None)


def _files_of(library: metadata.Distribution) -> dict[str, bytes]:
    """Return the content of a library's files, by their paths in the source package."""
    paths = [path for path in library.files or () if ".." not in path.parts and path.suffix != ".pyc"]
    return {f"beam_nb/{_CARRIED_FOLDER}/{path}": Path(path.locate()).read_bytes() for path in paths}


def _requirement(name: str, is_carried: bool) -> str:
    """Return a library's line for install_requires. A carried library is fetched only where its copy cannot run."""
    pinned = f"{name}=={metadata.version(name)}" if name in (*_CARRIED_LIBRARIES, "deltalake") else name
    return f"{pinned}; platform_machine != 'x86_64'" if is_carried else pinned


def write_source_package(scratch: str, libraries: Collection[str] = ()) -> str:
    """Write the package into the folder `scratch`, and return its path. The input is known to need the `libraries`.

    Workers fetch such a library from a package index only if it cannot be carried, or their processor cannot run it.
    """
    files = source_files()
    carried = set()
    for library in _CARRIED_LIBRARIES:
        if distribution := _distribution_for_workers(library, scratch):
            files |= _files_of(distribution)
            carried.add(library)
    requirements = [_requirement(library, library in carried) for library in sorted(libraries)]
    files["beam_nb/__init__.py"] += _EXTEND_SYS_PATH.encode()
    files["setup.py"] = _SETUP_PY.format(
        version=beam_nb.__version__, needs=requirements, folder=_CARRIED_FOLDER
    ).encode()
    files["pyproject.toml"] = _PYPROJECT_TOML.encode()

    name = f"beam_nb-{beam_nb.__version__}"
    path = f"{scratch}/{name}.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for member, data in sorted(files.items()):
            info = tarfile.TarInfo(f"{name}/{member}")
            info.size = len(data)
            info.mtime = _MEMBER_MTIME
            archive.addfile(info, io.BytesIO(data))
    return path

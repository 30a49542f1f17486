"""Packs the installed package for Beam's workers, so that they need no package index and seldom a compiler.

The package is a source distribution that also carries the compiled kernels, and the libraries that Beam's worker image
lacks. worker_setup.py chooses among them on each worker.
"""

import io
import subprocess
import sys
import sysconfig
import tarfile
from collections.abc import Collection
from importlib import metadata
from pathlib import Path

import beam_nb
from beam_nb.beam.launch.worker_setup import CARRIED_FOLDER, KERNELS_FOLDER, PORTABLE_LIBRARY
from beam_nb.release import source_files

# These are always carried, because a file that the launcher has not previewed may need any of them.
_FORMAT_LIBRARIES = ["chardet", "cramjam", "isal", "lz4", "python-calamine"]
if sys.version_info < (3, 14):
    _FORMAT_LIBRARIES.append("backports.zstd")
S3_LIBRARIES = ("boto3", "botocore", "jmespath", "s3transfer")  # These are large, and carried only for a job on S3.
# What pip is asked for, where that is more than the library's name.
_REQUIREMENTS = {
    "backports.zstd": "backports.zstd; python_version < '3.14'",
    "deltalake": "deltalake>=1.7",  # The floor in setup.py, which Beam's image meets.
}
_WORKER_PLATFORMS = ("manylinux_2_28_x86_64", "manylinux2014_x86_64")

_SETUP_PY = """import runpy

runpy.run_path("beam_nb/beam/launch/worker_setup.py")["install"]({version!r}, {carried!r}, {requirements!r})
"""
_PYPROJECT_TOML = (
    '[build-system]\nrequires = ["setuptools>=70", "Cython>=3.1"]\nbuild-backend = "setuptools.build_meta"\n'
)

_MEMBER_MTIME = 1_000_000_000  # A wheel is a zip file, which cannot hold a date before 1980.


def _runs_on_workers(library: metadata.Distribution) -> bool:
    wheel_tags = library.read_text("WHEEL") or ""
    return any(platform in wheel_tags for platform in ("-none-any", *_WORKER_PLATFORMS))


def _distribution_for_workers(name: str, scratch: str) -> metadata.Distribution | None:
    """Return a library's build for x86-64 Linux: this machine's copy if that will do, or else one that pip fetches.

    Return None if pip fails. The package then goes without that library.
    """
    installed = metadata.distribution(name)
    if name == PORTABLE_LIBRARY or _runs_on_workers(installed):
        return installed
    target = f"{scratch}/{name}"
    flags = ["--no-deps", "--no-compile", "--only-binary=:all:", "--retries=1", f"--target={target}"]
    flags += [f"--platform={platform}" for platform in _WORKER_PLATFORMS]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *flags, f"{name}=={installed.version}"], capture_output=True
    )
    return next(iter(metadata.distributions(path=[target])), None)


def _library_files(name: str, scratch: str) -> dict[str, bytes]:
    """Return a library's files by their paths in the package. Its metadata stays out: a wheel may have only its own."""
    library = _distribution_for_workers(name, scratch)
    if library is None:
        return {}
    files = {}
    for path in library.files or ():
        top_folder = path.parts[0]
        is_script = top_folder == ".."  # Scripts are installed outside site-packages.
        if not (is_script or top_folder.endswith(".dist-info") or path.suffix == ".pyc"):
            files[f"{CARRIED_FOLDER}/{name}/{path}"] = Path(path.locate()).read_bytes()
    return files


def _kernel_files() -> dict[str, bytes]:
    """Return the compiled kernels that this Python runs, by their paths in the package."""
    folder = Path(beam_nb.__file__).parent
    paths = folder.rglob(f"*{sysconfig.get_config_var('EXT_SUFFIX')}")
    return {f"{CARRIED_FOLDER}/{KERNELS_FOLDER}/{path.relative_to(folder.parent)}": path.read_bytes() for path in paths}


def write_source_package(scratch: str, libraries: Collection[str] = ()) -> str:
    """Write the package into the folder `scratch`, and return its path. The job is known to need the `libraries`.

    A worker fetches such a library from a package index only if it has no copy, and none that it can run is carried.
    """
    carried = [*_FORMAT_LIBRARIES, *(name for name in S3_LIBRARIES if name in libraries)]
    files = source_files() | _kernel_files()
    for name in carried:
        files |= _library_files(name, scratch)
    requirements = {
        name: f"{name}=={metadata.version(name)}" if name in carried else _REQUIREMENTS.get(name, name)
        for name in sorted(libraries)
    }
    setup_py = _SETUP_PY.format(version=beam_nb.__version__, carried=carried, requirements=requirements)
    files["setup.py"] = setup_py.encode()
    files["pyproject.toml"] = _PYPROJECT_TOML.encode()

    package_name = f"beam_nb-{beam_nb.__version__}"
    path = f"{scratch}/{package_name}.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for member, data in sorted(files.items()):
            info = tarfile.TarInfo(f"{package_name}/{member}")
            info.size = len(data)
            info.mtime = _MEMBER_MTIME
            archive.addfile(info, io.BytesIO(data))
    return path

"""Installs the staged package on a worker, with those of the launcher's binaries that the worker can load.

The worker decides, because the launcher cannot know its processor or C library. The staged setup.py runs this file by
its path, in the unpacked package, before beam_nb can be imported.
"""

import ctypes
import runpy
import shutil
import sysconfig
from importlib import metadata
from pathlib import Path
from typing import Any

CARRIED_FOLDER = "carried"  # It has a subfolder for each library, and one for the compiled kernels.
KERNELS_FOLDER = "kernels"
PORTABLE_LIBRARY = "chardet"  # It runs without its compiled modules, so any platform's copy will do.
_BUILD_FOLDER = "build/lib"  # Whatever lies here is installed.


def _can_load(binary: Path) -> bool:
    """Tell whether a binary suits this Python, processor and C library. The dynamic loader judges the last two."""
    if ".cpython-" in binary.name and not binary.name.endswith(sysconfig.get_config_var("EXT_SUFFIX")):
        return False
    try:
        ctypes.CDLL(str(binary.resolve()))
    except OSError:
        return False
    return True


def _add_if_usable(name: str) -> bool:
    """Add a carried folder to the installation if it runs here, and tell whether it does."""
    folder = Path(CARRIED_FOLDER, name)
    is_usable = folder.exists() and (name == PORTABLE_LIBRARY or all(map(_can_load, folder.rglob("*.so"))))
    if is_usable:
        shutil.copytree(folder, _BUILD_FOLDER, dirs_exist_ok=True)
    return is_usable


def install(version: str, carried: list[str], requirements: dict[str, str]) -> None:
    """Call setup(). `requirements` says, by library, what pip must fetch if no copy of the library runs here.

    The `carried` libraries go beside beam_nb, not inside it, because Beam imports fastavro first, and fastavro looks
    for its codecs only once. A worker's own copy of a library wins.
    """
    from setuptools import find_packages, setup

    present = set()
    for name in carried:
        is_installed = any(metadata.distributions(name=name))
        if is_installed or _add_if_usable(name):
            present.add(name)
    package: dict[str, Any]
    if _add_if_usable(KERNELS_FOLDER):
        package = {"name": "beam-nb", "packages": find_packages(), "package_data": {"": ["*.pyx", "*.pxd", "*.h"]}}
    else:  # Compile the kernels here.
        package = runpy.run_path("beam_nb/kernel_build.py")["package"]()
    package["options"] = {**package.get("options", {}), "build": {"build_lib": _BUILD_FOLDER}}
    setup(
        **package,
        version=version,
        install_requires=[requirement for name, requirement in requirements.items() if name not in present],
    )

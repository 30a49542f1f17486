"""How the kernels are compiled. Both setup.py and the package staged for workers run this file by its path."""

import os
from pathlib import Path
from typing import Any

# No fused multiply-add unless the code asks for one: the vector and portable paths must round alike.
_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno", "-Wno-unused-function"]
_DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}


def package() -> dict[str, Any]:
    """The arguments of setup() that describe the package in the current folder."""
    from Cython.Build import cythonize
    from setuptools import Extension, find_packages

    headers = sorted(str(path) for path in Path("beam_nb").rglob("*.h"))
    kernels = [
        Extension(
            ".".join(path.with_suffix("").parts), [str(path)], ["beam_nb"], depends=headers, extra_compile_args=_FLAGS
        )
        for path in sorted(Path("beam_nb").rglob("*.pyx"))
    ]
    return {
        "name": "beam-nb",
        "packages": find_packages(include=["beam_nb", "beam_nb.*"]),
        # A wheel carries its sources, so that a launch from any machine can stage them for Linux workers.
        "package_data": {"": ["*.pyx", "*.pxd", "*.h", "*.html", "py.typed"]},
        "ext_modules": cythonize(kernels, build_dir="build/cython", compiler_directives=_DIRECTIVES),
        "options": {"build_ext": {"parallel": os.cpu_count()}},
    }

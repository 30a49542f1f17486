"""Describes how the Cython kernels are compiled.

Both setup.py and the package that is staged for workers run this file by its path, before beam_nb can be imported.
"""

import os
from pathlib import Path
from typing import Any

_COMPILER_FLAGS = [
    "-O3",
    "-g0",
    "-ffp-contract=off",  # no implicit fused multiply-add: the AVX2 and the portable loops must round alike
    "-fno-trapping-math",
    "-fno-math-errno",
    "-Wno-unused-function",
]
_CYTHON_DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}
# Cython's runtime support, which is most of the C that it writes, is compiled once into this module, and not into
# every kernel.
_SHARED_MODULE = "beam_nb._cython_runtime"


def package() -> dict[str, Any]:
    """Return the arguments of setup() that describe the package in the current folder."""
    from Cython.Build import cythonize
    from setuptools import Extension, find_packages

    root = Path("beam_nb")
    headers = sorted(str(path) for path in root.rglob("*.h"))
    sources = {".".join(path.with_suffix("").parts): [str(path)] for path in sorted(root.rglob("*.pyx"))}
    sources[_SHARED_MODULE] = []  # Cython writes this module's C itself
    extensions = [
        Extension(name, files, include_dirs=["."], depends=headers, extra_compile_args=_COMPILER_FLAGS)
        for name, files in sources.items()
    ]
    n_cores = os.cpu_count() or 1
    return {
        "name": "beam-nb",
        "packages": find_packages(include=["beam_nb", "beam_nb.*"]),
        # A wheel carries its sources, so that a launch from any machine can stage them for Linux workers.
        "package_data": {"": ["*.pyx", "*.pxd", "*.h", "*.html", "py.typed"]},
        "ext_modules": cythonize(
            extensions,
            nthreads=n_cores,
            build_dir="build/cython",
            compiler_directives=_CYTHON_DIRECTIVES,
            shared_utility_qualified_name=_SHARED_MODULE,
        ),
        "options": {"build_ext": {"parallel": n_cores}},
    }

"""Builds beam-nb and its compiled kernels."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

# No fused multiply-add unless the code asks for one: the vector and portable paths must round alike.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno", "-Wno-unused-function"]
HEADERS = sorted(str(path) for path in Path("beam_nb").rglob("*.h"))

kernels = [
    Extension(
        ".".join(path.with_suffix("").parts),
        [str(path)],
        include_dirs=["beam_nb"],
        depends=HEADERS,
        extra_compile_args=FLAGS,
    )
    for path in sorted(Path("beam_nb").rglob("*.pyx"))
]

setup(
    name="beam-nb",
    version="0.1.0",
    description="Naive Bayes on Apache Beam",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11",
    packages=find_packages(include=["beam_nb", "beam_nb.*"]),
    package_data={"": ["*.pyx", "*.pxd", "*.h", "py.typed"]},
    install_requires=[
        "apache-beam>=2.79,<3",
        "charset-normalizer>=3.4",
        "numpy>=2",
        "pyarrow>=18",
        "rich>=13",
    ],
    extras_require={
        "test": ["build", "hypothesis", "pytest", "pytest-xdist", "scikit-learn"],
        "lint": ["import-linter", "mypy", "ruff"],
    },
    entry_points={"console_scripts": ["beam-nb = beam_nb.cli.main:main"]},
    ext_modules=cythonize(
        kernels,
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)

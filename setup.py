"""Builds beam-nb and its compiled kernels."""

import runpy
from pathlib import Path

from setuptools import setup

SERVE = ["httptools>=0.6.3", "prometheus-client>=0.20", "starlette>=0.40", "uvicorn>=0.30", "uvloop>=0.19"]

if __name__ == "__main__":  # Cython's worker processes may import this file again
    setup(
        **runpy.run_path("beam_nb/kernel_build.py")["package"](),
        version=runpy.run_path("beam_nb/__init__.py")["__version__"],
        description="Naive Bayes on Apache Beam",
        long_description=Path("README.md").read_text(encoding="utf-8"),
        long_description_content_type="text/markdown",
        license="MIT",
        python_requires=">=3.11",
        install_requires=[
            "apache-beam>=2.79,<2.80",  # the versions on which beam_internals.py is tested
            "backports.zstd>=1; python_version < '3.14'",  # for the workers' fastavro, which may be newer than ours
            "chardet>=7.8",
            "fastavro[codecs]>=1.10",  # with Snappy, Zstandard and LZ4
            "isal>=1.8",
            "jinja2>=3.1",
            "numpy>=2",
            "pyarrow>=22",  # the first that knows time zones such as +02:00
            "python-calamine>=0.12",
            "rich>=13",
            "xlsxwriter>=3.3.7",  # the version on which text that looks like markup is tested
        ],
        extras_require={
            "aws": ["apache-beam[aws]", "boto3>=1.36"],  # the first with conditional writes
            "dask": ["apache-beam[dask]", "dask>=2025.1", "distributed>=2025.1"],
            "delta": ["deltalake>=1.7"],
            "export": ["onnx>=1.17", "scikit-learn>=1.6", "sqlglot>=25"],
            "gcp": ["apache-beam[gcp]"],
            "serve": SERVE,
            "test": [
                *SERVE,
                "Cython>=3.1",
                "deltalake",
                "duckdb",
                "docstring-parser",  # for Beam YAML, as are jsonschema and virtualenv-clone
                "hypothesis",
                "jsonschema",
                "mypy",
                "onnx",
                "onnxruntime",
                "openpyxl",
                "pandas<2.4",  # for Beam's CSV transforms
                "polars",
                "pytest",
                "pytest-xdist",
                "scikit-learn",
                "setuptools>=70",
                "sqlglot",
                "virtualenv-clone",
            ],
            "lint": ["import-linter>=2.6", "mypy", "ruff"],
        },
        entry_points={"console_scripts": ["beam-nb = beam_nb.cli.main:main"]},
    )

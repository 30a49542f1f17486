"""A stand-in for Beam's worker image, and for the boot program that installs what a job has staged.

The stand-in has part of the image's packages, and nothing else. It has no package index.
"""

import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import version
from pathlib import Path

from packaging.utils import canonicalize_name
from support import ROOT

BEAM = version("apache-beam")
_PYTHON = f"py{sys.version_info.major}{sys.version_info.minor}"
# What beam-nb and its installation use of the image. These get the image's versions.
_PACKAGES = ("cython", "deltalake", "fastavro", "jinja2", "numpy", "pip", "pyarrow", "rich", "setuptools", "wheel")


def image_versions():
    """Return the real image's packages and their versions, from Beam's Go module, which Prism is built from."""
    download = ["go", "mod", "download", "-json", f"github.com/apache/beam/sdks/v2@v{BEAM}"]
    module = json.loads(subprocess.check_output(download))["Dir"]
    text = Path(module, "python/container", _PYTHON, "base_image_requirements.txt").read_text()
    return {canonicalize_name(name): pin for name, pin in re.findall(r"(?m)^([\w.-]+)==(\S+)", text)}


def image_packages():
    """Return the folder of the stand-in's packages, which are installed on first use."""
    folder = ROOT / ".cache" / f"worker-image-{BEAM}-{_PYTHON}"
    if not folder.exists():
        versions = image_versions()
        packages = [f"apache-beam[gcp]=={BEAM}", *(f"{name}=={versions[name]}" for name in _PACKAGES)]
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, *packages], check=True)
    return folder


class Worker:
    """A virtual environment on top of the image's packages, such as the boot program makes."""

    def __init__(self, folder, has_compiler=False):
        venv.create(folder, symlinks=True)
        self._folder = folder
        self._tools = {} if has_compiler else {"PATH": str(folder / "bin"), "CC": "/bin/false"}
        site_packages = folder / sysconfig.get_path("purelib", "venv", {"base": "."})
        (site_packages / "image.pth").write_text(f"import site; site.addsitedir({str(image_packages())!r})\n")

    def python(self, *arguments, env=os.environ, **options):
        """Run the worker's Python, which sees none of the launcher's packages."""
        command = [self._folder / "bin/python", *arguments]
        env = {name: value for name, value in env.items() if not name.startswith(("PYTHON", "PIP_"))} | self._tools
        return subprocess.run(command, env=env, cwd=self._folder, capture_output=True, **options)

    def install(self, package):
        """Install a package and its requirements. A failure raises, as it ends the boot."""
        flags = ["--isolated", "--no-index", "--no-cache-dir", "--no-build-isolation"]
        done = self.python("-m", "pip", "install", *flags, package, text=True)
        if done.returncode:
            raise RuntimeError(f"failed to install extra package: {done.stderr}")

"""Runs the manual's `sh` blocks. A line that starts with `# ` is output to expect, up to any `...`."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile

import pytest
from support import ROOT

PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```sh\n" in page.read_text()]
# The files that a page tells its reader to download, each with its folder among the public data sets.
PUBLIC_FILES = {"SPECT.train": "spect", "SPECT.test": "spect"}


def test_the_api_reference_is_current():
    assert runpy.run_path(str(ROOT / "docs/write_api.py"))["page"]() == (ROOT / "docs/api.md").read_text(), "make docs"


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\(([^)]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {link}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]  # as on GitHub
                assert anchor in anchors, f"{page.name}: {link}"


@pytest.fixture(scope="module")
def warm_program():
    """A shell command that runs `beam-nb` without importing Beam each time."""
    script = ROOT / "tests/warm_start.py"
    environment = os.environ | {"PYTHONPATH": str(ROOT), "ARROW_DEFAULT_MEMORY_POOL": "system"}
    with tempfile.TemporaryDirectory() as folder:  # pytest's own paths may be too long for a socket
        command = [sys.executable, script, "listen", f"{folder}/socket"]
        with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as listener:
            try:
                assert listener.stdout.readline() == b"ready\n"
                yield f'python "{script}" run "{folder}/socket"'
            finally:
                listener.terminate()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_print_what_the_page_says(page, tmp_path, request):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    shutil.copytree(ROOT / "pipelines", tmp_path / "pipelines")
    # The README's commands start from nothing, as a user's do.
    program = "python -m beam_nb" if page.name == "README.md" else request.getfixturevalue("warm_program")
    shell_functions = f'python() {{ "{sys.executable}" "$@"; }}\nbeam-nb() {{ {program} "$@"; }}\n'
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
        if block.startswith(("make ", "pip ")):
            continue  # these blocks install the package or run this test suite
        for name in (name for name in PUBLIC_FILES if name in block):
            shutil.copyfile(request.getfixturevalue("public") / PUBLIC_FILES[name] / name, tmp_path / name)
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        result = subprocess.run(
            ["bash", "-ec", shell_functions + block], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        for expected in re.findall(r"^# (.*?)(?:\.\.\..*)?$", block, re.MULTILINE):
            assert expected in result.stdout + result.stderr

"""Runs the manual's `sh` blocks. A line that starts with `# ` is output to expect, up to any `...`."""

import os
import re
import runpy
import shutil
import subprocess
import sys

import pytest
from support import ROOT

PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```sh\n" in page.read_text()]
PUBLIC_FILES = {"SPECT.train": "spect", "SPECT.test": "spect"}


def test_the_api_reference_is_current():
    assert runpy.run_path(str(ROOT / "docs/write_api.py"))["page"]() == (ROOT / "docs/api.md").read_text(), "make docs"


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, _, heading in (link.partition("#") for link in re.findall(r"\]\(([^)]+)\)", page.read_text())):
            assert (page.parent / path).exists(), path
            assert (
                not heading
                or f"# {heading.replace('-', ' ')}\n" in (page.parent / (path or page.name)).read_text().lower()
            )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_print_what_the_page_says(page, tmp_path, request):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    shutil.copytree(ROOT / "pipelines", tmp_path / "pipelines")
    program = f'python() {{ "{sys.executable}" "$@"; }}\nbeam-nb() {{ python -m beam_nb "$@"; }}\n'
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
        if block.startswith(("make ", "pip ")):
            continue  # that is how these tests are run
        for name in (name for name in PUBLIC_FILES if name in block):
            shutil.copyfile(request.getfixturevalue("public") / PUBLIC_FILES[name] / name, tmp_path / name)
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        ran = subprocess.run(
            ["bash", "-ec", program + block], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stderr
        for expected in re.findall(r"^# (.*?)(?:\.\.\..*)?$", block, re.MULTILINE):
            assert expected in ran.stdout + ran.stderr

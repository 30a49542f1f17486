"""Executes the churn tutorial's notebook in a real kernel, in which SHAP draws the model's contributions."""

import shutil

import nbformat
from nbclient import NotebookClient
from support import ROOT

import beam_nb


def test_the_churn_notebook_shows_its_reports_and_plots(tmp_path):
    shutil.copytree(ROOT / "data/churn", tmp_path / "data/churn")
    (tmp_path / "docs").mkdir()
    notebook = nbformat.read(ROOT / "docs/tutorial-churn.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path / "docs"}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.data for output in outputs if "data" in output]
    assert sum(data.get("text/html", "").startswith("<iframe") for data in shown) == 3
    assert sum("image/png" in data for data in shown) == 2
    assert not [output.text for output in outputs if "InputWarning" in output.get("text", "")]
    assert beam_nb.load(tmp_path / "docs/churn.nb").row_count == 1799

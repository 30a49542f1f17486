"""A model of each format version, as the release that brought it wrote it from tests/models/fruit.csv."""

import csv

import numpy as np
import pytest
from support import ROOT, assert_same_model, fit

import beam_nb

FOLDER = ROOT / "tests/models"


@pytest.mark.parametrize("version", [1])
def test_a_stored_model_opens_whole(version):
    stored = beam_nb.load(FOLDER / f"format-{version}.nb")
    fresh = fit(FOLDER / "fruit.csv", target="kind", columns=(("note", "text"), ("size", "gaussian")), plain=True)
    assert_same_model(stored, fresh)
    rows = list(csv.DictReader((FOLDER / "fruit.csv").read_text().splitlines()))
    np.testing.assert_allclose(stored.predict_proba(rows), fresh.predict_proba(rows))
    with pytest.warns(UserWarning, match="already"):
        stored.update(rows)

"""Models that earlier releases wrote must open, and give the scores that they gave then.

The folders tests/models/format-N hold one small model of every kind, and write_models.py makes the folder of a new
format. The models beside those folders come with their training rows, so the tests can change them too.
"""

import csv
import json
import zipfile

import numpy as np
import pytest
from support import ROOT, assert_same_model, fit

import beam_nb
from beam_nb.learn.weights.learner import parameters_of

FOLDER = ROOT / "tests/models"


def rows_of(name):
    return list(csv.DictReader((FOLDER / name).read_text().splitlines()))


def test_format_1_opens_whole():
    stored = beam_nb.load(FOLDER / "format-1.nb")
    fresh = fit(FOLDER / "fruit.csv", target="kind", columns=(("note", "text"), ("size", "gaussian")), plain=True)
    assert_same_model(stored, fresh)
    rows = rows_of("fruit.csv")
    np.testing.assert_allclose(stored.predict_proba(rows), fresh.predict_proba(rows))
    with pytest.warns(UserWarning, match="already"):
        stored.update(rows)


def test_format_2_gives_the_probabilities_that_it_gave_when_it_was_written():
    stored = beam_nb.load(FOLDER / "format-2.nb")
    expected = [[float(row[f"p_{label}"]) for label in stored.labels] for row in rows_of("format-2.csv")]
    rows = rows_of("orchard.csv")
    np.testing.assert_allclose(stored.predict_proba(rows[: len(expected)]), expected, rtol=1e-9)
    assert len(parameters_of(stored.fit).pairs) == 1
    assert sum(stored.update(rows[:10]).class_counts.values()) == len(rows) + 10


def test_format_2_keeps_several_labels_dates_and_costs():
    stored = beam_nb.load(FOLDER / "format-2-labels.nb")
    scored = rows_of("format-2-labels.csv")
    rows = list(map(json.loads, (FOLDER / "baskets.jsonl").read_text().splitlines()))[: len(scored)]
    expected = [[float(row[f"p_{label}"]) for label in stored.labels] for row in scored]
    np.testing.assert_allclose(stored.predict_proba(rows), expected, rtol=1e-9)
    assert stored.predict(rows) == [row["prediction"].split(" | ") for row in scored]


def test_format_3_keeps_its_trees_margins_days_and_sample():
    stored = beam_nb.load(FOLDER / "format-3.nb")
    scored = rows_of("format-3.csv")
    expected = [[float(row[f"p_{label}"]) for label in stored.labels] for row in scored]
    np.testing.assert_allclose(stored.predict_proba(scored), expected, rtol=1e-9)
    assert stored.summary()["trees"]
    assert stored.forget(scored[:5]).summary()["sample_rows"] == stored.summary()["sample_rows"] - 5


def recorded_scores(version):
    """Return what each kind of model of a format said when it was written, by the name of the kind."""
    lines = (FOLDER / f"format-{version}/scores.jsonl").read_text().splitlines()
    return {scores["model"]: scores for scores in map(json.loads, lines)}


SCORES = {version: recorded_scores(version) for version in (2, 3, 4)}


@pytest.mark.parametrize(("version", "kind"), [(version, kind) for version in SCORES for kind in SCORES[version]])
def test_every_kind_scores_as_it_did_and_can_be_saved_anew(version, kind, tmp_path):
    path = FOLDER / f"format-{version}/{kind}.nb"
    with zipfile.ZipFile(path) as archive:
        assert json.loads(archive.read("manifest.json"))["version"] == version
    expected = SCORES[version][kind]
    rows = expected["rows"]
    stored = beam_nb.load(path)
    stored.save(tmp_path / "again.nb")
    for model in (stored, beam_nb.load(tmp_path / "again.nb")):
        assert model.predict(rows) == expected["predictions"]
        np.testing.assert_allclose(model.predict_proba(rows), expected["probabilities"], rtol=0, atol=1e-9)
        for explanation, contributions in zip(model.explain_many(rows, 3), expected["weights"], strict=True):
            assert [feature["weight"] for feature in explanation["features"]] == pytest.approx(contributions, abs=1e-9)


def test_each_format_has_every_kind_that_the_one_before_has():
    assert SCORES[4].keys() >= SCORES[3].keys() >= SCORES[2].keys()


@pytest.mark.parametrize("version", SCORES)
def test_every_stored_kind_has_recorded_scores(version):
    assert {path.stem for path in FOLDER.glob(f"format-{version}/*.nb")} == SCORES[version].keys()

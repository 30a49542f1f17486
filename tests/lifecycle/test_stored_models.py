"""A model of each format version, as the release that brought it wrote it from the tables in tests/models."""

import csv
import json

import numpy as np
import pytest
from support import ROOT, assert_same_model, fit

import beam_nb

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
    then = [[float(row[f"p_{label}"]) for label in stored.labels] for row in rows_of("format-2.csv")]
    rows = rows_of("orchard.csv")
    np.testing.assert_allclose(stored.predict_proba(rows[: len(then)]), then, rtol=1e-9)
    assert len(stored.fit.pairs) == 1
    assert sum(stored.update(rows[:10]).class_counts.values()) == len(rows) + 10


def test_format_2_keeps_several_labels_dates_and_costs():
    stored, then = beam_nb.load(FOLDER / "format-2-labels.nb"), rows_of("format-2-labels.csv")
    rows = list(map(json.loads, (FOLDER / "baskets.jsonl").read_text().splitlines()))[: len(then)]
    chances = [[float(row[f"p_{label}"]) for label in stored.labels] for row in then]
    np.testing.assert_allclose(stored.predict_proba(rows), chances, rtol=1e-9)
    assert stored.predict(rows) == [row["prediction"].split(" | ") for row in then]


KINDS = list(map(json.loads, (FOLDER / "kinds/scores.jsonl").read_text().splitlines()))


@pytest.mark.parametrize("then", KINDS, ids=[then["model"] for then in KINDS])
def test_every_kind_of_format_2_scores_as_it_did_and_can_be_saved_anew(then, tmp_path):
    stored, rows = beam_nb.load(FOLDER / f"kinds/{then['model']}.nb"), then["rows"]
    stored.save(tmp_path / "again.nb")
    for model in (stored, beam_nb.load(tmp_path / "again.nb")):
        assert model.predict(rows) == then["predictions"]
        np.testing.assert_allclose(model.predict_proba(rows), then["probabilities"], rtol=0, atol=1e-9)
        for why, weights in zip(model.explain_many(rows, 3), then["weights"], strict=True):
            assert [feature["weight"] for feature in why["features"]] == pytest.approx(weights, abs=1e-9)


def test_format_3_keeps_its_trees_margins_days_and_sample():
    stored, then = beam_nb.load(FOLDER / "format-3.nb"), rows_of("format-3.csv")
    chances = [[float(row[f"p_{label}"]) for label in stored.labels] for row in then]
    np.testing.assert_allclose(stored.predict_proba(then), chances, rtol=1e-9)
    assert stored.summary()["trees"]
    assert stored.forget(then[:5]).summary()["sample_rows"] == stored.summary()["sample_rows"] - 5

"""Pickles that a release wrote, as users have them, still open and work. tests/models/pickles/write.py made them."""

import gzip
import json
import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from models.pickles.write import FOLDER, training_data
from sklearn.base import clone

import beam_nb

# The pickles record the version of scikit-learn, which warns under any other.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

SCORES = {scores["pickle"]: scores for scores in map(json.loads, (FOLDER / "scores.jsonl").read_text().splitlines())}
FITTED_ESTIMATORS = ["default", "plain", "boosted", "several_labels", "feature_names"]


def released_pickle(name):
    return gzip.decompress((FOLDER / f"{name}.pickle.gz").read_bytes())


def unpickle(name):
    return pickle.loads(released_pickle(name))


def assert_scores_as_released(classifier, name):
    scores = SCORES[name]
    rows = pd.DataFrame(scores["rows"]) if isinstance(scores["rows"][0], dict) else np.array(scores["rows"])
    assert np.array(classifier.predict(rows)).tolist() == scores["predictions"]
    np.testing.assert_allclose(classifier.predict_proba(rows), scores["probabilities"], rtol=0, atol=1e-9)


def modules_named_in(data):
    texts = [argument for _, argument, _ in pickletools.genops(data) if isinstance(argument, str)]
    return {text for text in texts if text.startswith("beam_nb")}


@pytest.mark.parametrize("name", ["model", *FITTED_ESTIMATORS])
def test_it_gives_the_probabilities_that_it_gave(name):
    assert_scores_as_released(unpickle(name), name)


@pytest.mark.parametrize("name", SCORES)
def test_old_and_new_pickles_name_only_the_two_modules_that_must_not_move(name):
    for data in (released_pickle(name), pickle.dumps(unpickle(name))):
        assert modules_named_in(data) <= {"beam_nb.estimator", "beam_nb.model.model"}


@pytest.mark.parametrize("name", FITTED_ESTIMATORS)
def test_an_estimator_takes_more_rows(name):
    estimator = unpickle(name)
    n_rows_before = estimator.model_.row_count
    X, y = training_data(name, seed=1)
    estimator.partial_fit(X, y)
    assert estimator.model_.row_count == n_rows_before + len(y)
    assert (estimator.predict(X) == y).mean() > 0.65


@pytest.mark.parametrize("name", FITTED_ESTIMATORS)
def test_an_estimator_has_every_attribute_of_a_new_one(name):
    estimator = unpickle(name)
    assert vars(estimator).keys() >= vars(clone(estimator).fit(*training_data(name, seed=0))).keys()


def test_the_boosted_estimator_has_trees():
    assert unpickle("boosted").model_.summary()["trees"] > 0


def test_a_model_takes_more_rows_and_can_be_saved(tmp_path):
    model = unpickle("model")
    X, y = training_data("model", seed=1)
    assert model.update(X.assign(label=y)).row_count == model.row_count + len(y)
    model.save(tmp_path / "m.nb")
    assert_scores_as_released(beam_nb.load(tmp_path / "m.nb"), "model")


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_an_unfitted_estimator_keeps_its_parameters(method):
    estimator = unpickle("unfitted")
    getattr(estimator, method)(*training_data("unfitted", seed=0))
    assert_scores_as_released(estimator, "unfitted")

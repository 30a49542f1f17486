import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.sparse import csr_matrix
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from beam_nb import NaiveBayesClassifier

TEXTS, LABELS = ["win cash now", "see you at lunch", "cash prize now", "lunch at noon"] * 3, [True, False] * 6


@parametrize_with_checks([NaiveBayesClassifier(family=family) for family in ("auto", "gaussian", "multinomial")])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(TfidfVectorizer(), NaiveBayesClassifier(prior="empirical"))
    search = GridSearchCV(pipeline, {"naivebayesclassifier__alpha": [0.5, 2]}, cv=2).fit(TEXTS, LABELS)
    oracle = make_pipeline(TfidfVectorizer(), MultinomialNB(alpha=0.5)).fit(TEXTS, LABELS)
    np.testing.assert_allclose(search.predict_proba(TEXTS), oracle.predict_proba(TEXTS), atol=1e-12)


def test_texts_and_tables_with_gaps():
    assert NaiveBayesClassifier().fit(TEXTS, LABELS).predict(["cash", "noon"]).tolist() == [True, False]
    table = pa.table({"note": TEXTS, "label": ["x", None] * 6, "n": [1.5, None, 2.5, 9] * 3})
    fitted = NaiveBayesClassifier(columns={"note": "text"}).fit(table, LABELS)
    assert [column["name"] for column in fitted.model_.summary()["columns"]] == ["note", "label", "n"]
    assert fitted.predict(table).tolist() == LABELS


def test_partial_fit_with_weights_is_fit():
    values, labels = load_iris(return_X_y=True)
    weights, parts = np.random.default_rng(0).uniform(0.5, 2, 150), NaiveBayesClassifier()
    for rows in np.split(np.arange(150), 3):
        parts.partial_fit(values[rows], labels[rows], [0, 1, 2], weights[rows])
    whole = NaiveBayesClassifier().fit(values, labels, weights)
    np.testing.assert_allclose(parts.predict_proba(values), whole.predict_proba(values), atol=1e-9)


@pytest.mark.parametrize("labels", [["?", ""], ["a", "A"], [10, 9], ["1", "1.0"]])
def test_any_labels_and_a_last_column_of_zeros(labels):
    values = csr_matrix([[3, 0, 0], [0, 3, 0]])
    fitted = NaiveBayesClassifier().fit(values, labels)
    assert fitted.predict(values).tolist() == labels
    np.testing.assert_allclose(fitted.predict_proba(values), MultinomialNB().fit(values, labels).predict_proba(values))


@pytest.mark.parametrize(("family", "oracle"), [("gaussian", GaussianNB()), ("multinomial", MultinomialNB())])
def test_log_probabilities_are_finite_far_from_a_class(family, oracle):
    values, labels = load_iris(return_X_y=True)
    far = np.array([[9000.0, 1, 1, 1], values[0], values[-1]])
    if family == "gaussian":
        far[0] = 8, 2, 9, 4
    expected = oracle.fit(values, labels).predict_log_proba(far)
    assert expected.min() < -750
    found = NaiveBayesClassifier(family=family).fit(values, labels).predict_log_proba(far)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-9)


def test_log_probabilities_of_classes_that_are_ruled_out():
    fitted = NaiveBayesClassifier(family="multinomial", alpha=0).partial_fit([[2, 0], [0, 2]], [0, 1], [0, 1, 2])
    expected = [[1, 0, 0], [0.5, 0.5, 0]]
    np.testing.assert_allclose(np.exp(fitted.predict_log_proba([[1, 0], [1, 1]])), expected)


def test_a_named_prior_waits_for_its_classes():
    estimator = NaiveBayesClassifier(prior={0: 0.1, 1: 0.3, 2: 0.6})
    estimator.partial_fit([None, *TEXTS[1:]], [0, 1] * 6, classes=[0, 1, 2])
    assert estimator.predict_proba(["unseen"])[0] == pytest.approx([0.25, 0.75, 0])
    assert estimator.partial_fit(["other words"], [2]).predict_proba(["unseen"])[0] == pytest.approx([0.1, 0.3, 0.6])
    with pytest.raises(ValueError, match="no share for the class 1"):
        NaiveBayesClassifier(prior={0: 0.5}).fit(TEXTS, [0, 1] * 6)


def test_intervals_of_pd_cut_are_categories():
    frame = pd.DataFrame({"age": pd.cut([1, 15, np.nan, 18], [0, 10, 20]), "n": [1.5, 2, 3, 4]})
    fitted = NaiveBayesClassifier().fit(frame, list("abbb"))
    assert {"(0, 10]", "(10, 20]"} <= set(fitted.model_.to_arrow()["value"].to_pylist())

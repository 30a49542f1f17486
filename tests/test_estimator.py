import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from customers import customers
from scipy.sparse import csr_matrix
from sklearn import clone, config_context
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import assert_same_counts

import beam_nb
from beam_nb import NaiveBayesClassifier

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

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


@pytest.mark.parametrize("plain", [False, True])
def test_partial_fit_with_weights_is_fit(plain):
    """Each part is of one class, which gives the fitted weights nothing to go by."""
    values, labels = load_iris(return_X_y=True)
    weights, parts = np.random.default_rng(0).uniform(0.5, 2, 150), NaiveBayesClassifier(plain=plain)
    for rows in np.split(np.arange(150), 3):
        parts.partial_fit(values[rows], labels[rows], [0, 1, 2], weights[rows])
    whole = NaiveBayesClassifier(plain=plain).fit(values, labels, weights)
    assert_same_counts(parts.model_, whole.model_)
    assert parts.score(values, labels) > 0.9
    if plain:
        np.testing.assert_allclose(parts.predict_proba(values), whole.predict_proba(values), atol=1e-9)


@pytest.mark.parametrize("labels", [["?", ""], ["a", "A"], [10, 9], ["1", "1.0"]])
def test_any_labels_and_a_last_column_of_zeros(labels):
    values = csr_matrix([[3, 0, 0], [0, 3, 0]])
    assert NaiveBayesClassifier().fit(values, labels).predict(values).tolist() == labels
    plain = NaiveBayesClassifier(plain=True).fit(values, labels)
    np.testing.assert_allclose(plain.predict_proba(values), MultinomialNB().fit(values, labels).predict_proba(values))


@pytest.mark.parametrize(("family", "oracle"), [("gaussian", GaussianNB()), ("multinomial", MultinomialNB())])
def test_log_probabilities_are_finite_far_from_a_class(family, oracle):
    values, labels = load_iris(return_X_y=True)
    far = np.array([[9000.0, 1, 1, 1], values[0], values[-1]])
    if family == "gaussian":
        far[0] = 8, 2, 9, 4
    expected = oracle.fit(values, labels).predict_log_proba(far)
    assert expected.min() < -750
    actual = NaiveBayesClassifier(family=family).fit(values, labels).predict_log_proba(far)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-9)


def test_log_probabilities_of_classes_that_are_ruled_out():
    fitted = NaiveBayesClassifier(family="multinomial", alpha=0).partial_fit([[2, 0], [0, 2]], [0, 1], [0, 1, 2])
    expected = [[1, 0, 0], [0.5, 0.5, 0]]
    np.testing.assert_allclose(np.exp(fitted.predict_log_proba([[1, 0], [1, 1]])), expected)


def test_a_named_prior_waits_for_its_classes():
    estimator = NaiveBayesClassifier(prior={0: 0.1, 1: 0.3, 2: 0.6}, plain=True)
    estimator.partial_fit([None, *TEXTS[1:]], [0, 1] * 6, classes=[0, 1, 2])
    assert estimator.predict_proba(["unseen"])[0] == pytest.approx([0.25, 0.75, 0])
    assert estimator.partial_fit(["other words"], [2]).predict_proba(["unseen"])[0] == pytest.approx([0.1, 0.3, 0.6])
    with pytest.raises(ValueError, match="no share for the class 1"):
        NaiveBayesClassifier(prior={0: 0.5}).fit(TEXTS, [0, 1] * 6)


def test_a_named_prior_shifts_the_fitted_odds():
    values, labels = load_iris(return_X_y=True)
    shares = [0.1, 0.3, 0.6]
    even, shifted = (
        NaiveBayesClassifier(prior=prior).fit(values, labels).predict_proba(values)
        for prior in ("smoothed", dict(enumerate(shares)))
    )
    np.testing.assert_allclose(shifted, even * shares / (even @ shares)[:, None], atol=1e-9)


@pytest.mark.parametrize("weight", [1e-200, 1e-18, 1e99])
def test_fitted_weights_of_any_size(weight):
    values, labels = load_iris(return_X_y=True)
    assert NaiveBayesClassifier().fit(values, labels, np.full(150, weight)).score(values, labels) > 0.9


@pytest.mark.parametrize("size", [1e-200, 1e99])
def test_fitted_vectors_of_any_size(size):
    values = csr_matrix(np.eye(2)[[0, 1] * 20] * size)
    probabilities = NaiveBayesClassifier().fit(values, [0, 1] * 20).predict_proba(values)
    assert (probabilities[:2].diagonal() >= 0.5 - 1e-9).all()


@pytest.mark.parametrize(
    ("values", "labels", "expected"),
    [
        ([[1.5, 2]], [0], [0]),
        ([[1.5], [7.5]], [0, 1], [0, 1]),
        ([[np.nan, np.nan]] * 4, [1, 0, 1, 1], [1] * 4),
        ([[3, 3]] * 4, [1, 0, 1, 1], [1] * 4),
        ([[np.nan], [np.nan], [1.5], [2.5]], [0, 0, 1, 1], [0, 0, 1, 1]),
        ([[-1e99], [-2e99], [1e99], [2e99]], [0, 0, 1, 1], [0, 0, 1, 1]),
        (TEXTS[:2], [0, 1], [0, 1]),
    ],
)
def test_the_fit_on_tiny_and_odd_input(values, labels, expected):
    fitted = NaiveBayesClassifier().fit(values, labels)
    assert fitted.predict(values).tolist() == expected
    assert fitted.partial_fit(values, labels).predict(values).tolist() == expected


def test_intervals_of_pd_cut_are_categories():
    frame = pd.DataFrame({"age": pd.cut([1, 15, np.nan, 18], [0, 10, 20]), "n": [1.5, 2, 3, 4]})
    fitted = NaiveBayesClassifier().fit(frame, list("abbb"))
    assert {"(0, 10]", "(10, 20]"} <= set(fitted.model_.to_arrow()["value"].to_pylist())


def visits(n_patients=60):
    """Each patient comes six times, with one label and nearly the same height."""
    random = np.random.default_rng(0)
    patient = np.repeat(np.arange(n_patients), 6)
    height = random.normal(170, 10, n_patients)
    is_ill = random.logistic(size=n_patients) < (height - 170) / 10
    X = pd.DataFrame({"height": height[patient].round(1), "pulse": random.normal(70, 5, len(patient)).round(1)})
    return X, np.where(is_ill[patient], "ill", "well"), patient


def test_groups_equal_the_flag_also_in_a_pipeline_and_a_search(nb):
    X, y, patient = visits()
    X.assign(mrn=patient, label=y).to_csv("a.csv", index=False)
    nb.ok("train", "a.csv", "--group", "mrn", "--model", "m.nb")
    expected = beam_nb.load("m.nb").predict_proba(X)
    assert np.abs(NaiveBayesClassifier().fit(X, y).predict_proba(X) - expected).max() > 0.1

    pipeline = Pipeline([("nb", NaiveBayesClassifier())])
    fitted = [clone(pipeline).fit(X, y, nb__groups=patient), NaiveBayesClassifier().fit(X, y, groups=list(patient))]
    with config_context(enable_metadata_routing=True):
        fitted.append(GridSearchCV(pipeline, {"nb__min_count": [1]}, cv=GroupKFold(2)).fit(X, y, groups=patient))
    for estimator in fitted:
        np.testing.assert_allclose(estimator.predict_proba(X), expected, atol=1e-7)
    of_matrix = NaiveBayesClassifier().fit(X.to_numpy(), y, groups=patient)
    np.testing.assert_allclose(of_matrix.predict_proba(X.to_numpy()), expected, atol=1e-7)
    of_matrix.partial_fit(X.to_numpy(), y, groups=patient + 100)
    with pytest.raises(ValueError, match="groups to every call"):
        of_matrix.partial_fit(X.to_numpy(), y)


def test_a_cost_moves_the_threshold():
    X, y, _ = visits()
    estimator = NaiveBayesClassifier(cost={True: 4}).fit(X, y == "ill")
    np.testing.assert_array_equal(estimator.predict(X), estimator.predict_proba(X)[:, 1] > 0.2)
    with pytest.raises(ValueError, match="cost names 'ill'"):
        NaiveBayesClassifier(cost={"ill": 4}).fit(X, y == "ill")


@pytest.mark.parametrize("options", [{}, {"boost": True}, {"plain": True}, {"family": "gaussian"}])
def test_importances_rank_the_columns_as_the_labels_were_made(options):
    rows = customers(1500, dates=True).assign(constant=1)
    X = rows.drop(columns="label")
    importances = pd.Series(NaiveBayesClassifier(**options).fit(X, rows.label).feature_importances_, X.columns)
    assert importances.sum() == pytest.approx(1)
    reads_dates = not options.keys() & {"plain", "family"}
    telling = ["age", "plan", "called"] if reads_dates else ["age", "plan"]
    assert importances[telling].min() > 1.5 * importances[["shoe", "colour", "constant"]].max()


@pytest.mark.parametrize("width", [30, 300])
def test_importances_have_one_entry_for_each_column_of_a_matrix(width):
    random = np.random.default_rng(0)
    y = random.integers(2, size=600)
    X = random.poisson(0.5, (600, width)) if width < 100 else random.normal(size=(600, width))
    X[:, 7] += 2 * y
    estimator = NaiveBayesClassifier().fit(csr_matrix(X) if width < 100 else X, y)
    assert estimator.feature_importances_.shape == (width,)
    assert estimator.feature_importances_.argmax() == 7

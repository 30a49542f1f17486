"""Every family against scikit-learn, on dense and on sparse files."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from sklearn import metrics
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from support import csv_text, fit, libsvm_text

import beam_nb

COUNTING = {"multinomial": MultinomialNB, "bernoulli": BernoulliNB, "complement": ComplementNB}
seeds, alphas = st.integers(0, 2**32), st.sampled_from([1.0, 0.5, 1e-3, 7.0])


def random_counts(seed):
    rng = np.random.default_rng(seed)
    rows, width, classes = rng.integers(30, 90), rng.integers(2, 14), rng.integers(2, 10)
    values = rng.poisson(1.2, (rows, width)) * (rng.random((rows, width)) < rng.random(width))
    return [f"k{label}" for label in np.arange(rows) % classes], values * rng.choice([1, 0.37]), rng


def matched_gaussian(values, labels):
    oracle = GaussianNB(var_smoothing=0).fit(values, labels)
    oracle.var_ += 1e-9 * values.var(axis=0)
    return oracle


@pytest.mark.parametrize("family", COUNTING)
@pytest.mark.parametrize("form", ["csv", "mllib", "libsvm"])
@given(seed=seeds, alpha=alphas)
def test_counting_families(write, family, form, seed, alpha):
    labels, values, rng = random_counts(seed)
    text = (
        libsvm_text(labels, values) if form == "libsvm" else csv_text(labels, values, " " if form == "mllib" else ",")
    )
    model = fit(write("rows", text), alpha, "empirical", family=family, target="1", block_bytes=700)
    oracle, rows = COUNTING[family](alpha=alpha).fit(values, labels), rng.poisson(1, (20, values.shape[1]))
    np.testing.assert_allclose(model.predict_proba(csr_matrix(rows)), oracle.predict_proba(rows), rtol=0, atol=1e-9)
    np.testing.assert_allclose(model.predict_joint(rows), oracle.predict_joint_log_proba(rows), rtol=1e-9, atol=1e-9)


@given(seed=seeds, alpha=alphas, separator=st.sampled_from(", "))
def test_categorical(write, seed, alpha, separator):
    labels, values, _ = random_counts(seed)
    codes = np.column_stack([np.unique(column, return_inverse=True)[1] for column in values.T])
    model = fit(write("rows", csv_text(labels, codes, separator)), alpha, "empirical", family="categorical", target="1")
    oracle = CategoricalNB(alpha=alpha).fit(codes, labels)
    np.testing.assert_allclose(model.predict_proba(codes), oracle.predict_proba(codes), rtol=0, atol=1e-9)


@given(seed=seeds)
def test_gaussian(write, seed):
    labels, values, rng = random_counts(seed)
    values = (values + rng.normal(size=values.shape)) * 10.0 ** rng.integers(-6, 7, values.shape[1])
    model = fit(
        write("rows", csv_text(labels, values)), prior="empirical", family="gaussian", target="1", block_bytes=900
    )
    expected = matched_gaussian(values, labels).predict_proba(values)
    np.testing.assert_allclose(model.predict_proba(values), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("family", ["gaussian", "categorical"])
def test_libsvm_ids_as_columns(nb, write, family):
    rng = np.random.default_rng(5)
    labels, values = list("abc" * 40), rng.integers(0, 3, (120, 6))
    nb.ok("train", write("rows.svm", libsvm_text(labels, values)), "--family", family, "--model", "m.nb")
    oracle = matched_gaussian(values, labels) if family == "gaussian" else CategoricalNB().fit(values, labels)
    result = [
        list(row["probabilities"].values()) for row in nb.lines("predict", "rows.svm", "--model", "m.nb", "--proba")
    ]
    np.testing.assert_allclose(result, oracle.predict_proba(values), atol=1e-9)
    np.testing.assert_allclose(beam_nb.load("m.nb").predict_proba(csr_matrix(values)), result, atol=1e-12)


@pytest.mark.parametrize("family", [*COUNTING, "categorical"])
@pytest.mark.parametrize("form", ["csv", "libsvm"])
@given(seed=seeds)
def test_no_smoothing_is_the_limit_of_little(write, family, form, seed):
    labels, values, rng = random_counts(seed)
    values = np.ceil(values)
    sparse = form == "libsvm" and family != "categorical"
    path = write("rows", libsvm_text(labels, values) if sparse else csv_text(labels, values))
    rows = rng.poisson(0.7, (20, values.shape[1]))
    none, little = (fit(path, alpha, family=family, target="1").predict_proba(rows) for alpha in (0, 1e-60))
    np.testing.assert_allclose(none, little, atol=1e-9)


def test_scores_are_scikit_learns(nb, write):
    rng = np.random.default_rng(1)
    labels = rng.choice(["no", "yes"], 500, p=[0.7, 0.3])
    values = rng.poisson(np.where(labels == "yes", 2, 1.5)[:, None] * [1, 2, 3] + (labels == "no")[:, None] * [1, 0, 0])
    path = write("a.txt", csv_text(labels, values, " "))
    result = nb.json("train", path, "--plain", "--test", path, "--prior", "empirical")["evaluation"]
    oracle = MultinomialNB().fit(values, labels)
    predictions, probabilities = oracle.predict(values), oracle.predict_proba(values)
    assert result["log_loss"] == pytest.approx(metrics.log_loss(labels, probabilities))
    assert result["roc_auc"] == pytest.approx(metrics.roc_auc_score(labels, probabilities[:, 1].round(12)))
    assert [list(row.values()) for row in result["confusion"].values()] == metrics.confusion_matrix(
        labels, predictions
    ).tolist()
    scores = [[row[name] for name in ("precision", "recall", "f1", "support")] for row in result["classes"].values()]
    np.testing.assert_allclose(np.transpose(scores), metrics.precision_recall_fscore_support(labels, predictions))

"""The margins of text: the kernel against plain NumPy, and what they add to the model."""

import numpy as np
import pytest
from beam_nb.learn.text._margins import MarginRows
from scipy import sparse
from sklearn.metrics import log_loss

from beam_nb import NaiveBayesClassifier
from beam_nb.learn import training


def passive_aggressive(matrix, truths, aggressiveness, order):
    """Return the mean, over the visits, of the coefficients after each visit."""
    coefficients = np.zeros((matrix.shape[1], truths.shape[1]))
    total = np.zeros_like(coefficients)
    for row in order:
        scores = matrix[row] @ coefficients
        if truths[row].any() and not truths[row].all():
            true_class = np.where(truths[row], scores, np.inf).argmin()
            rival = np.where(truths[row], -np.inf, scores).argmax()
            shortfall = max(1 - scores[true_class] + scores[rival], 0)
            step = shortfall / (2 * matrix[row] @ matrix[row] + 1 / (2 * aggressiveness[row]))
            coefficients[:, true_class] += step * matrix[row]
            coefficients[:, rival] -= step * matrix[row]
        total += coefficients
    return total / len(order)


@pytest.mark.parametrize(("n_classes", "several_labels"), [(2, False), (7, False), (37, False), (5, True)])
def test_the_kernel_is_averaged_passive_aggressive(n_classes, several_labels):
    rng = np.random.default_rng(0)
    n_rows, n_tokens = 80, 120
    idf = rng.uniform(0.5, 2, n_tokens)
    matrix = np.zeros((n_rows, n_tokens))
    views = []
    for tokens in (np.arange(n_tokens) < 30, np.arange(n_tokens) >= 30):
        has_token = (rng.random((n_rows, n_tokens)) < 0.4) & tokens
        scales = rng.uniform(0.1, 0.3, n_rows).astype(np.float32)
        matrix += has_token * idf * scales[:, None]
        rows = sparse.csr_array(has_token)
        views.append((rows.indptr.astype(np.int64), rows.indices.astype(np.int32), scales))
    truths = np.eye(n_classes, dtype=bool)[rng.integers(n_classes, size=n_rows)]
    if several_labels:
        truths = rng.random(truths.shape) < 0.3
    aggressiveness = rng.uniform(0.1, 1, n_rows)
    order = np.concatenate([rng.permutation(n_rows) for _ in range(3)])

    kernel = MarginRows(views, idf)
    margins = kernel.fit(truths.astype(np.uint8), aggressiveness, order)
    expected = passive_aggressive(matrix, truths, aggressiveness, order)
    np.testing.assert_allclose(margins[:-1, :n_classes], expected * idf[:, None], atol=1e-5)
    np.testing.assert_allclose(
        kernel.scores(order[:9], margins)[:, :n_classes], matrix[order[:9]] @ expected, atol=1e-5
    )


def texts(n_rows, seed):
    """One word tells the class. The boilerplate around it comes in long runs, which Naive Bayes counts word by word."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(8, size=n_rows)
    rows = []
    for label in labels:
        signature = label if rng.random() < 0.6 else rng.integers(8)
        words = [f"sig{signature}x{n}" for n in range(12) if rng.random() < 0.9]
        rows.append(" ".join(rng.permutation([*words, f"{rng.integers(6)}key{label}", f"w{rng.integers(500)}"])))
    return rows, labels


def test_margins_lower_the_log_loss_of_correlated_words(monkeypatch):
    train, (test, truth) = texts(800, 0), texts(1000, 1)
    with_margins = log_loss(truth, NaiveBayesClassifier().fit(*train).predict_proba(test))
    monkeypatch.setattr(training, "LEARNERS", [])
    without = log_loss(truth, NaiveBayesClassifier().fit(*train).predict_proba(test))
    assert with_margins < 0.5 * without


def test_margins_lift_a_public_text_above_a_linear_svm(nb, public):
    result = nb.json(
        "train", public / "suite/banking.train.csv.gz", "--target", "y", "--test", public / "suite/banking.test.csv.gz"
    )
    assert result["evaluation"]["accuracy"] > 0.917  # which scikit-learn's LinearSVC on TF-IDF does not reach

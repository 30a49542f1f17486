"""The calibration error and the expected rows, by class."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.naive_bayes import MultinomialNB
from support import csv_text

from beam_nb.judge.judging import Judge
from beam_nb.judge.single_label import SingleLabelEvaluation
from beam_nb.read.features.batch import Bag
from beam_nb.score.decision import Decision
from beam_nb.score.links import Scores


def evaluation_of(labels, truth, probabilities, batches=1, curves=None):
    names, name_ids = np.unique(truth, return_inverse=True)
    judge = Judge(labels, several_labels=False, curve_labels=curves)
    for rows in np.array_split(np.arange(len(truth)), batches):
        logits = np.log(np.maximum(probabilities[rows], 1e-300))
        scores = Scores(rows, probabilities[rows].argmax(axis=1), probabilities[rows], logits, logits)
        judge.add_rows(names.tolist(), Bag.even(name_ids[rows], len(rows)), scores)
    return judge.evaluation()


def random_rows(classes, rows, seed=0):
    rng = np.random.default_rng(seed)
    labels = [f"c{number:05}" for number in range(classes)]
    return labels, rng.choice(labels, rows), rng.dirichlet(np.full(classes, 1 / classes), rows)


def assert_as_scikit_learn(result, labels, truth, probabilities):
    errors = []
    for label, predicted in zip(labels, probabilities.T, strict=True):
        shares, means = calibration_curve(truth == label, predicted, pos_label=True, n_bins=15)
        sizes = np.histogram(predicted, 15, (0, 1))[0]
        errors.append(np.average(np.abs(shares - means), weights=sizes[sizes > 0]))
        assert result["classes"][label]["expected"] == pytest.approx(predicted.sum())
        if "detail" in result:
            curve = np.transpose([sizes[sizes > 0], means, shares])
            np.testing.assert_allclose(result["detail"]["reliability"][label], curve, atol=1e-9)
    assert result["calibration_error"] == pytest.approx(np.mean(errors))


@pytest.mark.parametrize(("classes", "rows"), [(2, 200_000), (3, 500), (40, 500)])
def test_the_curves_and_their_error_are_scikit_learns(classes, rows):
    labels, truth, probabilities = random_rows(classes, rows)
    result = evaluation_of(labels, truth, probabilities, batches=7, curves=labels).to_json(Decision(), detail=True)
    assert_as_scikit_learn(result, labels, truth, probabilities)


def test_errors_in_opposite_directions_do_not_cancel():
    # Each prediction is given 0.75 and three in four are right, but "no" always is and "yes" only half the time.
    probabilities = np.repeat([[0.75, 0.25], [0.25, 0.75]], 4, axis=0)
    result = evaluation_of(["no", "yes"], np.repeat(["no", "yes"], [6, 2]), probabilities).to_json(Decision())
    assert result["calibration_error"] == 0.25
    assert [(scores["support"], scores["expected"]) for scores in result["classes"].values()] == [(6, 4), (2, 4)]


def test_parts_with_other_classes_in_another_order_merge_by_name():
    labels, truth, probabilities = random_rows(5, 600)
    probabilities[:300, 0] = 0
    probabilities[:, 4] = 0  # a label that neither model has
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    parts = [
        evaluation_of(labels[3:0:-1], truth[:300], probabilities[:300, 3:0:-1]),
        SingleLabelEvaluation(),
        evaluation_of(labels[:4], truth[300:], probabilities[300:, :4]),
    ]
    for order in (parts, parts[::-1]):
        assert_as_scikit_learn(SingleLabelEvaluation.total(order).to_json(Decision()), labels, truth, probabilities)


def test_ten_thousand_classes_take_a_few_megabytes():
    labels, truth, probabilities = random_rows(10_000, 100)
    evaluation = evaluation_of(labels, truth, probabilities, batches=10)
    assert len(pickle.dumps(evaluation)) < 4 << 20
    expected = [scores["expected"] for scores in evaluation.to_json(Decision())["classes"].values()]
    np.testing.assert_allclose(expected, probabilities.sum(axis=0))


def test_the_command_prints_and_draws_them(nb, write):
    rng = np.random.default_rng(1)
    truth = rng.choice(["a", "b", "c"], 400, p=[0.6, 0.3, 0.1])
    values = rng.poisson(2 + 2 * (truth[:, None] == ["a", "b", "c"]))
    write("a.txt", csv_text(truth, values, " "))
    probabilities = MultinomialNB().fit(values, truth).predict_proba(values)
    trained = nb.json("train", "a.txt", "--alpha", 1, "--prior", "empirical", "--test", "a.txt", "--model", "m.nb")
    assert_as_scikit_learn(trained["evaluation"], "abc", truth, probabilities)
    printed = nb.ok("evaluate", "a.txt", "--model", "m.nb", "--report", "r.html").out
    page = Path("r.html").read_text()
    assert page.count('<g class="reliability"') == 3
    for label, expected in zip("abc", probabilities.sum(axis=0), strict=True):
        assert re.search(rf"{(truth == label).sum()}\s+{expected:.1f}", printed)
        assert f"<td>{(truth == label).sum()}</td><td>{expected:.1f}</td>" in page

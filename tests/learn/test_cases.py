"""Kinds of input that break other Naive Bayes libraries."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_same_model, csv_text, families, fit

import beam_nb

GAUSSIAN = {"family": "gaussian", "target": "1"}


@pytest.mark.parametrize(
    ("prior", "probability"),
    [("smoothed", 6 / 13), ("empirical", 9 / 16), ("uniform", 0.3), ("0=0.1,1=0.9", 1 / 22), ("2", 5 / 12)],
)
def test_which_prior(write, prior, probability):
    model = fit(write("a.txt", "0,2 1 / 0,1 0 / 0,1 0 / 1,0 1"), prior=prior, plain=True)
    assert model.predict_proba([[0, 1]])[0, 0] == pytest.approx(probability, abs=1e-12)


def test_no_smoothing_and_no_class_fits(write):
    model = fit(write("a.txt", "a,2 0 / a,1 0 / b,0 1"), alpha=0)
    # Each class has one zero, worth alpha over its total: 2/3 * 1/3 against 1/3 * 1/1.
    np.testing.assert_allclose(model.predict_proba([[1, 1], [1, 0]]), [[0.4, 0.6], [1, 0]])
    assert model.predict_joint([[1, 0]])[0, 1] == -np.inf


@pytest.mark.parametrize("offset", [10**9, 10**12, 10**15])
@pytest.mark.parametrize("block_bytes", [1, 1 << 20])
def test_large_offset(write, offset, block_bytes):
    rows = " / ".join(f"a,{offset + n}" for n in range(3))
    model = fit(write("a.csv", f"{rows} / b,{offset + 7} / b,{offset + 9}"), block_bytes=block_bytes, **GAUSSIAN)
    assert model.to_arrow()["variance"].to_pylist() == pytest.approx([2 / 3, 1], rel=1e-14)
    assert model.predict([[offset + 1], [offset + 8]]) == ["a", "b"]


def test_units(write):
    values = np.random.default_rng(0).normal(size=(40, 3))
    plain, scaled = (
        fit(write("a.csv", csv_text("ab" * 20, values * scale)), **GAUSSIAN).predict_proba(values * scale)
        for scale in (1, [1e6, 1, 1e-6])
    )
    np.testing.assert_allclose(plain, scaled, atol=1e-9)


def test_zero_variance(write):
    model = fit(write("a.csv", "a,5,1,0.1 / a,5,2,0.1 / b,5,8,0.1 / b,5,9,0.1 / c,6,5,0.1"), **GAUSSIAN)
    assert model.predict([[5, 1.5, 3], [5, 8.5, 3], [6, 5, 3]]) == ["a", "b", "c"]
    assert families(model)["c4"] == "ignore"


@pytest.mark.parametrize("value", [1e5, -1e300, 1.7e308])
def test_far_outlier(write, value):
    model = fit(write("a.csv", "a,1.0,3 / a,1.1,4 / b,2,3 / b,4,5"), **GAUSSIAN)
    assert model.predict_proba([[value, 4]]).tolist() == [[0, 1]]  # the wider class
    counts = fit(write("a.txt", "a,9 1 / b,1 9"), plain=True).predict_proba([[abs(value), 0], [abs(value)] * 2])
    assert counts[0].tolist() == [1, 0]
    assert counts[1].sum() == pytest.approx(1)


def test_unseen_category_is_an_empty_cell(write):
    model = fit(write("a.csv", "a,1,1 / a,1,2 / b,2,2 / a,2,1"), family="categorical", target="1")
    probabilities = model.predict_proba([[7, 2], [None, 2], [7, 7]])
    np.testing.assert_allclose(probabilities[0], probabilities[1])
    np.testing.assert_allclose(probabilities[2], [4 / 6, 2 / 6])


@pytest.mark.parametrize("labels", [["3", "7", "-1"], ["yes", "no"], ["01", "02", "A1"], ["1.1", "1.10"]])
def test_labels_are_never_ranks(nb, write, labels):
    write("a.txt", csv_text(labels, 9 * np.eye(3, dtype=int)[: len(labels)], " "))
    nb.ok("train", "a.txt", "--model", "m.nb")
    assert [row["prediction"] for row in nb.lines("predict", "a.txt", "--model", "m.nb")] == labels


def test_spellings_of_a_number_are_one_class(write):
    assert fit(write("a.txt", "1,1 0 / +1,1 0 / 1.0,1 0 /  1 ,1 0 / -1,0 1")).class_counts == {"-1": 1, "1": 4}


def test_sorted_file_and_late_class(write):
    rng = np.random.default_rng(0)
    rows = [f"a,{rng.integers(2)},\n" for _ in range(700_000)]
    rows += [f"{'abz'[n // 2000]},{rng.integers(9)},{rng.normal():.3f}\n" for n in range(4100)]
    in_order = fit(write("sorted.csv", "".join(rows) * 2), target="1", block_bytes=1 << 20)
    shuffled = fit(write("shuffled.csv", "".join(rng.permutation(rows * 2))), target="1")
    assert_same_model(in_order, shuffled)
    assert families(in_order) == families(shuffled)
    assert "bernoulli" not in families(in_order).values()


def test_one_class(nb, write):
    result = nb.ok("train", write("a.txt", "spam,1 0 / spam,2 1"), "--model", "m.nb")
    assert "can only predict that class" in result.err
    assert beam_nb.load("m.nb").predict_proba([[0, 5]]).tolist() == [[1]]


def test_ties_go_to_the_larger_prior_then_the_first_label(write):
    assert fit(write("a.txt", "b,1 1 / a,1 1")).predict([[1, 1]]) == ["a"]
    assert fit(write("a.txt", "b,1 1 / b,1 1 / a,2 2"), family="complement").predict([[1, 1]]) == ["b"]


@pytest.mark.parametrize("family", ["multinomial", "bernoulli", "complement"])
def test_wider_test_vector(write, family):
    model = fit(write("a.svm", "a 1:2 4:1 / b 2:3 / b 2:1 4:1"), family=family)
    plain, wider, unseen = model.predict_joint(
        [{"features": {1: 1, **more}} for more in ({}, {0: 1, 5: 3, 2**31 - 1: 1}, {3: 1})]
    )
    assert plain.tolist() == wider.tolist() != unseen.tolist()


def test_id_zero_widens_the_vector(nb, write):
    nb.ok("train", write("a.svm", "a 0:2 2:1 / b 2:3"), "--plain", "--model", "m.nb")
    np.testing.assert_allclose(
        np.exp(json.loads(nb.ok("inspect", "m.nb", "--parameters").out)["theta"][0]), [3 / 6, 1 / 6, 2 / 6]
    )


@pytest.mark.parametrize(
    ("rows", "flags", "words"),
    [
        ("0,1 2 3 / 1,4 5 6 / 0,1 2 / 1,3 2 1", [], ["line 3", "2 values"]),
        ("0,1 2 / 1,4 5 6 / 0,1 2 3 / 1,3 2 1", [], ["line 1", "2 values"]),
        ("0,1,2,3 / 1,4,5,6 / 0,1,2 / 1,3,2,1", ["--target", "1"], ["line 3", "3 fields"]),
        ("0,1,2 / 1,4,5,6 / 0,1,2,3 / 1,3,2,1", ["--target", "1"], ["line 1", "3 fields"]),
        ("0,1,2 / 1,4,5 / 0,1,2,9", ["--target", "1"], ["line 3", "4 fields"]),
        ("0,1 2 / 1,3 -1", ["--family", "multinomial"], ["line 2", "column c2.2", "--family gaussian"]),
        ("0,1,2 / 1,3,-1", ["--target", "1", "--family", "multinomial"], ["line 2", "column c3", "--family gaussian"]),
        ("0 1:1 / 1 1:2 7:-1", ["--family", "multinomial"], ["line 2", "column 7", "--family gaussian"]),
        ("0,1.5 / 1,2.5 / 0,inf", ["--target", "1"], ["line 3", "not finite"]),
        ("0,inf / 1,2.5 / 0,1.5", ["--target", "1"], ["line 1", "not finite"]),
        ("0,1.5 / 1,1e999 / 0,2", ["--target", "1"], ["line 2", "not finite"]),
        ("0,1.5 / 1,1e200 / 0,2", ["--target", "1"], ["line 2", "limit"]),
        ("0,1.5,2 / 1,2..5,3 / 0,2,4", ["--target", "1"], ["line 2", "'2..5'", "--column"]),
        ("0,1 2 / 1,x 3 / 0,2 4", [], ["line 2", "'x'"]),
        ("0 1:1 / 1 2:nan", [], ["line 2", "'2:nan'"]),
        ("0 1:1 2:1 / 1 2: 3:1", [], ["line 2", "'2:'"]),
        ("0 1:1 / 1 2:1 1:1 2:3", [], ["line 2", "feature 2 appears twice"]),
        ("0 1:1 / 1 2147483648:1", [], ["line 2", "2^31"]),
        ("0 1:1 2:1 / 1:1 2:1", [], ["line 2", "no label"]),
    ],
)
def test_bad_rows_are_named_and_the_model_is_kept(nb, write, tmp_path, rows, flags, words):
    model = write("m.nb", b"the previous model")
    error = nb.error("train", write("bad.txt", rows), "--model", model, *flags)
    assert all(word in error for word in ["bad.txt", *words]), error
    assert model.read_bytes() == b"the previous model"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.txt", "m.nb"]


def test_columns_reordered(nb, write):
    nb.ok("train", write("a.csv", "x,w,label / 1.5,9,a / 2,8,a / 7,1,b / 8.5,3,b"), "--model", "m.nb")
    other = write("b.csv", "LABEL,extra, W ,x / a,q,9,1.5 / a,r,8,2 / b,s,1,7 / b,t,3,8.5")
    assert nb.lines("predict", other, "--model", "m.nb") == nb.lines("predict", "a.csv", "--model", "m.nb")
    assert "no column 'w'" in nb.error("predict", write("c.csv", "x,label / 1,a"), "--model", "m.nb")


def test_many_classes_cost_what_their_counts_do(write):
    lines = (f"k{n} {' '.join(f'{20 * n + i}:1' for i in range(1, 21))}\n" for n in range(10_000))
    model = fit(write("a.svm", "".join(lines)), plain=True)
    assert model.predict([{"features": {20 * 777 + 3: 2}}]) == ["k777"]
    assert model.totals.nbytes < 20 * 200_000
    assert len(model.additive.scorer._term_scorers[0].kernel.deltas) == 200_000


def test_scoring_is_read_only(write):
    model = fit(write("a.csv", "a,1,1 / a,1,2 / b,2,2"), family="categorical", target="1")
    rows = [[1, 2], [2, 2]]
    before = model.predict_proba(rows).tolist()

    def again(unseen):
        model.predict([[unseen, unseen + 1]])
        return model.predict_proba(rows).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(again, range(10, 110))) == [before] * 100

"""An embedding is learnt as scikit-learn's logistic regression would, and works with everything else."""

import json
import pickle
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from support import fit

import beam_nb
from beam_nb import NaiveBayesClassifier
from beam_nb.learn.linear import regression
from beam_nb.learn.linear.regression import Examples, Regression, fit_regression

WIDTH = 40


def vectors(n_rows, seed, width=WIDTH, n_classes=3):
    """The classes differ along weak directions, under noise that all the values share. Naive Bayes does badly."""
    world, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    labels = random.integers(n_classes, size=n_rows)
    shared_noise = random.normal(size=(n_rows, 3)) @ world.normal(size=(3, width))
    means = world.normal(size=(n_classes, width)) * 2 / width**0.5
    return (means[labels] + shared_noise + random.normal(size=(n_rows, width))).astype(np.float32), labels


def table(n_rows, seed):
    values, labels = vectors(n_rows, seed)
    return pd.DataFrame({"vector": list(values), "label": [f"c{label}" for label in labels]})


def trained(rows, path, **options):
    rows.to_parquet(path)
    return fit(path, target="label", **options)


TEST = table(2000, 99)


def loss(model):
    return log_loss(TEST.label, model.predict_proba(TEST))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trained(table(900, 0), tmp_path_factory.mktemp("embeddings") / "a.parquet")


@pytest.mark.parametrize("several_labels", [False, True])
def test_the_regression_agrees_with_scikit_learn(several_labels, monkeypatch):
    monkeypatch.setattr(regression, "_TOLERANCE", 1e-9)
    monkeypatch.setattr(regression, "_CHUNK_VALUES", 4000)
    values, labels = vectors(600, 0)
    values -= values.mean(axis=0)
    prior = np.full((3, 1), np.log(1 / 2))
    examples = Examples(values, np.eye(3, dtype=np.float32)[labels].T, np.ones(600), prior, several_labels)
    zeros = Regression.zeros(examples)
    weights = fit_regression(examples, 50, zeros, zeros).weights
    targets = [labels == label for label in range(3)] if several_labels else [labels]
    expected = np.vstack([LogisticRegression(C=1 / 50, tol=1e-8).fit(values, y).coef_ for y in targets])
    np.testing.assert_allclose(weights, expected, atol=2e-3)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("n_rows", "n_draws"), [(45, 8), (2500, 1)])
def test_it_is_as_good_as_a_tuned_logistic_regression(tmp_path, n_rows, n_draws):
    """On few rows either one's choice of a penalty is partly luck, so they are compared over several draws."""
    ours = theirs = 0
    for seed in range(n_draws):
        rows = table(n_rows, seed)
        tuned = LogisticRegressionCV(Cs=[0.01, 0.1, 1], cv=3, scoring="neg_log_loss")
        theirs += log_loss(
            TEST.label, tuned.fit(np.stack(rows.vector), rows.label).predict_proba(np.stack(TEST.vector))
        )
        ours += loss(trained(rows, tmp_path / "a.parquet"))
    assert ours < 1.05 * theirs


def test_lists_columns_and_arrays_give_one_model(tmp_path):
    values, labels = vectors(200, 0, width=256)
    values = values.astype(float).round(3)
    rows = pd.DataFrame({"vector": list(values), "label": labels})
    rows.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    pd.DataFrame(values).add_prefix("e").assign(label=labels).to_csv(tmp_path / "a.csv", index=False)
    models = [fit(tmp_path / "a.jsonl"), fit(tmp_path / "a.csv"), trained(rows, tmp_path / "a.parquet")]
    models.append(NaiveBayesClassifier().fit(values, labels).model_)
    new_values, new_labels = vectors(500, 1, width=256)
    for each in models:
        assert len(each.schema.embedded_slots) == 256
        assert not len(each.totals.histograms.keys)
        assert np.mean(each.predict_proba(new_values).argmax(axis=1) == new_labels) > 0.6


def test_ordinary_wide_tables_and_counts_keep_their_terms(tmp_path):
    values, labels = vectors(60, 0, width=300)
    for matrix, options in (
        (values * 1.1 ** np.arange(300), {}),
        (np.abs(values).round(), {}),
        (values, {"boost": True}),
    ):
        assert not NaiveBayesClassifier(**options).fit(matrix, labels).model_.schema.embedded_slots
    for lists, is_embedded in ((np.abs(values).round(), False), (np.abs(values), True)):
        rows = pd.DataFrame({"vector": list(lists), "label": labels})
        assert bool(trained(rows, tmp_path / "a.parquet").schema.embedded_slots) == is_embedded


def test_quantised_and_dead_values_belong_to_the_embedding():
    values, labels = vectors(60, 0, width=300)
    assert len(NaiveBayesClassifier().fit((10 * values).astype(np.int8), labels).model_.schema.embedded_slots) == 300
    values[:, 100] *= 1e-30
    model = NaiveBayesClassifier().fit(values, labels).model_
    assert len(model.schema.embedded_slots) == 300
    assert not model.additive.terms[0].formula.first[:, 100].any()


def test_a_missing_embedding_leaves_the_class_shares(tmp_path):
    rows = table(900, 0)
    rows = rows[(rows.label == "c0") | (rows.index < 200)]
    model = trained(rows, tmp_path / "a.parquet")
    shares = rows.label.value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(model.predict_proba([{"vector": None}])[0], shares, atol=0.02)


def test_drift_tells_another_embedding_model_from_another_mix_of_classes(nb, tmp_path):
    offsets = np.random.default_rng(0).normal(size=WIDTH).astype(np.float32)
    old, new = (rows.assign(vector=[row + offsets for row in rows.vector]) for rows in (table(600, 0), TEST[:600]))
    model = trained(old, tmp_path / "a.parquet")
    model.save("m.nb")
    shuffled = new.assign(vector=[row[::-1] for row in new.vector])
    blank = new.assign(vector=new.vector.where(new.index % 2 == 0, None))
    for rows, has_drifted in ((new[:12], False), (new[new.label == "c0"], False), (shuffled, True), (blank, True)):
        rows[["vector"]].to_parquet("new.parquet")
        [column] = json.loads(nb("drift", "new.parquet", "--model", "m.nb", "--json").out)["columns"]
        assert (column["name"], column["drifted"]) == ("vector", has_drifted)
    with pytest.warns(beam_nb.InputWarning, match="another embedding model"):
        model.predict(shuffled)


def test_one_row_of_each_class_is_enough(tmp_path):
    rows = pd.DataFrame({"vector": list(np.eye(3, WIDTH) - 0.5), "label": list("abc")})
    assert trained(rows, tmp_path / "a.parquet").predict(rows) == list("abc")


def test_an_explanation_gives_it_one_contribution_and_a_gap_none(model):
    explanation = model.explain(TEST.iloc[0])
    [feature] = explanation["features"]
    assert feature["column"] == "vector"
    assert feature["weight"] + explanation["prior"] == pytest.approx(explanation["log_odds"], abs=1e-9)
    assert not any(feature["weight"] for feature in model.explain({"vector": None})["features"])


def test_changes_stay_near_retraining(model, tmp_path):
    more = table(900, 2)
    retrained = loss(trained(pd.concat([table(900, 0), more]), tmp_path / "a.parquet"))
    assert loss(model.update(more)) < min(1.02 * retrained, loss(model))
    assert loss(model.merge(trained(more, tmp_path / "b.parquet"))) < 1.02 * retrained
    assert loss(model.forget(table(900, 0)[:50])) < 1.02 * loss(model)


@pytest.mark.parametrize("n_rows", [1, 30])
def test_many_small_updates_do_no_harm(model, n_rows):
    more = table(20 * n_rows, 2)
    updated = model
    for start in range(0, len(more), n_rows):
        updated = updated.update(more[start : start + n_rows])
    assert loss(updated) < 1.01 * loss(model)


def test_a_new_class_is_learnt_by_an_update(model, tmp_path):
    rows = table(900, 0)
    two_classes = trained(rows[rows.label != "c1"], tmp_path / "a.parquet")
    assert loss(two_classes.update(rows[rows.label == "c1"], new_classes=True)) < 1.15 * loss(model)


def test_several_labels(tmp_path):
    def labelled(rows):
        return rows.assign(label=[[label, "high"] if row[0] > 0 else [label] for row, label in rows.to_numpy()])

    model = trained(labelled(table(600, 0)), tmp_path / "a.parquet").update(labelled(table(100, 1)))
    is_high = model.predict_proba(TEST)[:, model.labels.index("high")] > 0.5
    assert np.mean(is_high == (np.stack(TEST.vector)[:, 0] > 0)) > 0.9


def test_the_commands(nb, model):
    model.save("m.nb")
    TEST.to_parquet("test.parquet")
    TEST[:300].assign(vector=TEST.vector * 100).to_parquet("broken.parquet")
    assert loss(beam_nb.load("m.nb")) == loss(model)
    [information] = json.loads(nb.ok("inspect", "m.nb", "--json", "--report", "m.html").out)["information"]
    assert (information["column"], information["family"]) == ("vector", "embedding")
    assert information["bits"] == pytest.approx((np.log(3) - loss(model)) / np.log(2), abs=0.1)
    assert "vector" in Path("m.html").read_text()
    assert "No drift" in nb.ok("drift", "test.parquet", "--model", "m.nb").out
    assert "Drift in 'vector" in nb("drift", "broken.parquet", "--model", "m.nb").out
    assert nb.json("cv", "test.parquet", "--folds", 2)["log_loss"] == pytest.approx(loss(model), rel=0.1)

    nb.ok("export", "m.nb", "--to", "sklearn", "--output", "m.pkl")
    exported = pickle.loads(Path("m.pkl").read_bytes())
    np.testing.assert_allclose(exported.predict_proba(np.stack(TEST.vector)), model.predict_proba(TEST), atol=1e-8)
    nb.ok("export", "m.nb", "--to", "onnx", "--output", "m.onnx")
    outputs = onnxruntime.InferenceSession("m.onnx").run(
        ["probabilities"], {"vector": np.stack(TEST.vector).astype(float)}
    )
    np.testing.assert_allclose(outputs[0], model.predict_proba(TEST), atol=1e-8)

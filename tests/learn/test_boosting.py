"""Trees under --boost."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from support import assembled, assert_same_model, limit_the_sample, source_of, summed

import beam_nb
from beam_nb import InputError, NaiveBayesClassifier
from beam_nb.learn.trees import boosting
from beam_nb.learn.trees.learner import TreesPart


def table(n_rows, seed, n_classes=2):
    """Three columns act together, and a shop of many values shifts the odds."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(n_rows, 4)).round(2)).add_prefix("x")
    shops = rng.integers(50, size=n_rows)
    odds = 4 * ((rows.x0 > -0.5) & (rows.x1 > -0.5) & (rows.x2 > -0.5)) - 2 + shops % 2 + rng.logistic(size=n_rows) / 3
    rows.loc[::13, "x3"] = np.nan
    classes = np.where(odds > 0, 1 + (rows.x0 > rows.x1) * (n_classes - 2), 0)
    return rows.assign(shop=[f"s{shop}" for shop in shops], plan=rng.choice(["p", "q"], n_rows)), classes


@pytest.mark.parametrize("n_classes", [2, 3])
def test_trees_are_as_good_as_scikit_learns_and_explain_exactly(n_classes, tmp_path):
    (rows, y), (test, truth) = table(2500, 0, n_classes), table(2000, 1, n_classes)
    default, boosted = (NaiveBayesClassifier(boost=boost).fit(rows, y) for boost in (False, True))
    coded = [frame.astype({"shop": "category", "plan": "category"}) for frame in (rows, test)]
    peer = log_loss(truth, HistGradientBoostingClassifier(max_iter=40).fit(coded[0], y).predict_proba(coded[1]))
    assert log_loss(truth, boosted.predict_proba(test)) < min(1.05 * peer, log_loss(truth, default.predict_proba(test)))
    boosted.model_.save(tmp_path / "m.nb")
    model, some = beam_nb.load(tmp_path / "m.nb"), test[:40].assign(shop=["new", None, *test.shop[2:40]])
    with pytest.warns(UserWarning, match="never saw"):
        probabilities, explanations = np.sort(boosted.predict_proba(some)), model.explain_many(some)
    for why, row in zip(explanations, probabilities, strict=True):
        assert why["prior"] + sum(feature["weight"] for feature in why["features"]) == pytest.approx(
            np.log(row[-1] / row[-2])
        )
    assert any(feature["column"] == "x0 (trees)" for feature in explanations[0]["features"])


def test_on_noise_trees_do_no_harm():
    (rows, _), (test, truth) = table(1000, 0), table(2000, 1)
    y = np.random.default_rng(2).permutation(truth[:1000])
    default, boosted = (
        log_loss(truth, NaiveBayesClassifier(boost=boost).fit(rows, y).predict_proba(test)) for boost in (False, True)
    )
    assert boosted < 1.02 * default


def test_the_trees_depend_on_no_order_and_no_number_of_cores(tmp_path, monkeypatch):
    limit_the_sample(monkeypatch, 500)  # so that the trees have a larger sample than the weights
    monkeypatch.setattr(boosting, "_MIN_WORK_FOR_THREADS", 0)
    monkeypatch.setattr(boosting, "_MAX_TREES", 20)
    rows, y = table(1500, 0)
    models = []
    for step, n_cores in ((1, 1), (-1, 3)):
        monkeypatch.setattr(boosting, "cores", lambda n_cores=n_cores: n_cores)
        rows.assign(label=y)[::step].to_csv(tmp_path / "a.csv", index=False)
        models.append(assembled(summed(source_of(tmp_path / "a.csv", block_bytes=9000 * n_cores, boost=True))))
    assert models[0].fit.find(TreesPart).trees.support[0].sum() == 1500
    assert_same_model(*models)


def test_commands_describe_refuse_and_drop_trees(nb):
    rows, y = table(800, 0)
    rows = rows.assign(label=y)
    rows[:700].to_csv("a.csv", index=False)
    assert nb.json("train", "a.csv", "--boost", "--model", "m.nb", "--report", "r.html")["trees"] > 5
    assert {column["column"] for column in nb.json("inspect", "m.nb")["forest"]["columns"][:3]} == {"x0", "x1", "x2"}
    assert "What the trees add" in Path("r.html").read_text()
    for target in ("sql", "sklearn", "spark"):
        assert "the model's trees" in nb.error("export", "m.nb", "--to", target, "--output", "out")
    assert "cannot go with --plain" in nb.error("train", "a.csv", "--boost", "--plain", "--model", "p.nb")
    with pytest.raises(InputError, match="boost=True keep_sample=True"):
        beam_nb.load("m.nb").update(rows[700:])
    with pytest.warns(UserWarning, match="they are dropped"):
        assert beam_nb.load("m.nb").forget(rows[:10]).summary()["trees"] == 0
    nb.ok("train", "a.csv", "--boost", "--keep-sample", "--model", "kept.nb")
    changed = beam_nb.load("kept.nb").update(rows[700:]).forget(rows[700:])
    np.testing.assert_allclose(changed.predict_proba(rows), beam_nb.load("m.nb").predict_proba(rows), atol=1e-5)


@pytest.mark.parametrize("n_labels", [3, 40])
def test_trees_beside_text_with_several_labels(nb, n_labels):
    rows, y = table(1500, 0)
    topics = np.arange(1500) % n_labels
    rows["note"] = [f"this is about topic{topic} again" for topic in topics]
    rows["label"] = [[f"t{topic}", *["hit"] * int(hit)] for topic, hit in zip(topics, y, strict=True)]
    rows.to_json("a.jsonl", orient="records", lines=True)
    arguments = "train", "a.jsonl", "--column", "note=text", "--holdout", 0.3, "--model", "m.nb"
    default, boosted = (nb.json(*arguments, *flags) for flags in ([], ["--boost"]))
    assert boosted["trees"]
    assert boosted["evaluation"]["log_loss"] < default["evaluation"]["log_loss"]
    model, row = beam_nb.load("m.nb"), json.loads(Path("a.jsonl").read_text().splitlines()[1])
    why, highest = model.explain(row), model.predict_joint([row]).max()
    assert why["prior"] + sum(feature["weight"] for feature in why["features"]) == pytest.approx(highest)

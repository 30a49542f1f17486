"""The comparison of a new model with an old one, by the pass that `evaluate --against` runs."""

import numpy as np
import pytest
from customers import customers, saved
from scipy.stats import ttest_rel
from support import fit, source_of, summed

from beam_nb.judge.intervals import PairedRatios
from beam_nb.options import Options
from beam_nb.passes.evaluate import ComparedModels, EvaluatePass
from beam_nb.passes.protocol import SumsByName
from beam_nb.passes.running import finish

THRESHOLD = {"threshold": {"leave": 0.2}}
COSTS = {"cost": {"leave": 5}}
TEST_ROWS = customers(1000, 9)


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    path = tmp_path_factory.mktemp("comparing") / "train.csv"
    return lambda rows, **options: fit(saved(rows, path), **{"target": "label"} | options)


@pytest.fixture(scope="module")
def old(train):
    return train(customers(1500))


@pytest.fixture
def evaluate(tmp_path):
    """Compare two models in several tasks, whose sums are merged."""

    def evaluate(new, old, rows=TEST_ROWS, by=None):
        source = source_of(saved(rows, tmp_path / "test.csv"), 1 << 14, like=old)
        the_pass = EvaluatePass(Options(), by=by)
        models = ComparedModels(new, old, old.schema)
        sums = SumsByName.total(summed(source.with_schema(new.schema), the_pass, models))
        return finish(the_pass, sums, models, of_files=True)[1].report

    return evaluate


@pytest.mark.parametrize("rule", [{}, THRESHOLD, COSTS])
def test_retraining_passes_but_late_labels_and_a_lost_column_do_not(train, old, evaluate, rule):
    rows = customers(1500, 1)

    def reasons(training_rows):
        return evaluate(train(training_rows).deciding(**rule), old.deciding(**rule))["against"]["reasons"]

    assert reasons(rows) == []
    assert {"log_loss", "recall"} <= set(reasons(rows.assign(label=rows.label.where(rows.index < 60, "stay"))))
    assert "log_loss" in reasons(rows.assign(plan="basic"))


def test_a_model_of_one_class_is_stopped(train, old, evaluate):
    against = evaluate(train(customers(200).assign(label="stay")), old.deciding(**THRESHOLD))["against"]
    assert against["reasons"] == ["log_loss", "recall"]


@pytest.mark.parametrize(
    ("rule", "reasons"),
    [(THRESHOLD, ["recall"]), (COSTS, ["cost", "recall"]), ({"threshold": {"leave": 0.7}}, ["precision"])],
)
def test_a_lost_rule_is_stopped(old, evaluate, rule, reasons):
    assert evaluate(old, old.deciding(**rule), customers(2500, 9))["against"]["reasons"] == reasons


def test_a_lower_threshold_is_a_choice(old, evaluate):
    assert not evaluate(old.deciding(**THRESHOLD), old.deciding(threshold={"leave": 0.75}))["against"]["worse"]


def test_lost_abstaining_is_stopped_and_new_abstaining_is_not(train, evaluate):
    model = train(customers(1500), target="plan")
    abstaining = model.deciding(threshold=0.6)
    assert evaluate(model, abstaining)["against"]["reasons"] == ["precision"]
    assert not evaluate(abstaining, model)["against"]["worse"]


def test_the_cost_gets_a_paired_t_test_at_the_same_prices(old, evaluate):
    pricing = old.deciding(**COSTS)
    cost = evaluate(old, pricing)["against"]["decisions"][0]
    prices = np.where(TEST_ROWS.label == "leave", 5, 1)
    new_costs, old_costs = (prices * (model.predict(TEST_ROWS) != TEST_ROWS.label) for model in (old, pricing))
    assert (cost["new"], cost["old"]) == pytest.approx((new_costs.mean(), old_costs.mean()))
    assert cost["interval"] == pytest.approx(ttest_rel(new_costs, old_costs).confidence_interval(), rel=1e-4)


def test_several_labels(train, evaluate):
    def tagged(rows):
        return rows.assign(label=rows.label + np.where(rows.age > 60, "|old", ""))

    model = train(tagged(customers(800)), target_separator="|")
    rows = tagged(TEST_ROWS)
    rows["label"] = rows.label.where(rows.colour != "red", rows.label[::-1].to_numpy())
    result = evaluate(model, model.deciding(**COSTS, **THRESHOLD), rows, by="colour")
    against = result["against"]
    cost, recall, precision = against["decisions"]
    assert "recall" in against["reasons"]
    assert cost["old"] * len(rows) == pytest.approx(against["cost"])
    for test in (recall, precision):
        assert [test["new"], test["old"]] == [each["classes"]["leave"][test["measure"]] for each in (result, against)]
    assert [segment["value"] for segment in result["by"] if "worse_than_shares" in segment] == ["red"]


def test_three_lost_rows_may_be_chance():
    ones = np.ones(3)
    assert PairedRatios.of(np.array([0 * ones, ones]), np.array([ones, ones])).interval(are_proportions=True)[1] > 0

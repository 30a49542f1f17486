"""ONNX Runtime against the model's own probabilities and decisions."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from customers import customers, saved
from support import fit, libsvm_text

from beam_nb.errors import InputError
from beam_nb.export.onnx import to_onnx
from beam_nb.learn.trees.learner import tree_count

pytestmark = pytest.mark.filterwarnings("ignore::beam_nb.InputWarning")


def feed(rows):
    def typed(cells):
        if cells.dtype.kind == "M":
            return cells.to_numpy().astype("M8[s]").view(np.int64)
        return cells.fillna("").to_numpy(object) if cells.dtype == object else cells.to_numpy(float)

    return {name: typed(cells) for name, cells in rows.items()}


def assert_agrees(model, rows, inputs):
    exported = to_onnx(model.additive)
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    labels, probabilities = session.run(
        ["label", "probabilities"], {declared.name: inputs[declared.name] for declared in session.get_inputs()}
    )
    np.testing.assert_allclose(probabilities, model.predict_proba(rows), atol=1e-8)
    if model.schema.several_labels:
        assert [set(np.compress(is_predicted, model.labels)) for is_predicted in labels] == list(
            map(set, model.predict(rows))
        )
    else:
        assert labels.tolist() == [label or "" for label in model.predict(rows)]


@pytest.mark.parametrize("labels", ["two", "three", "several"])
@pytest.mark.parametrize("options", [{}, {"boost": True}, {"plain": True}, {"family": "gaussian", "missing": ("42",)}])
def test_tables_with_gaps_dates_and_unseen_values(tmp_path, labels, options):
    rows = customers(1500, dates=True).assign(member=np.arange(1500) % 2)
    if labels == "several" and not options.keys() <= {"boost"}:
        options = {"columns": (("colour", "ignore"),)}
    if labels != "two":
        rows["label"] = rows.label.where(rows.age < 65, "retired" if labels == "three" else rows.label + "|retired")
    model = fit(saved(rows, tmp_path / "a.csv"), target_separator="|" if labels == "several" else None, **options)
    assert bool(tree_count(model.fit)) == ("boost" in options)
    new = customers(300, 1, dates=True).assign(member=np.arange(300) % 2.0)
    new.loc[:40, "plan"] = "gold"
    new.loc[30:60, "age"] = np.nan
    new.loc[50:70, "member"] = np.nan
    new.loc[80:90, "age"] = 500
    for decided in (
        model,
        model.deciding(cost={"leave": 4}),
        model.deciding(threshold={"leave": 0.3}),
        model.deciding(threshold=0.7),
    ):
        assert_agrees(decided, new, feed(new))


@pytest.mark.parametrize("options", [{}, {"family": "multinomial"}, {"family": "bernoulli"}, {"family": "complement"}])
def test_vectors(write, tmp_path, options):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=400)
    matrix = rng.poisson(rng.random((3, 12))[labels]).astype(float)
    model = fit(write("a.svm", libsvm_text(labels, matrix)), **options)
    assert_agrees(model, matrix, {model.schema.feature_inputs[0].name: matrix})
    pd.DataFrame({"label": labels, "v": list(matrix)}).to_parquet(tmp_path / "a.parquet")
    model = fit(tmp_path / "a.parquet", **options)
    assert_agrees(model, matrix, {"v": matrix})


def test_a_column_may_be_named_as_an_output_is(tmp_path):
    rows = customers(300).rename(columns={"label": "y", "plan": "label"})
    assert_agrees(
        fit(saved(rows, tmp_path / "a.csv"), target="y"), rows, feed(rows.rename(columns={"label": "input_label"}))
    )


def test_text_is_refused_naming_the_server(tmp_path):
    with pytest.raises(InputError, match=r"'note', which is text.*beam-nb serve"):
        to_onnx(fit(saved(customers(200, text=True), tmp_path / "a.csv")).additive)


@pytest.mark.parametrize("spelt", [str, str.lower])
def test_a_typed_boolean_has_its_usual_spellings(tmp_path, spelt):
    rows = customers(300).eval("plan = plan == 'basic'")
    rows.to_parquet(tmp_path / "a.parquet")
    assert_agrees(fit(tmp_path / "a.parquet"), rows, feed(rows.assign(plan=rows.plan.map(str).map(spelt))))

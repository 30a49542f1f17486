"""The methods that answer for many rows at once agree with those that answer for one."""

import numpy as np
import pytest

import beam_nb


@pytest.mark.parametrize("flags", [[], ["--alpha", 1], ["--alpha", 0]])
def test_explanations_and_predictions_of_many_rows(nb, write, flags):
    random = np.random.default_rng(0)
    rows = [
        {
            "size": None if number % 7 == 0 else round(random.normal(number % 3), 2),
            "shade": f"s{random.integers(4) + number % 3}",
            "note": " ".join(f"w{word}" for word in random.integers(30, size=number % 5)),
            "label": "abc"[number % 3],
        }
        for number in range(2500)
    ]
    lines = [",".join("" if cell is None else str(cell) for cell in row.values()) for row in rows]
    path = write("a.csv", "\n".join([",".join(rows[0]), *lines]))
    nb.ok("train", path, "--model", "m.nb", "--column", "note=text", *flags)
    model = beam_nb.load("m.nb")
    many = model.explain_many(rows, most=2)
    for row, short in list(zip(rows, many, strict=True))[::61]:
        whole = model.explain(row)
        assert (short["prediction"], short["features"]) == (model.predict_one(row), whole["features"][:2])
        assert short["others"] == pytest.approx(sum(feature["weight"] for feature in whole["features"][2:]))
    joint = np.sort(model.predict_joint(rows), axis=1)
    assert [why["log_odds"] for why in many] == pytest.approx(joint[:, -1] - joint[:, -2])
    rows[1]["label"] = None
    classified = model.classify(rows)
    assert [prediction.get("label") for prediction in classified] == [row["label"] for row in rows]
    assert [prediction["prediction"] for prediction in classified] == model.predict(rows)
    assert [list(prediction["probabilities"].values()) for prediction in classified] == model.predict_proba(
        rows
    ).tolist()

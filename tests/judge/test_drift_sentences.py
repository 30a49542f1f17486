"""The sentences that say what has drifted."""

import numpy as np
import pandas as pd

import beam_nb


def test_a_stuck_value_is_named_although_most_rows_are_empty():
    rows = pd.DataFrame({"plan": np.resize(["a", "b", "c", "d", *[None] * 6], 600), "noise": np.arange(600) % 7})
    labels = np.where(rows.plan.isin(["a", "b"]) ^ (rows.index % 9 < 2), "stay", "leave")
    model = beam_nb.train(rows.assign(label=labels), "label", plain=True)
    worst = model.drift(rows.assign(plan=rows.plan.where(rows.plan.isna(), "a")))["columns"][0]
    assert worst["problem"].startswith("has the value 'a' in every row that is not empty")

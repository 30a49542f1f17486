"""The importance of an embedding is measured on held-out rows, which a few large groups make hard to find."""

import numpy as np
import pandas as pd
import pytest

import beam_nb
from beam_nb.learn import learner
from beam_nb.learn.linear.part import LinearPart


@pytest.mark.parametrize(("n_groups", "validation_share"), [(1, 0), (3, 0), (3, 1)])
def test_all_groups_on_one_side_of_the_validation_split(monkeypatch, n_groups, validation_share):
    monkeypatch.setattr(learner, "_VALIDATION_SHARE", validation_share)
    if n_groups > 1:  # A single group is one-sided under cross-validation too.
        monkeypatch.setattr(learner, "_MAX_ROWS_TO_CROSS_VALIDATE", 0)
    is_second = np.arange(120) % 7 < 3
    vectors = np.random.default_rng(0).normal(size=(120, 40)) + is_second[:, None]
    rows = pd.DataFrame({"vector": list(vectors), "store": np.arange(120) % n_groups})
    model = beam_nb.train(rows.assign(label=np.where(is_second, "b", "a")), "label", group="store")
    figures = model.fit.find(LinearPart).figures
    assert figures.size > 1
    assert figures.bits > 0.5

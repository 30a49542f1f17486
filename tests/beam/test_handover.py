"""What one pass hands to the next can go from worker to worker, also after it has been used."""

import pickle

import pytest
from customers import customers, saved

from beam_nb.passes.cv.score_pass import ScoreFolds


@pytest.mark.parametrize("flags", [[], ["--plain"]])
def test_the_sums_of_folds_travel_without_their_models(nb, monkeypatch, flags):
    start, copies = ScoreFolds.start, []

    def start_and_send(self, schema, sums, threads):
        trying = start(self, schema, sums, threads)
        copies.append(pickle.loads(pickle.dumps(sums)))
        return trying

    monkeypatch.setattr(ScoreFolds, "start", start_and_send)
    nb.ok("cv", saved(customers(200, text=True), "a.csv"), "--folds", 2, *flags)
    assert [(copy.models, copy.rows["used"]) for copy in copies] == [(None, 200)]

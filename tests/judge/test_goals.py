"""The interval of a goal covers what new rows get, although the threshold was chosen on the same rows."""

from contextlib import suppress

import numpy as np
import pytest
from scipy.special import logit, ndtr

from beam_nb.errors import InputError
from beam_nb.judge.goals import Goal
from beam_nb.judge.ranking import Ranking


@pytest.mark.parametrize(
    ("measure", "minimum", "n_rows", "share", "separation"),
    [
        ("precision", 0.5, 300, 0.05, 1),  # Only luck reaches this, and the plain interval covers 83% of the time.
        ("precision", 0.8, 100, 0.3, 1),
        ("precision", 0.8, 300, 0.3, 2.5),
        ("recall", 0.8, 300, 0.05, 1),
        ("recall", 0.9, 300, 0.3, 2.5),
    ],
)
def test_the_interval_covers_about_95_times_in_100(measure, minimum, n_rows, share, separation):
    """The log odds of both classes are normal, so the recall and precision of any threshold are known."""
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(600):
        is_positive = rng.random(n_rows) < share
        log_odds = rng.normal(separation * is_positive)
        with suppress(InputError):
            reached = Goal(measure, "yes", minimum).reach(Ranking.of(log_odds, is_positive))
            cut = logit(reached["found"][1])
            recall = ndtr(separation - cut)
            precision = share * recall / (share * recall + (1 - share) * ndtr(-cut))
            low, high = reached["interval"]
            covered.append(low <= (recall if measure == "recall" else precision) <= high)
    assert len(covered) > 300
    assert 0.92 < np.mean(covered) < 0.99

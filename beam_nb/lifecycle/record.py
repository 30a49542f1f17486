"""A model's provenance: when it was trained, how it scored, and how often it has been changed since.

It names no path and no time of day, so that equal models made on one day are equal files.
"""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from beam_nb import __version__

_RECORDED_METRICS = ("rows", "accuracy", "log_loss", "roc_auc", "average_precision", "macro_f1", "precision_at_1")


def _today() -> str:
    return datetime.datetime.now(datetime.UTC).date().isoformat()


@dataclass(frozen=True)
class Record:
    """What a model file stores as "made", under the names of these fields.

    A file of format 1 or 2 has none. Its `date` and `version` are then unknown, and only later changes are counted.
    """

    date: str | None = None  # of training, in UTC
    version: str | None = None  # of beam-nb
    test: Mapping[str, Any] | None = None  # the metrics that were measured in training, and the "method" of the test
    changes: int = 0  # the number of updates, merges and forgets since training
    last_change: str | None = None  # a date

    @classmethod
    def of_today(cls) -> "Record":
        return cls(_today(), __version__)

    def tested(self, method: str, evaluation: Mapping[str, Any]) -> "Record":
        """Return the record with the main metrics of an evaluation's JSON."""
        metrics = {name: evaluation[name] for name in _RECORDED_METRICS if name in evaluation}
        return replace(self, test={"method": method} | metrics)

    def changed(self, forgets: bool) -> "Record":
        """Return the record after one more change.

        Forgetting drops the metrics, since they depend on every row and could confirm a guess at a forgotten one.
        """
        return replace(self, test=None if forgets else self.test, changes=self.changes + 1, last_change=_today())

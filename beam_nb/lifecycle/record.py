"""How a model was made. It names no path, and only the day, so that equal models of one day are equal files."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from beam_nb import __version__

_SCORES = ("rows", "accuracy", "log_loss", "roc_auc", "average_precision", "macro_f1", "precision_at_1")


def _today() -> str:
    return datetime.datetime.now(datetime.UTC).date().isoformat()


@dataclass(frozen=True)
class Record:
    """A file of format 1 or 2 has none, so its `date` and `version` are not known, and its changes count from then."""

    date: str | None = None  # of training, in UTC
    version: str | None = None
    test: Mapping[str, Any] | None = None  # the scores that training measured, and its `method`
    changes: int = 0  # updates, merges and forgettings since
    last_change: str | None = None

    @classmethod
    def of_today(cls) -> "Record":
        return cls(_today(), __version__)

    def tested(self, method: str, evaluation: Mapping[str, Any]) -> "Record":
        return replace(
            self, test={"method": method} | {name: evaluation[name] for name in _SCORES if name in evaluation}
        )

    def changed(self, forgets: bool) -> "Record":
        """A score depends on every row, so it could confirm a guess at one that is forgotten."""
        return replace(self, test=None if forgets else self.test, changes=self.changes + 1, last_change=_today())

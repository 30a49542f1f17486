"""A model's probabilities, as `inspect --parameters` prints them."""

from typing import Any

import numpy as np

from beam_nb.errors import InputError
from beam_nb.model.state import ModelState

_MOST_NUMBERS = 50_000_000


def _listed(table: np.ndarray) -> list[Any]:
    """JSON has no infinity, so the log of zero is null."""
    finite = np.isfinite(table)
    return (table if finite.all() else np.where(finite, table.astype(object), np.array(None))).tolist()


def parameters(model: ModelState) -> dict[str, Any]:
    """List the log prior and each factor's tables. A lone factor's are at the top level."""
    entries = []
    for factor in model.factors:
        if len(model.labels) * factor.width > _MOST_NUMBERS:
            raise InputError(f"The model's table would hold more than {_MOST_NUMBERS:,} numbers, which is the limit.")
        entry = {"family": factor.family.name, **factor.parameters(model.schema, model.settings.alpha)}
        entries.append({key: _listed(own) if isinstance(own, np.ndarray) else own for key, own in entry.items()})
    return {"labels": model.labels, "pi": model.log_prior.tolist()} | (
        entries[0] if len(entries) == 1 else {"parts": entries}
    )

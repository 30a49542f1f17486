"""A model's probabilities, as `inspect --parameters` prints them."""

from typing import Any

import numpy as np

from beam_nb.errors import InputError
from beam_nb.families.gaussian import mean_and_variance
from beam_nb.model.model import Model
from beam_nb.model.parts import BinPart, NumberPart, Part

_MOST_NUMBERS = 50_000_000


def dense_sums(part: Part) -> tuple[np.ndarray, np.ndarray]:
    """Class by feature: the sums, and the weight of the rows that they are over."""
    if isinstance(part, NumberPart):
        return part.moments.positive_weight if part.family == "bernoulli" else part.moments.sum, part.moments.weight
    if isinstance(part, BinPart):
        return part.bins.weights, part.bins.weights.sum(axis=1, keepdims=True)
    sums, rows = part.sums, part.sums.class_weights[:, None]
    if len(rows) * sums.width > _MOST_NUMBERS:
        raise InputError(f"The model's table would hold more than {_MOST_NUMBERS:,} numbers, which is the limit.")
    if part.ids is None:
        return sums.dense(), rows
    table = np.zeros((len(rows), sums.width))
    table[:, sums.terms.numbers() - part.ids.start] = sums.dense()[:, :-1]
    return table, rows


def theta(part: Part, alpha: float) -> np.ndarray:
    """Class by feature, as Spark names it: log probabilities, complement weights or Gaussian means."""
    if isinstance(part, NumberPart) and part.family == "gaussian":
        return mean_and_variance(part.moments)[0]
    sums, rows = dense_sums(part)
    if part.family == "complement":
        sums = sums.sum(axis=0) - sums
    whole = rows + 2 * alpha if part.family == "bernoulli" else (sums + alpha).sum(axis=1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(sums + alpha) - np.log(whole)
    return -logs if part.family == "complement" else logs


def _listed(table: np.ndarray) -> list[Any]:
    """JSON has no infinity, so the log of zero is null."""
    finite = np.isfinite(table)
    return (table if finite.all() else np.where(finite, table.astype(object), np.array(None))).tolist()


def parameters(model: Model) -> dict[str, Any]:
    parts = []
    for part in model.parts:
        entry: dict[str, Any] = {"family": part.family}
        if isinstance(part, NumberPart):
            entry["features"] = [model.schema.features[feature].name for feature in part.features]
            if part.family == "gaussian":
                entry["sigma"] = part.moments.variance.tolist()
        elif isinstance(part, BinPart):
            entry |= {"column": model.schema.features[part.feature].name, "cuts": part.bins.cuts.tolist()}
        else:
            entry["column"] = model.schema.features[part.feature].name
            entry |= {"features": part.names()} if part.ids is None else {"first_id": part.ids.start}
        parts.append(entry | {"theta": _listed(theta(part, model.settings.alpha))})
    return {"labels": model.labels, "pi": model.log_prior.tolist()} | (
        parts[0] if len(parts) == 1 else {"parts": parts}
    )

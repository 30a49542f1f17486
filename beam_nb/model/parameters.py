"""A model's probabilities and weights, as `inspect --parameters` prints them."""

from typing import Any

import numpy as np

from beam_nb.errors import InputError
from beam_nb.fitted.text import GRAMS, PAIRS, VOTES, WORDS
from beam_nb.fitted.text_scores import Text
from beam_nb.model.state import ModelState

_MOST_NUMBERS = 50_000_000
_OF_NUMBERS = ("bins", "smoothed_bins", "gaussian", "line")
_OF_TERMS = {WORDS: "ratio", VOTES: "votes"}
_OF_TEXTS = {WORDS: "words", VOTES: "votes", PAIRS: "word_pairs", GRAMS: "grams"}


def _listed(table: np.ndarray) -> list[Any]:
    """JSON has no infinity, so the log of zero is null."""
    finite = np.isfinite(table)
    return (table if finite.all() else np.where(finite, table.astype(object), np.array(None))).tolist()


def named_weights(model: ModelState) -> dict[int, dict[str, np.ndarray]]:
    """Return the weights by class of each kind of term, for each feature of a fitted model."""
    assert model.fit is not None
    basis = model.basis
    kinds = dict.fromkeys([*basis.counted, *basis.lists], _OF_TERMS)
    kinds |= {feature: dict(enumerate(_OF_NUMBERS[: bins.kinds])) for feature, bins in basis.bins.items()}
    for text in (part for part in model.scored if isinstance(part, Text)):
        kinds[text.features[0]] = {kind: _OF_TEXTS[kind] for kind in sorted({VOTES, *text.counts.counts})}
    return {
        feature: {name: model.fit.weights_of(feature)[kind] for kind, name in kinds[feature].items()}
        for feature in sorted(kinds)
    }


def _weights(model: ModelState) -> dict[str, Any]:
    assert model.fit is not None
    names = [own.column.name if n in model.basis.lists else own.name for n, own in enumerate(model.schema.features)]
    return {
        "offsets": model.fit.offsets.tolist(),
        "columns": [
            {"column": names[feature], "weights": {kind: own.tolist() for kind, own in kinds.items()}}
            for feature, kinds in named_weights(model).items()
        ],
        "pairs": [
            {
                "columns": [names[feature] for feature in pair.features],
                "weights": np.broadcast_to(pair.weights, len(model.labels)).tolist(),
            }
            for pair in model.fit.pairs
        ],
    }


def parameters(model: ModelState) -> dict[str, Any]:
    """List the log prior and each factor's tables, and any fitted weights. A lone factor's are at the top level."""
    if model.schema.several_labels:
        raise InputError("A model of several labels a row has no table of class probabilities. Use inspect --json.")
    entries = []
    for factor in model.factors:
        if len(model.labels) * factor.width > _MOST_NUMBERS:
            raise InputError(f"The model's table would hold more than {_MOST_NUMBERS:,} numbers, which is the limit.")
        entry = {"family": factor.family.name, **factor.parameters(model.schema, model.settings.alpha)}
        entries.append({key: _listed(own) if isinstance(own, np.ndarray) else own for key, own in entry.items()})
    tables = entries[0] if len(entries) == 1 else {"parts": entries}
    weights = {"weights": _weights(model)} if model.fit else {}
    return {"labels": model.labels, "pi": model.log_prior.tolist()} | tables | weights

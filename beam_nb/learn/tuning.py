"""The models that `cv --tune` compares. All of them come from one set of statistics."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from beam_nb.families import COUNTING_FAMILIES, FOR_MEASUREMENTS, family_named
from beam_nb.learn.settings import Settings
from beam_nb.schema import Column, Schema, Words

_ALPHAS = (1.0, 0.3, 0.03, 0.001)


@dataclass(frozen=True)
class Candidate:
    settings: Settings
    family: str | None = None  # for the columns that are multinomial or complement
    ngrams: int | None = None
    binary: bool | None = None
    fitted: bool = False
    boosted: bool = False

    def column(self, column: Column) -> Column:
        if self.family and column.family in COUNTING_FAMILIES:
            column = replace(column, family=self.family)
        if column.words and self.ngrams is not None and self.binary is not None:
            binary = self.binary or family_named(column.family).presence_only
            column = replace(column, words=Words(column.words.tokens, self.ngrams, binary, column.words.hash_bits))
        return column

    def to_json(self, schema: Schema) -> dict[str, Any]:
        """List what can differ between the candidates for this schema."""
        if self.fitted:
            return {"fitted": True, "boost": self.boosted, "prior": self.settings.prior}
        own = {name: value for name in ("family", "ngrams", "binary") if (value := getattr(self, name)) is not None}
        numbers = (
            {"numbers": self.settings.numbers}
            if any(c.family == "auto" and c.kind == "number" for c in schema.columns)
            else {}
        )
        return {"fitted": False, "alpha": self.settings.alpha, "prior": self.settings.prior, **numbers, **own}


def _choices(first: Any, others: Collection[Any], tuned: bool) -> list[Any]:
    return list(dict.fromkeys([first, *(others if tuned else ())]))


def candidates(schema: Schema, settings: Settings, fixed: Mapping[str, Any]) -> list[Candidate]:
    """List the candidates. The first is the model that `train` would make. `fixed` holds what flags have set."""
    if schema.fitted:  # trees are tried if there is a table for them
        has_table = any(feature.column.kind in ("number", "category") for feature in schema.features)
        return [
            Candidate(settings, fitted=True, boosted=boosted)
            for boosted in _choices(schema.boosted, (False, True), has_table)
        ]
    columns = [feature.column for feature in schema.features]
    counting = next((column.family for column in columns if column.family in COUNTING_FAMILIES), None)
    words = next((column.words for column in columns if column.words), None)
    smoothed = any(family_named(column.family).smoothed for column in columns)
    tried = []
    for family, ngrams, binary, numbers, alpha, prior in product(
        _choices(counting, COUNTING_FAMILIES, counting is not None and "family" not in fixed),
        _choices(words and words.ngrams, (1, 2), words is not None and "ngrams" not in fixed),
        _choices(words and words.binary, (True,), words is not None and "binary" not in fixed),
        _choices(settings.numbers, FOR_MEASUREMENTS, any(column.family == "auto" for column in columns)),
        _choices(settings.alpha, _ALPHAS, smoothed and "alpha" not in fixed),
        _choices(settings.prior, ("uniform",), "prior" not in fixed),
    ):
        has_prior = (
            not family
            or family_named(family).has_prior
            or any(column.family not in COUNTING_FAMILIES for column in columns)
        )
        if has_prior or prior == settings.prior:
            own = replace(settings, alpha=alpha, prior=prior, numbers=numbers)
            tried.append(Candidate(own, family, ngrams, binary))
    return tried

"""The candidates that `cv --tune` compares. All of them can be compiled from the counts of one pass."""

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
    """One combination of settings. Where a field is None, the columns keep what the schema says."""

    settings: Settings
    family: str | None = None  # for the columns that are multinomial or complement
    ngrams: int | None = None
    binary: bool | None = None
    fitted: bool = False
    boosted: bool = False

    def configure(self, schema: Schema) -> Schema:
        """Return the schema that `train` would use with this candidate's flags."""
        return replace(schema, columns=tuple(map(self.configure_column, schema.columns)), boosted=self.boosted)

    def configure_column(self, column: Column) -> Column:
        if self.family and column.family in COUNTING_FAMILIES:
            column = replace(column, family=self.family)
        if column.words and self.ngrams is not None and self.binary is not None:
            binary = self.binary or family_named(column.family).presence_only
            column = replace(column, words=Words(column.words.tokens, self.ngrams, binary, column.words.hash_bits))
        return column

    def to_json(self, schema: Schema) -> dict[str, Any]:
        """Describe the settings in which the candidates for this schema can differ."""
        if self.fitted:
            return {"fitted": True, "boost": self.boosted, "prior": self.settings.prior}
        fields = {"fitted": False, "alpha": self.settings.alpha, "prior": self.settings.prior}
        if any(column.family == "auto" and column.kind == "number" for column in schema.columns):
            fields["numbers"] = self.settings.numbers
        column_fields = {"family": self.family, "ngrams": self.ngrams, "binary": self.binary}
        return fields | {name: value for name, value in column_fields.items() if value is not None}


def _values_to_try(default: Any, alternatives: Collection[Any], is_tuned: bool) -> list[Any]:
    if not is_tuned:
        return [default]
    return [default, *(value for value in alternatives if value != default)]


def _fitted_candidates(schema: Schema, settings: Settings) -> list[Candidate]:
    """Try the fitted model with and without trees, if there are columns that trees can split."""
    has_table = len(schema.features_of("number", "category")) > len(schema.embedded_slots)
    boosting = _values_to_try(schema.boosted, (False, True), has_table)
    return [Candidate(settings, fitted=True, boosted=boosted) for boosted in boosting]


def _plain_candidates(schema: Schema, settings: Settings, fixed: Mapping[str, Any]) -> list[Candidate]:
    """Try the grid of all settings that affect these columns."""
    columns = [feature.column for feature in schema.features]
    counting_family = next((column.family for column in columns if column.family in COUNTING_FAMILIES), None)
    words = next((column.words for column in columns if column.words), None)
    uses_alpha = any(family_named(column.family).smoothed for column in columns)
    has_other_families = any(column.family not in COUNTING_FAMILIES for column in columns)
    grid = product(
        _values_to_try(counting_family, COUNTING_FAMILIES, counting_family is not None and "family" not in fixed),
        _values_to_try(words and words.ngrams, (1, 2), words is not None and "ngrams" not in fixed),
        _values_to_try(words and words.binary, (True,), words is not None and "binary" not in fixed),
        _values_to_try(settings.numbers, FOR_MEASUREMENTS, any(column.family == "auto" for column in columns)),
        _values_to_try(settings.alpha, _ALPHAS, uses_alpha and "alpha" not in fixed),
        _values_to_try(settings.prior, ("uniform",), "prior" not in fixed),
    )
    candidates = []
    for family, ngrams, binary, numbers, alpha, prior in grid:
        has_prior = not family or family_named(family).has_prior or has_other_families
        if has_prior or prior == settings.prior:
            candidate_settings = replace(settings, alpha=alpha, prior=prior, numbers=numbers)
            candidates.append(Candidate(candidate_settings, family, ngrams, binary))
    return candidates


def tuning_candidates(schema: Schema, settings: Settings, fixed: Mapping[str, Any]) -> list[Candidate]:
    """List the candidates, starting with the model that `train` would make. Options in `fixed` are not tuned."""
    return _fitted_candidates(schema, settings) if schema.fitted else _plain_candidates(schema, settings, fixed)

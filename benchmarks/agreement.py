"""Whether two tools learnt the same model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

KEYS = ["column", "value", "label"]
# Relative. A variance gets more room because Spark adds 1e-9 of the largest variance to each.
TOLERANCES = {"count": 0.0, "sum": 1e-9, "variance": 1e-8}
# A sum of signed values can cancel to almost nothing, where a relative error means nothing.
NEGLIGIBLE = 1e-13


@dataclass(frozen=True)
class Statistics:
    class_counts: dict[str, float]
    features: pa.Table
    """A row per feature and class that was seen: the KEYS, and those of count, sum and variance that the tool keeps."""
    normalised_as: str | None = None
    """The family, if the tool keeps only probabilities: see `_normalised`."""


def differences(reference: Statistics, other: Statistics) -> list[str]:
    """Both must have the same classes and features, and every number that `other` keeps must be in `reference`."""
    if other.normalised_as:
        reference = _normalised(reference, other.normalised_as)
    found = []
    if not _same_classes(reference, other):
        found.append(f"class counts are {other.class_counts}, not {reference.class_counts}")
    expected, actual = _in_key_order(reference.features), _in_key_order(other.features)
    if not expected.select(KEYS).equals(actual.select(KEYS)):
        return [*found, _describe_keys(expected, actual)]
    kept = [name for name in TOLERANCES if name in actual.column_names and actual[name].null_count < len(actual)]
    if not kept:
        found.append("no statistics to compare")
    for name in kept:
        wanted, got = _numbers(expected, name), _numbers(actual, name)
        close = np.isclose(got, wanted, rtol=TOLERANCES[name], atol=NEGLIGIBLE)
        wrong = np.flatnonzero(~close & actual[name].is_valid().to_numpy())
        if len(wrong):
            first = wrong[0]
            found.append(f"{len(wrong):,} {name}s differ; {_key(actual, first)} has {got[first]}, not {wanted[first]}")
    return found


def _normalised(statistics: Statistics, family: str) -> Statistics:
    """Class counts become shares of the rows; sums become means (gaussian) or shares of their class's total."""
    features = statistics.features
    counts, sums = _numbers(features, "count"), _numbers(features, "sum")
    if family == "gaussian":
        shares = sums / counts
    else:
        amounts = np.where(np.isnan(sums), counts, sums)
        classes = features["label"].combine_chunks().dictionary_encode().indices.to_numpy()
        shares = amounts / np.bincount(classes, amounts)[classes]
    rows = sum(statistics.class_counts.values())
    return Statistics(
        {label: count / rows for label, count in statistics.class_counts.items()},
        pa.table({key: features[key] for key in KEYS} | {"sum": shares, "variance": _numbers(features, "variance")}),
        family,
    )


def _same_classes(reference: Statistics, other: Statistics) -> bool:
    tolerance = TOLERANCES["sum" if other.normalised_as else "count"]
    return reference.class_counts.keys() == other.class_counts.keys() and all(
        abs(other.class_counts[label] - count) <= tolerance * count for label, count in reference.class_counts.items()
    )


def _in_key_order(features: pa.Table) -> pa.Table:
    # Tools differ in the types of their keys, and a null value would not match another in a join.
    keys = {key: pc.fill_null(features[key].cast(pa.string()), "") for key in KEYS}
    numbers = {name: features[name] for name in TOLERANCES if name in features.column_names}
    return pa.table(keys | numbers).sort_by([(key, "ascending") for key in KEYS])


def _numbers(features: pa.Table, name: str) -> Any:
    """NaN, which is close to nothing, stands for a number that was not kept."""
    if name not in features.column_names:
        return np.full(len(features), np.nan)
    return features[name].cast(pa.float64()).to_numpy()


def _describe_keys(expected: pa.Table, actual: pa.Table) -> str:
    findings = [f"{len(actual):,} features against {len(expected):,}"]
    for state, left, right in (("missing", expected, actual), ("unexpected", actual, expected)):
        unmatched = left.select(KEYS).join(right.select(KEYS), KEYS, join_type="left anti")
        if len(unmatched):
            findings.append(f"{len(unmatched):,} {state}, such as {_key(unmatched, 0)}")
    return "; ".join(findings)


def _key(features: pa.Table, row: int) -> str:
    column, value, label = (features[key][row].as_py() for key in KEYS)
    return f"{column}={value} in class {label}" if value else f"{column} in class {label}"

"""Each column of a model as a table of its values by class, whatever its family."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from beam_nb.families.gaussian import mean_and_variance
from beam_nb.model.model import Model
from beam_nb.model.parts import BinPart, NumberPart, TermPart

_GAUSSIAN_CELLS = 64
_normal_below = np.vectorize(lambda z: 0.5 * math.erfc(-z / math.sqrt(2)), otypes=[float])


@dataclass(frozen=True, eq=False)
class Evidence:
    """Entry i says that value values[i] was met sums[i] times in class classes[i]. Weights are scaled to rows."""

    column: str
    family: str
    names: Callable[[np.ndarray], list[str]]  # of the values with these rising numbers
    values: np.ndarray
    classes: np.ndarray
    sums: np.ndarray
    many: bool = False  # a row has many values, as a text has words
    normal: tuple[np.ndarray, np.ndarray] | None = None  # a Gaussian column's means and deviations

    @classmethod
    def of_table(cls, column: str, family: str, names: list[str], table: np.ndarray, **more: object) -> "Evidence":
        classes, values = np.nonzero(table)
        return cls(column, family, lambda own: [names[n] for n in own], values, classes, table[classes, values], **more)  # type: ignore[arg-type]


def share_below(edges: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Class by edge."""
    return _normal_below((edges - means[:, None]) / deviations[:, None])


def _gaussian(name: str, rows: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> Evidence:
    """The rows that the fitted curves put in narrow cells, which lie where the largest classes do."""
    largest = np.argsort(-rows, kind="stable")[: _GAUSSIAN_CELLS // 4]
    steps = _GAUSSIAN_CELLS // len(largest)
    quantiles = np.array([NormalDist().inv_cdf((step + 0.5) / steps) for step in range(steps)])
    edges = np.unique(means[largest, None] + deviations[largest, None] * 1.5 * quantiles)
    table = rows[:, None] * np.diff(share_below(edges, means, deviations), prepend=0, append=1)
    return Evidence.of_table(name, "gaussian", [], table, normal=(means, deviations))


def _of_numbers(
    part: NumberPart, names: list[str], vector: str, scale: float, curves: np.ndarray
) -> Iterator[Evidence]:
    moments = part.moments
    if part.family == "gaussian":
        means, variances = mean_and_variance(moments)
        for n in np.flatnonzero(curves[part.slots]).tolist():
            yield _gaussian(names[n], scale * moments.weight[:, n], means[:, n], np.sqrt(variances[:, n]))
    elif part.family == "bernoulli":
        tables = scale * np.stack(
            [np.maximum(moments.weight - moments.positive_weight, 0), moments.positive_weight], axis=2
        )
        binary = moments.others.sum(axis=0) == 0
        for n, name in enumerate(names):
            yield Evidence.of_table(name, part.family, ["0", "1"] if binary[n] else ["up to 0", "over 0"], tables[:, n])
    else:
        yield Evidence.of_table(vector, part.family, names, scale * moments.sum, many=True)


def _of_terms(part: TermPart, name: str, scale: float) -> Evidence:
    def names(values: np.ndarray) -> list[str]:
        return part.names(np.isin(np.arange(len(part.sums.listed)), values))

    sums = part.sums
    return Evidence(
        name, part.family, names, sums.term_of_entries(), sums.classes, scale * sums.sums, part.spellings is None
    )


def _rows_per_weight(model: Model) -> float:
    return float(model.totals.rows.count.sum() / model.totals.rows.weight.sum())


def number_evidence(model: Model, curves: np.ndarray) -> Iterator[Evidence]:
    """Describe the number columns; of the Gaussian ones, only the slots marked in `curves`."""
    features, scale = model.schema.features, _rows_per_weight(model)
    for part in model.number_parts:
        if isinstance(part, BinPart):
            yield Evidence.of_table(features[part.feature].name, part.family, part.names(), scale * part.bins.weights)
            continue
        first, last = (features[part.features[end]].column.name for end in (0, -1))
        vector = first if first == last else f"{first} to {last}"
        yield from _of_numbers(part, [features[feature].name for feature in part.features], vector, scale, curves)


def evidence_of(model: Model) -> Iterator[Evidence]:
    yield from number_evidence(model, np.ones(len(model.schema.numbers), bool))
    for part in model.parts:
        if isinstance(part, TermPart):
            yield _of_terms(part, model.schema.features[part.feature].name, _rows_per_weight(model))

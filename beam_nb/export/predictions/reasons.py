"""Explanations as a column: records for programs, and a line of words for people."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.export.predictions.output import Output
from beam_nb.read.frames.texts import joined, joined_runs, where, written
from beam_nb.score.explanations import Explanations, RowExplanations


def _features(each: Explanations, weights: np.ndarray) -> pa.Array:
    """List each explanation's features, with a bar after each."""
    return joined_runs(joined(each.columns, ": ", each.values, " ", written(weights, "+.2f"), " | "), each.offsets)


def _unless_zero(name: str, weights: np.ndarray) -> pa.Array:
    return where(weights != 0, joined(f"{name} ", written(weights, "+.2f"), " | "), "")


def _moves(each: Explanations) -> pa.Array:
    moves = joined(
        _features(each, each.weights), _unless_zero("others", each.others), _unless_zero("prior", each.prior)
    )
    return pc.utf8_rtrim(moves, " |")


def _against_runner_up(each: Explanations) -> pa.Array:
    words = joined("log odds ", written(each.log_odds, ".2f"), " against ", each.against, ": ", _moves(each))
    return where(pc.equal(each.against, each.prediction), "the only class", words)


def _towards(focus: str, each: Explanations) -> pa.Array:
    """Give every figure the sign that speaks for `focus`. What rounding leaves over goes into the others."""
    predicted = pc.equal(each.prediction, focus)
    signs = np.where(predicted.to_numpy(zero_copy_only=False), 1, -1)
    owners = np.repeat(np.arange(len(signs)), each.sizes)

    def points(log_odds: np.ndarray) -> np.ndarray:
        return np.round(log_odds, 2) + 0.0  # -0 becomes 0

    with np.errstate(invalid="ignore", over="ignore"):  # with alpha = 0, some weights are infinite
        weights, start, total = map(points, (signs[owners] * each.weights, signs * each.prior, signs * each.log_odds))
        rest = total - start - np.bincount(owners, weights, len(signs))
        others = points(np.where(np.isfinite(rest), rest, signs * each.others))
    return joined(
        *(f"Points for {focus} against ", where(predicted, each.against, each.prediction), ": "),
        *(_features(each, weights), _unless_zero("others", others)),
        *("starting point ", written(start, "+.2f"), " | total ", written(total, "+.2f")),
    )


def explanation_column(explanations: RowExplanations, output: Output) -> pa.Array:
    each, starts = explanations
    if not output.for_people:
        records = explanations.records()
        fields = list(records.type)[starts is None :]  # the row's own column has the one prediction
        return pa.StructArray.from_arrays([records.field(field.name) for field in fields], fields=fields)
    if starts is not None:
        return joined_runs(joined(each.prediction, " (", _moves(each), ")"), starts, "; ")
    return _against_runner_up(each) if output.focus is None else _towards(output.focus, each)

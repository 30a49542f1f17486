"""The `top` and `explanation` columns, as records for programs and as a line of words for people."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.export.predictions.output import Output
from beam_nb.read.frames.texts import concatenate_texts, format_numbers, join_text_runs, where
from beam_nb.score.explanations import Explanations, RowExplanations
from beam_nb.score.links import Scores

_PERCENTAGES = pa.array([f" ({tenths / 10:.1f}%)" for tenths in range(1001)])  # by tenths of a percent


def likeliest(ranks: np.ndarray, preference: np.ndarray, count: int) -> np.ndarray:
    """Return each row's `count` best classes, the best first, given scores of shape (n_rows, n_classes).

    Only the chosen classes are sorted. Classes that tie come in the order of `preference`.
    """
    ranks = ranks[:, preference]
    count = min(count, len(preference))
    cutoff = np.partition(ranks, -count, axis=1)[:, [-count]]
    is_above = ranks > cutoff
    is_tied = ranks == cutoff
    room_for_ties = count - is_above.sum(axis=1, keepdims=True)
    is_chosen = is_above | (is_tied & (is_tied.cumsum(axis=1) <= room_for_ties))
    chosen = np.nonzero(is_chosen)[1].reshape(-1, count)
    order = np.argsort(-np.take_along_axis(ranks, chosen, axis=1), axis=1, kind="stable")
    return preference[np.take_along_axis(chosen, order, axis=1)]


def top_column(scores: Scores, classes: np.ndarray, labels: pa.Array, in_words: bool) -> pa.Array:
    """List the `classes` of each row with their probabilities, as records or as text such as `a (90.0%) | b (9.5%)`."""
    names = labels.take(classes.reshape(-1))
    probabilities = np.take_along_axis(scores.probabilities, classes, axis=1).reshape(-1)
    offsets = np.arange(len(classes) + 1, dtype=np.int32) * classes.shape[1]
    if not in_words:
        records = pa.StructArray.from_arrays([names, probabilities], ["label", "probability"])
        return pa.ListArray.from_arrays(offsets, records)
    entries = concatenate_texts(names, _PERCENTAGES.take(np.rint(1000 * probabilities).astype(np.int32)))
    return join_text_runs(entries, offsets, " | ")


def _feature_list(explanations: Explanations, contributions: np.ndarray) -> pa.Array:
    """Write each explanation's features as `column: value +0.12 | `, one after the other."""
    entries = concatenate_texts(
        explanations.columns, ": ", explanations.values, " ", format_numbers(contributions, "+.2f"), " | "
    )
    return join_text_runs(entries, explanations.offsets)


def _entry_unless_zero(name: str, contributions: np.ndarray) -> pa.Array:
    return where(contributions != 0, concatenate_texts(f"{name} ", format_numbers(contributions, "+.2f"), " | "), "")


def _all_contributions(explanations: Explanations) -> pa.Array:
    """Write the listed features, the sum of the other features, and the prior."""
    text = concatenate_texts(
        _feature_list(explanations, explanations.weights),
        _entry_unless_zero("others", explanations.others),
        _entry_unless_zero("prior", explanations.prior),
    )
    return pc.utf8_rtrim(text, " |")


def _against_runner_up(explanations: Explanations) -> pa.Array:
    """Write each explanation as the log odds of the prediction against the next best class."""
    log_odds = format_numbers(explanations.log_odds, ".2f")
    text = concatenate_texts(
        "log odds ", log_odds, " against ", explanations.against, ": ", _all_contributions(explanations)
    )
    return where(pc.equal(explanations.against, explanations.prediction), "the only class", text)


def _to_points(log_odds: np.ndarray) -> np.ndarray:
    return np.round(log_odds, 2) + 0.0  # adding 0 turns -0 into 0


def _points_for(focus: str, explanations: Explanations) -> pa.Array:
    """Write each explanation as points for the class in focus, whichever class is predicted.

    The rounding error goes into `others`, so that the figures as written add up to the total.
    """
    is_focus_predicted = pc.equal(explanations.prediction, focus)
    signs = np.where(is_focus_predicted.to_numpy(zero_copy_only=False), 1, -1)
    row_of_entry = np.repeat(np.arange(len(signs)), explanations.sizes)
    with np.errstate(invalid="ignore", over="ignore"):  # with alpha = 0, some contributions are infinite
        points = _to_points(signs[row_of_entry] * explanations.weights)
        start = _to_points(signs * explanations.prior)
        total = _to_points(signs * explanations.log_odds)
        remainder = total - start - np.bincount(row_of_entry, points, len(signs))
        others = _to_points(np.where(np.isfinite(remainder), remainder, signs * explanations.others))
    other_class = where(is_focus_predicted, explanations.against, explanations.prediction)
    heading = [f"Points for {focus} against ", other_class, ": "]
    ending = ["starting point ", format_numbers(start, "+.2f"), " | total ", format_numbers(total, "+.2f")]
    return concatenate_texts(
        *heading, _feature_list(explanations, points), _entry_unless_zero("others", others), *ending
    )


def explanation_column(row_explanations: RowExplanations, output: Output) -> pa.Array:
    explanations, offsets = row_explanations  # there are offsets only with several labels a row
    if not output.for_people:
        records = row_explanations.records()
        # With one label a row, the `prediction` column already names it.
        fields = [field for field in records.type if offsets is not None or field.name != "prediction"]
        return pa.StructArray.from_arrays([records.field(field.name) for field in fields], fields=fields)
    if offsets is not None:
        return join_text_runs(
            concatenate_texts(explanations.prediction, " (", _all_contributions(explanations), ")"), offsets, "; "
        )
    return _against_runner_up(explanations) if output.focus is None else _points_for(output.focus, explanations)

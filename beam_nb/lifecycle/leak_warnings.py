"""Warns of target leakage: columns that give the label away, mostly because they are filled in after it is known.

A column is suspect if it explains nearly all of the label's entropy, by its values, or by being filled in or 0.
"""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from beam_nb.errors import InputWarning, quoted
from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.fit import Fit
from beam_nb.learn.plain.binned import mdl_bins
from beam_nb.learn.plain.compiling import number_factors, smooth_factors
from beam_nb.learn.predictors import MAX_CLASSES_WITH_OWN_WEIGHTS
from beam_nb.learn.sums import token_sums
from beam_nb.learn.weights.learner import parameters_of
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.score.axes import Axis
from beam_nb.score.evidence import MIN_LEAK_SHARE, Evidence
from beam_nb.score.tables import ClassTable

_MAX_CELLS = 1 << 20  # classes times columns, for the search among numbers
_MIN_CLASS_ROWS = 30  # for a column to be said to mark one class
_PAIRED_COLUMNS = 6  # the most informative columns, all of whose pairs are tried
_PAIR_GIVES_AWAY = 0.9  # of the entropy; a pair's cells are coarse, so even an exact rule leaves some
_MAX_SHARE_ALONE = 0.6  # of the entropy; if one column explains more, the pair is only a strong column and a helper


def _leak(name: str, what: str) -> InputWarning:
    flag = shlex.quote(f"{name}=ignore")
    return InputWarning(f"{what}. Unless that is known before the label is, leave it out with --column {flag}.", name)


def _table(name: str, counts: np.ndarray) -> Evidence:
    return Evidence.of(name, "", [], ClassTable.of(counts))


def _gives_away_label(evidence: Evidence, model: CountedRows) -> bool:
    rows = model.totals.rows
    return evidence.entropy_share(rows.weight / rows.weight.sum() * rows.count.sum()) >= MIN_LEAK_SHARE


def _numbers(model: CountedRows, fit: Fit | None) -> Iterator[Evidence]:
    """Describe each number column by its best cuts, or without a histogram by its family's own form."""
    schema = model.schema
    totals = model.totals
    has_histogram = np.zeros(len(schema.numbers), bool)
    rows_per_weight = totals.rows.count.sum() / totals.rows.weight.sum()
    unit = max(fit.unit, 1 / rows_per_weight) if fit else 1 / rows_per_weight  # cuts could part single groups
    for slot, feature in enumerate(schema.numbers):
        histogram = totals.histograms.column(slot)
        has_histogram[slot] = len(histogram.low) > 0
        # If most rows share their value with other classes' rows, no cuts can part the classes.
        unmixed = np.maximum.reduceat(histogram.weights, histogram.offsets[:-1]).sum() if has_histogram[slot] else 0
        if unmixed > 0.9 * histogram.weights.sum():
            counts = mdl_bins(replace(histogram, weights=histogram.weights / unit), len(totals.labels))[1]
            yield _table(schema.features[feature].name, counts * unit * rows_per_weight)
    within_classes = (totals.moments.variance * totals.moments.weight).sum(axis=0)
    overall = totals.moments.total()
    # Tabulating curves is slow, and those that overlap cannot part the classes.
    is_apart = within_classes < 0.4 * overall.variance * overall.weight
    slots = [
        slot
        for slot in np.flatnonzero(~has_histogram).tolist()
        if is_apart[slot] or schema.features[schema.numbers[slot]].column.family != "gaussian"
    ]
    for term in smooth_factors(number_factors(schema, totals, "gaussian", slots), 1)[0]:
        yield from term.evidence(schema, rows_per_weight)


def _columns(model: CountedRows, fit: Fit | None) -> Iterator[Evidence]:
    """Describe each number and category column."""
    if model.totals.moments.count.size <= _MAX_CELLS:
        yield from _numbers(model, fit)
    for feature, sums, counts in token_sums(model.totals, model.schema.features_of("category")):
        yield Evidence.of(model.schema.features[feature].name, "", [], sums.table(counts))


def _states(model: CountedRows, sample: EncodedSample | None) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yield each column with a state that may mark a class, such as being filled in, and each class's rows in it."""
    schema = model.schema
    totals = model.totals
    rows = totals.rows.count
    moments = totals.moments
    for slot in np.flatnonzero(moments.count.sum(axis=0) < rows.sum()).tolist():
        yield schema.features[schema.numbers[slot]].name, "filled", moments.count[:, slot]
    is_all_zero = (moments.count > 0) & (moments.sum == 0) & (moments.variance == 0)
    for slot in np.flatnonzero((is_all_zero.sum(axis=0) == 1) & (moments.others.sum(axis=0) > rows.sum() / 4)).tolist():
        if not schema.features[schema.numbers[slot]].column.width and (moments.sum[:, slot] >= 0).all():
            zeros = (moments.weight - moments.positive_weight)[:, slot] * rows / totals.rows.weight
            yield schema.features[schema.numbers[slot]].name, "0", np.maximum(zeros, 0)
    for feature, sums, counts in token_sums(totals, schema.features_of("category")):
        yield schema.features[feature].column.input_name, "filled", sums.by_class(counts)
    for feature in schema.features_of("text") if sample else ():
        assert sample is not None
        has_words = np.diff(sample.texts(feature, sample.all_rows).bag.offsets) > 0
        filled, sampled = (np.bincount(sample.labels, sample.raw.copies * marks, len(rows)) for marks in (has_words, 1))
        yield schema.features[feature].name, "filled", rows * filled / np.maximum(sampled, 1)


def _state_leak(model: CountedRows, name: str, state: str, filled: np.ndarray) -> str | None:
    rows = model.totals.rows.count
    counts = np.stack([np.maximum(rows - filled, 0), filled], axis=1)
    if _gives_away_label(_table(name, counts), model):
        return f"Whether column {quoted(name)} is {state} all but gives away the label"
    fullest = int(filled.argmax())
    against_rest = np.stack([counts[fullest], counts.sum(axis=0) - counts[fullest]])
    is_typical = rows[fullest] >= _MIN_CLASS_ROWS and 2 * filled[fullest] > rows[fullest]
    if is_typical and _table(name, against_rest).entropy_share(against_rest.sum(axis=1)) >= MIN_LEAK_SHARE:
        return f"Column {quoted(name)} is {state} just for the class {quoted(model.labels[fullest])}, and gives it away"
    return None


def _pair_leak(model: CountedRows, sample: EncodedSample, fit: Fit) -> Iterator[InputWarning]:
    """Test the pairs that the fit chose, and all pairs of the columns that are most informative alone."""
    labels = sample.labels
    classes = len(model.labels)
    rows = np.bincount(labels, sample.raw.copies, classes)
    axes: dict[int, Axis] = {}

    def share_explained(*features: int) -> float:
        cells = np.zeros(len(labels), np.int64)
        width = 1
        for feature in features:
            axis = axes[feature] = axes.get(feature) or sample.tables.pair_axis(feature)
            cells = cells * len(axis) + axis.cells[sample.cells[feature]]
            width *= len(axis)
        counts = np.bincount(labels * width + cells, sample.raw.copies, classes * width)
        return _table("", counts.reshape(classes, width)).entropy_share(rows)

    alone = {feature: share_explained(feature) for feature in list(sample.cells)[:200]}
    strongest = sorted(sorted(alone, key=lambda feature: -alone[feature])[:_PAIRED_COLUMNS])
    for pair in dict.fromkeys([*(chosen.features for chosen in parameters_of(fit).pairs), *combinations(strongest, 2)]):
        if (
            max(alone.get(feature, 0) for feature in pair) < _MAX_SHARE_ALONE
            and share_explained(*pair) >= _PAIR_GIVES_AWAY
        ):
            first, second = (model.schema.features[feature].name for feature in pair)
            yield _leak(first, f"Together, columns {quoted(first)} and {quoted(second)} all but give away the label")
            return


def leak_warnings(model: CountedRows, sample: EncodedSample | None, fit: Fit | None) -> list[InputWarning]:
    """Pairs of columns are looked at if there is a `sample`, and the model has other columns too."""
    columns = sum(column.width or 1 for column in model.schema.feature_inputs)
    if columns < 2 or model.schema.several_labels:
        return []
    leaks = {}  # by column, since the parts of a date share its gaps
    for evidence in _columns(model, fit):
        if _gives_away_label(evidence, model):
            leaks[evidence.column] = f"Column {quoted(evidence.column)} all but gives away the label"
    for name, state, marked in _states(model, sample):
        if (state == "filled" or name not in leaks) and (leak := _state_leak(model, name, state, marked)):
            leaks[name] = leak
    if not leaks and sample and fit and columns > 2 and len(model.labels) <= MAX_CLASSES_WITH_OWN_WEIGHTS:
        return list(_pair_leak(model, sample, fit))
    return [_leak(name, what) for name, what in leaks.items()]

"""Warns of target leakage: columns that give the label away, mostly because they are filled in after it is known.

A column is suspect if it explains nearly all of the label's entropy, by its values or by being 0. It is also suspect if
whether it is filled in explains most of the entropy, since honest measurements are seldom missing by class. Two columns
are suspect if the label is a rule of both, and neither comes close alone.
"""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np

from beam_nb.errors import InputWarning, quoted
from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.fit import Fit
from beam_nb.learn.plain._bins import mdl_cuts
from beam_nb.learn.plain.binned import mdl_bins
from beam_nb.learn.plain.compiling import number_factors, smooth_factors
from beam_nb.learn.predictors import MAX_CLASSES_WITH_OWN_WEIGHTS
from beam_nb.learn.sums import token_sums
from beam_nb.learn.weights.learner import parameters_of
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.score.evidence import MIN_LEAK_SHARE, Evidence
from beam_nb.score.tables import ClassTable

_MAX_CELLS = 1 << 20  # classes times columns, for the search among numbers
_MIN_MAJORITY_SHARE = 0.9  # of a number's rows, in the largest class of their bucket; with less, no cuts can leak
_MAX_WITHIN_CLASS_VARIANCE = 0.4  # as a share of all; Gaussians that overlap more cannot leak, and are slow to tabulate
_MIN_CLASS_ROWS = 30  # for a column to be said to mark one class
_PAIRED_COLUMNS = 6  # the most informative columns, all of whose pairs are tried
_MAX_RANKED_COLUMNS = 200  # among which those are sought; more would slow the training of wide tables
_MIN_FILLED_SHARE = 0.6  # of the entropy; with two equal classes, being filled in then tells the label in 92% of rows
_MIN_FILLED_OR_EMPTY_ROWS = 10  # of each, for that share to be enough; fewer may fall in a rare class by chance
_MIN_SHARE_TO_REFINE = 0.3  # of the entropy; seeking better cuts for a pair whose coarse cells explain less wastes time
_MIN_EXACT_PAIR_SHARE = 0.93  # of the entropy; leave-one-out counts and binned numbers leave some under an exact rule
_MIN_COARSE_PAIR_SHARE = 0.9  # of the entropy; coarse cells leave some even under an exact rule
_MAX_SHARE_ALONE = 0.6  # of the entropy; if one column explains more, the pair may be only a strong column and a helper
_MAX_RESIDUAL_RATIO = 0.2  # of the entropy that a pair leaves to what its better column leaves
_MAX_SUM_OF_SHARES = 1.2  # of two columns alone; independent columns reach at most 1, and two copies of a column 2


def _leak_warning(name: str, what: str) -> InputWarning:
    flag = shlex.quote(f"{name}=ignore")
    return InputWarning(f"{what}. Unless that is known before the label is, leave it out with --column {flag}.", name)


def _evidence_of(name: str, counts: np.ndarray) -> Evidence:
    return Evidence.of(name, "", [], ClassTable.of(counts))


def _gives_away_label(evidence: Evidence, model: CountedRows, min_share: float = MIN_LEAK_SHARE) -> bool:
    rows = model.totals.rows
    return evidence.entropy_share(rows.weight / rows.weight.sum() * rows.count.sum()) >= min_share


def _number_evidence(model: CountedRows, fit: Fit | None) -> Iterator[Evidence]:
    """Describe each number column by its best cuts, or without a histogram by its family's own form."""
    schema = model.schema
    totals = model.totals
    has_histogram = np.zeros(len(schema.numbers), bool)
    rows_per_weight = totals.rows.count.sum() / totals.rows.weight.sum()
    # The row weight of one independent row. With a smaller unit, the cuts could isolate single groups.
    unit = max(fit.unit, 1 / rows_per_weight) if fit else 1 / rows_per_weight
    for slot, feature in enumerate(schema.numbers):
        histogram = totals.histograms.column(slot)
        has_histogram[slot] = len(histogram.low) > 0
        if not has_histogram[slot]:
            continue
        majority_weight = np.maximum.reduceat(histogram.weights, histogram.offsets[:-1]).sum()
        if majority_weight > _MIN_MAJORITY_SHARE * histogram.weights.sum():
            counts = mdl_bins(replace(histogram, weights=histogram.weights / unit), len(totals.labels))[1]
            yield _evidence_of(schema.features[feature].name, counts * unit * rows_per_weight)
    within_classes = (totals.moments.variance * totals.moments.weight).sum(axis=0)
    overall = totals.moments.total()
    is_apart = within_classes < _MAX_WITHIN_CLASS_VARIANCE * overall.variance * overall.weight
    slots = [
        slot
        for slot in np.flatnonzero(~has_histogram).tolist()
        if is_apart[slot] or schema.features[schema.numbers[slot]].column.family != "gaussian"
    ]
    for term in smooth_factors(number_factors(schema, totals, "gaussian", slots), 1)[0]:
        yield from term.evidence(schema, rows_per_weight)


def _column_evidence(model: CountedRows, fit: Fit | None) -> Iterator[Evidence]:
    """Describe each number and category column."""
    if model.totals.moments.count.size <= _MAX_CELLS:
        yield from _number_evidence(model, fit)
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
    is_zero_in_one_class = is_all_zero.sum(axis=0) == 1
    is_an_amount = moments.others.sum(axis=0) > rows.sum() / 4  # Many values are neither 0 nor 1.
    for slot in np.flatnonzero(is_zero_in_one_class & is_an_amount).tolist():
        if not schema.features[schema.numbers[slot]].column.width and (moments.sum[:, slot] >= 0).all():
            zeros = (moments.weight - moments.positive_weight)[:, slot] * rows / totals.rows.weight
            yield schema.features[schema.numbers[slot]].name, "0", np.maximum(zeros, 0)
    for feature, sums, counts in token_sums(totals, schema.features_of("category")):
        yield schema.features[feature].column.input_name, "filled", sums.by_class(counts)
    for feature in schema.features_of("text") if sample else ():
        assert sample is not None
        has_words = np.diff(sample.texts(feature, sample.all_rows).bag.offsets) > 0
        filled = np.bincount(sample.labels, sample.raw.copies * has_words, len(rows))
        sampled = np.bincount(sample.labels, sample.raw.copies, len(rows))
        yield schema.features[feature].name, "filled", rows * filled / np.maximum(sampled, 1)


def _state_leak(model: CountedRows, name: str, state: str, in_state: np.ndarray) -> str | None:
    """Describe the leak, if being in a state tells the label, or tells one class from all the others."""
    rows = model.totals.rows.count
    counts = np.stack([in_state, np.maximum(rows - in_state, 0)], axis=1)  # (n_classes, 2)
    allows_exceptions = state == "filled" and counts.sum(axis=0).min() >= _MIN_FILLED_OR_EMPTY_ROWS
    min_share = _MIN_FILLED_SHARE if allows_exceptions else MIN_LEAK_SHARE
    # With more classes, a state can explain most of the entropy and still tell only one class from the rest.
    if _gives_away_label(_evidence_of(name, counts), model, min_share if len(rows) == 2 else MIN_LEAK_SHARE):
        return f"Whether column {quoted(name)} is {state} all but gives away the label"
    for side, description in enumerate([state, "empty"] if state == "filled" else [state]):
        marked = int(counts[:, side].argmax())
        if rows[marked] < _MIN_CLASS_ROWS or 2 * counts[marked, side] <= rows[marked]:
            continue
        against_rest = np.stack([counts[marked], counts.sum(axis=0) - counts[marked]])
        share = _evidence_of(name, against_rest).entropy_share(against_rest.sum(axis=1))
        if share >= min_share:
            extent = "just" if share >= MIN_LEAK_SHARE else "mostly"
            label = quoted(model.labels[marked])
            return f"Column {quoted(name)} is {description} {extent} for the class {label}, and gives it away"
    return None


def _class_counts(sample: EncodedSample, *columns: np.ndarray) -> np.ndarray:
    """Count the sampled rows in the grid of some columns' cells. The result has shape (n_classes, n_cells)."""
    n_classes = sample.tables.n_classes
    positions = sample.labels.astype(np.int64)
    n_cells = 1
    for cells in columns:
        width = int(cells.max()) + 1
        positions *= width
        positions += cells
        n_cells *= width
    return np.bincount(positions, sample.raw.copies, n_classes * n_cells).reshape(n_classes, n_cells)


def _cells_at_best_cuts(sample: EncodedSample, feature: int) -> np.ndarray:
    """Return each sampled row's interval of a number column, cut where the classes change. Gaps have their own cell."""
    counts = sample.tables.numbers[feature].counts[:, :-1]
    by_bin = ClassTable.of(counts / sample.unit)
    first_bins = mdl_cuts(by_bin.offsets, by_bin.classes.astype(np.int32), by_bin.values, len(counts))
    interval_of_bin = np.searchsorted(first_bins, np.arange(counts.shape[1]), "right")
    return np.append(interval_of_bin, len(first_bins) + 1).take(sample.cells[feature])


def _are_complementary(pair_share: float, shares_alone: list[float]) -> bool:
    """Tell whether each of two columns settles what the other leaves open, as the two inputs of a rule do.

    In an honest table that is easy to classify, the best columns are redundant instead: they measure the same thing,
    so their shares of the entropy add up to far more than 1, and the rows that are hard for one are hard for both.
    """
    settles_the_rest = 1 - pair_share <= _MAX_RESIDUAL_RATIO * (1 - max(shares_alone))
    return settles_the_rest and sum(shares_alone) <= _MAX_SUM_OF_SHARES


def _leaking_pair(sample: EncodedSample, fit: Fit) -> tuple[int, ...] | None:
    """Return two features that together give the label away, if there are any.

    The candidates are the pairs that the fit chose, and all pairs of the columns that are most informative alone. A
    pair leaks if two weak columns explain most of the entropy in coarse cells, as in an exclusive or, or if two
    complementary columns explain nearly all of it.
    """
    class_rows = np.bincount(sample.labels, sample.raw.copies, sample.tables.n_classes)

    def share_explained(*columns: np.ndarray) -> float:
        return _evidence_of("", _class_counts(sample, *columns)).entropy_share(class_rows)

    axis_of = cache(sample.tables.pair_axis)

    def coarse_cells(feature: int) -> np.ndarray:
        return axis_of(feature).cells.take(sample.cells[feature])

    @cache
    def best_cells(feature: int) -> np.ndarray:
        return _cells_at_best_cuts(sample, feature) if feature in sample.tables.numbers else coarse_cells(feature)

    alone = {feature: share_explained(coarse_cells(feature)) for feature in list(sample.cells)[:_MAX_RANKED_COLUMNS]}
    strongest = sorted(sorted(alone, key=lambda feature: -alone[feature])[:_PAIRED_COLUMNS])
    for pair in dict.fromkeys([*(chosen.features for chosen in parameters_of(fit).pairs), *combinations(strongest, 2)]):
        share = share_explained(*map(coarse_cells, pair))
        are_weak_alone = max(alone.get(feature, 0) for feature in pair) < _MAX_SHARE_ALONE
        if are_weak_alone and share >= _MIN_COARSE_PAIR_SHARE:
            return pair
        if share >= _MIN_SHARE_TO_REFINE and any(feature in sample.tables.numbers for feature in pair):
            share = max(share, share_explained(*map(best_cells, pair)))
        if share >= _MIN_EXACT_PAIR_SHARE and _are_complementary(share, [share_explained(best_cells(f)) for f in pair]):
            return pair
    return None


def leak_warnings(model: CountedRows, sample: EncodedSample | None, fit: Fit | None) -> list[InputWarning]:
    """Warn of each leaking column. If there is none, pairs are tried, given a `sample` and more than two columns."""
    n_columns = sum(column.width or 1 for column in model.schema.feature_inputs)
    if n_columns < 2 or model.schema.several_labels:
        return []
    leaks = {}  # by column, since the parts of a date share its gaps
    for evidence in _column_evidence(model, fit):
        if _gives_away_label(evidence, model):
            leaks[evidence.column] = f"Column {quoted(evidence.column)} all but gives away the label"
    for name, state, in_state in _states(model, sample):
        if (state == "filled" or name not in leaks) and (leak := _state_leak(model, name, state, in_state)):
            leaks[name] = leak
    tries_pairs = not leaks and n_columns > 2 and len(model.labels) <= MAX_CLASSES_WITH_OWN_WEIGHTS
    if tries_pairs and sample and fit and (pair := _leaking_pair(sample, fit)):
        first, second = (model.schema.features[feature].name for feature in pair)
        leaks[first] = f"Together, columns {quoted(first)} and {quoted(second)} all but give away the label"
    return [_leak_warning(name, what) for name, what in leaks.items()]

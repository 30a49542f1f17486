"""Merges models, and takes one out of another. Each input counts once, unless asked for again."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from beam_nb.errors import InputError, quoted, quoted_list, warn
from beam_nb.features.terms import Terms
from beam_nb.fitted.changing import Move, averaged, without_rows
from beam_nb.fitted.fit import Fit
from beam_nb.fitted.fitting import fitted
from beam_nb.fitted.observations import Observations
from beam_nb.frames.zones import clock_name, share_a_clock
from beam_nb.model.history import History
from beam_nb.model.settings import Settings
from beam_nb.model.state import AnyModel, ModelState
from beam_nb.schema import FEATURE_KINDS, Column, Schema
from beam_nb.stats.algebra import added, rearranged, subtracted
from beam_nb.stats.totals import Totals


def _traits(column: Column) -> dict[str, object]:
    flags = ("tokens", "ngrams", "binary", "hash_bits") if column.words else ()
    words = {f"--{name.replace('_', '-')}": getattr(column.words, name) for name in flags}
    shape = {"kind": column.kind, "family": column.family, "width": column.width, "LIBSVM form": column.pairs}
    return {**shape, "part of a date": column.part or "none", **words}


def _date_orders(schema: Schema) -> dict[str, str]:
    return {schema.key(column.name): column.date_order for column in schema.columns if column.date_order}


def _check_columns(first: Schema, second: Schema) -> None:
    if first.fitted != second.fitted:
        raise InputError(
            "One model is fitted and the other is plain, so there are no weights to average. "
            "Train both with --plain, or both without --plain, --alpha and --family."
        )
    if first.several_labels != second.several_labels:
        raise InputError("Only one of the models takes several labels a row. Train both with --target-separator.")
    ours, theirs = ({s.key(c.name): c for c in s.columns if c.kind in FEATURE_KINDS} for s in (first, second))
    differences = [
        f"only the {which} has {quoted_list(own[key].name for key in own if key not in other)}"
        for which, own, other in (("first", ours, theirs), ("second", theirs, ours))
        if own.keys() - other.keys()
    ]
    for key in (key for key in ours if key in theirs):
        one, other = _traits(ours[key]), _traits(theirs[key])
        for trait in [trait for trait in one if one[trait] != other.get(trait)][:1]:
            differences.append(
                f"in column {quoted(ours[key].name)} the {trait} is {one[trait]} against {other.get(trait)}"
            )
    orders = _date_orders(second)
    differences += [
        f"in column {quoted(column.name)} the --date-order is {column.date_order} against {order}"
        for column in first.columns
        if column.date_order and (order := orders.get(first.key(column.name), column.date_order)) != column.date_order
    ]
    dated = {second.key(column.name): column for column in second.columns if column.kind == "date"}
    differences += [
        f"in column {quoted(column.name)} the time zone is {clock_name(column)} against {clock_name(other_column)}"
        for column in first.columns
        if (other_column := dated.get(first.key(column.name))) and not share_a_clock(column, other_column)
    ]
    if {first.case, second.case} == {"fold", "keep"}:
        differences.append(f"--case is {first.case} against {second.case}")
    if differences:
        raise InputError(
            f"The models differ: {'; '.join(differences[:5])}. Train shards with --like to keep them alike."
        )


def _places(model: ModelState, other: ModelState) -> tuple[np.ndarray, np.ndarray]:
    """Return the model's place for each feature of the other, and for each of its slots."""
    schema = model.schema
    _check_folding(model, other)
    _check_columns(schema, other.schema)
    place_of = {schema.key(feature.name): place for place, feature in enumerate(schema.features)}
    features = np.array([place_of[schema.key(feature.name)] for feature in other.schema.features])
    return features, np.searchsorted(schema.numbers, features[list(other.schema.numbers)])


def _in_order_of(model: ModelState, other: ModelState) -> Totals:
    return rearranged(other.totals, *_places(model, other))


def _observed(model: ModelState, part: ModelState) -> Observations | None:
    """Read the sample of some rows by the bins and terms of a model that holds them."""
    sample = part.sample and part.sample.with_features(*_places(model, part))
    return Observations(model.basis, sample, model.index.find) if sample else None


def _moved(model: ModelState, to: ModelState) -> Fit | None:
    return Move(model.basis, to.basis, _places(to, model)[0]).fit(model.fit) if model.fit else None


def _fit_of_both(both: ModelState, first: ModelState, second: ModelState) -> Fit | None:
    """Two fits are averaged by rows. Rows that come with their sample move the first's weights."""
    share = second.row_count / both.row_count
    before = _moved(first, both)
    if seen := _observed(both, second):
        return fitted(both.basis, seen, before, share)
    other = _moved(second, both)
    if not before or not other:
        return None
    # Rows of one class teach no weights, so their model has no say.
    taught = [len(model.totals.labels) > 1 for model in (first, second)]
    if not any(taught) and len(both.labels) > 1:
        warn(
            "Each model has one class, so neither has fitted weights, and the merged probabilities will be too sure. "
            "Train on all the files together, or on shards that mix the classes."
        )
    return averaged(both.basis, before, other, share if taught[0] == taught[1] else float(taught[1]))


def _union(first: Schema, second: Schema) -> Schema:
    """Each shard may have met other words for a missing cell, and only one may know the order of its dates."""
    lists: dict[str, Any] = {
        name: tuple(dict.fromkeys(getattr(first, name) + getattr(second, name)))
        for name in ("missing_numbers", "missing_categories", "missing_labels", "units", "binary_columns")
    }
    thousands = second.thousands if first.thousands is False else first.thousands
    orders = _date_orders(second) | _date_orders(first)
    columns = tuple(replace(column, date_order=orders.get(first.key(column.name), "")) for column in first.columns)
    return replace(first, **lists, columns=columns, thousands=thousands, case=first.case or second.case)


def _check_folding(*models: ModelState) -> None:
    """A model without --case goes with one that folds, if it has nothing to fold."""
    capitals = [label for model in models if not model.schema.case for label in model.labels if label != label.lower()]
    if capitals and any(model.schema.case == "fold" for model in models):
        raise InputError(
            f"The models differ: one has --case fold, and the other the class {quoted(capitals[0])}. "
            "Train both with --case fold, or give the new rows the model's spelling with --relabel."
        )


def summed(first: AnyModel, second: ModelState, history: History, settings: Settings | None = None) -> AnyModel:
    """Return the model of the rows of both. The settings are the first's, unless given."""
    totals = added([first.totals, _in_order_of(first, second)])
    rows = {name: first.rows.get(name, 0) + second.rows.get(name, 0) for name in first.rows | second.rows}
    both = type(first)(_union(first.schema, second.schema), totals, settings or first.settings, rows, history)
    both.fit = _fit_of_both(both, first, second)
    return both


def merged(
    first: AnyModel, second: ModelState, again: bool = False, settings: Settings | None = None
) -> AnyModel | None:
    """Add two models, but no input twice unless `again`. Return None if the first holds the second already."""
    totals = _in_order_of(first, second)
    ours, theirs = first.history.inputs(), second.history.inputs()
    if ours and theirs and not again:
        # The one that has served more requests to forget is the later state of the same rows.
        served = [sum(map(len, model.history.requests.values())) for model in (first, second)]
        if theirs <= ours and served[1] <= served[0]:
            return None
        if ours <= theirs and served[0] <= served[1]:
            schema = _union(first.schema, second.schema)
            later = type(first)(schema, totals, settings or first.settings, second.rows, second.history)
            later.fit = _moved(second, later)
            return later
        if first.history.overlaps(second.history):
            raise InputError("Some of the same rows were added to both models. Give --again to count them twice.")
    return summed(first, second, first.history.joined(second.history), settings)


def named_request(name: str) -> str:
    """Describe a request to forget by the name that its sender gave it."""
    return f"batch {name}"


def without(
    model: AnyModel,
    part: ModelState,
    requests: Collection[str],
    settings: Settings | None = None,
    digests: Collection[int] = (),
) -> AnyModel:
    """Take the rows of `part` out of a model, with the records of its files and of any further `digests`."""
    schema = model.schema

    def name_of_slot(slot: int) -> str:
        return f"column {quoted(schema.features[schema.numbers[slot]].name)}"

    def name_of_term(term: Terms) -> str:
        feature = schema.features[term.features[0]]
        by_id = feature.column.counts_ids
        return f"{term.numbers()[0] if by_id else quoted(term.texts()[0])} of column {quoted(feature.name)}"

    totals = subtracted(model.totals, _in_order_of(model, part), name_of_slot, name_of_term)
    rows = dict.fromkeys(model.rows, 0) | (Counter(model.rows) - Counter(part.rows))
    # A renaming or a prior's share would keep the name of a class that is gone.
    gone = set(model.labels) - set(totals.labels)
    settings = (settings or model.settings).without(gone)
    schema = replace(schema, relabel=tuple(pair for pair in schema.relabel if pair[1] not in gone))
    met = [record.digest for record in part.history.files] + [-1] * len(part.history.batches)
    history = model.history.without_files([*met, *digests]).with_requests(requests)
    # Beside the counts that are left, a digest of earlier sums would confirm a guess at what was taken out.
    batches = frozenset([totals.digest()] if history.batches else [])
    rest = type(model)(schema, totals, settings, rows, replace(history, batches=batches))
    if model.fit:
        rest.fit = Move(model.basis, rest.basis).fit(without_rows(model.basis, model.fit, _observed(model, part)))
    return rest

"""Update, merge and forget. The command line, Model and the estimator all change a model through these."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Generic, NamedTuple

from beam_nb.errors import InputError, quoted, quoted_list, warn
from beam_nb.features.label_sets import unsplit_labels
from beam_nb.features.terms import Terms
from beam_nb.learn.fitted.basis import Basis
from beam_nb.learn.fitted.changing import Move, averaged, without_rows
from beam_nb.learn.fitted.fit import Fit
from beam_nb.learn.fitted.fitting import fitted
from beam_nb.learn.fitted.observations import Observations
from beam_nb.learn.settings import Settings
from beam_nb.lifecycle.counts import Counts, NewRows
from beam_nb.lifecycle.history import History
from beam_nb.lifecycle.matching import positions, union
from beam_nb.lifecycle.state import AnyModel, ModelState
from beam_nb.lifecycle.unseen import UnseenValues
from beam_nb.stats.algebra import added, rearranged, subtracted

ADD_AGAIN = "Give --again (in Python, again=True) to add the same rows once more."
FORGET_AGAIN = "Give --again (in Python, again=True) to take the same rows out once more."
_NEW_CLASSES = "--new-classes (in Python, new_classes=True)"


class Change(NamedTuple, Generic[AnyModel]):
    model: AnyModel  # the very same one, if there was nothing new
    notes: Sequence[str] = ()  # what was passed over


def _sum(first: Counts, second: Counts, history: History) -> Counts:
    totals = added([first.totals, rearranged(second.totals, *positions(first, second))])
    rows = {name: first.rows.get(name, 0) + second.rows.get(name, 0) for name in first.rows | second.rows}
    return Counts(union(first.schema, second.schema), totals, rows, history)


def _moved(model: ModelState, counts: Counts, basis: Basis) -> Fit:
    """Carry a model's fit over to other counts."""
    assert model.fit is not None
    return Move(model.basis, basis, positions(counts, model)[0]).fit(model.fit)


def _sample_of(rows: Counts, counts: Counts, basis: Basis) -> Observations | None:
    """Read any sample of some rows by the bins and tokens of counts that hold them."""
    if isinstance(rows, NewRows) and rows.sample:
        return Observations(basis, rows.sample.with_features(*positions(counts, rows)))
    return None


def _check_labels(model: Counts, rows: Counts) -> None:
    new = sorted(set(rows.labels) - set(model.labels))
    if model.schema.several_labels and (unsplit := unsplit_labels(new, model.labels)):
        raise InputError(f"{unsplit} If it is one new label, give {_NEW_CLASSES}.")
    if rows.labels and {label.lower() for label in model.labels}.isdisjoint(label.lower() for label in rows.labels):
        raise InputError(
            f"The model knows none of these labels.\n  the rows have: {quoted_list(rows.labels)}\n"
            f"  the model has: {quoted_list(model.labels)}\n"
            f"Map one spelling to the other with --relabel OLD=NEW, or give {_NEW_CLASSES} if they are new classes."
        )


def update(
    model: AnyModel,
    rows: NewRows,
    settings: Settings,
    *,
    again: bool,
    new_classes: bool,
    history: History | None = None,
) -> Change[AnyModel]:
    """Add rows, whose sample moves any fitted weights. `history` replaces the model's own."""
    # A model of format 1, or one built in Python, knows its rows only by their sums.
    if not again and model.history.batches and rows.totals.digest() in model.history.batches:
        return Change(model, [f"These rows were added already. {ADD_AGAIN}"])
    if not new_classes:
        _check_labels(model, rows)
    UnseenValues.among(rows, model).warn(model)
    both = _sum(model, rows, (history or model.history).joined(rows.history))
    if not model.fit:
        return Change(type(model)(both, settings))
    basis = Basis(both.schema, both.totals, settings.min_count)
    sample = _sample_of(rows, both, basis)
    assert sample is not None
    fit = fitted(sample, _moved(model, both, basis), rows.row_count / both.row_count)
    return Change(type(model)(both, settings, fit, basis))


def _share_of_second(first: Counts, second: Counts) -> float:
    """Return how much say the second has in the weights. Rows of one class teach none, so their model has none."""
    first_taught, second_taught = (len(model.totals.labels) > 1 for model in (first, second))
    if not (first_taught or second_taught) and first.labels != second.labels:
        warn(
            "Each model has one class, so neither has fitted weights, and the merged probabilities will be too sure. "
            "Train on all the files together, or on shards that mix the classes."
        )
    return (
        second.row_count / (first.row_count + second.row_count)
        if first_taught == second_taught
        else float(second_taught)
    )


def merge(
    first: AnyModel, second: ModelState, settings: Settings, *, again: bool, name: str = "the other model"
) -> Change[AnyModel]:
    """Add two models, but no input twice unless `again`. Fitted weights are averaged by rows."""
    feature_positions = positions(first, second)
    ours, theirs = first.history.inputs(), second.history.inputs()
    supersedes = False
    if ours and theirs and not again:
        # The one that has served more requests to forget is the later state of the same rows.
        our_requests, their_requests = (sum(map(len, model.history.requests.values())) for model in (first, second))
        if theirs <= ours and their_requests <= our_requests:
            return Change(first, [f"The rows of {name} were added already. {ADD_AGAIN}"])
        supersedes = ours <= theirs and our_requests <= their_requests
        if not supersedes and first.history.overlaps(second.history):
            raise InputError(f"Some of the same rows were added to both models. {ADD_AGAIN}")
    if supersedes:
        totals = rearranged(second.totals, *feature_positions)
        both = Counts(union(first.schema, second.schema), totals, second.rows, second.history)
    else:
        both = _sum(first, second, first.history.joined(second.history))
    if not first.fit:
        return Change(type(first)(both, settings))
    basis = Basis(both.schema, both.totals, settings.min_count)
    fit = _moved(second, both, basis)
    if not supersedes:
        fit = averaged(basis, _moved(first, both, basis), fit, _share_of_second(first, second))
    return Change(type(first)(both, settings, fit, basis))


def named_request(name: str) -> str:
    """Describe a request to forget by the name that its sender gave it."""
    return f"batch {name}"


def forget(
    model: AnyModel,
    part: Counts,
    settings: Settings,
    *,
    again: bool,
    requests: Collection[str],
    digests: Collection[int] = (),
) -> Change[AnyModel]:
    """Take the rows of `part` out, with the records of its files and of any further `digests`."""
    if not again and any(map(model.history.has_served, requests)):
        return Change(model, [f"These rows were forgotten already. {FORGET_AGAIN}"])
    schema = model.schema

    def name_of_slot(slot: int) -> str:
        return f"column {quoted(schema.features[schema.numbers[slot]].name)}"

    def name_of_term(term: Terms) -> str:
        feature = schema.features[term.features[0]]
        value = term.numbers()[0] if feature.column.counts_ids else quoted(term.texts()[0])
        return f"{value} of column {quoted(feature.name)}"

    totals = subtracted(model.totals, rearranged(part.totals, *positions(model, part)), name_of_slot, name_of_term)
    rows = dict.fromkeys(model.rows, 0) | (Counter(model.rows) - Counter(part.rows))
    # A renaming or a prior's share would keep the name of a class that is gone.
    gone = set(model.labels) - set(totals.labels)
    schema = replace(schema, relabel=tuple(pair for pair in schema.relabel if pair[1] not in gone))
    inputs = [record.digest for record in part.history.files] + [-1] * len(part.history.batches)
    history = model.history.without_files([*inputs, *digests]).with_requests(requests)
    if history.batches:  # beside the counts that are left, a digest of earlier sums would confirm a guess at the rest
        history = replace(history, batches=History.of_batch(totals).batches)
    rest = Counts(schema, totals, rows, history)
    if not model.fit:
        return Change(type(model)(rest, settings.without(gone)))
    basis = Basis(schema, totals, settings.min_count)
    fit = Move(model.basis, basis).fit(without_rows(model.basis, model.fit, _sample_of(part, model, model.basis)))
    return Change(type(model)(rest, settings.without(gone), fit, basis))

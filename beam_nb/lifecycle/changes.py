"""Update, merge and forget. The command line, Model and the estimator all change a model through these."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, Generic, NamedTuple, TypeVar, cast

from beam_nb.counts.algebra import added, check_labels_held, rearranged, subtracted
from beam_nb.errors import InputError, quoted, quoted_list, warn
from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.fit import Fit
from beam_nb.learn.fitted.changing import Move, are_contrary, averaged, without_rows
from beam_nb.learn.fitted.fitting import Fitting
from beam_nb.learn.sample.encoded import Observations
from beam_nb.learn.sample.sample import Sample
from beam_nb.learn.settings import Settings
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.history import History
from beam_nb.lifecycle.matching import positions, spelt_as_in, union
from beam_nb.lifecycle.odd_cells import OddCells
from beam_nb.lifecycle.state import AnyModel, ModelState
from beam_nb.read.features.label_sets import unsplit_labels
from beam_nb.read.features.token_list import TokenList

ADD_AGAIN = "Give --again (in Python, again=True) to add the same rows once more."
FORGET_AGAIN = "Give --again (in Python, again=True) to take the same rows out once more."
_NEW_CLASSES = "--new-classes (in Python, new_classes=True)"
_FEWEST_TO_FIT = 20
_MOST_GROUPED_SHARE = 2 / 3  # of an update that keeps the weights, where rows come in groups
_MOST_CONTRARY_SHARE = 0.1  # of the rows that the weights were fitted on


class Change(NamedTuple, Generic[AnyModel]):
    model: AnyModel  # the very same one, if there was nothing new
    notes: Sequence[str] = ()  # what was passed over


Changing = TypeVar("Changing", bound=Callable[..., Change[Any]])


def _recorded(forgets: bool) -> Callable[[Changing], Changing]:
    """Make a function of a model carry that model's record over to the changed one."""

    def decorate(change: Changing) -> Changing:
        @wraps(change)
        def recording(model: ModelState, *arguments: Any, **keywords: Any) -> Change[Any]:
            result = change(model, *arguments, **keywords)
            if result.model is not model:
                result.model.record = model.record.changed(forgets)
            return result

        return cast(Changing, recording)

    return decorate


def _sample_for(counts: CountedRows, rows: CountedRows) -> Sample:
    """Return the sample of some rows, with its columns in the order of other counts."""
    assert rows.sample is not None
    return rows.sample.with_features(*positions(counts, rows))


def _sum(first: CountedRows, second: CountedRows, history: History) -> CountedRows:
    totals = added([first.totals, rearranged(second.totals, *positions(first, second))])
    rows = {name: first.rows.get(name, 0) + second.rows.get(name, 0) for name in first.rows | second.rows}
    sample = Sample.total([first.sample, _sample_for(first, second)]) if first.sample and second.sample else None
    return CountedRows(union(first.schema, second.schema), totals, rows, history, sample)


def _moved(model: ModelState, counts: CountedRows, basis: CountTables) -> Fit:
    """Carry a model's fit over to other counts."""
    assert model.fit is not None
    return Move(model.basis, basis, positions(counts, model)[0]).fit(model.fit)


def _trusted(fit: Fit, basis: CountTables, insist: bool) -> Fit:
    """Give up weights that were fitted on next to nothing, once the counts of a second class have outgrown them."""
    counts = basis.totals.rows.count
    n_others = counts.sum() - counts.max()
    if basis.schema.several_labels or fit.taught_rows >= _FEWEST_TO_FIT or n_others <= 4 * fit.taught_rows:
        return fit
    if n_others >= _FEWEST_TO_FIT:
        message = (
            "Hardly any sample has had rows of two classes together, so the weights cannot be fitted. Retrain on all "
            "the rows, or train with --keep-sample, which makes any change equal retraining."
        )
        if not insist:
            raise InputError(message)
        warn(f"{message} Until then, the weights are cautious ones.")
    return fit.cautious(basis)


def _check_no_trees(*models: ModelState) -> None:
    if any(model.fit and model.fit.trees for model in models):
        raise InputError(
            "Trees cannot take in more rows. Retrain on all the rows, or train with --boost --keep-sample."
        )


def _check_labels(model: CountedRows, rows: CountedRows) -> None:
    new = sorted(set(rows.labels) - set(model.labels))
    if model.schema.several_labels and (unsplit := unsplit_labels(new, model.labels)):
        raise InputError(f"{unsplit} If it is one new label, give {_NEW_CLASSES}.")
    if rows.labels and {label.lower() for label in model.labels}.isdisjoint(label.lower() for label in rows.labels):
        raise InputError(
            f"The model knows none of these labels.\n  the rows have: {quoted_list(rows.labels)}\n"
            f"  the model has: {quoted_list(model.labels)}\n"
            f"Map one spelling to the other with --relabel OLD=NEW, or give {_NEW_CLASSES} if they are new classes."
        )


@_recorded(forgets=False)
def update(
    model: AnyModel,
    rows: CountedRows,
    settings: Settings,
    *,
    again: bool,
    new_classes: bool,
    history: History | None = None,
    insist: bool = False,
) -> Change[AnyModel]:
    """Add rows, whose sample moves any fitted weights. `history` replaces the model's own.

    With `insist`, new classes for which no weights can be fitted are added all the same.
    """
    # A model of format 1, or one built in Python, knows its rows only by their sums.
    if not again and model.history.batches and rows.totals.digest() in model.history.batches:
        return Change(model, [f"These rows were added already. {ADD_AGAIN}"])
    if not new_classes:
        _check_labels(model, rows)
    OddCells.among(rows, model).warn(model)
    both = _sum(model, rows, (history or model.history).joined(rows.history))
    if both.sample or not model.fit:
        return Change(type(model).trained(both, settings)[0])
    basis = CountTables(both.schema, both.totals, settings.min_count)
    _check_no_trees(model)
    before, share = _moved(model, both, basis), rows.row_count / both.row_count
    if both.schema.group and both.labels == model.labels and share <= _MOST_GROUPED_SHARE:
        # The new rows' groups may have earlier rows, which could not be left out of the counts for a fit.
        return Change(type(model)(both, settings, replace(before, unit=before.unit / (1 - share)), basis))
    sample = Observations(basis, _sample_for(both, rows).usual_part())
    # A model of one class has learnt no weights to start from.
    fit = (Fitting(sample, before, share) if len(model.totals.labels) > 1 else Fitting(sample)).result().fit
    insist |= set(rows.labels) <= set(model.labels)
    return Change(type(model)(both, settings, _trusted(fit, basis, insist), basis))


def _share_of_second(first: CountedRows, second: CountedRows) -> float:
    """Return how much say the second has in the weights. Rows of one class teach none, so their model has none."""
    first_taught, second_taught = (len(model.totals.labels) > 1 for model in (first, second))
    return (
        second.row_count / (first.row_count + second.row_count)
        if first_taught == second_taught
        else float(second_taught)
    )


@_recorded(forgets=False)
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
    if first.sample and not second.sample:
        raise InputError(
            "Only the first model keeps its sample. Train both with --keep-sample, or drop it with export --to nb."
        )
    if supersedes:
        totals = rearranged(second.totals, *feature_positions)
        sample = _sample_for(first, second) if first.sample else None
        both = CountedRows(union(first.schema, second.schema), totals, second.rows, second.history, sample)
    else:
        both = _sum(first, second, first.history.joined(second.history))
    if both.sample or not first.fit:
        return Change(type(first).trained(both, settings)[0])
    basis = CountTables(both.schema, both.totals, settings.min_count)
    _check_no_trees(first, second)
    fit = _moved(second, both, basis)
    if not supersedes:
        fit = averaged(basis, _moved(first, both, basis), fit, _share_of_second(first, second))
        fit = _trusted(fit, basis, insist=False)
    return Change(type(first)(both, settings, fit, basis))


def named_request(name: str) -> str:
    """Describe a request to forget by the name that its sender gave it."""
    return f"batch {name}"


@_recorded(forgets=True)
def forget(
    model: AnyModel,
    part: CountedRows,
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

    def name_of_token(term: TokenList) -> str:
        feature = schema.features[term.features[0]]
        value = term.numbers()[0] if feature.column.counts_ids else quoted(term.texts()[0])
        return f"{value} of column {quoted(feature.name)}"

    gone_totals = rearranged(part.totals, *positions(model, part))
    gone_totals = added([replace(gone_totals, tokens=spelt_as_in(model, gone_totals.tokens))])
    totals = subtracted(model.totals, gone_totals, name_of_slot, name_of_token)
    if schema.several_labels:
        check_labels_held(totals)
    rows = dict.fromkeys(model.rows, 0) | (Counter(model.rows) - Counter(part.rows))
    # A renaming or a prior's share would keep the name of a class that is gone.
    gone = set(model.labels) - set(totals.labels)
    schema = replace(schema, relabel=tuple(pair for pair in schema.relabel if pair[1] not in gone))
    inputs = [record.digest for record in part.history.files] + [-1] * len(part.history.batches)
    history = model.history.without_files([*inputs, *digests]).with_requests(requests)
    if history.batches:  # beside the counts that are left, a digest of earlier sums would confirm a guess at the rest
        history = replace(history, batches=History.of_batch(totals).batches)
    rest, settings = CountedRows(schema, totals, rows, history), settings.without(gone)
    if model.sample:
        rest.sample = model.sample.without(_sample_for(model, part)) if part.sample else None
        if not rest.sample:
            raise InputError(
                "The model's sample does not hold these rows as they are given here. Give the rows themselves, as they "
                f"were added{f', with their {quoted(schema.group)}' if schema.group else ''}. Nothing was changed."
            )
    if (rest.sample and len(rest.sample.hashes)) or not model.fit:
        return Change(type(model).trained(rest, settings)[0])
    sample = Observations(model.basis, _sample_for(model, part).usual_part()) if part.sample else None
    basis = CountTables(schema, totals, settings.min_count)
    fit, notes = Move(model.basis, basis).fit(without_rows(model.basis, model.fit, sample)), []
    if sample and part.row_count >= _FEWEST_TO_FIT and are_contrary(sample):
        fit = replace(fit, contrary_rows=fit.contrary_rows + part.row_count)
    if model.fit.trees:  # and the weights that are left were only a part of the blend
        fit, rest.schema = fit.cautious(basis), replace(schema, boosted=False)
        notes.append(
            "The trees hold something of these rows, so they are dropped, and the weights are cautious ones. Retrain "
            "to fit both anew; with --keep-sample, forget does that by itself."
        )
    elif fit.contrary_rows > _MOST_CONTRARY_SHARE * (fit.contrary_rows + rest.row_count):
        fit = fit.cautious(basis)
        notes.append(
            "The forgotten rows were at odds with the others, so the weights that they helped to fit are replaced by "
            "cautious ones. Retrain to fit them anew; with --keep-sample, forget does that by itself."
        )
    return Change(type(model)(rest, settings, fit, basis), notes)

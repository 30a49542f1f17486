"""Update, merge and forget. The command line, Model and the estimator all change a model through these.

The counts are added or subtracted exactly. A model that keeps its sample is then fitted again, which equals retraining.
In any other fitted model, each learner approximates the change; see learn/fit.py.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Generic, NamedTuple

from beam_nb.counts.algebra import add_totals, check_labels_held, renumber_features, subtract_totals
from beam_nb.counts.totals import Totals
from beam_nb.errors import InputError, quoted, quoted_list
from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.fit import Fit, Forgetting, Update
from beam_nb.learn.remapping import Remapping
from beam_nb.learn.sample.sample import Sample
from beam_nb.learn.settings import Settings
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.history import History
from beam_nb.lifecycle.matching import align_features, merge_schemas, respell_categories
from beam_nb.lifecycle.state import AnyModel, ModelState
from beam_nb.read.features.label_sets import unsplit_labels
from beam_nb.read.features.token_list import TokenList

ADD_AGAIN = "Give --again to add the same rows once more."
FORGET_AGAIN = "Give --again to take the same rows out once more."


class Change(NamedTuple, Generic[AnyModel]):
    model: AnyModel  # the very same object, if there was nothing to change
    notes: Sequence[str] = ()  # tell the user what was skipped or given up


def _successor(old: AnyModel, new: AnyModel, notes: Sequence[str] = (), forgets: bool = False) -> Change[AnyModel]:
    """Carry the record of how a model was made over to the changed model."""
    new.record = old.record.changed(forgets)
    return Change(new, notes)


def _aligned_sample(target: CountedRows, rows: CountedRows) -> Sample:
    """Return the sample of `rows`, with its columns in the order of `target`."""
    assert rows.sample is not None
    return rows.sample.with_features(*align_features(target, rows))


def _aligned_totals(target: CountedRows, rows: CountedRows) -> Totals:
    """Return the totals of `rows`, with their columns in the order of `target`."""
    return renumber_features(rows.totals, *align_features(target, rows))


def _sum(first: CountedRows, second: CountedRows, history: History) -> CountedRows:
    totals = add_totals([first.totals, _aligned_totals(first, second)])
    rows = {name: first.rows.get(name, 0) + second.rows.get(name, 0) for name in first.rows | second.rows}
    sample = Sample.total([first.sample, _aligned_sample(first, second)]) if first.sample and second.sample else None
    return CountedRows(merge_schemas(first.schema, second.schema), totals, rows, history, sample)


def _check_labels(model: CountedRows, rows: CountedRows) -> None:
    """Refuse new labels that are probably known ones, spelt or separated in another way."""
    new_labels = sorted(set(rows.labels) - set(model.labels))
    if model.schema.several_labels and (problem := unsplit_labels(new_labels, model.labels)):
        raise InputError(f"{problem} If it is one new label, give --new-classes.")
    if rows.labels and {label.lower() for label in model.labels}.isdisjoint(label.lower() for label in rows.labels):
        raise InputError(
            f"The model knows none of these labels.\n  the rows have: {quoted_list(rows.labels)}\n"
            f"  the model has: {quoted_list(model.labels)}\n"
            "Map one spelling to the other with --relabel OLD=NEW, or give --new-classes if they are new classes."
        )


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
    """Add rows to a model. `history`, if given, replaces the model's own.

    With `insist`, new classes for which no weights can be fitted are added all the same.
    """
    # A model of format 1, or one built in Python, knows its inputs only by the digests of their sums.
    if not again and model.history.batches and rows.totals.digest() in model.history.batches:
        return Change(model, [f"These rows were added already. {ADD_AGAIN}"])
    if not new_classes:
        _check_labels(model, rows)
    total = _sum(model, rows, (history or model.history).joined(rows.history))
    if total.sample or not model.fit:
        return _successor(model, type(model).trained(total, settings)[0])

    tables = CountTables(total.schema, total.totals, settings.min_count)
    new_rows = _aligned_sample(total, rows)
    addition = Update(
        Remapping(model.tables, tables),
        new_rows,
        share=rows.row_count / total.row_count,
        insist=insist or set(rows.labels) <= set(model.labels),
        alike_pairs=model.fit.alike_pairs(new_rows.id_sketch),
    )
    return _successor(model, type(model)(total, settings, model.fit.updated(addition), tables))


def _share_of_second(first: CountedRows, second: CountedRows) -> float:
    """Return the second model's share in the average of the weights: that of its rows, or 0 if it has one class."""
    first_has_learnt = len(first.totals.labels) > 1
    second_has_learnt = len(second.totals.labels) > 1
    if first_has_learnt != second_has_learnt:
        return float(second_has_learnt)
    return second.row_count / (first.row_count + second.row_count)


def _is_later_state(later: History, earlier: History) -> bool:
    """Tell whether one model has every input of another, and has served at least as many requests to forget."""
    return bool(earlier.inputs()) and earlier.inputs() <= later.inputs() and earlier.n_requests <= later.n_requests


def _remapped_fit(model: ModelState, total: CountedRows, tables: CountTables) -> Fit:
    assert model.fit is not None
    return model.fit.remapped(Remapping(model.tables, tables, align_features(total, model)[0]))


def merge(
    first: AnyModel, second: ModelState, settings: Settings, *, again: bool, name: str = "the other model"
) -> Change[AnyModel]:
    """Add two models. Unless `again` is true, an input that both have is not counted twice."""
    align_features(first, second)  # refuses models of different columns
    if not again and _is_later_state(first.history, second.history):
        return Change(first, [f"The rows of {name} were added already. {ADD_AGAIN}"])
    supersedes = not again and _is_later_state(second.history, first.history)
    if not (again or supersedes) and first.history.overlaps(second.history):
        raise InputError(f"Some of the same rows were added to both models. {ADD_AGAIN}")
    if first.sample and not second.sample:
        raise InputError(
            "Only the first model keeps its sample. Train both with --keep-sample, or drop it with export --to nb."
        )

    if supersedes:
        sample = _aligned_sample(first, second) if first.sample else None
        schema = merge_schemas(first.schema, second.schema)
        total = CountedRows(schema, _aligned_totals(first, second), second.rows, second.history, sample)
    else:
        total = _sum(first, second, first.history.joined(second.history))
    if total.sample or not first.fit:
        return _successor(first, type(first).trained(total, settings)[0])

    tables = CountTables(total.schema, total.totals, settings.min_count)
    first_fit = _remapped_fit(first, total, tables)
    second_fit = _remapped_fit(second, total, tables)
    share = _share_of_second(first, second)
    fit = second_fit if supersedes else first_fit.merged(second_fit, share, tables, first.labels == second.labels)
    return _successor(first, type(first)(total, settings, fit, tables))


def named_request(name: str) -> str:
    """Describe a request to forget by the name that its sender gave it."""
    return f"batch {name}"


def _totals_without(model: ModelState, part: CountedRows) -> Totals:
    """Subtract some rows' totals from a model's. If the model cannot have held them, raise InputError."""
    schema = model.schema

    def name_of_slot(slot: int) -> str:
        return f"column {quoted(schema.features[schema.numbers[slot]].name)}"

    def name_of_token(token: TokenList) -> str:
        feature = schema.features[token.features[0]]
        value = token.numbers()[0] if feature.column.counts_ids else quoted(token.texts()[0])
        return f"{value} of column {quoted(feature.name)}"

    theirs = _aligned_totals(model, part)
    respelt = replace(theirs, tokens=respell_categories(model, theirs.tokens))
    respelt = add_totals([respelt])  # Adding sorts the tokens again.
    totals = subtract_totals(model.totals, respelt, name_of_slot, name_of_token)
    if schema.several_labels:
        check_labels_held(totals)
    return totals


def _history_without(
    model: ModelState, part: CountedRows, totals: Totals, requests: Collection[str], digests: Collection[int]
) -> History:
    unknown_digests = [-1] * len(part.history.batches)  # rows from no file may have been added by any file
    inputs = [*(record.digest for record in part.history.files), *unknown_digests]
    history = model.history.without_files([*inputs, *digests]).with_requests(requests)
    if history.batches:  # a digest of earlier sums would let anyone with the remaining counts confirm a guessed row
        history = replace(history, batches=History.of_batch(totals).batches)
    return history


def _sample_without(model: ModelState, part: CountedRows, rest: Totals) -> Sample | None:
    if not model.sample:
        return None
    sample = model.sample.without(_aligned_sample(model, part), rest.labels) if part.sample else None
    if not sample:
        with_group = f", with their {quoted(model.schema.group)}" if model.schema.group else ""
        raise InputError(
            "The model's sample does not hold these rows as they are given here. Give the rows themselves, as they "
            f"were added{with_group}. Nothing was changed."
        )
    return sample


def forget(
    model: AnyModel,
    part: CountedRows,
    settings: Settings,
    *,
    again: bool,
    requests: Collection[str],
    digests: Collection[int] = (),
) -> Change[AnyModel]:
    """Take the rows of `part` out of a model, with the records of its files and of the files with these `digests`.

    `requests` name this request, so that repeating it does nothing unless `again` is true.
    """
    if not again and any(map(model.history.has_served, requests)):
        return Change(model, [f"These rows were forgotten already. {FORGET_AGAIN}"])
    totals = _totals_without(model, part)
    # A class that is gone must not live on by name, in a renaming, a cost or a prior.
    lost_classes = set(model.labels) - set(totals.labels)
    settings = settings.without(lost_classes)
    schema = replace(model.schema, relabel=tuple(pair for pair in model.schema.relabel if pair[1] not in lost_classes))
    row_counts = dict.fromkeys(model.rows, 0) | (Counter(model.rows) - Counter(part.rows))
    history = _history_without(model, part, totals, requests, digests)
    rest = CountedRows(schema, totals, row_counts, history, _sample_without(model, part, totals))
    if (rest.sample and len(rest.sample.hashes)) or not model.fit:
        return _successor(model, type(model).trained(rest, settings)[0], forgets=True)

    tables = CountTables(schema, totals, settings.min_count)
    sample = EncodedSample(model.tables, _aligned_sample(model, part).usual_part(model.schema)) if part.sample else None
    fit, notes = model.fit.without_rows(Forgetting(Remapping(model.tables, tables), sample, part.row_count))
    if len(fit.parts) < len(model.fit.parts):  # what --boost added was dropped
        rest.schema = replace(schema, boosted=False)
    return _successor(model, type(model)(rest, settings, fit, tables), notes, forgets=True)

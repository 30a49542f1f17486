"""Checks that two sets of counts are of the same columns, and lines those up."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from beam_nb.errors import InputError, quoted, quoted_list
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.features.token_list import TokenList
from beam_nb.read.frames.zones import clock_name, share_a_clock
from beam_nb.schema import FEATURE_KINDS, Column, Schema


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
        f"only the {which} has {quoted_list(one[key].name for key in one if key not in other)}"
        for which, one, other in (("first", ours, theirs), ("second", theirs, ours))
        if one.keys() - other.keys()
    ]
    for key in (key for key in ours if key in theirs):
        traits, other_traits = _traits(ours[key]), _traits(theirs[key])
        for trait in [trait for trait in traits if traits[trait] != other_traits.get(trait)][:1]:
            differences.append(
                f"in column {quoted(ours[key].name)} the {trait} is {traits[trait]} against {other_traits.get(trait)}"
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


def union(first: Schema, second: Schema) -> Schema:
    """Each shard may have met other words for a missing cell, and only one may know the order of its dates."""
    lists: dict[str, Any] = {
        name: tuple(dict.fromkeys(getattr(first, name) + getattr(second, name)))
        for name in ("missing_numbers", "missing_categories", "missing_labels", "units", "binary_columns")
    }
    thousands = second.thousands if first.thousands is False else first.thousands
    orders = _date_orders(second) | _date_orders(first)
    columns = tuple(replace(column, date_order=orders.get(first.key(column.name), "")) for column in first.columns)
    return replace(
        first,
        **lists,
        columns=columns,
        thousands=thousands,
        case=first.case or second.case,
        group=first.group or second.group,
    )


def _check_folding(*models: CountedRows) -> None:
    """A model without --case goes with one that folds, if it has nothing to fold."""
    capitals = [label for model in models if not model.schema.case for label in model.labels if label != label.lower()]
    if capitals and any(model.schema.case == "fold" for model in models):
        raise InputError(
            f"The models differ: one has --case fold, and the other the class {quoted(capitals[0])}. "
            "Train both with --case fold, or give the new rows the model's spelling with --relabel."
        )


def positions(model: CountedRows, other: CountedRows) -> tuple[np.ndarray, np.ndarray]:
    """Return the model's position for each feature of the other, and for each of its slots."""
    schema = model.schema
    _check_folding(model, other)
    _check_columns(schema, other.schema)
    position_of = {schema.key(feature.name): position for position, feature in enumerate(schema.features)}
    features = np.array([position_of[schema.key(feature.name)] for feature in other.schema.features])
    return features, np.searchsorted(schema.numbers, features[list(other.schema.numbers)])


def spelt_as_in(model: CountedRows, terms: TokenList) -> TokenList:
    """Give each category that the model has in just one other spelling that spelling, as true has for True."""
    spelling, texts = Spelling(model.schema), None
    for feature in model.schema.features_of("category"):
        known = model.totals.tokens.where(model.totals.tokens.features == feature).texts()
        positions = np.flatnonzero(terms.features == feature).tolist()
        given = terms.where(terms.features == feature).texts()
        if not (unknown := sorted(set(given) - set(known))):
            continue
        key_of = dict(zip([*known, *unknown], spelling.keys([*known, *unknown]), strict=True))
        n_spellings, known_by_key = Counter(map(key_of.get, known)), {key_of[text]: text for text in known}
        texts = texts or terms.byte_strings()
        for position, text in zip(positions, given, strict=True):
            if n_spellings[key_of[text]] == 1:
                texts[position] = known_by_key[key_of[text]].encode()
    return TokenList.of(texts, terms.features) if texts else terms

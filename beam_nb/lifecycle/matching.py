"""Checks that two sets of counts can be added or subtracted, and aligns their features and schemas."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from beam_nb.errors import InputError, quoted, quoted_list
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.read.features._words import HANGUL_SYLLABLE
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.features.token_list import TokenList
from beam_nb.read.frames.zones import clock_name, share_a_clock
from beam_nb.schema import FEATURE_KINDS, Column, Schema

_MAX_LISTED_DIFFERENCES = 5
_LIST_FIELDS = ("missing_numbers", "missing_categories", "missing_labels", "units", "binary_columns")  # of a Schema


def _traits(column: Column) -> dict[str, object]:
    """Return what must be equal in two models' columns, under the names that an error message uses."""
    traits: dict[str, object] = {
        "kind": column.kind,
        "family": column.family,
        "width": column.width,
        "LIBSVM form": column.pairs,
        "part of a date": column.part or "none",
    }
    if column.words:
        traits["--tokens"] = column.words.tokens
        traits["--ngrams"] = column.words.ngrams
        traits["--binary"] = column.words.binary
        traits["--hash-bits"] = column.words.hash_bits
    return traits


def _feature_columns(schema: Schema) -> dict[str, Column]:
    return {schema.key(column.name): column for column in schema.columns if column.kind in FEATURE_KINDS}


def _date_orders(schema: Schema) -> dict[str, str]:
    return {schema.key(column.name): column.date_order for column in schema.columns if column.date_order}


def _column_differences(first: Schema, second: Schema) -> Iterator[str]:
    """Name the feature columns that only one schema has, and the first differing trait of each that both have."""
    first_columns = _feature_columns(first)
    second_columns = _feature_columns(second)
    only_first = [column.name for key, column in first_columns.items() if key not in second_columns]
    only_second = [column.name for key, column in second_columns.items() if key not in first_columns]
    if only_first:
        yield f"only the first has {quoted_list(only_first)}"
    if only_second:
        yield f"only the second has {quoted_list(only_second)}"
    for key, column in first_columns.items():
        if key not in second_columns:
            continue
        other_traits = _traits(second_columns[key])
        for trait, value in _traits(column).items():
            if value != other_traits.get(trait):
                yield f"in column {quoted(column.name)} the {trait} is {value} against {other_traits.get(trait)}"
                break


def _date_differences(first: Schema, second: Schema) -> Iterator[str]:
    """Name the columns whose dates the two schemas read in different orders, or in different time zones."""
    other_orders = _date_orders(second)
    for column in first.columns:
        other_order = other_orders.get(first.key(column.name))
        if column.date_order and other_order and other_order != column.date_order:
            yield f"in column {quoted(column.name)} the --date-order is {column.date_order} against {other_order}"
    other_dates = {second.key(column.name): column for column in second.columns if column.kind == "date"}
    for column in first.columns:
        other = other_dates.get(first.key(column.name))
        if other and not share_a_clock(column, other):
            yield f"in column {quoted(column.name)} the time zone is {clock_name(column)} against {clock_name(other)}"


def _check_schemas(first: Schema, second: Schema) -> None:
    if first.fitted != second.fitted:
        raise InputError(
            "One model is fitted and the other is plain, so there are no weights to average. "
            "Train both with --plain, or both without --plain, --alpha and --family."
        )
    if first.several_labels != second.several_labels:
        raise InputError("Only one of the models takes several labels a row. Train both with --target-separator.")
    differences = [*_column_differences(first, second), *_date_differences(first, second)]
    if {first.case, second.case} == {"fold", "keep"}:
        differences.append(f"--case is {first.case} against {second.case}")
    if differences:
        details = "; ".join(differences[:_MAX_LISTED_DIFFERENCES])
        raise InputError(f"The models differ: {details}. Train shards with --like to keep them alike.")


def _check_case_folding(*models: CountedRows) -> None:
    """Refuse a model without --case beside one with --case fold, unless its labels are in lower case anyway."""
    if not any(model.schema.case == "fold" for model in models):
        return
    unfolded = [label for model in models if not model.schema.case for label in model.labels if label != label.lower()]
    if unfolded:
        raise InputError(
            f"The models differ: one has --case fold, and the other the class {quoted(unfolded[0])}. "
            "Train both with --case fold, or give the new rows the model's spelling with --relabel."
        )


def _may_have_hangul(model: CountedRows, feature: int) -> bool:
    """Tell whether a text feature has counted any Hangul syllable. Hashed tokens may hide one."""
    if model.schema.features[feature].column.counts_ids:
        return True
    tokens = model.totals.tokens
    return any(map(HANGUL_SYLLABLE.search, tokens.where(tokens.features == feature).texts()))


def _check_syllables(model: CountedRows, other: CountedRows, features: np.ndarray) -> None:
    """Refuse a text whose Hangul syllables only one model counts, unless neither model has met any."""
    for other_feature in other.schema.features_of("text"):
        feature = features[other_feature]
        column = model.schema.features[feature].column
        other_words = other.schema.features[other_feature].column.words
        assert column.words is not None and other_words is not None
        if column.words.hangul_syllables == other_words.hangul_syllables:
            continue
        if _may_have_hangul(model, feature) or _may_have_hangul(other, other_feature):
            raise InputError(
                f"The models differ: in column {quoted(column.name)} only one counts Korean syllables, since the other "
                "is from an older beam-nb. Train the older one again, or train the newer one with --like the older."
            )


def align_features(model: CountedRows, other: CountedRows) -> tuple[np.ndarray, np.ndarray]:
    """Map the features of `other` to those of `model`, which may be in another order. Refuse counts that do not match.

    Returns the model's feature for each feature of `other`, and the model's numeric slot for each slot of `other`.
    """
    schema = model.schema
    _check_case_folding(model, other)
    _check_schemas(schema, other.schema)
    feature_of_key = {schema.key(feature.name): position for position, feature in enumerate(schema.features)}
    features = np.array([feature_of_key[schema.key(feature.name)] for feature in other.schema.features])
    _check_syllables(model, other, features)
    slots = np.searchsorted(schema.numbers, features[list(other.schema.numbers)])
    return features, slots


def merge_schemas(first: Schema, second: Schema) -> Schema:
    """Return the first schema, completed by what only the second has learnt of its input.

    Each shard may have seen other words for a missing cell, and only one may know the order of its dates.
    """
    lists: dict[str, Any] = {
        name: tuple(dict.fromkeys(getattr(first, name) + getattr(second, name))) for name in _LIST_FIELDS
    }
    date_orders = _date_orders(second) | _date_orders(first)
    columns = tuple(replace(column, date_order=date_orders.get(first.key(column.name), "")) for column in first.columns)
    return replace(
        first,
        **lists,
        columns=columns,
        thousands=second.thousands if first.thousands is False else first.thousands,
        words_as_gaps=first.words_as_gaps or second.words_as_gaps,
        case=first.case or second.case,
        group=first.group or second.group,
        placeholders=first.placeholders if first.group else second.placeholders,
    )


def respell_categories(model: CountedRows, tokens: TokenList) -> TokenList:
    """Respell each category that the model has counted under exactly one other spelling, such as True as true."""
    spelling = Spelling(model.schema)
    model_tokens = model.totals.tokens
    respelt = None  # the bytes of all the tokens, made only when a column has an unknown spelling
    for feature in model.schema.features_of("category"):
        known = model_tokens.where(model_tokens.features == feature).texts()
        in_feature = tokens.features == feature
        given = tokens.where(in_feature).texts()
        unknown = sorted(set(given) - set(known))
        if not unknown:
            continue
        key_of_text = dict(zip([*known, *unknown], spelling.keys([*known, *unknown]), strict=True))
        n_known_spellings = Counter(key_of_text[text] for text in known)
        known_spelling = {key_of_text[text]: text for text in known}
        respelt = respelt or tokens.byte_strings()
        for position, text in zip(np.flatnonzero(in_feature).tolist(), given, strict=True):
            key = key_of_text[text]
            if n_known_spellings[key] == 1:
                respelt[position] = known_spelling[key].encode()
    return TokenList.of(respelt, tokens.features) if respelt else tokens

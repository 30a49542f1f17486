"""Decides which columns a JSON Lines file has, from the keys in its preview and the model's columns.

Nested keys are flattened: `{"a": {"b": 1}}` has the key `a.b`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats._json import Flattener
from beam_nb.read.files.formats.rules import first_verdict
from beam_nb.schema import Column, NameKeys, Schema, name_key

_MAX_CASE_CLASHES = 1000  # Checking each one costs passes over the preview.
_MIN_ROWS_TO_SHOW_ALL_KEYS = 20  # A shorter preview may lack a key by chance.


def is_nested_in(key: str, parents: Iterable[str]) -> bool:
    """Tell whether a key is one of `parents`, or lies at any depth below one."""
    return f"{name_key(key)}.".startswith(tuple(f"{name_key(parent)}." for parent in parents))


def _find_empty_parents(keys: list[str], flattener: Flattener) -> set[str]:
    """Return the keys that have nested keys in some rows, and never a value of their own."""
    parents = {key[: dot.start()] for key in keys for dot in re.finditer(r"\.", key)}
    may_be_empty = np.array([key in parents for key in keys], np.uint8)
    while may_be_empty.any():  # Each round finds at most one filled key in each row.
        filled_keys = flattener.first_filled(may_be_empty)
        if filled_keys.max() < 0:
            break
        may_be_empty[filled_keys[filled_keys >= 0]] = 0
    return {key for key, is_empty in zip(keys, may_be_empty, strict=True) if is_empty}


def _find_case_sensitive_keys(keys: list[str], flattener: Flattener) -> list[str]:
    """Return the keys that differ only in case and occur in one row. If they never do, they are one column."""
    ids_by_name = defaultdict(list)
    for key_id, key in enumerate(keys):
        ids_by_name[name_key(key)].append(key_id)
    clashes = (key_ids for key_ids in ids_by_name.values() if len(key_ids) > 1)
    case_sensitive_keys = []
    for key_ids in islice(clashes, _MAX_CASE_CLASHES):
        masks = (np.equal(np.arange(len(keys)), key_id).view(np.uint8) for key_id in key_ids)
        spellings_per_row = sum(flattener.first_filled(mask) >= 0 for mask in masks)
        if np.max(spellings_per_row) > 1:
            case_sensitive_keys += [keys[key_id] for key_id in key_ids]
    return case_sensitive_keys


class PreviewKeys:
    """The keys of a parsed preview, and the facts about them that the rules go by."""

    def __init__(self, flattener: Flattener, n_rows: int, expected: Expected) -> None:
        self.n_rows = n_rows
        self.expected = expected
        self.keys = flattener.keys_since(0)
        self.empty_parents = _find_empty_parents(self.keys, flattener)
        self.flag_keys = {name_key(name) for name in expected.options.names}
        self.ignored_by_flag = [name for name, family in expected.options.columns if family == "ignore"]
        model_names = [column.name for column in expected.schema.columns] if expected.schema else []
        self._normalise = NameKeys(_find_case_sensitive_keys(self.keys, flattener), model_names)
        self._first_spellings = {self._normalise(key): key for key in reversed(self.keys)}

    def has(self, name: str) -> bool:
        return self._normalise(name) in self._first_spellings

    def deduplicate(self, names: Iterable[str]) -> list[str]:
        """Return each column once, spelt as the preview first spells it."""
        spellings = {}
        for name in names:
            normalised = self._normalise(name)
            spellings[normalised] = self._first_spellings.get(normalised, name)
        return list(spellings.values())


class _PresentKey(NamedTuple):
    name: str
    preview: PreviewKeys


def _empty_parent(key: _PresentKey) -> list[str] | None:
    """Beside `"a": {"b": 1}`, a row with `"a": null` only lacks `a.b`, so `a` needs no column."""
    return [] if key.name in key.preview.empty_parents else None


def _named_by_flag(key: _PresentKey) -> list[str] | None:
    """A key that a flag names is a column, even inside an ignored object."""
    return [key.name] if name_key(key.name) in key.preview.flag_keys else None


def _inside_ignored_object(key: _PresentKey) -> list[str] | None:
    """An ignored object is one column however many keys it has, so that it cannot exceed the limit on columns."""
    return next(([name] for name in key.preview.ignored_by_flag if is_nested_in(key.name, [name])), None)


# Which column, if any, does this key of the preview give? If no rule decides, the key is a column of its own.
KEY_RULES: list[Callable[[_PresentKey], list[str] | None]] = [
    _empty_parent,
    _named_by_flag,
    _inside_ignored_object,
]


class _AbsentColumn(NamedTuple):
    column: Column
    preview: PreviewKeys


def _target_of_partly_labelled_input(absent: _AbsentColumn) -> bool | None:
    """A file may lack the target only if the preview of this same input showed rows without it."""
    if absent.column.kind == "target":
        return absent.column.gaps and absent.preview.expected.detected
    return None


def _given_by_folder(absent: _AbsentColumn) -> bool | None:
    """A column that came from a folder name, such as `day=3`, is not looked for among the keys."""
    return False if absent.column.in_path else None


def _had_gaps_in_training(absent: _AbsentColumn) -> bool | None:
    """If some training rows lacked the key, a whole file may lack it."""
    return True if absent.column.gaps else None


def _few_rows(absent: _AbsentColumn) -> bool | None:
    """A few rows may all lack a key by chance, as long as they have some other feature of the model."""
    preview = absent.preview
    assert preview.expected.schema
    if preview.n_rows < _MIN_ROWS_TO_SHOW_ALL_KEYS:
        return any(preview.has(column.name) for column in preview.expected.schema.feature_inputs)
    return None


# Is this feature or target, which the preview lacks, read as missing values? If no rule says so, the file has no such
# column, and is refused if the model needs it.
ABSENT_COLUMN_RULES: list[Callable[[_AbsentColumn], bool | None]] = [
    _target_of_partly_labelled_input,
    _given_by_folder,
    _had_gaps_in_training,
    _few_rows,
]


def present_columns(preview: PreviewKeys) -> list[str]:
    """Return the columns that the preview's own keys give, in order of first appearance."""
    names = []
    for key in preview.keys:
        names += first_verdict(KEY_RULES, _PresentKey(key, preview), default=[key])
    return preview.deduplicate(names)


def columns_read_as_missing(preview: PreviewKeys, schema: Schema) -> list[str]:
    """Return the model's features and target that the preview lacks, but that the file is given all the same."""
    targets = [column for column in schema.inputs if column.kind == "target"]
    absent = [column for column in (*schema.feature_inputs, *targets) if not preview.has(column.name)]
    return [
        column.name
        for column in absent
        if first_verdict(ABSENT_COLUMN_RULES, _AbsentColumn(column, preview), default=False)
    ]


def absent_unused_columns(preview: PreviewKeys, schema: Schema) -> list[str]:
    """Return the ids and ignored columns that the preview lacks. Their keys may appear later without being a fault."""
    unused = [column.name for column in schema.inputs if column.kind in ("ignored", "id")]
    return [name for name in unused if not preview.has(name)]

"""Matches the columns of a schema to those of a frame, by name.

A column of a frame is located by the number of its source, and by its index in that source.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from beam_nb.errors import InputError, name_twice, quoted_list
from beam_nb.schema import DAYS, FEATURE_KINDS, Column, NameKeys, Schema

# By purpose: the kinds of column that an input must have besides the features, if the schema has them.
NEEDED = {"train": ("target", "weight"), "cv": ("target", "weight", "fold"), "evaluate": ("target",), "predict": ()}


class ScalarColumns(NamedTuple):
    """All the number columns, or all the category columns, of one source. A kernel reads them in one call."""

    kind: str
    source: int
    indexes: np.ndarray
    features: np.ndarray
    slots: np.ndarray


class CompoundColumn(NamedTuple):
    """A text, list or vector column, which is read by itself. `feature` and `slot` are those of its first feature."""

    column: Column
    source: int
    index_in_source: int
    feature: int
    slot: int


class BoundDateColumn(NamedTuple):
    """A date column, with the name and the feature of each of its parts, such as the weekday."""

    column: Column
    source: int
    index_in_source: int
    parts: list[tuple[str, int]]


def _numbered_columns(schema: Schema) -> Iterator[tuple[Column, int, int]]:
    """Yield each column with the number of features and of slots that come before it."""
    feature = slot = 0
    for column in schema.columns:
        yield column, feature, slot
        if column.kind in FEATURE_KINDS:
            feature += column.width or 1
        if column.kind == "number":
            slot += column.width or 1


class Binding:
    """Where a frame has each of a schema's columns. `names` lists the column names of each of the frame's sources.

    Building one raises an InputError if a feature or a `needed` column is absent, or if a name is ambiguous.
    """

    def __init__(self, schema: Schema, names: Sequence[Sequence[str]], needed: Sequence[str]) -> None:
        self.compounds: list[CompoundColumn] = []
        self.dates: dict[str, BoundDateColumn] = {}
        self.day_counts: list[tuple[Column, int]] = []  # columns of days that are derived from dates, with their slots
        self.roles: dict[str, tuple[int, int]] = {}  # the location of the target, weight and so on, by kind

        all_names = [name for source_names in names for name in source_names]
        key_of = NameKeys((column.name for column in schema.columns), all_names)
        locations: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for source, source_names in enumerate(names):
            for index, name in enumerate(source_names):
                locations[key_of(name)].append((source, index))

        scalars: dict[tuple[str, int], list[tuple[int, int, int]]] = defaultdict(list)  # by kind and source
        absent = []
        for column, feature, slot in _numbered_columns(schema):
            matches = locations[key_of(column.name)]
            if len(matches) > 1 and column.kind not in ("ignored", "id"):
                raise name_twice(column.name)
            if column.part == DAYS:
                self.day_counts.append((column, slot))
            elif column.part:
                if column.source in self.dates:
                    self.dates[column.source].parts.append((column.part, feature))
            elif not matches:
                if column.kind in (*FEATURE_KINDS, "date", *needed):
                    absent.append(column.name)
            elif column.kind == "date":
                self.dates[column.name] = BoundDateColumn(column, *matches[0], [])
            elif column.kind not in FEATURE_KINDS:
                self.roles[column.kind] = matches[0]
            elif column.kind in ("number", "category") and not column.width:
                source, index = matches[0]
                scalars[column.kind, source].append((index, feature, slot))
            else:
                self.compounds.append(CompoundColumn(column, *matches[0], feature, slot))
        if absent:
            raise InputError(f"there is no column {quoted_list(absent)}. The columns are {quoted_list(all_names)}.")

        self.scalars: list[ScalarColumns] = []
        for (kind, source), members in scalars.items():
            indexes, features, slots = np.array(members, np.int32).T.copy()
            self.scalars.append(ScalarColumns(kind, source, indexes, features, slots))

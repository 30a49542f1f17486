"""Finds a schema's columns among a frame's, by name."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beam_nb.errors import InputError, name_twice, quoted_list
from beam_nb.schema import DAYS, FEATURE_KINDS, Column, NameKeys, Schema

# By purpose, the columns that an input must have besides the features.
NEEDED = {"train": ("target", "weight"), "cv": ("target", "weight", "fold"), "evaluate": ("target",), "predict": ()}


class Group(NamedTuple):
    """Columns of one kind in one source, which a kernel reads in one go."""

    source: int
    indexes: np.ndarray
    features: np.ndarray
    slots: np.ndarray


class Single(NamedTuple):
    """A column that is read by itself. `feature` and `slot` are those of its first feature."""

    column: Column
    source: int
    place: int
    feature: int
    slot: int


class Dated(NamedTuple):
    """A date column, with the name and the feature of each of its parts."""

    column: Column
    source: int
    place: int
    parts: list[tuple[str, int]]


class Binding:
    def __init__(self, schema: Schema, names: Sequence[Sequence[str]], needed: Sequence[str]) -> None:
        key = NameKeys((column.name for column in schema.columns), (name for group in names for name in group))
        places: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for source, group in enumerate(names):
            for index, name in enumerate(group):
                places[key(name)].append((source, index))
        self.singles: list[Single] = []
        self.dates: dict[str, Dated] = {}
        self.days: list[tuple[Column, int]] = []  # each with its slot
        self.roles: dict[str, tuple[int, int]] = {}
        plain: dict[tuple[str, int], list[tuple[int, int, int]]] = defaultdict(list)
        absent, feature, slot = list[str](), 0, 0
        for column in schema.columns:
            found = places[key(column.name)]
            place = found[0] if found else None
            if len(found) > 1 and column.kind not in ("ignored", "id"):
                raise name_twice(column.name)
            if column.part == DAYS:
                self.days.append((column, slot))
            elif column.part:
                if column.source in self.dates:
                    self.dates[column.source].parts.append((column.part, feature))
            elif place is None:
                if column.kind in (*FEATURE_KINDS, "date", *needed):
                    absent.append(column.name)
            elif column.kind == "date":
                self.dates[column.name] = Dated(column, *place, [])
            elif column.kind not in FEATURE_KINDS:
                self.roles[column.kind] = place
            elif column.kind in ("number", "category") and not column.width:
                plain[column.kind, place[0]].append((place[1], feature, slot))
            else:
                self.singles.append(Single(column, *place, feature, slot))
            feature += (column.width or 1) * (column.kind in FEATURE_KINDS)
            slot += (column.width or 1) * (column.kind == "number")
        if absent:
            present = quoted_list(name for group in names for name in group)
            raise InputError(f"there is no column {quoted_list(absent)}. The columns are {present}.")
        self.groups = [
            (kind, Group(source, *np.array(members, np.int32).T.copy())) for (kind, source), members in plain.items()
        ]

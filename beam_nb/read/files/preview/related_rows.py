"""Looks in the preview for rows that a random split would wrongly part: the copies of a row, and the rows of a date."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_nb.errors import printable, quoted, warn
from beam_nb.read import groups
from beam_nb.read.features.encoder import Encoder
from beam_nb.read.features.keys import CopyKey, GroupKey
from beam_nb.read.features.row_hashes import RowHasher
from beam_nb.read.frames._dates import DAY
from beam_nb.read.frames.dates import DateStyle
from beam_nb.read.frames.frame import Frame
from beam_nb.schema import Column, Schema


class LabelledRows(NamedTuple):
    """The good rows of the preview that have a label."""

    frames: list[tuple[Frame, np.ndarray]]  # each frame, with the positions of these rows in it
    hashes: np.ndarray  # (n_rows,), of the features
    labels: np.ndarray  # (n_rows,), codes from 0
    numbers: np.ndarray  # (n_rows, n_numbers)
    token_features: np.ndarray  # the feature of each distinct token

    def read(self, key: GroupKey) -> np.ndarray:
        """Return each row's key, or NaN if its file lacks the column."""
        return np.concatenate(
            [key.read(frame)[rows] if frame.find(key.name) else rows * np.nan for frame, rows in self.frames]
        )

    def days(self, column: Column) -> np.ndarray:
        """Return each row's day in a column of dates, or NaT."""
        days = []
        for frame, rows in self.frames:
            frame_days = np.full(frame.rows, np.datetime64("NaT"), "M8[D]")
            if location := frame.find(column.name):
                source, index = location
                dates = source.dates(index, DateStyle(column.date_order))
                frame_days[dates.having(DAY)] = dates.instants[dates.having(DAY)].astype(np.int64).view("M8[us]")
            days.append(frame_days[rows])
        return np.concatenate(days)


def encode_preview(schema: Schema, frames: Sequence[Frame]) -> LabelledRows | None:
    """Parse the preview as training will. Return None if it has no rows, or they cannot be parsed yet."""
    if any(column.pairs and column.kind == "number" and not column.width for column in schema.columns):
        return None  # a pass must first find that column's width
    encoder = Encoder(schema, "train")
    hasher = RowHasher(schema)
    used_frames = []
    parts = []
    for original in filter(lambda frame: frame.rows, frames):
        frame = replace(original, faults=dict(original.faults))  # encoding adds faults
        batch = encoder.encode(frame)
        assert batch.labels is not None
        rows = np.flatnonzero(frame.good() & (batch.labels >= 0))
        used_frames.append((frame, rows))
        parts.append((hasher.of(batch)[rows], batch.labels[rows], batch.numbers.table(rows)))
    if not any(len(rows) for _, rows in used_frames):
        return None
    hashes, labels, numbers = map(np.concatenate, zip(*parts, strict=True))
    return LabelledRows(used_frames, hashes, labels, numbers, batch.vocabulary.since(0).features)


def copy_key(schema: Schema, rows: LabelledRows, preview_share: float) -> CopyKey | None:
    """Return a key that keeps the copies of a row together, or None unless someone made them."""
    labelled_hashes = rows.hashes + rows.labels.astype(np.uint64)
    _, first_rows, copies = np.unique(labelled_hashes, return_index=True, return_counts=True)
    if schema.independent_rows or copies.max() == 1:
        return None
    labels = rows.labels[first_rows]
    few_possible_rows = groups.has_few_possible_rows(schema, rows.numbers[first_rows], rows.token_features)
    if not groups.are_copied(copies, labels, few_possible_rows, preview_share):
        return None
    is_common = groups.copies_per_observation(copies, labels) < copies
    return CopyKey("", (), sampled=len(first_rows), common=tuple(rows.hashes[first_rows[is_common]].tolist()))


def event_dates(schema: Schema) -> list[Column]:
    """Return the date columns that may say when a row happened, whether or not the model uses them."""
    dates = [column for column in schema.inputs if column.kind == "date" or column.note == "dates"]
    return [column for column in dates if not column.is_birth_date]


def _likeness(values: np.ndarray, labels: np.ndarray) -> groups.Likeness:
    return groups.Likeness.of(np.unique(values, return_inverse=True)[1], labels)


def warn_of_alike_dates(schema: Schema, rows: LabelledRows, split_keys: np.ndarray | None) -> None:
    """Warn if the rows of one day share their labels more than the model's weekday and month explain.

    Rows with equal `split_keys` stay on one side of a test anyway, so only one of them is looked at.
    """
    is_first = np.ones(len(rows.labels), bool)
    if split_keys is not None:
        is_first = np.isnan(split_keys)
        is_first[np.unique(split_keys, return_index=True)[1]] = True
    for column in event_dates(schema):
        days = rows.days(column)
        is_judged = is_first & ~np.isnat(days)
        days = days[is_judged]
        labels = rows.labels[is_judged]
        parts = {"weekday": days.view(np.int64) % 7, "month": days.astype("M8[M]").view(np.int64) % 12}
        used_parts = [each.part for each in schema.columns if each.source == column.name and each.part in parts]
        explained = sum(max(_likeness(parts[part], labels).kappa, 0) for part in used_parts)
        of_a_day = _likeness(days, labels)
        if of_a_day._replace(kappa=of_a_day.kappa - explained).is_evident:
            warn(
                f"The rows of one day of {quoted(column.name)} tend to share their label, so a random split may "
                f"flatter the model. To test it on later days, give --time {printable(shlex.quote(column.name))}.",
                column.name,
            )
            return

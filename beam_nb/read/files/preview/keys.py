"""Finds out from the sampled files how to read what splits the rows for a test."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.options import Options
from beam_nb.read.detect.adapting import check_unused
from beam_nb.read.detect.profile import Profile
from beam_nb.read.detect.target import find_column
from beam_nb.read.features.batch import Bag
from beam_nb.read.features.copies import Copies
from beam_nb.read.features.encoder import Encoder
from beam_nb.read.features.keys import CopyKey, GroupKey, TimeKey
from beam_nb.read.features.row_hashes import RowHasher
from beam_nb.read.features.spelling import tidy
from beam_nb.read.files.preview.date_orders import common_order, sampled_dates
from beam_nb.read.frames._dates import DAY, DAY_FIRST, EITHER, MONTH_ALONE, MONTH_FIRST
from beam_nb.read.frames.dates import DateStyle
from beam_nb.read.frames.frame import Frame
from beam_nb.schema import Schema

Samples = Mapping[str, Sequence[Frame]]  # by path
_LEAST_COPIES = 0.01  # of the rows; fewer cannot flatter a score much
_MANY_COPIES, _ABOVE_OTHERS = 32, 8
_DAY, _MONTH = r"(0?[1-9]|[12]\d|3[01])", r"(0?[1-9]|1[0-2])"
_DAY_AND_MONTH = rf"{_DAY}(0[1-9]|1[0-2])|{_MONTH}(0[1-9]|[12]\d|3[01])"
_YEAR_DOT_MONTH = re.compile(r"(19|20)\d\d\.([0-4]?\d|5[0-3])")  # or week
_YEAR_LAST = (
    re.compile(rf"(?P<start>{_DAY_AND_MONTH}|{_MONTH})(?P<year>(19|20)\d\d)"),
    re.compile(rf"(?P<start>{_DAY_AND_MONTH})(?P<year>(19|20)\d\d)([01]\d|2[0-3])([0-5]\d){{1,2}}"),
    re.compile(rf"(?P<start>{_MONTH})\.(?P<year>(19|20)\d\d?)"),  # as a double, 10.2020 has lost its last digit
    re.compile(rf"(?P<start>{_DAY_AND_MONTH})(?P<year>\d\d)"),
    re.compile(rf"(?P<start>{_MONTH})\.(?P<year>\d\d?)"),
)


def _values(key: GroupKey | TimeKey, frames: Sequence[Frame]) -> np.ndarray:
    """Return the keys of the good rows that have one. The frames get no faults."""
    read = (key.read(replace(frame, faults={}))[frame.good()] for frame in frames if frame.find(key.name))
    values = np.concatenate([np.zeros(0), *read])
    return values[np.isfinite(values)]


def _are_out_of_order(texts: Collection[str]) -> bool:
    """Tell whether numbers are dates whose order as numbers is another: 2024.9 and 2024.10, 10.2023 or 25062024."""
    if all(map(_YEAR_DOT_MONTH.fullmatch, texts)):
        return any(re.search(r"\.[2-9]$", text) for text in texts) and any(re.search(r"\.1\d$", text) for text in texts)
    for pattern in _YEAR_LAST:
        if all(matches := [pattern.fullmatch(text) for text in texts]):
            starts, years = ({match[part] for match in matches if match} for part in ("start", "year"))
            return len(starts) > (2 * len(years) if len(max(years)) <= 2 else 1)
    return False


def _check_in_order(name: str, frames: Sequence[Frame]) -> None:
    profile = Profile(name)
    for frame in frames:
        if found := frame.find(name):
            profile.add(frame, *found, ())
    texts = {text for values in profile.values for text in map(tidy, values.texts) if text[:1].isdigit()}
    if texts and _are_out_of_order(texts):
        raise InputError(
            f"--time: column {quoted(name)} has dates such as {quoted(max(texts))}, which as numbers would be out of "
            "order. Write them with the year first and dashes, as in 2024-06 or 2024-06-25."
        )


def _time_key(name: str, schema: Schema, options: Options, samples: Samples) -> TimeKey:
    frames = [frame for own in samples.values() for frame in own]
    as_numbers = TimeKey(name, schema.missing_numbers)
    numbers = len(_values(as_numbers, frames))
    dates = sampled_dates(frames, name, DateStyle())
    if numbers and numbers >= np.count_nonzero(dates.having(DAY | EITHER | MONTH_ALONE)):
        _check_in_order(name, frames)
        return as_numbers
    if not dates.having(DAY | EITHER | MONTH_ALONE).any():
        raise InputError(f"--time: column {quoted(name)} holds neither dates nor numbers.")
    order = common_order(samples, name, options.date_order or "")
    if not order and dates.having(DAY_FIRST | MONTH_FIRST | EITHER).any():
        raise InputError(
            f"--time: the dates in column {quoted(name)} could have the day or the month first. "
            "Give --date-order dmy or mdy."
        )
    return replace(as_numbers, style=DateStyle(order, schema.missing_numbers), in_utc=bool(dates.zoned.any()))


def _copy_key(schema: Schema, frames: Sequence[Frame], sampled_share: float) -> CopyKey | None:
    """Return None unless enough rows are copies that chance does not explain."""
    if any(column.pairs and column.kind == "number" and not column.width for column in schema.columns):
        return None  # its width takes a pass to find
    encoder, hasher, parts = Encoder(schema, "predict"), RowHasher(schema), []
    for frame in frames:
        batch = encoder.encode(frame := replace(frame, faults=dict(frame.faults)), labels=False)
        rows = np.flatnonzero(frame.good())
        bags = [Bag(*bag[:2]).take(rows) for bag in batch.bags]
        parts.append((hasher.of(batch)[rows], batch.numbers.table(rows), Bag.side_by_side(bags, len(rows))))
    hashes, rows, copies = np.unique(np.concatenate([part[0] for part in parts]), return_index=True, return_counts=True)
    if copies.max(initial=0) < 2:
        return None
    numbers, bag = (
        np.concatenate([part[1] for part in parts])[rows],
        Bag.stacked([part[2] for part in parts]).take(rows),
    )
    found = Copies.of(numbers, bag, np.zeros(len(rows), int), copies, sampled_share)
    # Many copies of a few rows are oversampling, if those rows all have about as many.
    is_popular = found.is_common & (copies > _ABOVE_OTHERS * np.median(copies[copies > 1]))
    n_copies = int((copies - 1)[~found.is_common | ((copies >= _MANY_COPIES) & ~is_popular)].sum())
    if found.is_closed or n_copies < max(2, _LEAST_COPIES * copies.sum() * sampled_share):
        return None
    return CopyKey("", (), sampled=len(rows), common=tuple(hashes[is_popular].tolist()))


def key_of(
    schema: Schema, options: Options, names: Sequence[str], samples: Samples, sampled_share: float
) -> GroupKey | TimeKey | None:
    """Return what splits the rows: --time, --group, an id that repeats or the rows' copies. None deals them singly."""
    frames = [frame for of_file in samples.values() for frame in of_file]
    name = next((name for name in names if schema.group and schema.key(name) == schema.key(schema.group)), "")
    for flag, wanted in options.splitting.items():
        check_unused(schema, name := names[find_column(wanted, names, flag)], flag)
    if options.time:
        return _time_key(name, schema, options, samples)
    if not name:
        return _copy_key(schema, frames, sampled_share) if frames else None
    key = GroupKey(name, schema.missing_categories, common_order(samples, name, options.date_order or ""))
    return replace(key, sampled=len(np.unique(_values(key, frames))))

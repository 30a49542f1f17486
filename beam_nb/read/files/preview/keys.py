"""Chooses, from the preview, the key by which rows are split for a test: a time, a group or the copies of a row."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.options import Options
from beam_nb.read.detect.adapting import refuse_split_by_used_column
from beam_nb.read.detect.profile import Profile
from beam_nb.read.detect.target import find_column
from beam_nb.read.features.keys import GroupKey, TimeKey
from beam_nb.read.features.spelling import tidy
from beam_nb.read.files.preview.date_orders import FramesByPath, common_date_order, read_column_as_dates
from beam_nb.read.files.preview.related_rows import copy_key, encode_preview, event_dates, warn_of_alike_dates
from beam_nb.read.frames._dates import DAY, DAY_FIRST, EITHER, MONTH_ALONE, MONTH_FIRST
from beam_nb.read.frames.dates import DateStyle
from beam_nb.read.frames.frame import Frame
from beam_nb.schema import Schema

# Dates that are written as numbers, and that may sort wrongly as numbers.
_DAY = r"(0?[1-9]|[12]\d|3[01])"
_MONTH = r"(0?[1-9]|1[0-2])"
_DAY_AND_MONTH = rf"{_DAY}(0[1-9]|1[0-2])|{_MONTH}(0[1-9]|[12]\d|3[01])"  # in either order
_YEAR_DOT_MONTH = re.compile(r"(19|20)\d\d\.([0-4]?\d|5[0-3])")  # or the week, as in 2024.52
_YEAR_LAST = (
    re.compile(rf"(?P<start>{_DAY_AND_MONTH}|{_MONTH})(?P<year>(19|20)\d\d)"),  # 25062024 or 62024
    re.compile(rf"(?P<start>{_DAY_AND_MONTH})(?P<year>(19|20)\d\d)([01]\d|2[0-3])([0-5]\d){{1,2}}"),  # with a time
    re.compile(rf"(?P<start>{_MONTH})\.(?P<year>(19|20)\d\d?)"),  # as a double, 10.2020 has lost its last digit
    re.compile(rf"(?P<start>{_DAY_AND_MONTH})(?P<year>\d\d)"),  # 250624
    re.compile(rf"(?P<start>{_MONTH})\.(?P<year>\d\d?)"),  # 6.24
)


def find_split_key(
    schema: Schema, options: Options, names: Sequence[str], frames_by_path: FramesByPath, preview_share: float
) -> GroupKey | TimeKey | None:
    """Return the key that splits the rows, or None if each row is assigned by itself. `names` are the files' columns.

    In order of precedence, the key is --time, --group, the schema's group column, or the copies of a row.
    """
    frames = [frame for file_frames in frames_by_path.values() for frame in file_frames]
    key_name = next((name for name in names if schema.group and schema.key(name) == schema.key(schema.group)), "")
    for flag, flag_argument in options.splitting.items():  # --time comes last
        key_name = names[find_column(flag_argument, names, flag)]
        refuse_split_by_used_column(schema, key_name, flag)
    if options.time:
        return _time_key(key_name, schema, options, frames, frames_by_path)
    rows = encode_preview(schema, frames) if not key_name or event_dates(schema) else None
    key: GroupKey | None = None
    split_keys = None
    if key_name:
        date_order = common_date_order(frames_by_path, key_name, options.date_order or "")
        key = GroupKey(key_name, schema.missing_categories, date_order, placeholders=schema.placeholders)
        key = replace(key, sampled=len(np.unique(_key_values(key, frames))))
        split_keys = rows.read(key) if rows else None
    elif rows and (by_copies := copy_key(schema, rows, preview_share)):
        key = by_copies
        split_keys = by_copies.of_hashes(rows.hashes)
    if rows:
        warn_of_alike_dates(schema, rows, split_keys)
    return key


def _key_values(key: GroupKey | TimeKey, frames: Sequence[Frame]) -> np.ndarray:
    """Return the key's value for each good row that has one. Copies of the frames take any new faults."""
    by_frame = [key.read(replace(frame, faults={}))[frame.good()] for frame in frames if frame.find(key.name)]
    values = np.concatenate([np.zeros(0), *by_frame])
    return values[np.isfinite(values)]


def _time_key(
    name: str, schema: Schema, options: Options, frames: Sequence[Frame], frames_by_path: FramesByPath
) -> TimeKey:
    """Read the --time column as numbers or as dates, whichever more of its cells are."""
    number_key = TimeKey(name, schema.missing_numbers)
    n_numbers = len(_key_values(number_key, frames))
    dates = read_column_as_dates(frames, name)
    n_dates = np.count_nonzero(dates.having(DAY | EITHER | MONTH_ALONE))
    if n_numbers and n_numbers >= n_dates:
        _refuse_dates_that_sort_wrongly(name, frames)
        return number_key
    if not n_dates:
        raise InputError(f"--time: column {quoted(name)} holds neither dates nor numbers.")
    order = common_date_order(frames_by_path, name, options.date_order or "")
    if not order and dates.having(DAY_FIRST | MONTH_FIRST | EITHER).any():
        raise InputError(
            f"--time: the dates in column {quoted(name)} could have the day or the month first. "
            "Give --date-order dmy or mdy."
        )
    return replace(number_key, style=DateStyle(order, schema.missing_numbers), in_utc=bool(dates.zoned.any()))


def _refuse_dates_that_sort_wrongly(name: str, frames: Sequence[Frame]) -> None:
    profile = Profile.of_column(name, frames, missing=())
    texts = {text for cells in profile.cells_by_frame for text in map(tidy, cells.texts) if text[:1].isdigit()}
    if texts and _are_dates_that_sort_wrongly(texts):
        raise InputError(
            f"--time: column {quoted(name)} has dates such as {quoted(max(texts))}, which as numbers would be out of "
            "order. Write them with the year first and dashes, as in 2024-06 or 2024-06-25."
        )


def _are_dates_that_sort_wrongly(texts: Collection[str]) -> bool:
    """Tell whether numbers are dates that are out of order as numbers: 2024.9 and 2024.10, 10.2023 or 25062024."""
    if all(map(_YEAR_DOT_MONTH.fullmatch, texts)):
        has_unpadded_month = any(re.search(r"\.[2-9]$", text) for text in texts)
        has_two_digit_month = any(re.search(r"\.1\d$", text) for text in texts)
        return has_unpadded_month and has_two_digit_month
    for pattern in _YEAR_LAST:
        matches = [match for text in texts if (match := pattern.fullmatch(text))]
        if len(matches) < len(texts):
            continue
        starts = {match["start"] for match in matches}
        years = {match["year"] for match in matches}
        if len(max(years)) <= 2:  # any two digits pass for a year, so they must vary less than the rest
            return len(starts) > 2 * len(years)
        return len(starts) > 1
    return False

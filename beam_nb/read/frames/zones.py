"""Time zones and UTC offsets.

A date column's *clock* is the local time in which its hours and days are counted. It is a named time zone, or the UTC
offsets that training saw in each month, or else whatever time is written. Offsets are in minutes east of UTC.
"""

from collections.abc import Sequence

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.schema import Column

# Part of the model format: changing this would change the scores of stored models.
SUMMER_TIME = 60  # the minutes by which daylight saving time moves a clock
MINUTE = 60_000_000  # in microseconds


def offsets_in(zone: str, instants: np.ndarray) -> np.ndarray:
    """Return a zone's UTC offset at each instant. Instants are in microseconds since 1970."""
    if zone == "UTC":
        return np.zeros(len(instants), np.int16)
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        local = pc.local_timestamp(pa.array(instants, pa.timestamp("us", zone)))
    except pa.ArrowInvalid as error:
        raise InputError(f"the time zone {quoted(zone)} is not known on this machine.") from error
    return ((local.to_numpy().view(np.int64) - instants) // MINUTE).astype(np.int16)


def is_known_zone(name: str) -> bool:
    """Tell whether this is the name of a zone, rather than an offset."""
    try:
        return name[:1].isalpha() and len(offsets_in(name, np.zeros(1, np.int64))) == 1
    except InputError:
        return False


def offsets_by_month(offsets: np.ndarray, months: np.ndarray) -> tuple[int, ...]:
    """Return the most common offset in each of the 12 months. A month without data copies the nearest that has some.

    Offsets that are too far apart to be of one zone give ().
    """
    if np.ptp(offsets) > SUMMER_TIME:
        return ()
    distinct, codes = np.unique(offsets, return_inverse=True)
    counts = np.bincount(months * len(distinct) + codes, minlength=12 * len(distinct)).reshape(12, -1)
    seen_months = np.flatnonzero(counts.any(axis=1))
    distances = np.abs((np.arange(12)[:, None] - seen_months + 6) % 12 - 6)  # around the year
    nearest_months = seen_months[distances.argmin(axis=1)]
    return tuple(distinct[counts[nearest_months].argmax(axis=1)].tolist())


def local_offsets(trained: Sequence[int]) -> set[int]:
    """Return the offsets at which a written time counts as local, and is not converted.

    If training saw only one offset, it may have missed daylight saving time, so an hour either way is local too.
    """
    seen = set(trained)
    return seen if len(seen) > 1 else {offset + step for offset in seen for step in (-SUMMER_TIME, 0, SUMMER_TIME)}


def usual_offsets(column: Column) -> set[int]:
    """Return the offsets that a column's clock has during a year; none if it takes times as they are written."""
    if not column.zone:
        return set(column.offsets)
    month_starts = np.arange("2024-01", "2025-01", dtype="M8[M]").astype("M8[us]").view(np.int64)
    return set(offsets_in(column.zone, month_starts).tolist())


def offset_text(minutes: int) -> str:
    """Format an offset like +05:30."""
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def clock_name(column: Column) -> str:
    return column.zone or " and ".join(map(offset_text, sorted(set(column.offsets))))


def share_a_clock(first: Column, second: Column) -> bool:
    """Tell whether the hours of two models' columns mean the same."""
    first_offsets = usual_offsets(first)
    second_offsets = usual_offsets(second)
    if first.zone and second.zone:
        return first_offsets == second_offsets
    if not first_offsets or not second_offsets:
        return True
    all_offsets = first_offsets | second_offsets
    return max(all_offsets) - min(all_offsets) <= SUMMER_TIME

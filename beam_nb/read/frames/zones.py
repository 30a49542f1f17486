"""The clock that a date column goes by: a named time zone, the offsets that training had, or whatever is written."""

from collections.abc import Sequence

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.schema import Column

SUMMER_TIME = 60  # in minutes, as all offsets are
MINUTE = 60_000_000  # in microseconds


def offsets_in(zone: str, instants: np.ndarray) -> np.ndarray:
    """Return a zone's offset from UTC at each instant, which is in microseconds since 1970."""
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
    """Return the commonest offset in each month, or in the nearest that has any. Those of several zones give none."""
    if np.ptp(offsets) > SUMMER_TIME:
        return ()
    distinct, places = np.unique(offsets, return_inverse=True)
    counts = np.bincount(months * len(distinct) + places, minlength=12 * len(distinct)).reshape(12, -1)
    seen = np.flatnonzero(counts.any(axis=1))
    distances = np.abs((np.arange(12)[:, None] - seen + 6) % 12 - 6)
    return tuple(distinct[counts[seen[distances.argmin(axis=1)]].argmax(axis=1)].tolist())


def local_offsets(trained: Sequence[int]) -> set[int]:
    """Return the offsets at which the written clock holds. Training that had only one may have missed summer time."""
    seen = set(trained)
    return seen if len(seen) > 1 else {offset + step for offset in seen for step in (-SUMMER_TIME, 0, SUMMER_TIME)}


def usual_offsets(column: Column) -> set[int]:
    """Return the offsets that a column's clock has in the course of a year; none if it goes by whatever is written."""
    if not column.zone:
        return set(column.offsets)
    return set(
        offsets_in(column.zone, np.arange("2024-01", "2025-01", dtype="M8[M]").astype("M8[us]").view(np.int64)).tolist()
    )


def offset_text(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def clock_name(column: Column) -> str:
    return column.zone or " and ".join(map(offset_text, sorted(set(column.offsets))))


def share_a_clock(first: Column, second: Column) -> bool:
    """Tell whether the hours of two models' columns mean the same."""
    ours, theirs = usual_offsets(first), usual_offsets(second)
    if first.zone and second.zone:
        return ours == theirs
    return not ours or not theirs or max(ours | theirs) - min(ours | theirs) <= SUMMER_TIME

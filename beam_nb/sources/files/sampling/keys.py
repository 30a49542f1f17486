"""Finds out from the sampled files how to read the column of --group or --time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.features.keys import GroupKey, TimeKey
from beam_nb.frames._dates import DAY, DAY_FIRST, EITHER, MONTH_ALONE, MONTH_FIRST
from beam_nb.frames.dates import DateStyle
from beam_nb.frames.frame import Frame
from beam_nb.options import Options
from beam_nb.schema import Schema
from beam_nb.sources.detect.adapting import check_unused
from beam_nb.sources.detect.target import find_column
from beam_nb.sources.files.sampling.date_orders import common_order, sampled_dates

Samples = Mapping[str, Sequence[Frame]]  # by path


def _values(key: GroupKey | TimeKey, frames: Sequence[Frame]) -> np.ndarray:
    """Return the keys of the good rows that have one. The frames get no faults."""
    read = (key.read(replace(frame, faults={}))[frame.good()] for frame in frames if frame.find(key.name))
    values = np.concatenate([np.zeros(0), *read])
    return values[np.isfinite(values)]


def _time_key(name: str, schema: Schema, options: Options, samples: Samples) -> TimeKey:
    frames = [frame for own in samples.values() for frame in own]
    as_numbers = TimeKey(name, schema.missing_numbers)
    numbers = len(_values(as_numbers, frames))
    dates = sampled_dates(frames, name, DateStyle())
    if numbers and numbers >= np.count_nonzero(dates.having(DAY | EITHER | MONTH_ALONE)):
        return as_numbers
    if not dates.having(DAY | EITHER | MONTH_ALONE).any():
        raise InputError(f"--time: column {quoted(name)} holds neither dates nor numbers.")
    order = common_order(samples, name, options.date_order or "")
    if not order and dates.having(DAY_FIRST | MONTH_FIRST | EITHER).any():
        raise InputError(
            f"--time: the dates in column {quoted(name)} could have the day or the month first. "
            "Give --date-order dmy or mdy."
        )
    return replace(as_numbers, style=DateStyle(order, schema.missing_numbers))


def key_of(schema: Schema, options: Options, names: Sequence[str], samples: Samples) -> GroupKey | TimeKey:
    """Return the reader of the column that --group or --time picks among these `names`."""
    flag, wanted = next(iter(options.splitting.items()))
    name = names[find_column(wanted, names, flag)]
    check_unused(schema, name, flag)
    if options.time:
        return _time_key(name, schema, options, samples)
    key = GroupKey(name, schema.missing_categories, common_order(samples, name, options.date_order or ""))
    return replace(key, sampled=len(np.unique(_values(key, [frame for own in samples.values() for frame in own]))))

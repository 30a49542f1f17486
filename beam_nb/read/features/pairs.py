"""Checks a column of LIBSVM id:value pairs, and turns it into dense columns."""

from collections.abc import Iterator

import numpy as np

from beam_nb import limits
from beam_nb.errors import quoted
from beam_nb.families import family_named
from beam_nb.read.features.number_columns import NEGATIVE_COUNT
from beam_nb.read.frames.frame import Pairs, Source
from beam_nb.schema import Column


def _why_malformed(text: str) -> str:
    id_text = text.partition(":")[0]
    if id_text.isascii() and id_text.isdigit() and (len(id_text) > 20 or int(id_text) >= limits.FEATURE_ID_BOUND):
        return f"the feature id in {quoted(text)} is past the limit: ids must be below 2^31."
    return f"{quoted(text)} is not id:value, with a whole id from 0 and a finite value."


def _row_of(pairs: Pairs, entry: int) -> int:
    return int(pairs.offsets.searchsorted(entry, "right")) - 1


def pair_faults(
    pairs: Pairs, source: Source, index: int, column: Column, max_magnitude: float
) -> Iterator[tuple[int, str]]:
    """Yield (row, reason) for malformed pairs, for ids that a row has twice, and for values out of range."""
    offsets, ids, values, faults, unsorted = pairs
    for row in np.flatnonzero(faults).tolist():
        cells, grid_index = source.cells(index)
        bad_pair = cells.get(row, grid_index)[faults[row] - 1 :].split()[0]
        yield row, _why_malformed(bad_pair.decode(errors="replace"))

    if unsorted.any():
        keys = np.sort(np.repeat(np.arange(len(faults)), np.diff(offsets)) << 32 | ids)  # the row, and then the id
        for key in keys[1:][keys[1:] == keys[:-1]].tolist():
            yield key >> 32, f"feature {key & 0xFFFFFFFF} appears twice."

    lowest = 0 if family_named(column.family).non_negative else -max_magnitude
    if len(values) and not (values.min() >= lowest and values.max() <= max_magnitude):
        for entry in np.flatnonzero(~((values >= lowest) & (values <= max_magnitude))).tolist():
            is_negative = -max_magnitude <= values[entry] < 0
            reason = NEGATIVE_COUNT if is_negative else f"is not a number within {max_magnitude:.0e} of zero."
            yield _row_of(pairs, entry), f"column {ids[entry]}: {values[entry]:g} {reason}"


def width_faults(pairs: Pairs, width: int) -> Iterator[tuple[int, str]]:
    """Yield (row, reason) for each id that does not fit into `width` dense columns."""
    for entry in np.flatnonzero(pairs.ids >= width).tolist():
        yield _row_of(pairs, entry), f"feature {pairs.ids[entry]} is past this model's last column, {width - 1}."


def to_dense(pairs: Pairs, width: int) -> np.ndarray:
    """Return a matrix of shape (n_rows, width), in which each id is a column. Larger ids are ignored."""
    n_rows = len(pairs.faults)
    fits = pairs.ids < width
    rows = np.repeat(np.arange(n_rows), np.diff(pairs.offsets))[fits]
    matrix = np.zeros((n_rows, width))
    matrix[rows, pairs.ids[fits]] = pairs.values[fits]
    return matrix

"""Checks a column of LIBSVM pairs."""

from collections.abc import Iterator

import numpy as np

from beam_nb import limits
from beam_nb.errors import quoted
from beam_nb.families import family_named
from beam_nb.read.frames.frame import Pairs, Source
from beam_nb.schema import Column

NEGATIVE = "is negative, and counts cannot be. If these are measurements, use --family gaussian."


def _malformed(text: str) -> str:
    name = text.partition(":")[0]
    if name.isascii() and name.isdigit() and (len(name) > 20 or int(name) >= limits.FEATURE_ID):
        return f"the feature id in {quoted(text)} is past the limit: ids must be below 2^31."
    return f"{quoted(text)} is not id:value, with a whole id from 0 and a finite value."


def pair_faults(pairs: Pairs, source: Source, index: int, column: Column, largest: float) -> Iterator[tuple[int, str]]:
    starts, ids, values, faults, unsorted = pairs
    for row in np.flatnonzero(faults).tolist():
        cells, place = source.cells(index)
        yield row, _malformed(cells.get(row, place)[faults[row] - 1 :].split()[0].decode(errors="replace"))
    if unsorted.any():
        keys = np.sort(np.repeat(np.arange(len(faults)), np.diff(starts)) << 32 | ids)
        for key in keys[1:][keys[1:] == keys[:-1]].tolist():
            yield key >> 32, f"feature {key & 0xFFFFFFFF} appears twice."
    lowest = 0 if family_named(column.family).non_negative else -largest
    if len(values) and not (values.min() >= lowest and values.max() <= largest):
        for at in np.flatnonzero(~((values >= lowest) & (values <= largest))).tolist():
            reason = NEGATIVE if -largest <= values[at] < 0 else f"is not a number within {largest:.0e} of zero."
            yield int(starts.searchsorted(at, "right")) - 1, f"column {ids[at]}: {values[at]:g} {reason}"


def densified(pairs: Pairs, width: int) -> np.ndarray:
    """Ids from 0 to width - 1 as columns. Larger ones are ignored."""
    rows = len(pairs.faults)
    matrix, inside = np.zeros((rows, width)), pairs.ids < width
    matrix[np.repeat(np.arange(rows), np.diff(pairs.offsets))[inside], pairs.ids[inside]] = pairs.values[inside]
    return matrix

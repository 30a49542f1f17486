"""Builds columns of text as Arrow arrays, with no Python object for each row. This is slow to import."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.read.frames._numerals import numerals


def joined(*pieces: Any) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")


def joined_runs(texts: pa.Array, starts: np.ndarray, separator: str = "") -> pa.Array:
    """Join the texts from each start to the next."""
    return pc.binary_join(pa.ListArray.from_arrays(starts.astype(np.int32), texts), separator)


def picked(texts: Sequence[str], places: np.ndarray) -> pa.Array:
    return pa.array(texts, pa.string()).take(places)


def of_bytes(offsets: np.ndarray, data: np.ndarray) -> pa.Array:
    """Wrap texts that lie end to end, and are known to be UTF-8."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def written(numbers: np.ndarray, form: str = ".10g") -> pa.Array:
    """Write numbers as format() does. The forms are `.10g`, `.2f` and `+.2f`."""
    return of_bytes(*numerals(np.ascontiguousarray(numbers, np.float64), form))


def where(marked: Any, texts: Any, others: Any) -> pa.Array:
    return pc.if_else(marked, texts, others)


def trimmed(texts: pa.Array, if_empty: str) -> pa.Array:
    texts = pc.utf8_trim_whitespace(texts)
    return where(pc.equal(texts, ""), if_empty, texts)

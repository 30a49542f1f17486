"""Builds columns of text as Arrow arrays, with no Python object for each row.

Import this module lazily: pyarrow.compute is slow to import.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.read.frames._numerals import numerals


def concatenate_texts(*pieces: Any) -> pa.Array:
    """Concatenate arrays and strings element by element."""
    return pc.binary_join_element_wise(*pieces, "")


def join_text_runs(texts: pa.Array, offsets: np.ndarray, separator: str = "") -> pa.Array:
    """Join texts[offsets[i]:offsets[i + 1]] into one text, for each i."""
    return pc.binary_join(pa.ListArray.from_arrays(offsets.astype(np.int32), texts), separator)


def take_texts(texts: Sequence[str], positions: np.ndarray) -> pa.Array:
    """Return texts[position] for each position."""
    return pa.array(texts, pa.string()).take(positions)


def of_bytes(offsets: np.ndarray, data: np.ndarray) -> pa.Array:
    """Wrap texts that lie end to end, and are known to be UTF-8."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def format_numbers(numbers: np.ndarray, form: str = ".10g") -> pa.Array:
    """Format numbers as format() does, in one of the forms `.10g`, `.2f` and `+.2f`."""
    return of_bytes(*numerals(np.ascontiguousarray(numbers, np.float64), form))


def where(condition: Any, texts: Any, others: Any) -> pa.Array:
    return pc.if_else(condition, texts, others)


def trim_texts(texts: pa.Array, if_empty: str) -> pa.Array:
    """Strip each text, and put `if_empty` in place of the empty ones."""
    texts = pc.utf8_trim_whitespace(texts)
    return where(pc.equal(texts, ""), if_empty, texts)

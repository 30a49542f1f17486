"""Reads the values of Python rows. They are kept in one list, row after row, `width` to a row."""

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.math cimport NAN, isinf
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy

from collections.abc import Mapping

import numpy as np

from beam_nb.read.frames._cells import PADDING, Cells


cdef extern from "Python.h":
    # Cython 3.0 declares this without its error, so a lone surrogate would crash the process.
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* size) except NULL


DEPTH = 64  # fields nested deeper than this are not read, so a row that holds itself does no harm
cdef object EXACT = 2**53  # a double holds every integer below this
cdef object LOWEST_EXACT = -EXACT


cpdef dict fields_of(row):
    """Return the fields of a mapping, Beam row or named tuple, or None for anything else."""
    if type(row) is dict:
        return row
    if row is None or isinstance(row, (str, float, int)):
        return None
    if hasattr(row, "_asdict"):
        return dict(row._asdict())
    return dict(row) if isinstance(row, Mapping) else None


cdef class Gatherer:
    """Finds columns among the fields of rows, nested ones included.

    `places` maps the `key_of` a column's name to its place below `width`, or to -1 if it is not to be read.
    `features` are the keys of the columns that are features, and `names` maps each key to its column's exact name.
    """

    cdef dict places, names, known
    cdef object features, key_of
    cdef list values
    cdef Py_ssize_t width, matched
    cdef bint has_feature

    def __init__(self, dict places, features, dict names, Py_ssize_t width, key_of):
        self.places = places
        self.features = features
        self.names = names
        self.width = width
        self.key_of = key_of
        self.known = {}

    cdef int add(self, dict fields, str prefix, Py_ssize_t start, int depth) except -1:
        cdef Py_ssize_t place
        cdef tuple entry
        for name, value in fields.items():
            if depth or type(name) is not str:
                name = f"{prefix}{name}"
            entry = self.known.get(name)
            if entry is None:
                key = self.key_of(name)
                exact = self.names.get(key, name)
                entry = (self.places.get(key), key in self.features, f"{name}.", None if exact == name else exact)
                self.known[name] = entry
            if entry[3] is not None and entry[3] in fields:
                continue  # the row has both t and T, and the other is the column
            if entry[0] is not None:
                place = entry[0]
                if place >= 0:
                    self.values[start + place] = value
                self.matched += 1
                self.has_feature |= entry[1] is True
            elif depth < DEPTH:
                nested = fields_of(value)
                if nested:
                    self.add(nested, entry[2], start, depth + 1)
        return 0

    def gather(self, rows):
        """Return the values, with None for absent ones, and the rows that are none or have only unknown fields."""
        cdef list strangers = []
        cdef Py_ssize_t number = 0
        rows = list(rows)
        self.values = [None] * (len(rows) * self.width)
        for row in rows:
            fields = fields_of(row)
            self.matched = 0
            self.has_feature = False
            if fields is not None:
                self.add(fields, "", number * self.width, 0)
            if fields is None or (len(fields) > self.matched and not self.has_feature):
                strangers.append(number)
            number += 1
        return self.values, strangers


def copy_numbers(list values, Py_ssize_t width, Py_ssize_t index, double[:] out):
    """Copy a column into `out`, which has a place for each row. Return False if it needs parsing instead."""
    cdef Py_ssize_t row
    for row in range(out.shape[0]):
        value = values[row * width + index]
        if value is None:
            out[row] = NAN
        elif isinstance(value, float) or (type(value) is int and LOWEST_EXACT < value < EXACT):
            out[row] = value
            if isinf(out[row]):
                return False
        else:
            return False
    return True


def grid_of(list values, Py_ssize_t width, Py_ssize_t rows, const int32_t[:] indexes, text_of):
    """Return some columns as a grid of text. `text_of(value, index)` writes whatever is not a string."""
    cdef Py_ssize_t count = indexes.shape[0], row, i, size, used = 0, room = 8 * rows * count
    cdef const char* data
    cdef bytes replaced
    buffer = bytearray(room)
    offsets = np.zeros(rows * count + 1, np.uint32)
    cdef uint32_t[::1] ends = offsets
    for row in range(rows):
        for i in range(count):
            value = values[row * width + indexes[i]]
            if value is not None:
                if not isinstance(value, str):
                    value = str(value) if type(value) is int else text_of(value, indexes[i])
                try:
                    data = PyUnicode_AsUTF8AndSize(value, &size)
                except UnicodeEncodeError:
                    replaced = value.encode(errors="replace")
                    data = replaced
                    size = len(replaced)
                if used + size > room:
                    room = 2 * (used + size)
                    PyByteArray_Resize(buffer, room)
                memcpy(PyByteArray_AS_STRING(buffer) + used, data, size)
                used += size
            ends[row * count + i + 1] = used
    if used >> 31:
        raise OverflowError("a batch of rows holds more than 2 GB of text.")
    buffer[used:] = bytes(PADDING)
    return Cells(buffer, offsets, rows, count, count, 0)

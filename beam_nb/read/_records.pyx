"""Kernels that read Python rows: they gather the values of a schema's columns, and convert them to numbers or text.

The gathered values are one flat list in row-major order, so a cell is `values[row * n_columns + column]`.
"""

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.math cimport NAN, isinf
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy

import dataclasses
from collections.abc import Mapping
from functools import lru_cache
from types import SimpleNamespace

import numpy as np

from beam_nb.read.frames._cells import PADDING, Cells


cdef extern from "Python.h":
    # Cython 3.0 declares this without its error value, so a lone surrogate would crash the process.
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* size) except NULL


MAX_FIELD_DEPTH = 64  # fields nested deeper than this are not read, so a row that contains itself does no harm
# A double holds every integer between these two exactly.
cdef object MAX_EXACT_INTEGER = 2**53
cdef object MIN_EXACT_INTEGER = -MAX_EXACT_INTEGER


def _fields_of_series(row):
    """A Series without any text among its labels is a list of bare values, as a DataFrame without names is a matrix."""
    return row.to_dict() if any(isinstance(name, str) for name in row.index) else None


def _fields_of_numpy_record(row):
    return None if row.dtype.names is None else {name: row[name] for name in row.dtype.names}


def _attributes(row, names):
    return {name: getattr(row, name) for name in names}


@lru_cache(maxsize=256)
def _field_reader(row_type):
    """Return the function that gives the fields of this type's instances, or None if they have no names.

    The types of other libraries are known by their attributes, so that none of those libraries is imported.
    """
    if hasattr(row_type, "_asdict"):  # a named tuple, or a row of Beam or SQLAlchemy
        return lambda row: dict(row._asdict())
    if hasattr(row_type, "asDict"):  # Spark
        return lambda row: row.asDict()
    if hasattr(row_type, "as_py") and hasattr(row_type, "items"):  # an Arrow struct, whose items are Arrow scalars
        return lambda row: row.as_py()
    if issubclass(row_type, Mapping):
        return dict
    if issubclass(row_type, np.void):
        return _fields_of_numpy_record
    if dataclasses.is_dataclass(row_type):
        return lambda row: _attributes(row, [field.name for field in dataclasses.fields(row)])
    if hasattr(row_type, "__attrs_attrs__"):
        return lambda row: _attributes(row, [field.name for field in row_type.__attrs_attrs__])
    if issubclass(row_type, SimpleNamespace) or hasattr(row_type, "model_dump"):  # the second is Pydantic
        return vars
    if hasattr(row_type, "cursor_description"):  # pyodbc
        return lambda row: {column[0]: value for column, value in zip(row.cursor_description, row)}
    if hasattr(row_type, "columns"):  # a whole table
        return None
    if hasattr(row_type, "iloc"):
        return _fields_of_series
    if hasattr(row_type, "keys"):  # a row of sqlite3, psycopg2, asyncpg or BigQuery
        return dict
    return None


cpdef dict fields_of(row):
    """Return the fields of a row that has names, or None for anything else."""
    if type(row) is dict:
        return row
    if row is None or isinstance(row, (str, float, int)):
        return None
    read_fields = _field_reader(type(row))
    return None if read_fields is None else read_fields(row)


cdef class Gatherer:
    """Gathers the values of a schema's columns from the fields of rows, nested ones included.

    A field matches a column if `key_of` gives their names the same key. `position_by_key` has each column's position
    below `n_columns`, or -1 if the column is not to be read. `name_by_key` has each column's exact name.
    `lookalikes`, unless it is None, gives the columns that an unknown field may be a misspelling of.
    """

    cdef dict position_by_key, name_by_key
    cdef object feature_keys, key_of, lookalikes
    cdef Py_ssize_t n_columns
    cdef dict lookup_cache  # by field name, the result of `look_up`
    cdef list values
    # These three describe the current row.
    cdef Py_ssize_t n_matched_fields
    cdef bint has_feature, has_lookalike

    def __init__(self, dict position_by_key, feature_keys, dict name_by_key, Py_ssize_t n_columns, key_of, lookalikes):
        self.position_by_key = position_by_key
        self.feature_keys = feature_keys
        self.name_by_key = name_by_key
        self.n_columns = n_columns
        self.key_of = key_of
        self.lookalikes = lookalikes
        self.lookup_cache = {}

    def gather(self, rows):
        """Return the values, with None for absent ones, the unreadable rows' indexes, and those of rows with lookalikes.

        A row is unreadable if it is not a row at all, or if it has unknown fields and no feature.
        """
        cdef list unreadable = []
        cdef list with_lookalikes = []
        cdef Py_ssize_t row_index = 0
        rows = list(rows)
        self.values = [None] * (len(rows) * self.n_columns)
        for row in rows:
            fields = fields_of(row)
            self.n_matched_fields = 0
            self.has_feature = False
            self.has_lookalike = False
            if fields is not None:
                self.add_fields(fields, "", row_index * self.n_columns, 0)
            if fields is None or (len(fields) > self.n_matched_fields and not self.has_feature):
                unreadable.append(row_index)
            if self.has_lookalike:
                with_lookalikes.append(row_index)
            row_index += 1
        return self.values, unreadable, with_lookalikes

    cdef tuple look_up(self, name):
        """Look a field's name up among the columns.

        Return the column's position or None, whether it is a feature, the prefix for the names of nested fields,
        the column's exact name if the field's name is only an alias of it, and whether the name has lookalikes.
        """
        key = self.key_of(name)
        exact_name = self.name_by_key.get(key, name)
        alias_of = None if exact_name == name else exact_name
        position = self.position_by_key.get(key)
        is_lookalike = position is None and self.lookalikes is not None and bool(self.lookalikes(name))
        return position, key in self.feature_keys, f"{name}.", alias_of, is_lookalike

    cdef int add_fields(self, dict fields, str prefix, Py_ssize_t row_start, int depth) except -1:
        """Store the fields of one row, or of a mapping nested in it, whose values start at `row_start`."""
        cdef Py_ssize_t position
        cdef tuple entry
        for name, value in fields.items():
            if depth or type(name) is not str:
                name = f"{prefix}{name}"
            entry = self.lookup_cache.get(name)
            if entry is None:
                entry = self.look_up(name)
                self.lookup_cache[name] = entry
            column_position, is_feature, nested_prefix, alias_of, is_lookalike = entry
            if alias_of is not None and alias_of in fields:
                continue  # the row has both t and T, and the other one is the column
            if column_position is not None:
                position = column_position
                if position >= 0:
                    self.values[row_start + position] = value
                self.n_matched_fields += 1
                self.has_feature |= is_feature is True
            elif depth < MAX_FIELD_DEPTH:
                self.has_lookalike |= is_lookalike is True
                nested = fields_of(value)
                if nested:
                    self.add_fields(nested, nested_prefix, row_start, depth + 1)
        return 0


def copy_numbers(list values, Py_ssize_t n_columns, Py_ssize_t column, double[:] out):
    """Copy a column into `out`, of shape (n_rows,), with NaN for None.

    Return False, with `out` partly filled, if a value is not a finite float or an exact integer and so needs parsing.
    """
    cdef Py_ssize_t row
    for row in range(out.shape[0]):
        value = values[row * n_columns + column]
        if value is None:
            out[row] = NAN
        elif isinstance(value, float) or (type(value) is int and MIN_EXACT_INTEGER < value < MAX_EXACT_INTEGER):
            out[row] = value
            if isinf(out[row]):
                return False
        else:
            return False
    return True


def write_text_grid(list values, Py_ssize_t n_columns, Py_ssize_t n_rows, const int32_t[:] columns, text_of):
    """Write the selected columns as `Cells` of UTF-8 text. `text_of(value, column)` writes what is not a string."""
    cdef Py_ssize_t n_selected = columns.shape[0]
    cdef Py_ssize_t capacity = 8 * n_rows * n_selected
    cdef Py_ssize_t n_bytes = 0
    cdef Py_ssize_t row, i, size
    cdef const char* data
    cdef bytes repaired  # keeps alive the bytes that `data` points to
    buffer = bytearray(capacity)
    offsets = np.zeros(n_rows * n_selected + 1, np.uint32)
    cdef uint32_t[::1] offsets_view = offsets
    for row in range(n_rows):
        for i in range(n_selected):
            value = values[row * n_columns + columns[i]]
            if value is not None:
                if not isinstance(value, str):
                    value = str(value) if type(value) is int else text_of(value, columns[i])
                try:
                    data = PyUnicode_AsUTF8AndSize(value, &size)
                except UnicodeEncodeError:  # a lone surrogate
                    repaired = value.encode(errors="replace")
                    data = repaired
                    size = len(repaired)
                if n_bytes + size > capacity:
                    capacity = 2 * (n_bytes + size)
                    PyByteArray_Resize(buffer, capacity)
                memcpy(PyByteArray_AS_STRING(buffer) + n_bytes, data, size)
                n_bytes += size
            offsets_view[row * n_selected + i + 1] = n_bytes
    if n_bytes >> 31:
        raise OverflowError("a batch of rows holds more than 2 GB of text.")
    buffer[n_bytes:] = bytes(PADDING)
    return Cells(buffer, offsets, n_rows, n_selected, n_selected, 0)

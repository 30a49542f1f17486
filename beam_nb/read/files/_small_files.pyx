"""Reads many small files of the local disk. Threads that took the GIL back after each system call spent most of
their time waiting for it.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open
from posix.unistd cimport close, read

import os

import numpy as np


cdef struct Wanted:
    const char* path
    char* content
    int64_t size
    bint complete


def contents(list paths, list sizes):
    """Return the bytes of each file, or None for one that could not be read or has not that size."""
    names, texts = [os.fsencode(path) for path in paths], [PyBytes_FromStringAndSize(NULL, size) for size in sizes]
    cdef int64_t count = len(names), i
    table = np.empty(count * sizeof(Wanted), np.uint8)
    cdef Wanted* files = <Wanted*><size_t>table.ctypes.data
    cdef int descriptor
    cdef char more
    for i in range(count):
        files[i] = Wanted(PyBytes_AS_STRING(names[i]), PyBytes_AS_STRING(texts[i]), sizes[i], False)
    with nogil:
        for i in range(count):
            descriptor = open(files[i].path, O_RDONLY | O_CLOEXEC)
            if descriptor >= 0:
                files[i].complete = read(descriptor, files[i].content, files[i].size) == files[i].size and not read(descriptor, &more, 1)
                close(descriptor)
    return [texts[i] if files[i].complete else None for i in range(count)]

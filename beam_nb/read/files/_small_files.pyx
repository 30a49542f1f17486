"""Reads many small local files while releasing the GIL only once.

Threads that take the GIL back after each system call spend most of their time waiting for it.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open
from posix.unistd cimport close, read

import os

import numpy as np


cdef struct ReadRequest:
    const char* path
    char* content
    int64_t size
    bint complete


def read_small_files(list paths, list sizes):
    """Return the bytes of each file, or None for one that could not be read or does not have the given size."""
    names = [os.fsencode(path) for path in paths]
    texts = [PyBytes_FromStringAndSize(NULL, size) for size in sizes]
    cdef int64_t n_files = len(names), i, n_read
    request_memory = np.empty(n_files * sizeof(ReadRequest), np.uint8)
    cdef ReadRequest* requests = <ReadRequest*><size_t>request_memory.ctypes.data
    cdef int descriptor
    cdef char extra_byte
    for i in range(n_files):
        requests[i] = ReadRequest(PyBytes_AS_STRING(names[i]), PyBytes_AS_STRING(texts[i]), sizes[i], False)
    with nogil:
        for i in range(n_files):
            descriptor = open(requests[i].path, O_RDONLY | O_CLOEXEC)
            if descriptor >= 0:
                n_read = read(descriptor, requests[i].content, requests[i].size)
                requests[i].complete = n_read == requests[i].size and read(descriptor, &extra_byte, 1) == 0
                close(descriptor)
    return [texts[i] if requests[i].complete else None for i in range(n_files)]

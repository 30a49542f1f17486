"""Hands freed memory back to the system. The heaps of finished threads would otherwise keep it."""

cdef extern from "beam_nb/memory.h" nogil:
    void nb_trim()


def release_free_memory():
    with nogil:
        nb_trim()

"""Hands memory that the counting pass has freed back to the system, so that the fit does not add to the peak."""

cdef extern from "beam_nb/memory.h" nogil:
    void nb_trim()


def release_free_memory():
    with nogil:
        nb_trim()

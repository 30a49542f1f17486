"""The C heap."""

cdef extern from "beam_nb/memory.h" nogil:
    void nb_trim()


def release_free_memory():
    with nogil:
        nb_trim()

from libc.stdint cimport int32_t, int64_t, uint8_t

from beam_nb.read.features._vocabulary cimport Vocabulary
from beam_nb.vocabulary cimport nb_token


cdef int find_grams(
    const nb_token* words, int64_t count, Vocabulary grams, bint add, uint8_t* padded, int64_t* ends, int32_t* ids
) except -1 nogil

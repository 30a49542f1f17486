# Declares vocabulary.h and memory.h for the kernels. Those headers describe each name.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t


cdef extern from "beam_nb/vocabulary.h" nogil:
    ctypedef struct nb_token:
        const uint8_t* at
        uint32_t size, feature
    ctypedef struct nb_vocabulary:
        uint8_t* bytes
        int64_t* offsets
        uint32_t* features
        int64_t count, hashed
    int nb_vocabulary_grow(nb_vocabulary* self)
    void nb_vocabulary_free(nb_vocabulary* self)
    int nb_vocabulary_ids(nb_vocabulary* self, const nb_token* tokens, int64_t count, int32_t* ids, int add)
    uint64_t nb_first_bytes(const uint8_t* at, int64_t size)
    uint64_t nb_hash_bytes(const uint8_t* at, int64_t size)
    int nb_vocabulary_append(nb_vocabulary* self, nb_token token)
    int nb_resize(void* pointer, size_t size)
    int nb_extend(void* pointer, size_t size)
    void* nb_zeros(size_t size)
    void nb_free(void* array)
    void prefetch "__builtin_prefetch"(const void*)
    uint64_t byte_swap "__builtin_bswap64"(uint64_t)

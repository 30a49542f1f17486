"""The Vocabulary, which maps tokens to ids and back. vocabulary.h has its hash table."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

import numpy as np

from beam_nb.read.features.token_list import TokenList
from beam_nb.vocabulary cimport (
    nb_first_bytes, nb_free, nb_vocabulary_free, nb_vocabulary_grow, nb_vocabulary_ids, nb_vocabulary_append, nb_zeros,
    prefetch, byte_swap,
)
from beam_nb.read.frames._cells cimport Cells, cell_size, cell_start

cdef enum:
    QUEUE = 256  # tokens that are looked up in one call, so that their slots can be prefetched
    DIRECT_SIZE = 1 << 22  # integer tokens below this can be looked up in a plain array
    MIN_TOKENS_FOR_DIRECT = 1 << 14  # a smaller vocabulary is not worth that array


cdef class Vocabulary:
    """Numbers tokens from 0 in order of arrival. Many threads may `find` at once, but only one at a time may add."""

    def __cinit__(self):
        if not nb_vocabulary_grow(&self.table):
            raise MemoryError

    def __dealloc__(self):
        nb_vocabulary_free(&self.table)
        nb_free(self.direct)

    def __len__(self):
        return self.table.count

    @property
    def nbytes(self):
        return self.table.offsets[self.table.count]

    cdef int ids(self, const nb_token* tokens, int64_t count, int32_t* out, bint add) except -1 nogil:
        if not nb_vocabulary_ids(&self.table, tokens, count, out, add):
            with gil:
                raise MemoryError
        return 0

    def add(self, tokens, bint add=True):
        """Return the id of each token of a TokenList, adding the new ones."""
        cdef const uint8_t[::1] data = np.concatenate([tokens.data, np.zeros(16, np.uint8)])
        cdef const uint32_t[::1] sizes = tokens.sizes.astype(np.uint32)
        cdef const uint32_t[::1] features = tokens.features.astype(np.uint32)
        result = np.empty(sizes.shape[0], np.int32)
        cdef int32_t[::1] out = result
        cdef nb_token queue[QUEUE]
        cdef int64_t at = 0
        cdef int64_t chunk, first, i, queued
        with nogil:
            for chunk in range((sizes.shape[0] + QUEUE - 1) // QUEUE):
                first = chunk * QUEUE
                queued = min(<int64_t>QUEUE, sizes.shape[0] - first)
                for i in range(queued):
                    queue[i] = nb_token(&data[at], sizes[first + i], features[first + i])
                    at += sizes[first + i]
                self.ids(queue, queued, &out[first], add)
        return result

    def find(self, tokens):
        """Return the id of each token of a TokenList, or -1."""
        return self.add(tokens, False)

    def add_cells(self, Cells cells, const int32_t[::1] indexes, const int32_t[::1] features):
        """Return the ids of the cells in columns `indexes`, in row-major order. Column i has tokens of features[i]."""
        result = np.empty(cells.rows * indexes.shape[0], np.int32)
        cdef int32_t[::1] out = result
        cdef nb_token queue[QUEUE]
        cdef int64_t done = 0
        cdef int64_t queued = 0
        cdef int64_t row, i
        with nogil:
            for row in range(cells.rows):
                for i in range(indexes.shape[0]):
                    queue[queued] = nb_token(
                        cell_start(cells, row, indexes[i]), cell_size(cells, row, indexes[i]), features[i]
                    )
                    prefetch(queue[queued].at)
                    queued += 1
                    if queued == QUEUE:
                        self.ids(queue, queued, &out[done], True)
                        done += queued
                        queued = 0
            self.ids(queue, queued, &out[done], True)
        return result

    def add_codes(self, Cells dictionary, const int32_t[::1] codes, uint32_t feature, int32_t[::1] id_of_code):
        """Return the id of each row of a dictionary-encoded column.

        id_of_code[code] caches the id of a value of the dictionary, and is -1 until some row has that value.
        """
        cdef int32_t[::1] out = np.empty(codes.shape[0], np.int32)
        cdef int64_t queued = 0
        cdef int64_t rows = codes.shape[0]
        cdef int64_t row, i
        cdef int32_t any_new = False
        cdef int32_t code
        cdef uint32_t max_code = 0
        cdef nb_token queue[QUEUE]
        cdef int32_t queued_codes[QUEUE]
        cdef int32_t queued_ids[QUEUE]
        with nogil:
            for row in range(rows):
                max_code = max(max_code, <uint32_t>codes[row])
        if rows and max_code >= min(dictionary.rows, id_of_code.shape[0]):
            raise IndexError("a dictionary lacks a row's value")
        with nogil:
            for row in range(rows):
                out[row] = id_of_code[codes[row]]
                if out[row] == -1:
                    code = codes[row]
                    id_of_code[code] = -2  # queued
                    queued_codes[queued] = code
                    queue[queued] = nb_token(cell_start(dictionary, code, 0), cell_size(dictionary, code, 0), feature)
                    queued += 1
                    any_new = True
                if queued and (queued == QUEUE or row == rows - 1):
                    self.ids(queue, queued, queued_ids, True)
                    for i in range(queued):
                        id_of_code[queued_codes[i]] = queued_ids[i]
                    queued = 0
            for row in range(rows if any_new else 0):
                out[row] = id_of_code[codes[row]]
        return out.base

    def add_numbers(self, const uint32_t[::1] numbers, uint32_t feature):
        """Return the ids of integer tokens, such as LIBSVM ids. Each is stored big-endian, to sort as a number.

        In a large vocabulary, the small integers of one feature bypass the hash table through a plain array. Only this
        method can find those again.
        """
        if not self.direct and self.table.count + numbers.shape[0] >= MIN_TOKENS_FOR_DIRECT:
            self.direct = <int32_t*>nb_zeros(4 * DIRECT_SIZE)
            self.direct_feature = feature
        result = np.empty(numbers.shape[0], np.int32)
        cdef int32_t[::1] out = result
        cdef uint64_t key[2]
        cdef int64_t direct = DIRECT_SIZE if self.direct and feature == self.direct_feature else 0
        cdef int64_t i
        cdef nb_token token = nb_token(<uint8_t*>key, 4, feature)
        with nogil:
            for i in range(numbers.shape[0]):
                out[i] = self.direct[numbers[i]] - 1 if numbers[i] < direct else -1
            for i in range(numbers.shape[0]):
                if out[i] >= 0:
                    continue
                key[0] = byte_swap(numbers[i]) >> 32
                if numbers[i] >= direct:
                    self.ids(&token, 1, &out[i], True)
                    continue
                if not self.direct[numbers[i]]:
                    if self.table.hashed:  # it may have been added before the array existed
                        self.ids(&token, 1, &out[i], False)
                    if out[i] < 0 and not nb_vocabulary_append(&self.table, token):
                        with gil:
                            raise MemoryError
                    self.direct[numbers[i]] = self.table.count if out[i] < 0 else out[i] + 1
                out[i] = self.direct[numbers[i]] - 1
        return result

    def take(self, ids):
        """Return the TokenList that has these ids."""
        cdef const int32_t[::1] id_view = np.ascontiguousarray(ids, np.int32)
        cdef int64_t count = id_view.shape[0]
        cdef int64_t total = 0
        cdef int64_t i
        sizes = np.empty(count, np.uint32)
        features = np.empty(count, np.uint32)
        cdef uint32_t[::1] size_view = sizes
        cdef uint32_t[::1] feature_view = features
        cdef const int64_t* offsets = self.table.offsets
        with nogil:
            for i in range(count):
                size_view[i] = offsets[id_view[i] + 1] - offsets[id_view[i]]
                feature_view[i] = self.table.features[id_view[i]]
                total += size_view[i]
        data = np.empty(total, np.uint8)
        cdef uint8_t[::1] out = data
        with nogil:
            total = 0
            for i in range(count):
                memcpy(&out[total], self.table.bytes + offsets[id_view[i]], size_view[i])
                total += size_view[i]
        return TokenList.packed(data, sizes, features)

    def since(self, int64_t first):
        """Return the TokenList of the ids from `first` on."""
        return self.take(np.arange(first, self.table.count, dtype=np.int32))

    def sorted(self):
        """Return the sorted TokenList, the id of each of its tokens, and the rank of each id."""
        order = self.order()
        ranks = np.empty(len(order), np.uint32)
        ranks[order] = np.arange(len(order), dtype=np.uint32)
        return self.take(order), order, ranks

    def order(self):
        """Return every id, sorted by feature and then by bytes.

        NumPy sorts by the feature and the first eight bytes, and `sort_run` breaks the ties.
        """
        cdef int64_t count = self.table.count
        cdef int64_t first = 0
        cdef int64_t i
        heads = np.empty(count, np.uint64)
        features = np.empty(count, np.uint32)
        cdef uint64_t[::1] head = heads
        cdef uint32_t[::1] feature = features
        cdef const int64_t* offsets = self.table.offsets
        for i in range(count):
            head[i] = byte_swap(nb_first_bytes(self.table.bytes + offsets[i], offsets[i + 1] - offsets[i]))
            feature[i] = self.table.features[i]
        result = np.argsort(heads)
        narrow_features = features.astype(np.min_scalar_type(features.max(initial=0)))
        result = result[np.argsort(narrow_features[result], kind="stable")].astype(np.int32)
        cdef int32_t[::1] ids = result
        cdef int32_t[::1] scratch = np.empty_like(result)
        with nogil:
            for i in range(1, count + 1):
                if i == count or head[ids[i]] != head[ids[first]] or feature[ids[i]] != feature[ids[first]]:
                    self.sort_run(&ids[first], &scratch[0], i - first)
                    first = i
        return result

    cdef void sort_run(self, int32_t* ids, int32_t* scratch, int64_t count) noexcept nogil:
        """Merge sort, for tokens that share their first eight bytes."""
        if count < 2:
            return
        cdef int64_t half = count // 2
        cdef int64_t left = 0
        cdef int64_t right = half
        cdef int64_t out = 0
        self.sort_run(ids, scratch, half)
        self.sort_run(ids + half, scratch, count - half)
        memcpy(scratch, ids, half * sizeof(int32_t))
        while left < half:
            if right < count and precedes(&self.table, ids[right], scratch[left]):
                ids[out] = ids[right]
                right += 1
            else:
                ids[out] = scratch[left]
                left += 1
            out += 1


cdef inline bint precedes(const nb_vocabulary* table, int32_t a, int32_t b) noexcept nogil:
    cdef int64_t size_a = table.offsets[a + 1] - table.offsets[a]
    cdef int64_t size_b = table.offsets[b + 1] - table.offsets[b]
    cdef int sign = memcmp(table.bytes + table.offsets[a], table.bytes + table.offsets[b], min(size_a, size_b))
    return sign < 0 or (sign == 0 and size_a < size_b)

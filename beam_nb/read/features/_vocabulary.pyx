"""Terms to ids and back."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

import numpy as np

from beam_nb.read.features.token_list import TokenList
from beam_nb.vocabulary cimport (
    nb_first_bytes, nb_free, nb_vocabulary_free, nb_vocabulary_grow, nb_vocabulary_ids, nb_vocabulary_keep, nb_zeros,
    prefetch, swapped,
)
from beam_nb.read.frames._cells cimport Cells, cell_size, cell_start

cdef enum:
    QUEUE = 256
    DIRECT = 1 << 22
    DIRECT_FROM = 1 << 14


cdef class Vocabulary:
    """Numbers terms from 0, as they come. Many threads may `find` at once; adding is for one at a time."""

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

    def add(self, terms, bint add=True):
        """The id of each of the TokenList."""
        cdef const uint8_t[::1] data = np.concatenate([terms.data, np.zeros(16, np.uint8)])
        cdef const uint32_t[::1] sizes = terms.sizes.astype(np.uint32), features = terms.features.astype(np.uint32)
        result = np.empty(sizes.shape[0], np.int32)
        cdef int32_t[::1] out = result
        cdef nb_token queue[QUEUE]
        cdef int64_t turn, first, i, some, at = 0
        with nogil:
            for turn in range((sizes.shape[0] + QUEUE - 1) // QUEUE):
                first = turn * QUEUE
                some = min(<int64_t>QUEUE, sizes.shape[0] - first)
                for i in range(some):
                    queue[i] = nb_token(&data[at], sizes[first + i], features[first + i])
                    at += sizes[first + i]
                self.ids(queue, some, &out[first], add)
        return result

    def find(self, terms):
        """The id of each of the TokenList, or -1."""
        return self.add(terms, False)

    def add_cells(self, Cells cells, const int32_t[::1] indexes, const int32_t[::1] features):
        """The ids of cells `indexes`, row after row, each as a term of its feature."""
        result = np.empty(cells.rows * indexes.shape[0], np.int32)
        cdef int32_t[::1] out = result
        cdef nb_token queue[QUEUE]
        cdef int64_t row, i, done = 0, queued = 0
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
                        done, queued = done + queued, 0
            self.ids(queue, queued, &out[done], True)
        return result

    def add_coded(self, Cells values, const int32_t[::1] places, uint32_t feature, int32_t[::1] known):
        """The id of each row's value. known[place] is the id of a value, or -1 until a row has it."""
        cdef int32_t[::1] out = np.empty(places.shape[0], np.int32)
        cdef int64_t row, i, queued = 0, rows = places.shape[0]
        cdef int32_t signs = 0, place
        cdef uint32_t last = 0
        cdef nb_token queue[QUEUE]
        cdef int32_t waiting[QUEUE]
        cdef int32_t found[QUEUE]
        with nogil:
            for row in range(rows):
                last = max(last, <uint32_t>places[row])
        if rows and last >= min(values.rows, known.shape[0]):
            raise IndexError("a dictionary lacks a row's value")
        with nogil:
            for row in range(rows):
                out[row] = place = known[places[row]]
                if place == -1:
                    place = places[row]
                    known[place], waiting[queued] = -2, place
                    queue[queued] = nb_token(cell_start(values, place, 0), cell_size(values, place, 0), feature)
                    queued, signs = queued + 1, -1
                if queued and (queued == QUEUE or row == rows - 1):
                    self.ids(queue, queued, found, True)
                    for i in range(queued):
                        known[waiting[i]] = found[i]
                    queued = 0
            for row in range(rows if signs else 0):
                out[row] = known[places[row]]
        return out.base

    def add_numbers(self, const uint32_t[::1] numbers, uint32_t feature):
        """The ids of LIBSVM ids, each as four bytes, highest first, so that the terms sort as the numbers do.

        Once there are many, one feature's small numbers go in a plain array, where only this method finds them again.
        """
        if not self.direct and self.table.count + numbers.shape[0] >= DIRECT_FROM:
            self.direct, self.direct_feature = <int32_t*>nb_zeros(4 * DIRECT), feature
        result = np.empty(numbers.shape[0], np.int32)
        cdef int32_t[::1] out = result
        cdef uint64_t key[2]
        cdef int64_t i, direct = DIRECT if self.direct and feature == self.direct_feature else 0
        cdef nb_token token = nb_token(<uint8_t*>key, 4, feature)
        with nogil:
            for i in range(numbers.shape[0]):
                out[i] = self.direct[numbers[i]] - 1 if numbers[i] < direct else -1
            for i in range(numbers.shape[0]):
                if out[i] >= 0:
                    continue
                key[0] = swapped(numbers[i]) >> 32
                if numbers[i] >= direct:
                    self.ids(&token, 1, &out[i], True)
                    continue
                if not self.direct[numbers[i]]:
                    if self.table.hashed:  # it may have come before the array did
                        self.ids(&token, 1, &out[i], False)
                    if out[i] < 0 and not nb_vocabulary_keep(&self.table, token):
                        with gil:
                            raise MemoryError
                    self.direct[numbers[i]] = self.table.count if out[i] < 0 else out[i] + 1
                out[i] = self.direct[numbers[i]] - 1
        return result

    def take(self, ids):
        """The Terms that have these ids."""
        cdef const int32_t[::1] wanted = np.ascontiguousarray(ids, np.int32)
        cdef int64_t count = wanted.shape[0], i, total = 0
        sizes, features = np.empty(count, np.uint32), np.empty(count, np.uint32)
        cdef uint32_t[::1] size_view = sizes, feature_view = features
        cdef const int64_t* offsets = self.table.offsets
        with nogil:
            for i in range(count):
                size_view[i] = offsets[wanted[i] + 1] - offsets[wanted[i]]
                feature_view[i] = self.table.features[wanted[i]]
                total += size_view[i]
        data = np.empty(total, np.uint8)
        cdef uint8_t[::1] out = data
        with nogil:
            total = 0
            for i in range(count):
                memcpy(&out[total], self.table.bytes + offsets[wanted[i]], size_view[i])
                total += size_view[i]
        return TokenList.packed(data, sizes, features)

    def since(self, int64_t first):
        """The Terms from id `first` on."""
        return self.take(np.arange(first, self.table.count, dtype=np.int32))

    def sorted(self):
        """The Terms in order, their ids, and for each id its place in that order."""
        order = self.order()
        ranks = np.empty(len(order), np.uint32)
        ranks[order] = np.arange(len(order), dtype=np.uint32)
        return self.take(order), order, ranks

    def order(self):
        """Every id, sorted by feature and then by bytes."""
        cdef int64_t count = self.table.count, i, first = 0
        heads, features = np.empty(count, np.uint64), np.empty(count, np.uint32)
        cdef uint64_t[::1] head = heads
        cdef uint32_t[::1] feature = features
        cdef const int64_t* offsets = self.table.offsets
        for i in range(count):
            head[i] = swapped(nb_first_bytes(self.table.bytes + offsets[i], offsets[i + 1] - offsets[i]))
            feature[i] = self.table.features[i]
        result = np.argsort(heads)
        narrow = features.astype(np.min_scalar_type(features.max(initial=0)))
        result = result[np.argsort(narrow[result], kind="stable")].astype(np.int32)
        cdef int32_t[::1] ids = result, spare = np.empty_like(result)
        with nogil:
            for i in range(1, count + 1):
                if i == count or head[ids[i]] != head[ids[first]] or feature[ids[i]] != feature[ids[first]]:
                    self.sort_run(&ids[first], &spare[0], i - first)
                    first = i
        return result

    cdef void sort_run(self, int32_t* ids, int32_t* spare, int64_t count) noexcept nogil:
        """Merge sort, for terms that share their first eight bytes."""
        if count < 2:
            return
        cdef int64_t half = count // 2, left = 0, right = half, out = 0
        self.sort_run(ids, spare, half)
        self.sort_run(ids + half, spare, count - half)
        memcpy(spare, ids, half * sizeof(int32_t))
        while left < half:
            if right < count and precedes(&self.table, ids[right], spare[left]):
                ids[out] = ids[right]
                right += 1
            else:
                ids[out] = spare[left]
                left += 1
            out += 1


cdef inline bint precedes(const nb_vocabulary* table, int32_t a, int32_t b) noexcept nogil:
    cdef int64_t size_a = table.offsets[a + 1] - table.offsets[a], size_b = table.offsets[b + 1] - table.offsets[b]
    cdef int sign = memcmp(table.bytes + table.offsets[a], table.bytes + table.offsets[b], min(size_a, size_b))
    return sign < 0 or (sign == 0 and size_a < size_b)

"""Sorted terms with their counts, in few bytes; and the merge of many such lists.

Beam copies an element about a dozen times on its way through CombinePerKey, so its size decides the memory
and much of the time. An entry is: twice the bytes shared with the term before, plus 1 if a feature follows;
that feature; the size of the rest of the term; the rest; the count; and the sum, if the list has sums.
Numbers take seven bits a byte, but for fractional sums, which are doubles.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

import numpy as np

from beam_nb.native.vocabulary cimport nb_first_bytes, swapped
from beam_nb.features.terms import Terms

cdef enum:
    SUMS_NONE, SUMS_WHOLE, SUMS_FRACTIONAL

NO_SUMS, WHOLE_SUMS, FRACTIONAL_SUMS = SUMS_NONE, SUMS_WHOLE, SUMS_FRACTIONAL


cdef inline uint8_t* put(uint8_t* at, uint64_t number) noexcept nogil:
    while number > 127:
        at[0] = number | 128
        at, number = at + 1, number >> 7
    at[0] = number
    return at + 1


cdef inline uint64_t get(const uint8_t** at) noexcept nogil:
    cdef uint64_t number = at[0][0] & 127, shift = 0
    while at[0][0] > 127:
        at[0], shift = at[0] + 1, shift + 7
        number |= <uint64_t>(at[0][0] & 127) << shift
    at[0] += 1
    return number


cdef inline void copy(uint8_t* to, const uint8_t* source, int64_t size) noexcept nogil:
    """Both sides have 16 spare bytes."""
    if size <= 16:
        memcpy(to, source, 16)
    else:
        memcpy(to, source, size)


def pack(
    const uint8_t[::1] data, const int64_t[::1] offsets, const uint32_t[::1] features, const int64_t[::1] chosen,
    const int64_t[::1] counts, const double[::1] sums, int mode,
):
    """Terms `chosen`, in rising order, of a sorted list whose data has 16 spare bytes. Also their total size."""
    cdef int64_t i, term, size, shared, last_size = 0, total = 0, feature = 0
    with nogil:
        for i in range(chosen.shape[0]):
            total += offsets[chosen[i] + 1] - offsets[chosen[i]]
    cdef uint8_t[::1] out = np.empty(total + 36 * chosen.shape[0] + 16, np.uint8)
    cdef uint8_t* at = &out[0]
    cdef const uint8_t* text
    cdef const uint8_t* last = NULL
    with nogil:
        for i in range(chosen.shape[0]):
            term = chosen[i]
            text, size, shared = &data[offsets[term]], offsets[term + 1] - offsets[term], 0
            while shared < size and shared < last_size and text[shared] == last[shared]:
                shared += 1
            at = put(at, 2 * shared + (features[term] != feature))
            if features[term] != feature:
                feature = features[term]
                at = put(at, feature)
            at = put(at, size - shared)
            copy(at, text + shared, size - shared)
            at = put(at + size - shared, counts[i])
            if mode == SUMS_WHOLE:
                at = put(at, <uint64_t>sums[i])
            elif mode == SUMS_FRACTIONAL:
                memcpy(at, &sums[i], 8)
                at += 8
            last, last_size = text, size
    return (<char*>&out[0])[:at - &out[0]] + bytes(16), total


cdef struct Reader:
    uint64_t head  # the term's first eight bytes, highest first
    int64_t feature, size, count, left, number
    double sum
    uint8_t* term
    const uint8_t* at
    int mode


cdef inline void advance(Reader* reader) noexcept nogil:
    cdef int64_t shared = get(&reader.at), rest
    if shared & 1:
        reader.feature = get(&reader.at)
    rest = get(&reader.at)
    copy(reader.term + (shared >> 1), reader.at, rest)
    reader.at += rest
    reader.size = (shared >> 1) + rest
    reader.head = swapped(nb_first_bytes(reader.term, reader.size))
    reader.count = get(&reader.at)
    if reader.mode == SUMS_FRACTIONAL:
        memcpy(&reader.sum, reader.at, 8)
        reader.at += 8
    else:
        reader.sum = <int64_t>get(&reader.at) if reader.mode == SUMS_WHOLE else reader.count
    reader.left -= 1


cdef inline int compared(const Reader* a, const Reader* b) noexcept nogil:
    if a.feature != b.feature:
        return -1 if a.feature < b.feature else 1
    if a.head != b.head:
        return -1 if a.head < b.head else 1
    cdef int sign = memcmp(a.term, b.term, min(a.size, b.size)) if min(a.size, b.size) > 8 else 0
    return sign if sign else (a.size > b.size) - (a.size < b.size)


cdef inline bint precedes(const Reader* a, const Reader* b) noexcept nogil:
    cdef int sign = compared(a, b)
    return sign < 0 or (sign == 0 and a.number < b.number)


cdef inline void sift(Reader** heap, int64_t size, int64_t place) noexcept nogil:
    cdef Reader* moved = heap[place]
    cdef int64_t child
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and precedes(heap[child + 1], heap[child])
        if not precedes(heap[child], moved):
            break
        heap[place], place = heap[child], child
    heap[place] = moved


cdef inline void store(uint8_t* array, int64_t width, int64_t place, uint64_t number) noexcept nogil:
    """Into an array of `width`-byte numbers that is filled in order, and has eight spare bytes."""
    memcpy(array + width * place, &number, 8)


def merge(lists):
    """The union of some Counts as (terms, entries for each term, each entry's list, its count, its sum or None)."""
    cdef int64_t entries = sum([part.size for part in lists])
    cdef int mode = max([part.mode for part in lists])
    kinds = [
        np.min_scalar_type(len(lists) - 1),
        np.min_scalar_type(max([part.largest_count for part in lists])),
        np.dtype(float) if mode == SUMS_FRACTIONAL else np.min_scalar_type(int(max([part.largest_sum for part in lists]))),
    ]
    # Sized for the case that no term is shared; what is never written to takes no memory.
    columns = [np.empty(entries + 8, kind) for kind in kinds]
    data = np.empty(sum([part.term_bytes for part in lists]) + 16, np.uint8)
    by_term = np.empty((3, entries + 1), np.uint32)
    cdef uint8_t[::1] numbers = columns[0].view(np.uint8), counts = columns[1].view(np.uint8)
    cdef uint8_t[::1] sums = columns[2].view(np.uint8), text = data
    cdef uint8_t[::1] scratch = np.empty(sum([part.longest + 16 for part in lists]), np.uint8)
    cdef uint32_t[::1] sizes = by_term[0], features = by_term[1], listed = by_term[2]
    cdef int64_t number_width = kinds[0].itemsize, count_width = kinds[1].itemsize, sum_width = kinds[2].itemsize
    cdef Reader* readers = <Reader*>calloc(len(lists), sizeof(Reader) + sizeof(Reader*))
    if not readers:
        raise MemoryError
    cdef Reader** heap = <Reader**>(readers + <int64_t>len(lists))
    cdef Reader* top
    cdef Reader last
    cdef int64_t size = 0, terms = 0, used = 0, entry, i
    for i, part in enumerate(lists):
        if part.size:
            readers[i] = Reader(0, 0, 0, 0, part.size, i, 0, &scratch[used], <bytes>part.data, part.mode)
            used += part.longest + 16
            advance(readers + i)
            heap[size] = readers + i
            size += 1
    with nogil:
        used = 0
        for i in range(size // 2 - 1, -1, -1):
            sift(heap, size, i)
        for entry in range(entries):
            top = heap[0]
            if not terms or compared(top, &last):
                last = top[0]
                last.term = &text[used]
                copy(last.term, top.term, top.size)
                sizes[terms], features[terms], listed[terms] = top.size, top.feature, 0
                terms, used = terms + 1, used + top.size
            listed[terms - 1] += 1
            store(&numbers[0], number_width, entry, top.number)
            store(&counts[0], count_width, entry, top.count)
            if mode == SUMS_FRACTIONAL:
                memcpy(&sums[8 * entry], &top.sum, 8)
            elif mode == SUMS_WHOLE:
                store(&sums[0], sum_width, entry, <int64_t>top.sum)
            if top.left:
                advance(top)
            else:
                size -= 1
                heap[0] = heap[size]
            sift(heap, size, 0)
    free(readers)
    found = Terms.packed(data[:used], by_term[0, :terms], by_term[1, :terms])
    return found, by_term[2, :terms], columns[0][:entries], columns[1][:entries], columns[2][:entries] if mode else None

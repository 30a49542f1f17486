/* One thread's ids for the histogram buckets that it met last. Each bucket has one place, which others may take.

   Neighbouring buckets have neighbouring places, so the busy ones share a few cache lines. A place holds the bits of
   the bucket that the place does not imply, and then the id plus 1. */
#ifndef NB_BUCKETS_H
#define NB_BUCKETS_H
#include "beam_nb/read/frames/typed.h"

#define NB_SLOT_BITS 17
#define NB_SMALL_VALUES 32 /* whole numbers below this have their ids in a plain table */

typedef struct {
    uint64_t *places; /* 2^bits for each column */
    int32_t *small; /* by column and value; -1 until it is known */
    const int32_t *slots;
    const uint8_t *shifts;
    int64_t width, bits;
} nb_recent;

/* The cells that have no id yet: each one's position among the ids, and its value. */
typedef struct { int64_t *positions; double *values; int64_t count; } nb_lacking;

NB_INLINE uint64_t nb_bits_of(double value) {
    union { double value; uint64_t bits; } both = {value + 0.0}; /* -0 becomes 0 */
    return both.bits;
}

/* A double's bucket, in 47 bits. The sign comes last, so that the buckets of one column are mostly one run. */
NB_INLINE uint64_t nb_bucket_of(double value, int shift) {
    uint64_t bits = nb_bits_of(value);
    return bits << 1 >> (NB_SLOT_BITS + 1 + shift) << 1 | bits >> 63;
}

/* Each column starts elsewhere, or columns that are alike would compete for the same few sets of the cache. */
NB_INLINE uint64_t nb_place_of(uint64_t column, uint64_t bucket, int bits) {
    uint64_t upper = bucket >> bits, start = (uint64_t)(uint32_t)((upper ^ upper >> 19) + column * 7919) * 0x9e3779b1u >> 22;
    return column << bits | ((bucket + start) & ((1ULL << bits) - 1));
}

NB_INLINE uint64_t nb_tag_of(uint64_t bucket, int bits) { return bucket >> bits << (NB_SLOT_BITS + bits); }

/* Writes the values as whole numbers, and returns whether they are all such, from 0 up to NB_SMALL_VALUES. */
NB_INLINE int nb_are_small(const double *restrict values, int64_t count, uint64_t *restrict whole) {
    uint64_t all = 0;
    for (int64_t i = 0; i < count; i++) {
        double shifted = values[i] + 0x1p52; /* whose last bits are then the number */
        whole[i] = nb_bits_of(shifted) ^ 0x4330000000000000ULL;
        all |= whole[i] | (shifted - 0x1p52 != values[i] ? ~0ULL : 0);
    }
    return all < NB_SMALL_VALUES;
}

/* Writes one column's ids for a tile of rows, `width` apart from ids[first] on. */
NB_INLINE void nb_find_tile(const nb_recent *recent, int64_t column, const double *restrict values, int64_t count,
                            const int32_t *groups, int32_t *restrict ids, int64_t first, nb_lacking *lacking) {
    uint64_t whole[NB_TILE], places[NB_TILE], tags[NB_TILE];
    int64_t width = recent->width;
    int32_t *restrict small = recent->small + column * NB_SMALL_VALUES, signs = 0;
    int bits = recent->bits, shift = recent->shifts[column];
    int are_small = nb_are_small(values, count < 4 ? count : 4, whole) && nb_are_small(values, count, whole);
    for (int64_t i = 0; are_small && i < count; i++) signs |= ids[first + i * width] = small[whole[i]];
    if (are_small && signs >= 0) return;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bucket = nb_bucket_of(values[i], shift);
        places[i] = nb_place_of(column, bucket, bits), tags[i] = nb_tag_of(bucket, bits);
    }
    for (int64_t i = 0; i < count; i++) tags[i] = (recent->places[places[i]] ^ tags[i]) - 1;
    for (int64_t i = 0; i < count; i++) {
        int is_known = tags[i] < (1ULL << (NB_SLOT_BITS + bits)) - 1;
        ids[first + i * width] = is_known && values[i] == values[i] ? (int32_t)tags[i] : -1;
        if (is_known && are_small) small[whole[i]] = (int32_t)tags[i];
        if (!is_known && values[i] == values[i] && groups[i] >= 0)
            lacking->positions[lacking->count] = first + i * width, lacking->values[lacking->count++] = values[i];
    }
}

/* Writes the ids of `count` rows from `first`, row by row, with -1 for NaN. A row whose group is below 0 lacks none. */
NB_INLINE int nb_find_buckets_body(int avx2, const nb_recent *recent, const nb_column *columns, int64_t first,
                                   int64_t count, const int32_t *groups, int32_t *ids, nb_lacking *lacking) {
    double values[NB_TILE];
    for (int64_t done = 0; done < count; done += NB_TILE) {
        nb_span rows = nb_run_from(first + done, first + count);
        for (int64_t column = 0; column < recent->width; column++) {
            nb_read(columns + recent->slots[column], rows, values);
            nb_find_tile(recent, column, values, rows.count, groups + done, ids, done * recent->width + column, lacking);
        }
    }
    return 0;
}
NB_BOTH_PATHS(int, nb_find_buckets,
              (const nb_recent *recent, const nb_column *columns, int64_t first, int64_t count, const int32_t *groups,
               int32_t *ids, nb_lacking *lacking),
              (recent, columns, first, count, groups, ids, lacking))
#endif

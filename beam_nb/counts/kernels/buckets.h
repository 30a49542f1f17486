/* One thread's direct-mapped cache of the ids of histogram buckets. A bucket has one entry, which others may evict.

   Adjacent buckets have adjacent entries, so the busy ones share a few cache lines. An entry holds a tag, which is the
   bits of the bucket that its position does not imply, and below that the id plus 1. */
#ifndef NB_BUCKETS_H
#define NB_BUCKETS_H
#include "beam_nb/read/frames/typed.h"

/* The top bits of a bucket's key, which hold the slot.
   Part of the model format: changing this would change the scores of stored models. */
#define NB_SLOT_BITS 17
#define NB_SMALL_VALUES 32 /* integers below this have their ids in a plain table */

typedef struct {
    uint64_t *entries; /* 2^bits for each column */
    int32_t *small_ids; /* (width, NB_SMALL_VALUES), with -1 until an id is known */
    const int64_t *shifts; /* by column */
    int64_t width, bits;
    uint64_t *scratch; /* (3, width) */
} nb_bucket_cache;

/* The cache misses: the position of each in the array of ids, and its value. */
typedef struct {
    int64_t *positions;
    double *values;
    int64_t count;
} nb_misses;

NB_INLINE uint64_t nb_bits_of(double value) {
    union {
        double value;
        uint64_t bits;
    } cast = {value + 0.0}; /* -0 becomes 0 */
    return cast.bits;
}

/* A double's bucket, in 47 bits. The sign is the lowest bit, so that the buckets of one column are mostly
   contiguous. */
NB_INLINE uint64_t nb_bucket_of(double value, int64_t shift) {
    uint64_t bits = nb_bits_of(value);
    return bits << 1 >> (NB_SLOT_BITS + 1 + shift) << 1 | bits >> 63;
}

/* Each column is rotated differently, or similar columns would compete for the same few sets of the CPU's cache. */
NB_INLINE uint64_t nb_entry_of(uint64_t column, uint64_t bucket, int bits) {
    uint64_t upper = bucket >> bits;
    uint64_t start = (uint64_t)(uint32_t)((upper ^ upper >> 19) + column * 7919) * 0x9e3779b1u >> 22;
    return column << bits | ((bucket + start) & ((1ULL << bits) - 1));
}

NB_INLINE uint64_t nb_tag_of(uint64_t bucket, int bits) { return bucket >> bits << (NB_SLOT_BITS + bits); }

/* Writes the values as integers, and returns whether they are all integers from 0 to NB_SMALL_VALUES - 1. */
NB_INLINE int nb_are_small(const double *restrict values, int64_t count, uint64_t *restrict integers) {
    uint64_t ored = 0;
    for (int64_t i = 0; i < count; i++) {
        double shifted = values[i] + 0x1p52; /* the integer is then the low bits of the mantissa */
        integers[i] = nb_bits_of(shifted) ^ 0x4330000000000000ULL;
        ored |= integers[i] | (shifted - 0x1p52 != values[i] ? ~0ULL : 0);
    }
    return ored < NB_SMALL_VALUES;
}

/* Writes the ids of a row of small integers, and returns whether all of them are known. */
NB_INLINE int nb_find_small(const nb_bucket_cache *cache, const uint64_t *restrict integers, int32_t *restrict ids) {
    const int32_t *restrict small_ids = cache->small_ids;
    int32_t any_negative = 0;
#pragma GCC unroll 4
    for (int64_t column = 0, width = cache->width; column < width; column++) {
        ids[column] = small_ids[column * NB_SMALL_VALUES + integers[column]];
        any_negative |= ids[column];
    }
    return any_negative >= 0;
}

/* Writes the ids of any row, with -1 for NaN and for a miss, and returns whether there was no miss. */
NB_INLINE int nb_find_cached(const nb_bucket_cache *cache, const double *restrict values, int32_t *restrict ids) {
    int64_t width = cache->width;
    uint64_t *restrict entries = cache->scratch + width;
    uint64_t *restrict tags = cache->scratch + 2 * width;
    const int64_t *restrict shifts = cache->shifts;
    int bits = cache->bits;
    int any_miss = 0;
    for (int64_t column = 0; column < width; column++) {
        uint64_t bucket = nb_bucket_of(values[column], shifts[column]);
        entries[column] = nb_entry_of(column, bucket, bits);
        tags[column] = nb_tag_of(bucket, bits);
    }
    for (int64_t column = 0; column < width; column++) {
        /* On a hit the tags cancel, which leaves the id. A miss or an empty entry leaves a larger number. */
        uint64_t id = (cache->entries[entries[column]] ^ tags[column]) - 1;
        int is_known = id < (1ULL << (NB_SLOT_BITS + bits)) - 1;
        int is_number = values[column] == values[column];
        ids[column] = (int32_t)id | ((is_known & is_number) - 1);
        any_miss |= is_number & !is_known;
    }
    return !any_miss;
}

/* Writes one row's ids, from ids[first] on, and adds its misses to `misses` unless that is NULL. */
NB_INLINE void nb_find_row(const nb_bucket_cache *cache, const double *values, int32_t *ids, int64_t first,
                           nb_misses *misses) {
    int64_t width = cache->width;
    uint64_t *integers = cache->scratch;
    /* The first value rules out most rows that are not of small integers. */
    int are_small = nb_are_small(values, 1, integers) && nb_are_small(values, width, integers);
    if (are_small && nb_find_small(cache, integers, ids + first)) return;
    int are_known = nb_find_cached(cache, values, ids + first);
    for (int64_t column = 0; are_small && column < width; column++) {
        int32_t id = ids[first + column];
        if (id >= 0) cache->small_ids[column * NB_SMALL_VALUES + integers[column]] = id;
    }
    for (int64_t column = 0; misses && !are_known && column < width; column++) {
        if (ids[first + column] >= 0 || values[column] != values[column]) continue;
        misses->positions[misses->count] = first + column;
        misses->values[misses->count++] = values[column];
    }
}

/* Writes the ids of `count` rows from `first`, with shape (count, width). NaN and a miss give -1. A row whose class is
   below 0 reports no misses. `scratch` has room for a tile of all the columns. */
NB_INLINE int nb_find_buckets_body(int avx2, const nb_bucket_cache *cache, const nb_column *columns, int64_t first,
                                   int64_t count, const int32_t *classes, int32_t *ids, nb_misses *misses,
                                   double *scratch) {
    int64_t width = cache->width;
    for (int64_t done = 0; done < count; done += NB_TILE) {
        nb_span rows = nb_tile_from(first + done, first + count);
        const double *values = nb_as_rows(columns, width, rows, scratch);
        for (int64_t row = done; row < done + rows.count; row++, values += width)
            nb_find_row(cache, values, ids, row * width, classes[row] >= 0 ? misses : NULL);
    }
    return 0;
}
NB_BOTH_PATHS(int, nb_find_buckets,
              (const nb_bucket_cache *cache, const nb_column *columns, int64_t first, int64_t count,
               const int32_t *classes, int32_t *ids, nb_misses *misses, double *scratch),
              (cache, columns, first, count, classes, ids, misses, scratch))
#endif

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
    const int32_t *slots; /* by column */
    const uint8_t *shifts; /* by column */
    int64_t width, bits;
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
NB_INLINE uint64_t nb_bucket_of(double value, int shift) {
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

/* Writes one column's ids for a tile of rows, to ids[first], ids[first + width] and so on. */
NB_INLINE void nb_find_tile(const nb_bucket_cache *cache, int64_t column, const double *restrict values, int64_t count,
                            const int32_t *classes, int32_t *restrict ids, int64_t first, nb_misses *misses) {
    uint64_t integers[NB_TILE], entries[NB_TILE], tags[NB_TILE];
    int64_t width = cache->width;
    int32_t *restrict small_ids = cache->small_ids + column * NB_SMALL_VALUES;
    int32_t any_negative = 0;
    int bits = cache->bits;
    int shift = cache->shifts[column];
    /* The first four values rule out most columns that are not of small integers. */
    int are_small = nb_are_small(values, count < 4 ? count : 4, integers) && nb_are_small(values, count, integers);
    for (int64_t i = 0; are_small && i < count; i++) {
        int32_t id = small_ids[integers[i]];
        ids[first + i * width] = id;
        any_negative |= id;
    }
    if (are_small && any_negative >= 0) return;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bucket = nb_bucket_of(values[i], shift);
        entries[i] = nb_entry_of(column, bucket, bits);
        tags[i] = nb_tag_of(bucket, bits);
    }
    /* On a hit the tags cancel, which leaves the id. A miss or an empty entry leaves a larger number. */
    for (int64_t i = 0; i < count; i++) tags[i] = (cache->entries[entries[i]] ^ tags[i]) - 1;
    for (int64_t i = 0; i < count; i++) {
        int is_known = tags[i] < (1ULL << (NB_SLOT_BITS + bits)) - 1;
        ids[first + i * width] = is_known && values[i] == values[i] ? (int32_t)tags[i] : -1;
        if (is_known && are_small) small_ids[integers[i]] = (int32_t)tags[i];
        if (!is_known && values[i] == values[i] && classes[i] >= 0) {
            misses->positions[misses->count] = first + i * width;
            misses->values[misses->count++] = values[i];
        }
    }
}

/* Writes the ids of `count` rows from `first`, with shape (count, width). NaN and a miss give -1. A row whose class is
   below 0 reports no misses. */
NB_INLINE int nb_find_buckets_body(int avx2, const nb_bucket_cache *cache, const nb_column *columns, int64_t first,
                                   int64_t count, const int32_t *classes, int32_t *ids, nb_misses *misses) {
    double values[NB_TILE];
    for (int64_t done = 0; done < count; done += NB_TILE) {
        nb_span rows = nb_tile_from(first + done, first + count);
        for (int64_t column = 0; column < cache->width; column++) {
            nb_read(columns + cache->slots[column], rows, values);
            nb_find_tile(cache, column, values, rows.count, classes + done, ids, done * cache->width + column, misses);
        }
    }
    return 0;
}
NB_BOTH_PATHS(int, nb_find_buckets,
              (const nb_bucket_cache *cache, const nb_column *columns, int64_t first, int64_t count,
               const int32_t *classes, int32_t *ids, nb_misses *misses),
              (cache, columns, first, count, classes, ids, misses))
#endif

/* The arithmetic of row hashes.
   Part of the model format: changing it would change the scores of stored models. */
#ifndef NB_HASHING_H
#define NB_HASHING_H
#include <math.h>
#include "beam_nb/vocabulary.h"

#define NB_SECOND_MIX 0xd6e8feb86659fd93ULL

NB_INLINE uint64_t nb_mix(uint64_t value) { return nb_fold(nb_fold(value, NB_MIX), NB_SECOND_MIX); }

/* Returns a double's bits, which are the same for 0 and -0, and for every NaN. */
NB_INLINE uint64_t nb_canonical_bits(double value) {
    union {
        double value;
        uint64_t bits;
    } cast = {value == value ? value + 0.0 : NAN};
    return cast.bits;
}

/* Hashes a row of numbers, each with the salt of its column. `scratch` has room for the row. */
NB_INLINE uint64_t nb_hash_row_body(int avx2, const double *restrict values, const uint64_t *restrict salts,
                                    int64_t width, uint64_t *restrict scratch) {
    uint64_t total = NB_MIX;
    /* There are two loops, because only the first can be vectorised. */
    for (int64_t slot = 0; slot < width; slot++) scratch[slot] = nb_canonical_bits(values[slot]) ^ NB_SECOND_MIX;
#pragma GCC unroll 4
    for (int64_t slot = 0; slot < width; slot++) total += nb_fold(scratch[slot], salts[slot]);
    return nb_mix(total);
}
NB_BOTH_PATHS(uint64_t, nb_hash_row, (const double *values, const uint64_t *salts, int64_t width, uint64_t *scratch),
              (values, salts, width, scratch))
#endif

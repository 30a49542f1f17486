/* Sums the weights of a row's tokens, which lie all over a table that no cache holds. */
#ifndef NB_MARGINS_H
#define NB_MARGINS_H
#include "beam_nb/cpu.h"

typedef float nb_floats __attribute__((vector_size(16), aligned(4), may_alias));
#define NB_TOKENS_AHEAD 24

NB_INLINE void nb_sum_some(int vectors, const float *weights, int64_t pitch, const int32_t *ids, int64_t count, float scale, float *out) {
    nb_floats sums[8] = {{0}};
    for (int64_t i = -NB_TOKENS_AHEAD; i < count; i++) {
        if (i + NB_TOKENS_AHEAD < count) {
            const float *ahead = weights + ids[i + NB_TOKENS_AHEAD] * pitch;
            __builtin_prefetch(ahead);
            if (vectors > 1) __builtin_prefetch(ahead + 4 * vectors - 1);
            if (vectors > 5) __builtin_prefetch(ahead + 16);
        }
        for (int v = 0; i >= 0 && v < vectors; v++) sums[v] += ((const nb_floats *)(weights + ids[i] * pitch))[v];
    }
    for (int v = 0; v < vectors; v++) ((nb_floats *)out)[v] += sums[v] * scale;
}

/* Adds `scale` times the sum of some rows of `weights`, which are `pitch` wide. That is a multiple of 4. */
static void nb_add_weights(const float *weights, int64_t pitch, const int32_t *ids, int64_t count, float scale, float *out) {
    for (int64_t k = 0; k < pitch; k += 32) switch ((pitch - k) / 4) {
#define NB_CASE(vectors) nb_sum_some(vectors, weights + k, pitch, ids, count, scale, out + k); break
        case 1: NB_CASE(1);
        case 2: NB_CASE(2);
        case 3: NB_CASE(3);
        case 4: NB_CASE(4);
        case 5: NB_CASE(5);
        case 6: NB_CASE(6);
        case 7: NB_CASE(7);
        default: NB_CASE(8);
    }
}
#endif

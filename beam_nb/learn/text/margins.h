/* Sums the margins of a row's tokens. They are scattered over a table far larger than the cache, so it prefetches. */
#ifndef NB_MARGINS_H
#define NB_MARGINS_H
#include "beam_nb/cpu.h"

typedef float nb_floats __attribute__((vector_size(16), aligned(4), may_alias));
#define NB_TOKENS_AHEAD 24

/* Sums 4 * n_vectors classes. It is inlined for each n_vectors, so that the sums stay in registers. */
NB_INLINE void nb_add_some_classes(int n_vectors, const float *margins, int64_t width, const int32_t *ids,
                                   int64_t count, float scale, float *out) {
    nb_floats sums[8] = {{0}};
    for (int64_t i = -NB_TOKENS_AHEAD; i < count; i++) {
        if (i + NB_TOKENS_AHEAD < count) {
            const float *ahead = margins + ids[i + NB_TOKENS_AHEAD] * width;
            __builtin_prefetch(ahead);
            if (n_vectors > 1) __builtin_prefetch(ahead + 4 * n_vectors - 1);
            if (n_vectors > 5) __builtin_prefetch(ahead + 16);
        }
        for (int v = 0; i >= 0 && v < n_vectors; v++) sums[v] += ((const nb_floats *)(margins + ids[i] * width))[v];
    }
    for (int v = 0; v < n_vectors; v++) ((nb_floats *)out)[v] += sums[v] * scale;
}

/* Adds scale * the sum of margins[id] over `count` ids to `out`. `margins` is `width` wide, a multiple of 4. */
static void nb_add_margins(const float *margins, int64_t width, const int32_t *ids, int64_t count, float scale,
                           float *out) {
    for (int64_t k = 0; k < width; k += 32) switch ((width - k) / 4) {
#define NB_CASE(n_vectors) nb_add_some_classes(n_vectors, margins + k, width, ids, count, scale, out + k); break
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

/* Scores rows of numbers against every class. Tables are padded with zeros to whole fours of classes and features. */
#ifndef NB_SCORE_H
#define NB_SCORE_H
#include "beam_nb/cpu.h"

typedef double nb_four __attribute__((vector_size(32), aligned(8), may_alias));
#define NB_FOUR(pointer) (*(const nb_four *)(pointer))

typedef struct {
    const int32_t *slots;
    int64_t count, padded, classes;
    const double *low, *high; /* values are clipped to this range, so that no score overflows */
    const double *first, *second, *constant;
    int form, contiguous;
} nb_table;

/* What a cell x that is not missing adds for a class, with a, b and c from the three tables. */
enum { NB_LINEAR /* a x */, NB_PRESENCE /* a [x > 0] + c */, NB_SQUARE /* c - ((x - a) b)^2 */ };

NB_INLINE void nb_score_row(const nb_table *table, int form, const double *x, const double *present, double *out) {
    int64_t padded = table->padded;
    for (int64_t class_ = 0; class_ < table->classes; class_ += 4) {
        nb_four sums[4] = {{0}, {0}, {0}, {0}};
        for (int64_t i = 0; i < padded; i += 4)
            for (int k = 0; k < 4; k++) {
                int64_t at = (class_ + k) * padded + i;
                if (form == NB_LINEAR) {
                    sums[k] += NB_FOUR(x + i) * NB_FOUR(table->first + at);
                } else if (form == NB_PRESENCE) {
                    sums[k] += NB_FOUR(x + i) * NB_FOUR(table->first + at) + NB_FOUR(present + i) * NB_FOUR(table->constant + at);
                } else {
                    nb_four z = (NB_FOUR(x + i) - NB_FOUR(table->first + at)) * NB_FOUR(table->second + at);
                    sums[k] += NB_FOUR(present + i) * (NB_FOUR(table->constant + at) - z * z);
                }
            }
        for (int k = 0; k < 4 && class_ + k < table->classes; k++)
            out[class_ + k] += (sums[k][0] + sums[k][1]) + (sums[k][2] + sums[k][3]);
    }
}

/* `x` and `present` are scratch rows of `padded` zeros. `chosen` lists the rows to score. */
NB_INLINE int nb_score_rows_body(int avx2, const nb_table *table, const double *rows, int64_t width, const int32_t *chosen,
                                 int64_t count, double *restrict x, double *restrict present, double *out) {
    const double *restrict low = table->low, *restrict high = table->high;
    for (int64_t n = 0; n < count; n++, out += table->classes) {
        const double *row = rows + chosen[n] * width;
        if (table->contiguous) memcpy(x, row + table->slots[0], table->count * sizeof(double));
        else for (int64_t i = 0; i < table->count; i++) x[i] = row[table->slots[i]];
        for (int64_t i = 0; i < table->count; i++) {
            present[i] = x[i] == x[i] ? 1.0 : 0.0;
            double value = x[i] == x[i] ? x[i] : 0.0;
            value = value < low[i] ? low[i] : value;
            x[i] = value > high[i] ? high[i] : value;
        }
        if (table->form == NB_LINEAR) {
            nb_score_row(table, NB_LINEAR, x, present, out);
        } else if (table->form == NB_SQUARE) {
            nb_score_row(table, NB_SQUARE, x, present, out);
        } else {
            for (int64_t i = 0; i < table->count; i++) x[i] = x[i] > 0 ? 1.0 : 0.0;
            nb_score_row(table, NB_PRESENCE, x, present, out);
        }
    }
    return 0;
}
NB_BOTH_PATHS(int, nb_score_rows,
              (const nb_table *table, const double *rows, int64_t width, const int32_t *chosen, int64_t count,
               double *x, double *present, double *out),
              (table, rows, width, chosen, count, x, present, out))

NB_INLINE void nb_add_scaled(double *restrict out, const double *restrict more, double scale, int64_t count) {
    if (count == 2) out[0] += scale * more[0], out[1] += scale * more[1];
    else for (int64_t i = 0; i < count; i++) out[i] += scale * more[i];
}

/* Each occurrence of a term adds, for every class, its feature's base and its own common part; and for the classes
   that it lists, their deltas. A term that lists every class has base and common part in its deltas already. */
typedef struct {
    const int64_t *starts;
    const int32_t *listed, *features;
    const double *deltas, *common, *base;
    int64_t classes;
    int full; /* every term lists every class */
} nb_token_table;

NB_INLINE double nb_value(const double *values, int64_t at) { return !values ? 1 : values[at] > 1e290 ? 1e290 : values[at]; }

/* The usual table: two classes, and every term lists both. The row's scores stay in registers. */
NB_INLINE void nb_score_two(const double *deltas, const int32_t *ids, const double *values, const int32_t *known,
                            int64_t first, int64_t end, double *out) {
    double scores[2] = {out[0], out[1]};
    for (int64_t at = first; at < end; at++) {
        int32_t term = known ? known[ids[at]] : ids[at];
        if (term >= 0) nb_add_scaled(scores, deltas + 2 * (int64_t)term, nb_value(values, at), 2);
    }
    out[0] = scores[0], out[1] = scores[1];
}

/* `known[id]` is the table's number for a term of the batch, or -1. Without `known`, the ids are such numbers. */
NB_INLINE int nb_score_terms_body(int avx2, const nb_token_table *table, const int64_t *starts, const int32_t *ids,
                                  const double *values, const int32_t *known, const int32_t *chosen, int64_t count,
                                  double *out) {
    int64_t classes = table->classes;
    for (int64_t n = 0; n < count; n++, out += classes) {
        if (classes == 2 && table->full) {
            nb_score_two(table->deltas, ids, values, known, starts[chosen[n]], starts[chosen[n] + 1], out);
            continue;
        }
        double mass = 0, common = 0;
        int32_t feature = 0;
        for (int64_t at = starts[chosen[n]], end = starts[chosen[n] + 1]; at < end; at += 64) {
            int32_t terms[64];
            int64_t some = end - at < 64 ? end - at : 64, firsts[64], sizes[64];
            for (int i = 0; i < some; i++) terms[i] = known ? known[ids[at + i]] : ids[at + i];
            for (int i = 0; i < some; i++) {
                int32_t term = terms[i] < 0 ? 0 : terms[i];
                firsts[i] = table->full ? term * classes : table->starts[term];
                sizes[i] = table->full ? classes : table->starts[term + 1] - firsts[i];
                __builtin_prefetch(table->deltas + firsts[i]);
                __builtin_prefetch(table->deltas + firsts[i] + sizes[i] / 2);
                __builtin_prefetch(table->deltas + firsts[i] + sizes[i] - 1);
            }
            for (int i = 0; i < some; i++) {
                if (terms[i] < 0) continue;
                double value = nb_value(values, at + i);
                const double *deltas = table->deltas + firsts[i];
                if (sizes[i] == classes) {
                    nb_add_scaled(out, deltas, value, classes);
                    continue;
                }
                if (table->features[terms[i]] != feature) {
                    if (mass) nb_add_scaled(out, table->base + feature * classes, mass, classes);
                    feature = table->features[terms[i]], mass = 0;
                }
                mass += value, common += value * table->common[terms[i]];
                for (int64_t k = 0; k < sizes[i]; k++) out[table->listed[firsts[i] + k]] += value * deltas[k];
            }
        }
        if (mass) nb_add_scaled(out, table->base + feature * classes, mass, classes);
        if (common) for (int64_t k = 0; k < classes; k++) out[k] += common;
    }
    return 0;
}
NB_BOTH_PATHS(int, nb_score_terms,
              (const nb_token_table *table, const int64_t *starts, const int32_t *ids, const double *values,
               const int32_t *known, const int32_t *chosen, int64_t count, double *out),
              (table, starts, ids, values, known, chosen, count, out))
#endif

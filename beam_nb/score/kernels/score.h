/* The loops that score rows against every class: first for Numeric terms, and then for TokenTerms. */
#ifndef NB_SCORE_H
#define NB_SCORE_H
#include "beam_nb/cpu.h"

typedef double nb_four __attribute__((vector_size(32), aligned(8), may_alias));
#define NB_FOUR(pointer) (*(const nb_four *)(pointer))

typedef struct {
    const int32_t *slots; /* the `count` columns of a row that are scored */
    int64_t count, padded, classes; /* `padded` is `count` rounded up to a multiple of 4 */
    const double *low, *high; /* values are clipped to this range, so that no score overflows */
    const double *first, *second, *constant; /* (classes rounded up to a multiple of 4, padded), padded with zeros */
    int form;
    int contiguous; /* whether the slots are consecutive */
} nb_number_table;

/* The score of a value x that is not missing, as in the Formula of numeric.py. */
enum {
    NB_LINEAR, /* first * x */
    NB_PRESENCE, /* first * (x > 0) + constant */
    NB_SQUARE /* constant - ((x - first) * second)^2 */
};

/* Adds one row's scores, four classes and four columns at a time. `form` is a constant at each call. */
NB_INLINE void nb_score_row(const nb_number_table *table, int form, const double *x, const double *present,
                            double *out) {
    int64_t padded = table->padded;
    for (int64_t class_ = 0; class_ < table->classes; class_ += 4) {
        nb_four sums[4] = {{0}, {0}, {0}, {0}};
        for (int64_t i = 0; i < padded; i += 4)
            for (int k = 0; k < 4; k++) {
                int64_t at = (class_ + k) * padded + i;
                if (form == NB_LINEAR) {
                    sums[k] += NB_FOUR(x + i) * NB_FOUR(table->first + at);
                } else if (form == NB_PRESENCE) {
                    sums[k] += NB_FOUR(x + i) * NB_FOUR(table->first + at) +
                               NB_FOUR(present + i) * NB_FOUR(table->constant + at);
                } else {
                    nb_four z = (NB_FOUR(x + i) - NB_FOUR(table->first + at)) * NB_FOUR(table->second + at);
                    sums[k] += NB_FOUR(present + i) * (NB_FOUR(table->constant + at) - z * z);
                }
            }
        for (int k = 0; k < 4 && class_ + k < table->classes; k++)
            out[class_ + k] += (sums[k][0] + sums[k][1]) + (sums[k][2] + sums[k][3]);
    }
}

/* Adds the scores of the rows at `positions` to `out`. `x` and `present` are scratch, each of `padded` zeros. */
NB_INLINE int nb_score_rows_body(int avx2, const nb_number_table *table, const double *rows, int64_t width,
                                 const int32_t *positions, int64_t count, double *restrict x, double *restrict present,
                                 double *out) {
    const double *restrict low = table->low;
    const double *restrict high = table->high;
    for (int64_t n = 0; n < count; n++, out += table->classes) {
        const double *row = rows + positions[n] * width;
        if (table->contiguous)
            memcpy(x, row + table->slots[0], table->count * sizeof(double));
        else
            for (int64_t i = 0; i < table->count; i++) x[i] = row[table->slots[i]];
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
              (const nb_number_table *table, const double *rows, int64_t width, const int32_t *positions, int64_t count,
               double *x, double *present, double *out),
              (table, rows, width, positions, count, x, present, out))

NB_INLINE void nb_add_scaled(double *restrict out, const double *restrict values, double scale, int64_t count) {
    if (count == 2) {
        out[0] += scale * values[0];
        out[1] += scale * values[1];
    } else {
        for (int64_t i = 0; i < count; i++) out[i] += scale * values[i];
    }
}

/* One occurrence of token t adds base[features[t], class] + common[t] to every class, plus a delta to each class for
   which t has an entry. A token with a full row, an entry for every class in order, has all of that in its deltas. */
typedef struct {
    const int64_t *offsets; /* CSR offsets, from tokens to entries */
    const int32_t *entry_classes, *features;
    const double *deltas, *common, *base;
    int64_t classes;
    int full; /* every token has a full row */
} nb_token_table;

NB_INLINE double nb_clipped_value(const double *values, int64_t at) {
    return !values ? 1 : values[at] > 1e290 ? 1e290 : values[at];
}

/* The usual table, with two classes and full rows. The row's scores stay in registers. */
NB_INLINE void nb_score_two(const double *deltas, const int32_t *ids, const double *values, const int32_t *known,
                            int64_t first, int64_t end, double *out) {
    double scores[2] = {out[0], out[1]};
    for (int64_t at = first; at < end; at++) {
        int32_t token = known ? known[ids[at]] : ids[at];
        if (token >= 0) nb_add_scaled(scores, deltas + 2 * (int64_t)token, nb_clipped_value(values, at), 2);
    }
    out[0] = scores[0];
    out[1] = scores[1];
}

/* Adds the scores of a Bag's rows at `positions` to `out`. known[id] is the table's number for a token of the batch, or
   -1. If `known` is NULL, the ids are such numbers already. */
NB_INLINE int nb_score_tokens_body(int avx2, const nb_token_table *table, const int64_t *offsets, const int32_t *ids,
                                   const double *values, const int32_t *known, const int32_t *positions, int64_t count,
                                   double *out) {
    int64_t classes = table->classes;
    for (int64_t n = 0; n < count; n++, out += classes) {
        if (classes == 2 && table->full) {
            nb_score_two(table->deltas, ids, values, known, offsets[positions[n]], offsets[positions[n] + 1], out);
            continue;
        }
        /* The base is added once for each run of tokens of one feature, times the sum of their values. */
        double pending_value = 0;
        double common = 0;
        int32_t feature = 0;
        for (int64_t at = offsets[positions[n]], end = offsets[positions[n] + 1]; at < end; at += 64) {
            /* Locate and prefetch the entries of up to 64 tokens, and only then add them. */
            int32_t tokens[64];
            int64_t chunk = end - at < 64 ? end - at : 64;
            int64_t firsts[64], sizes[64];
            for (int i = 0; i < chunk; i++) tokens[i] = known ? known[ids[at + i]] : ids[at + i];
            for (int i = 0; i < chunk; i++) {
                int32_t token = tokens[i] < 0 ? 0 : tokens[i];
                firsts[i] = table->full ? token * classes : table->offsets[token];
                sizes[i] = table->full ? classes : table->offsets[token + 1] - firsts[i];
                __builtin_prefetch(table->deltas + firsts[i]);
                __builtin_prefetch(table->deltas + firsts[i] + sizes[i] / 2);
                __builtin_prefetch(table->deltas + firsts[i] + sizes[i] - 1);
            }
            for (int i = 0; i < chunk; i++) {
                if (tokens[i] < 0) continue;
                double value = nb_clipped_value(values, at + i);
                const double *deltas = table->deltas + firsts[i];
                if (sizes[i] == classes) {
                    nb_add_scaled(out, deltas, value, classes);
                    continue;
                }
                if (table->features[tokens[i]] != feature) {
                    if (pending_value) nb_add_scaled(out, table->base + feature * classes, pending_value, classes);
                    feature = table->features[tokens[i]];
                    pending_value = 0;
                }
                pending_value += value;
                common += value * table->common[tokens[i]];
                for (int64_t k = 0; k < sizes[i]; k++) out[table->entry_classes[firsts[i] + k]] += value * deltas[k];
            }
        }
        if (pending_value) nb_add_scaled(out, table->base + feature * classes, pending_value, classes);
        if (common)
            for (int64_t k = 0; k < classes; k++) out[k] += common;
    }
    return 0;
}
NB_BOTH_PATHS(int, nb_score_tokens,
              (const nb_token_table *table, const int64_t *offsets, const int32_t *ids, const double *values,
               const int32_t *known, const int32_t *positions, int64_t count, double *out),
              (table, offsets, ids, values, known, positions, count, out))
#endif

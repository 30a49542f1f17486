/* The loops of Lookup terms: finds the bins of numbers, and sums the rows of a table that some cells select. */
#ifndef NB_CELLS_H
#define NB_CELLS_H
#include "beam_nb/read/frames/typed.h"

#define NB_MAX_LINEAR_CUTS 20 /* comparing a value with up to this many cuts is faster than a binary search */

/* Writes the number of cuts below each value of a tile, or n_cuts + 1 for NaN. */
NB_INLINE void nb_bins_of(const double *restrict values, int64_t count, const double *restrict cuts, int64_t n_cuts,
                          int32_t *restrict out) {
    int64_t bins[NB_TILE];
    for (int64_t i = 0; i < count; i++) bins[i] = values[i] == values[i] ? 0 : n_cuts + 1;
    if (n_cuts <= NB_MAX_LINEAR_CUTS) {
        for (int64_t cut = 0; cut < n_cuts; cut++)
            for (int64_t i = 0; i < count; i++) bins[i] += cuts[cut] < values[i];
        for (int64_t i = 0; i < count; i++) out[i] = bins[i];
        return;
    }
    enum { SEARCHES = 8 }; /* binary searches that run in step, so that their loads overlap */
    for (int64_t first = 0; first < count; first += SEARCHES) {
        const double *at[SEARCHES];
        double targets[SEARCHES];
        for (int i = 0; i < SEARCHES; i++) {
            at[i] = cuts;
            targets[i] = first + i < count ? values[first + i] : 0;
        }
        for (int64_t remaining = n_cuts, half; remaining > 1; remaining -= half) {
            half = remaining / 2;
#pragma GCC unroll 8
            for (int i = 0; i < SEARCHES; i++) at[i] += -(int64_t)(at[i][half - 1] < targets[i]) & half;
        }
        for (int i = 0; i < SEARCHES && first + i < count; i++)
            out[first + i] = bins[first + i] + (at[i] - cuts) + (*at[i] < targets[i]);
    }
}

/* Writes the cells of the rows at `positions`, with shape (width, count). Column c has the cuts from cut_offsets[c] to
   cut_offsets[c + 1]. */
NB_INLINE int nb_number_cells_body(int avx2, const nb_column *columns, const int32_t *slots, int64_t width,
                                   const double *cuts, const int64_t *cut_offsets, const int32_t *positions,
                                   int64_t count, int32_t *out) {
    double values[NB_TILE];
    for (int64_t done = 0; done < count; done += NB_TILE) {
        nb_span rows = nb_tile_at(positions + done, count - done);
        for (int64_t c = 0; c < width; c++) {
            nb_read(columns + slots[c], rows, values);
            nb_bins_of(values, rows.count, cuts + cut_offsets[c], cut_offsets[c + 1] - cut_offsets[c],
                       out + c * count + done);
        }
    }
    return 0;
}
NB_BOTH_PATHS(int, nb_number_cells,
              (const nb_column *columns, const int32_t *slots, int64_t width, const double *cuts,
               const int64_t *cut_offsets, const int32_t *positions, int64_t count, int32_t *out),
              (columns, slots, width, cuts, cut_offsets, positions, count, out))

/* One term. Its row of the table is start + cell[first], or for a pair of columns
   start + maps[first_map + cell[first]] + maps[second_map + cell[second]]. `second` is -1 for a single column. */
typedef struct {
    int64_t start, first, second, first_map, second_map;
} nb_lookup;

typedef struct {
    const nb_lookup *terms;
    const int32_t *maps;
    const double *table; /* (n_cells, stride) */
    int64_t n_terms, classes;
    int64_t stride; /* the number of classes, rounded up to a multiple of 4 */
} nb_lookups;

typedef double nb_quad __attribute__((vector_size(32), aligned(8), may_alias));
enum { NB_ROWS_AT_ONCE = 32, NB_TERMS_AT_ONCE = 128 };

/* Adds one row's scores for up to 4 * quads classes. `quads` is a constant at each call, so the sums stay in
   registers. */
NB_INLINE void nb_add_quads(int quads, const double *table, const int32_t *table_offsets, int64_t n_terms, double *out,
                            int64_t classes) {
    nb_quad sums[4] = {{0}, {0}, {0}, {0}};
    for (int64_t term = 0; term < n_terms; term++)
        for (int q = 0; q < quads; q++)
            sums[q] += ((const nb_quad *)(table + table_offsets[term * NB_ROWS_AT_ONCE]))[q];
    double flat[16];
    for (int q = 0; q < quads; q++) ((nb_quad *)flat)[q] = sums[q];
    for (int k = 0; k < 4 * quads; k++)
        if (k < classes) out[k] += flat[k];
}

/* Adds every term's scores to `out`, of shape (count, n_classes). `cells` has shape (n_columns, count). */
NB_INLINE int nb_add_lookups_body(int avx2, const nb_lookups *lookups, const int32_t *cells, int64_t count,
                                  double *out) {
    int32_t stride = lookups->stride;
    int32_t table_offsets[NB_TERMS_AT_ONCE * NB_ROWS_AT_ONCE];
    for (int64_t done = 0; done < count; done += NB_ROWS_AT_ONCE)
        for (int64_t first = 0; first < lookups->n_terms; first += NB_TERMS_AT_ONCE) {
            int64_t rows = count - done < NB_ROWS_AT_ONCE ? count - done : NB_ROWS_AT_ONCE;
            int64_t n_terms = lookups->n_terms - first < NB_TERMS_AT_ONCE ? lookups->n_terms - first : NB_TERMS_AT_ONCE;
            for (int64_t t = 0; t < n_terms; t++) {
                nb_lookup term = lookups->terms[first + t];
                const int32_t *first_cells = cells + term.first * count + done;
                const int32_t *second_cells = cells + term.second * count + done;
                int32_t *restrict term_offsets = table_offsets + t * NB_ROWS_AT_ONCE;
                int32_t start = term.start;
                if (term.second < 0) {
                    for (int64_t i = 0; i < rows; i++) term_offsets[i] = (start + first_cells[i]) * stride;
                    continue;
                }
                for (int64_t i = 0; i < rows; i++) {
                    int32_t first_part = lookups->maps[term.first_map + first_cells[i]];
                    int32_t second_part = lookups->maps[term.second_map + second_cells[i]];
                    term_offsets[i] = (start + first_part + second_part) * stride;
                }
            }
            for (int64_t k = 0; k < stride; k += 16)
                for (int64_t i = 0, remaining = lookups->classes - k; i < rows; i++) {
                    double *sums = out + (done + i) * lookups->classes + k;
                    if (remaining > 12)
                        nb_add_quads(4, lookups->table + k, table_offsets + i, n_terms, sums, remaining);
                    else if (remaining > 8)
                        nb_add_quads(3, lookups->table + k, table_offsets + i, n_terms, sums, remaining);
                    else if (remaining > 4)
                        nb_add_quads(2, lookups->table + k, table_offsets + i, n_terms, sums, remaining);
                    else
                        nb_add_quads(1, lookups->table + k, table_offsets + i, n_terms, sums, remaining);
                }
        }
    return 0;
}
NB_BOTH_PATHS(int, nb_add_lookups, (const nb_lookups *lookups, const int32_t *cells, int64_t count, double *out),
              (lookups, cells, count, out))
#endif

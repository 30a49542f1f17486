/* Finds the bins of numbers, and adds up the rows of a table that the cells of some columns point to. */
#ifndef NB_CELLS_H
#define NB_CELLS_H
#include "beam_nb/read/frames/typed.h"

#define NB_FEW_CUTS 20 /* which are all compared with a value faster than they are searched */

NB_INLINE void nb_bins_of(const double *restrict values, int64_t count, const double *restrict cuts, int64_t n_cuts,
                          int32_t *restrict out) {
    int64_t bins[NB_TILE];
    for (int64_t i = 0; i < count; i++) bins[i] = values[i] == values[i] ? 0 : n_cuts + 1;
    if (n_cuts <= NB_FEW_CUTS) {
        for (int64_t cut = 0; cut < n_cuts; cut++)
            for (int64_t i = 0; i < count; i++) bins[i] += cuts[cut] < values[i];
        for (int64_t i = 0; i < count; i++) out[i] = bins[i];
        return;
    }
    enum { TOGETHER = 8 }; /* searched in step, since each search waits on its own comparisons */
    for (int64_t first = 0; first < count; first += TOGETHER) {
        const double *at[TOGETHER];
        double some[TOGETHER];
        for (int i = 0; i < TOGETHER; i++) at[i] = cuts, some[i] = first + i < count ? values[first + i] : 0;
        for (int64_t left = n_cuts, half; left > 1; left -= half) {
            half = left / 2;
            _Pragma("GCC unroll 8") for (int i = 0; i < TOGETHER; i++) at[i] += -(int64_t)(at[i][half - 1] < some[i]) & half;
        }
        for (int i = 0; i < TOGETHER && first + i < count; i++) out[first + i] = bins[first + i] + (at[i] - cuts) + (*at[i] < some[i]);
    }
}

/* Writes column by row. Column c has the cuts from starts[c] to starts[c + 1], and a gap gets the cell after its last bin. */
NB_INLINE int nb_number_cells_body(int avx2, const nb_column *columns, const int32_t *slots, int64_t width,
                                   const double *cuts, const int64_t *starts, const int32_t *listed, int64_t count, int32_t *out) {
    double values[NB_TILE];
    for (int64_t done = 0; done < count; done += NB_TILE) {
        nb_span rows = nb_tile_of(listed + done, count - done);
        for (int64_t c = 0; c < width; c++) {
            nb_read(columns + slots[c], rows, values);
            nb_bins_of(values, rows.count, cuts + starts[c], starts[c + 1] - starts[c], out + c * count + done);
        }
    }
    return 0;
}
NB_BOTH_PATHS(int, nb_number_cells,
              (const nb_column *columns, const int32_t *slots, int64_t width, const double *cuts, const int64_t *starts,
               const int32_t *listed, int64_t count, int32_t *out),
              (columns, slots, width, cuts, starts, listed, count, out))

/* A term's row of the table is start + its first column's cell; or with a second column, the sum of what the two
   cells give in `maps`, from first_map and second_map on. */
typedef struct { int64_t start, first, second, first_map, second_map; } nb_lookup;

/* The table's rows are `pitch` apart, which is the classes rounded up to a multiple of 4. */
typedef struct { const nb_lookup *terms; const int32_t *maps; const double *table; int64_t n_terms, classes, pitch; } nb_lookups;

typedef double nb_quad __attribute__((vector_size(32), aligned(8), may_alias));
enum { NB_ROWS_AT_ONCE = 32, NB_TERMS_AT_ONCE = 128 };

/* Adds up to four times `quads` classes, whose sums stay in registers. */
NB_INLINE void nb_add_quads(int quads, const double *table, const int32_t *places, int64_t n_terms, double *out, int64_t classes) {
    nb_quad sums[4] = {{0}, {0}, {0}, {0}};
    for (int64_t term = 0; term < n_terms; term++)
        for (int q = 0; q < quads; q++) sums[q] += ((const nb_quad *)(table + places[term * NB_ROWS_AT_ONCE]))[q];
    double flat[16];
    for (int q = 0; q < quads; q++) ((nb_quad *)flat)[q] = sums[q];
    for (int k = 0; k < 4 * quads; k++)
        if (k < classes) out[k] += flat[k];
}

/* `cells` is column by row, and `out` is row by class. */
NB_INLINE int nb_add_lookups_body(int avx2, const nb_lookups *lookups, const int32_t *cells, int64_t count, double *out) {
    int32_t places[NB_TERMS_AT_ONCE * NB_ROWS_AT_ONCE], pitch = lookups->pitch;
    for (int64_t done = 0; done < count; done += NB_ROWS_AT_ONCE)
        for (int64_t first = 0; first < lookups->n_terms; first += NB_TERMS_AT_ONCE) {
            int64_t rows = count - done < NB_ROWS_AT_ONCE ? count - done : NB_ROWS_AT_ONCE;
            int64_t n_terms = lookups->n_terms - first < NB_TERMS_AT_ONCE ? lookups->n_terms - first : NB_TERMS_AT_ONCE;
            for (int64_t t = 0; t < n_terms; t++) {
                nb_lookup term = lookups->terms[first + t];
                const int32_t *one = cells + term.first * count + done, *other = cells + term.second * count + done;
                int32_t *restrict own = places + t * NB_ROWS_AT_ONCE, start = term.start;
                if (term.second < 0) for (int64_t i = 0; i < rows; i++) own[i] = (start + one[i]) * pitch;
                else for (int64_t i = 0; i < rows; i++)
                    own[i] = (start + lookups->maps[term.first_map + one[i]] + lookups->maps[term.second_map + other[i]]) * pitch;
            }
            for (int64_t k = 0; k < pitch; k += 16)
                for (int64_t i = 0, left = lookups->classes - k; i < rows; i++) {
                    double *sums = out + (done + i) * lookups->classes + k;
                    if (left > 12) nb_add_quads(4, lookups->table + k, places + i, n_terms, sums, left);
                    else if (left > 8) nb_add_quads(3, lookups->table + k, places + i, n_terms, sums, left);
                    else if (left > 4) nb_add_quads(2, lookups->table + k, places + i, n_terms, sums, left);
                    else nb_add_quads(1, lookups->table + k, places + i, n_terms, sums, left);
                }
        }
    return 0;
}
NB_BOTH_PATHS(int, nb_add_lookups, (const nb_lookups *lookups, const int32_t *cells, int64_t count, double *out),
              (lookups, cells, count, out))
#endif

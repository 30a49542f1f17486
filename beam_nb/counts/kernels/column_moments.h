/* Sums a column at a time into the moments of its rows' groups, by the arithmetic of moments.h. */
#ifndef NB_COLUMN_MOMENTS_H
#define NB_COLUMN_MOMENTS_H
#include "beam_nb/counts/kernels/moments.h"

#define NB_LANES 8 /* values of one group that are summed side by side, as the cells of a row would be */
#define NB_CHUNK 2048 /* rows that are dealt out to their groups at a time */
#define NB_MOST_COLUMN_ROWS (1 << 18) /* the squares of so many bytes, times their count, are exact in a double */

/* How a batch's rows are dealt, which is the same for every column. Set s has the rows sources[s * NB_LANES + lane] of
   its chunk, where NB_CHUNK stands for none. Chunk c ends before set ends[c]. */
typedef struct {
    const int32_t *groups;
    int64_t rows, n_groups;
    uint16_t *sources;
    int32_t *group_of_set;
    int64_t *ends;
    /* Scratch, all zeros between uses: for each group NB_RUNNING * NB_LANES and 1, and 256 for each and one more. */
    double *running;
    int32_t *pending;
    uint32_t *tallies;
} nb_deal;

/* There is room for a set for every row. */
static void nb_deal_rows(const nb_deal *deal) {
    int32_t *next = deal->pending; /* each group's next lane, counted through all the sets */
    int64_t sets = 0;
    for (int64_t first = 0; first < deal->rows; first += NB_CHUNK) {
        for (int64_t row = first; row < deal->rows && row < first + NB_CHUNK; row++) {
            int32_t group = deal->groups[row];
            if (group < 0) continue;
            if (next[group] % NB_LANES == 0) {
                next[group] = sets * NB_LANES, deal->group_of_set[sets++] = group;
                for (int lane = 0; lane < NB_LANES; lane++) deal->sources[next[group] + lane] = NB_CHUNK;
            }
            deal->sources[next[group]++] = row - first;
        }
        deal->ends[first / NB_CHUNK] = sets;
        memset(next, 0, deal->n_groups * sizeof(int32_t));
    }
}

NB_INLINE void nb_sum_in_lanes(const nb_column *column, const nb_deal *deal, nb_moments *to, int64_t width) {
    enum { SETS = 32 };
    double values[NB_CHUNK + 1], dealt[SETS * NB_LANES];
    values[NB_CHUNK] = NAN;
    for (int64_t first = 0, set = 0; first < deal->rows; first += NB_CHUNK) {
        nb_read(column, (nb_span){first, deal->rows - first < NB_CHUNK ? deal->rows - first : NB_CHUNK}, values);
        for (int64_t end = deal->ends[first / NB_CHUNK], some; set < end; set += some) {
            some = end - set < SETS ? end - set : SETS;
            for (int64_t i = 0; i < some * NB_LANES; i++) dealt[i] = values[deal->sources[set * NB_LANES + i]];
            for (int64_t i = 0; i < some; i++) {
                int64_t group = deal->group_of_set[set + i], n = NB_LANES;
                double *at = deal->running + group * NB_RUNNING * n;
                nb_run_row(dealt + i * n, n, at, at + n, at + 2 * n, at + 3 * n, at + 4 * n, at + 5 * n, at + 6 * n, at + 7 * n);
                if (++deal->pending[group] == NB_RUN) nb_settle(at, to + group * width, n, 0), deal->pending[group] = 0;
            }
        }
    }
    for (int64_t group = 0; group < deal->n_groups; group++) {
        if (deal->pending[group]) nb_settle(deal->running + group * NB_RUNNING * NB_LANES, to + group * width, NB_LANES, 0);
        deal->pending[group] = 0;
    }
}

/* A column of bytes is tallied by group and value, and the moments follow from the tallies. */
NB_INLINE void nb_sum_bytes(const nb_column *column, const nb_deal *deal, nb_moments *to, int64_t width) {
    const uint8_t *restrict values = column->values;
    const int32_t *restrict groups = deal->groups;
    uint32_t *restrict tallies = deal->tallies + 256; /* those of group -1 come first, and are never read */
    _Pragma("GCC unroll 8") for (int64_t row = 0, rows = deal->rows; row < rows; row++) tallies[groups[row] * 256L + values[row]]++;
    NB_FOR_GAPS(column, 0, deal->rows, tallies[groups[gap] * 256L + values[gap]]--)
    for (int64_t group = 0; group < deal->n_groups; group++, tallies += 256) {
        int64_t count = 0, sum = 0, squares = 0;
        for (int64_t value = 0; value <= column->highest; value++)
            count += tallies[value], sum += value * tallies[value], squares += value * value * tallies[value];
        if (count) nb_moments_add_whole(to + group * width, count, count - tallies[0], count - tallies[0] - tallies[1], sum, squares);
        memset(tallies, 0, (column->highest + 1) * sizeof(uint32_t));
    }
}

/* `moments` is group by slot. No group is below -1. */
NB_INLINE int nb_run_columns_body(int avx2, const nb_column *columns, int64_t width, const nb_deal *deal, nb_moments *moments) {
    for (int64_t slot = 0, is_dealt = 0; slot < width; slot++) {
        if (columns[slot].type == NB_UINT8) {
            nb_sum_bytes(columns + slot, deal, moments + slot, width);
            continue;
        }
        if (!is_dealt++) nb_deal_rows(deal);
        nb_sum_in_lanes(columns + slot, deal, moments + slot, width);
    }
    return 0;
}
NB_BOTH_PATHS(int, nb_run_columns, (const nb_column *columns, int64_t width, const nb_deal *deal, nb_moments *moments),
              (columns, width, deal, moments))
#endif

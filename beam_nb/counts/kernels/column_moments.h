/* Sums columnar data into moments, one column at a time, with the arithmetic of moments.h.

   That arithmetic is vectorised across the cells of a row. To reuse it, the rows of one class are packed into sets of
   NB_LANES, and one column's values in a set are summed as if they were a row. */
#ifndef NB_COLUMN_MOMENTS_H
#define NB_COLUMN_MOMENTS_H
#include "beam_nb/counts/kernels/moments.h"

#define NB_LANES 8
#define NB_CHUNK 2048 /* rows that are packed into sets at a time */
#define NB_MAX_COLUMN_ROWS (1 << 18) /* for so many bytes, count * sum of squares is still exact in a double */

/* How a batch's rows are packed into sets, which is the same for every column. */
typedef struct {
    const int32_t *classes; /* by row */
    int64_t rows, n_classes;
    uint16_t *sources; /* (n_sets, NB_LANES): each lane's row within its chunk, or NB_CHUNK for an empty lane */
    int32_t *class_of_set;
    int64_t *ends; /* by chunk: one past its last set */
    /* Scratch, which is all zeros between uses. */
    double *running; /* (n_classes, NB_RUNNING_FIELDS, NB_LANES) */
    int32_t *pending; /* by class */
    uint32_t *tallies; /* (1 + n_classes, 256) */
} nb_lane_plan;

/* Fills in the plan. Its arrays must have room for as many sets as rows. */
static void nb_plan_lanes(const nb_lane_plan *plan) {
    int32_t *next = plan->pending; /* each class's next lane, counted through all the sets */
    int64_t sets = 0;
    for (int64_t first = 0; first < plan->rows; first += NB_CHUNK) {
        for (int64_t row = first; row < plan->rows && row < first + NB_CHUNK; row++) {
            int32_t class_ = plan->classes[row];
            if (class_ < 0) continue;
            if (next[class_] % NB_LANES == 0) {
                next[class_] = sets * NB_LANES;
                plan->class_of_set[sets++] = class_;
                for (int lane = 0; lane < NB_LANES; lane++) plan->sources[next[class_] + lane] = NB_CHUNK;
            }
            plan->sources[next[class_]++] = row - first;
        }
        plan->ends[first / NB_CHUNK] = sets;
        memset(next, 0, plan->n_classes * sizeof(int32_t));
    }
}

/* Adds one column to to[class * width] for each class. */
NB_INLINE void nb_sum_in_lanes(const nb_column *column, const nb_lane_plan *plan, nb_moments *to, int64_t width) {
    enum { SETS_AT_ONCE = 32 };
    double values[NB_CHUNK + 1], packed[SETS_AT_ONCE * NB_LANES];
    values[NB_CHUNK] = NAN;
    for (int64_t first = 0, set = 0; first < plan->rows; first += NB_CHUNK) {
        nb_read(column, (nb_span){first, plan->rows - first < NB_CHUNK ? plan->rows - first : NB_CHUNK}, values);
        for (int64_t end = plan->ends[first / NB_CHUNK], n_sets; set < end; set += n_sets) {
            n_sets = end - set < SETS_AT_ONCE ? end - set : SETS_AT_ONCE;
            for (int64_t i = 0; i < n_sets * NB_LANES; i++) packed[i] = values[plan->sources[set * NB_LANES + i]];
            for (int64_t i = 0; i < n_sets; i++) {
                int64_t class_ = plan->class_of_set[set + i];
                int64_t n = NB_LANES;
                double *at = plan->running + class_ * NB_RUNNING_FIELDS * n;
                nb_accumulate_row(packed + i * n, n, at, at + n, at + 2 * n, at + 3 * n, at + 4 * n, at + 5 * n,
                                  at + 6 * n, at + 7 * n);
                if (++plan->pending[class_] == NB_FLUSH_ROWS) {
                    nb_flush_running(at, to + class_ * width, n, 0);
                    plan->pending[class_] = 0;
                }
            }
        }
    }
    for (int64_t class_ = 0; class_ < plan->n_classes; class_++) {
        if (plan->pending[class_])
            nb_flush_running(plan->running + class_ * NB_RUNNING_FIELDS * NB_LANES, to + class_ * width, NB_LANES, 0);
        plan->pending[class_] = 0;
    }
}

/* The same for a column of bytes, whose moments follow from a histogram by class and value. */
NB_INLINE void nb_sum_bytes(const nb_column *column, const nb_lane_plan *plan, nb_moments *to, int64_t width) {
    const uint8_t *restrict values = column->values;
    const int32_t *restrict classes = plan->classes;
    uint32_t *restrict tallies = plan->tallies + 256; /* those of class -1 come first, and are never read */
#pragma GCC unroll 8
    for (int64_t row = 0, rows = plan->rows; row < rows; row++) tallies[classes[row] * 256L + values[row]]++;
    NB_FOR_NULLS(column, 0, plan->rows, tallies[classes[null_row] * 256L + values[null_row]]--);
    for (int64_t class_ = 0; class_ < plan->n_classes; class_++, tallies += 256) {
        int64_t count = 0;
        int64_t sum = 0;
        int64_t squares = 0;
        for (int64_t value = 0; value <= column->highest; value++) {
            count += tallies[value];
            sum += value * tallies[value];
            squares += value * value * tallies[value];
        }
        if (count)
            nb_moments_add_integers(to + class_ * width, count, count - tallies[0], count - tallies[0] - tallies[1],
                                    sum, squares);
        memset(tallies, 0, (column->highest + 1) * sizeof(uint32_t));
    }
}

/* Adds the columns to `moments`, which has shape (n_classes, width). A row of class -1 is skipped, and none is
   lower. */
NB_INLINE int nb_sum_columns_body(int avx2, const nb_column *columns, int64_t width, const nb_lane_plan *plan,
                                  nb_moments *moments) {
    for (int64_t slot = 0, is_planned = 0; slot < width; slot++) {
        if (columns[slot].type == NB_UINT8) {
            nb_sum_bytes(columns + slot, plan, moments + slot, width);
            continue;
        }
        if (!is_planned++) nb_plan_lanes(plan);
        nb_sum_in_lanes(columns + slot, plan, moments + slot, width);
    }
    return 0;
}
NB_BOTH_PATHS(int, nb_sum_columns,
              (const nb_column *columns, int64_t width, const nb_lane_plan *plan, nb_moments *moments),
              (columns, width, plan, moments))
#endif

/* The moments of one number feature in one class, carried in 106 bits so that they also subtract cleanly. */
#ifndef NB_MOMENTS_H
#define NB_MOMENTS_H
#include <math.h>
#include "beam_nb/read/frames/typed.h"
#include "beam_nb/wide.h"

typedef struct {
    double count, positives, others; /* cells that are not missing; above 0; neither 0 nor 1 */
    nb_wide weight, positive_weight, sum, m2; /* m2 is the weighted sum of squared distances from the mean */
    double slack; /* a bound on the rounding error of m2 */
} nb_moments;

/* What moving weight `b` to or from the mean of weight `a` adds to m2, and a bound on its error. */
static inline nb_wide nb_between(const nb_moments *a, const nb_moments *b, nb_wide both, double *slack) {
    nb_wide mean_a = nb_over(a->sum, a->weight), mean_b = nb_over(b->sum, b->weight), gap = nb_minus(mean_a, mean_b);
    nb_wide pull = nb_times(gap, nb_times(a->weight, nb_over(b->weight, both)));
    *slack += 0x1p-100 * fabs(pull.hi) * (fabs(mean_a.hi) + fabs(mean_b.hi));
    return nb_times(gap, pull);
}

static void nb_moments_add(nb_moments *to, const nb_moments *more) {
    nb_wide weight = nb_plus(to->weight, more->weight), m2 = nb_plus(to->m2, more->m2);
    if (to->weight.hi > 0 && more->weight.hi > 0) m2 = nb_plus(m2, nb_between(to, more, weight, &to->slack));
    to->count += more->count, to->positives += more->positives, to->others += more->others;
    to->weight = weight, to->m2 = m2;
    to->positive_weight = nb_plus(to->positive_weight, more->positive_weight);
    to->sum = nb_plus(to->sum, more->sum);
    to->slack += more->slack + 0x1p-100 * m2.hi;
}

enum { NB_EXACT, NB_NOT_HELD, NB_IMPRECISE };

/* Takes `part` out of `from`. The whole-number counts decide what is gone, and `slack` what can be trusted. */
static int nb_moments_subtract(nb_moments *from, const nb_moments *part) {
    if (!part->count) return NB_EXACT;
    nb_moments whole = *from, rest = {whole.count - part->count, whole.positives - part->positives, whole.others - part->others};
    if (fmin(rest.positives, rest.others) < 0 || fmax(rest.positives, rest.others) > rest.count) return NB_NOT_HELD;
    nb_wide weight = nb_minus(whole.weight, part->weight), sum = nb_minus(whole.sum, part->sum);
    double size = sqrt(whole.m2.hi * whole.weight.hi) + fabs(whole.sum.hi), slack = whole.slack + part->slack;
    *from = rest;
    if (!rest.count && fabs(weight.hi) > 1e-12 * whole.weight.hi) return NB_NOT_HELD;
    if (rest.count && !(weight.hi > 1e-18 * whole.weight.hi)) return weight.hi < 0 ? NB_NOT_HELD : NB_IMPRECISE;
    if (rest.count) from->weight = weight;
    if (!rest.positives && !rest.others) return fabs(sum.hi) > 1e-9 * size ? NB_NOT_HELD : NB_EXACT; /* only zeros */
    from->sum = sum;
    if (rest.positives) from->positive_weight = rest.positives == rest.count ? weight : nb_minus(whole.positive_weight, part->positive_weight);
    if (!rest.others) { /* only zeros and ones, whose moments follow from the weights */
        from->sum = from->positive_weight;
        return fabs(sum.hi - from->sum.hi) > 1e-9 * size ? NB_NOT_HELD : NB_EXACT;
    }
    /* The rest's mean carries the error of the whole's sum. */
    double mean = sum.hi / weight.hi, mean_error = (0x1p-100 * size + (whole.m2.hi > 0 ? slack * sqrt(whole.weight.hi / whole.m2.hi) : 0)) / weight.hi;
    nb_wide m2 = nb_minus(nb_minus(whole.m2, part->m2), nb_between(from, part, whole.weight, &slack));
    slack += 0x1p-100 * whole.m2.hi + 2 * mean_error * weight.hi * fabs(mean - whole.sum.hi / whole.weight.hi);
    from->slack = slack;
    double noise = 8 * slack + 0x1p-44 * whole.m2.hi; /* earlier roundings by nb_moments_blur are in no slack */
    if (m2.hi < -noise || (rest.count == 1 && m2.hi > noise)) return NB_NOT_HELD;
    if (rest.count == 1) return mean_error > 1e-9 * fabs(mean) ? NB_IMPRECISE : NB_EXACT;
    if (m2.hi > 1e9 * slack) return from->m2 = m2, NB_EXACT;
    double repeated = whole.slack > 0x1p-48 * whole.m2.hi ? 1e-9 : 1e-18; /* one value, within what is known */
    return m2.hi <= noise && fabs(m2.hi) + slack <= repeated * mean * sum.hi ? NB_EXACT : NB_IMPRECISE;
}

/* The nearest multiple of a power of two that is about `step`. */
static inline nb_wide nb_rounded(nb_wide value, double step) {
    if (!(step > 1e-290)) return value;
    step = ldexp(1, ilogb(step));
    double high = rint(value.hi / step) * step;
    return nb_exact_sum(high, rint((value.hi - high + value.lo) / step) * step + 0.0);
}

/* Rounding errors and their bound grow with the values that were taken out, and would give their size away. So the
   bits that could hold them are dropped, and the bound is set from what is left: there are just two precisions. */
static void nb_moments_blur(nb_moments *cell, double m2_before) {
    double m2 = cell->m2.hi;
    if (!cell->others) { /* zeros and ones: the weights are all there is to know */
        cell->slack = 0, cell->sum = cell->positive_weight;
        if (cell->count) cell->m2 = nb_times(cell->sum, nb_over(nb_minus(cell->weight, cell->sum), cell->weight));
        return;
    }
    if (!(m2 > 0)) {
        cell->slack = 0;
        cell->sum = nb_times(nb_widen(nb_over(cell->sum, cell->weight).hi), cell->weight);
        return;
    }
    int coarse = m2_before > 0x1p14 * m2 || cell->slack > 0x1p-48 * m2;
    double precision = coarse ? 0x1p-38 : 0x1p-84;
    cell->m2 = nb_rounded(cell->m2, precision * m2);
    cell->sum = nb_rounded(cell->sum, 0x1p-12 * precision * sqrt(cell->m2.hi * cell->weight.hi));
    cell->slack = (coarse ? 0x1p-38 : 0x1p-76) * cell->m2.hi;
}

/* Cells that lose nothing are blurred too, or the others would show where the rows had values. */
static int nb_moments_take(nb_moments *from, const nb_moments *part) {
    double m2_before = from->m2.hi;
    int verdict = nb_moments_subtract(from, part);
    nb_moments_blur(from, m2_before);
    return verdict;
}

static inline void nb_moments_add_value(nb_moments *to, double value, double weight) {
    nb_moments one = {1, value > 0, value != 0 && value != 1, nb_widen(weight), nb_widen(value > 0 ? weight : 0),
                      nb_exact_product(value, weight), nb_widen(0), 0};
    nb_moments_add(to, &one);
}

/* Running sums for unweighted rows, one array per field so that a row is a few vector operations. Distances are
   taken from the first value seen, which keeps a large offset from eating the precision. */
enum { NB_COUNT, NB_POSITIVES, NB_OTHERS, NB_ORIGIN, NB_SUM_HI, NB_SUM_LO, NB_SQUARES_HI, NB_SQUARES_LO, NB_RUNNING };
#define NB_RUN 4096 /* rows between two calls of nb_settle; the error of the running sums grows as its square */

NB_INLINE void nb_run_row(const double *restrict row, int64_t width, double *restrict count, double *restrict positives,
                          double *restrict others, double *restrict origin, double *restrict sum_hi,
                          double *restrict sum_lo, double *restrict squares_hi, double *restrict squares_lo) {
    for (int64_t i = 0; i < width; i++) {
        double cell = row[i], first = origin[i], present = cell == cell ? 1.0 : 0.0;
        double value = cell == cell ? cell : first, from = count[i] == 0 ? value : first;
        origin[i] = from;
        count[i] += present;
        positives[i] += cell > 0 ? 1.0 : 0.0;
        others[i] += (cell != 0) & (cell != 1) ? present : 0.0;
        nb_wide gap = nb_exact_sum(value, -from), square = nb_exact_product(gap.hi, gap.hi);
        nb_wide sum = nb_exact_sum(sum_hi[i], gap.hi), squares = nb_exact_sum(squares_hi[i], square.hi);
        sum_hi[i] = sum.hi, sum_lo[i] += sum.lo + gap.lo;
        squares_hi[i] = squares.hi, squares_lo[i] += squares.lo + (square.lo + 2 * gap.hi * gap.lo);
    }
}

/* Moves the running sums into `to`: each into its own moments, or with a `step` of 0 all into one. */
static void nb_settle(double *running, nb_moments *to, int64_t width, int64_t step) {
    for (int64_t i = 0; i < width; i++) {
        const double *at = running + i;
        double count = at[NB_COUNT * width], positives = at[NB_POSITIVES * width];
        if (!count) continue;
        nb_wide gaps = nb_exact_sum(at[NB_SUM_HI * width], at[NB_SUM_LO * width]);
        nb_wide squares = nb_exact_sum(at[NB_SQUARES_HI * width], at[NB_SQUARES_LO * width]);
        nb_moments run = {count, positives, at[NB_OTHERS * width], nb_widen(count), nb_widen(positives),
                          nb_plus(gaps, nb_exact_product(at[NB_ORIGIN * width], count)),
                          nb_minus(squares, nb_times(gaps, nb_over(gaps, nb_widen(count)))),
                          0x1p-104 * (count * count + 64) * squares.hi};
        nb_moments_add(to + i * step, &run);
    }
    memset(running, 0, NB_RUNNING * width * sizeof(double));
}

/* Rows of whole numbers below 512 are summed exactly in 32 bits, which holds the squares of NB_RUN of them. */
enum { NB_SMALL_POSITIVES, NB_SMALL_OTHERS, NB_SMALL_SUM, NB_SMALL_SQUARES, NB_SMALL };
#define NB_NOT_SMALL_ROWS 64 /* that are not even tried after one that is not such a row */

/* One thread's sums. Each array has a part for each group, and `pending` counts its rows of either kind. */
typedef struct { double *running; int32_t *small, *pending; nb_moments *moments; int64_t width; } nb_sums;

NB_INLINE int nb_as_small(const double *restrict row, int64_t width, int32_t *restrict whole) {
    uint64_t odd = 0;
    for (int64_t i = 0; i < width; i++) {
        union { double value; uint64_t bits; } shifted = {row[i] + 0x1p52}; /* whose last bits are then the number */
        odd |= (shifted.bits ^ 0x4330000000000000ULL) | (shifted.value - 0x1p52 != row[i] ? ~0ULL : 0);
        whole[i] = (int32_t)shifted.bits;
    }
    return odd < 512;
}

NB_INLINE void nb_run_small(const int32_t *restrict row, int64_t width, int32_t *restrict positives,
                            int32_t *restrict others, int32_t *restrict sum, int32_t *restrict squares) {
    for (int64_t i = 0; i < width; i++)
        positives[i] += row[i] > 0, others[i] += row[i] > 1, sum[i] += row[i], squares[i] += row[i] * row[i];
}

/* Adds the sums of some whole numbers, for which count * squares is below 2^53. */
static void nb_moments_add_whole(nb_moments *to, double count, double positives, double others, double sum, double squares) {
    nb_wide m2 = nb_over(nb_widen(count * squares - sum * sum), nb_widen(count));
    nb_moments run = {count, positives, others, nb_widen(count), nb_widen(positives), nb_widen(sum), m2, 0x1p-100 * m2.hi};
    nb_moments_add(to, &run);
}

static void nb_settle_small(int32_t *small, double count, nb_moments *to, int64_t width) {
    for (int64_t i = 0; i < width; i++)
        nb_moments_add_whole(to + i, count, small[NB_SMALL_POSITIVES * width + i], small[NB_SMALL_OTHERS * width + i],
                             small[NB_SMALL_SUM * width + i], small[NB_SMALL_SQUARES * width + i]);
    memset(small, 0, NB_SMALL * width * sizeof(int32_t));
}

/* Moves a group's running sums of one kind into its moments. */
static void nb_settle_group(const nb_sums *sums, int64_t group, int small) {
    int64_t width = sums->width;
    int32_t *pending = sums->pending + 2 * group + small;
    nb_moments *to = sums->moments + group * width;
    if (*pending && small) nb_settle_small(sums->small + group * NB_SMALL * width, *pending, to, width);
    else if (*pending) nb_settle(sums->running + group * NB_RUNNING * width, to, width, 1);
    *pending = 0;
}

/* Adds each row to its group; a group below 0 skips the row. `whole` has room for one row. */
NB_INLINE int nb_run_rows_body(int avx2, const double *rows, int64_t count, const int32_t *groups, const nb_sums *sums,
                               int32_t *whole) {
    int64_t width = sums->width, next_try = 0;
    for (int64_t row = 0; row < count; row++) {
        int64_t group = groups[row];
        if (group < 0) continue;
        int small = row >= next_try && nb_as_small(rows + row * width, width, whole);
        if (small) {
            int32_t *at = sums->small + group * NB_SMALL * width;
            nb_run_small(whole, width, at, at + width, at + 2 * width, at + 3 * width);
        } else {
            double *at = sums->running + group * NB_RUNNING * width;
            nb_run_row(rows + row * width, width, at, at + width, at + 2 * width, at + 3 * width, at + 4 * width,
                       at + 5 * width, at + 6 * width, at + 7 * width);
            if (row >= next_try) next_try = row + NB_NOT_SMALL_ROWS;
        }
        if (++sums->pending[2 * group + small] == NB_RUN) nb_settle_group(sums, group, small);
    }
    return 0;
}
NB_BOTH_PATHS(int, nb_run_rows,
              (const double *rows, int64_t count, const int32_t *groups, const nb_sums *sums, int32_t *whole),
              (rows, count, groups, sums, whole))
#endif

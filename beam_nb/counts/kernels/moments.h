/* The moments of one number feature in one class. They are double-doubles (wide.h), so that subtracting some rows
   leaves the moments of the others accurate.

   This file adds and subtracts moments, and then sums unweighted rows into them by two fast paths. */
#ifndef NB_MOMENTS_H
#define NB_MOMENTS_H
#include <math.h>
#include "beam_nb/read/frames/typed.h"
#include "beam_nb/wide.h"

typedef struct {
    double count; /* of values that are not missing */
    double positives; /* how many are above 0 */
    double others; /* how many are neither 0 nor 1 */
    nb_wide weight; /* the sum of w, where w is the row weight */
    nb_wide positive_weight; /* the sum of w where x > 0 */
    nb_wide sum; /* the sum of w x */
    nb_wide m2; /* the sum of w (x - mean)^2 */
    double slack; /* a bound on the rounding error of m2 */
} nb_moments;

/* The between-part term of Chan's formula, m2(a and b) = m2(a) + m2(b) + (mean_a - mean_b)^2 w_a w_b / (w_a + w_b).
   A bound on its error is added to `slack`. */
static inline nb_wide nb_between_squares(const nb_moments *a, const nb_moments *b, nb_wide total_weight,
                                         double *slack) {
    nb_wide mean_a = nb_over(a->sum, a->weight);
    nb_wide mean_b = nb_over(b->sum, b->weight);
    nb_wide delta = nb_minus(mean_a, mean_b);
    nb_wide scaled_delta = nb_times(delta, nb_times(a->weight, nb_over(b->weight, total_weight)));
    *slack += 0x1p-100 * fabs(scaled_delta.hi) * (fabs(mean_a.hi) + fabs(mean_b.hi));
    return nb_times(delta, scaled_delta);
}

static void nb_moments_add(nb_moments *to, const nb_moments *other) {
    nb_wide weight = nb_plus(to->weight, other->weight);
    nb_wide m2 = nb_plus(to->m2, other->m2);
    if (to->weight.hi > 0 && other->weight.hi > 0) m2 = nb_plus(m2, nb_between_squares(to, other, weight, &to->slack));
    to->count += other->count;
    to->positives += other->positives;
    to->others += other->others;
    to->weight = weight;
    to->m2 = m2;
    to->positive_weight = nb_plus(to->positive_weight, other->positive_weight);
    to->sum = nb_plus(to->sum, other->sum);
    to->slack += other->slack + 0x1p-100 * m2.hi;
}

/* The verdicts of a subtraction. */
enum {
    NB_EXACT,
    NB_NOT_HELD, /* the part cannot have been in the whole */
    NB_IMPRECISE /* what remains is mostly rounding error */
};

/* Subtracts `part` from `from`, and returns a verdict. The integer counts decide what is gone, and `slack` decides what
   can be trusted. */
static int nb_moments_subtract(nb_moments *from, const nb_moments *part) {
    if (!part->count) return NB_EXACT;
    nb_moments whole = *from;
    nb_moments rest = {whole.count - part->count, whole.positives - part->positives, whole.others - part->others};
    if (fmin(rest.positives, rest.others) < 0 || fmax(rest.positives, rest.others) > rest.count) return NB_NOT_HELD;
    nb_wide weight = nb_minus(whole.weight, part->weight);
    nb_wide sum = nb_minus(whole.sum, part->sum);
    double scale = sqrt(whole.m2.hi * whole.weight.hi) + fabs(whole.sum.hi);
    double slack = whole.slack + part->slack;
    *from = rest;

    /* The weight. */
    if (!rest.count && fabs(weight.hi) > 1e-12 * whole.weight.hi) return NB_NOT_HELD;
    if (rest.count && !(weight.hi > 1e-18 * whole.weight.hi)) return weight.hi < 0 ? NB_NOT_HELD : NB_IMPRECISE;
    if (rest.count) from->weight = weight;

    /* The sum. */
    if (!rest.positives && !rest.others) return fabs(sum.hi) > 1e-9 * scale ? NB_NOT_HELD : NB_EXACT; /* only zeros */
    from->sum = sum;
    if (rest.positives)
        from->positive_weight =
            rest.positives == rest.count ? weight : nb_minus(whole.positive_weight, part->positive_weight);
    if (!rest.others) { /* only zeros and ones, whose moments follow from the weights */
        from->sum = from->positive_weight;
        return fabs(sum.hi - from->sum.hi) > 1e-9 * scale ? NB_NOT_HELD : NB_EXACT;
    }

    /* m2. The mean of the rest inherits the error of the whole's sum. */
    double mean = sum.hi / weight.hi;
    double sum_slack = whole.m2.hi > 0 ? slack * sqrt(whole.weight.hi / whole.m2.hi) : 0;
    double mean_error = (0x1p-100 * scale + sum_slack) / weight.hi;
    nb_wide m2 = nb_minus(nb_minus(whole.m2, part->m2), nb_between_squares(from, part, whole.weight, &slack));
    slack += 0x1p-100 * whole.m2.hi + 2 * mean_error * weight.hi * fabs(mean - whole.sum.hi / whole.weight.hi);
    from->slack = slack;
    /* The second summand covers earlier roundings by nb_moments_round, which no slack records. */
    double tolerance = 8 * slack + 0x1p-44 * whole.m2.hi;
    if (m2.hi < -tolerance || (rest.count == 1 && m2.hi > tolerance)) return NB_NOT_HELD;
    if (rest.count == 1) return mean_error > 1e-9 * fabs(mean) ? NB_IMPRECISE : NB_EXACT;
    if (m2.hi > 1e9 * slack) {
        from->m2 = m2;
        return NB_EXACT;
    }
    /* m2 is lost in its error, and stays 0. That is right if the rest is one repeated value, as far as can be known. */
    double max_relative_variance = whole.slack > 0x1p-48 * whole.m2.hi ? 1e-9 : 1e-18;
    return m2.hi <= tolerance && fabs(m2.hi) + slack <= max_relative_variance * mean * sum.hi ? NB_EXACT : NB_IMPRECISE;
}

/* Rounds to a multiple of the largest power of two that is at most `step`. */
static inline nb_wide nb_rounded(nb_wide value, double step) {
    if (!(step > 1e-290)) return value;
    step = ldexp(1, ilogb(step));
    double high = rint(value.hi / step) * step;
    return nb_exact_sum(high, rint((value.hi - high + value.lo) / step) * step + 0.0);
}

/* Hides what was subtracted. Rounding errors and their bound grow with the forgotten values, and would reveal their
   size. So the bits that could hold such errors are dropped, and the bound is reset from what remains, to one of two
   precisions. */
static void nb_moments_round(nb_moments *cell, double m2_before) {
    double m2 = cell->m2.hi;
    if (!cell->others) { /* zeros and ones: the weights are all there is to know */
        cell->slack = 0;
        cell->sum = cell->positive_weight;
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

/* Subtracts and rounds. Moments that lose nothing are rounded too, or the others would show where the rows had
   values. */
static int nb_moments_forget(nb_moments *from, const nb_moments *part) {
    double m2_before = from->m2.hi;
    int verdict = nb_moments_subtract(from, part);
    nb_moments_round(from, m2_before);
    return verdict;
}

static inline void nb_moments_add_value(nb_moments *to, double value, double weight) {
    nb_moments single = {
        .count = 1,
        .positives = value > 0,
        .others = value != 0 && value != 1,
        .weight = nb_widen(weight),
        .positive_weight = nb_widen(value > 0 ? weight : 0),
        .sum = nb_exact_product(value, weight),
    };
    nb_moments_add(to, &single);
}

/* The first fast path: running sums for unweighted rows. There is one array for each field, so that a row takes a few
   vector operations. Values are summed as differences from the first one, the origin, so that a large offset costs no
   precision. */
enum {
    NB_COUNT,
    NB_POSITIVES,
    NB_OTHERS,
    NB_ORIGIN,
    NB_SUM_HI,
    NB_SUM_LO,
    NB_SQUARES_HI,
    NB_SQUARES_LO,
    NB_RUNNING_FIELDS
};
#define NB_FLUSH_ROWS 4096 /* rows between two flushes; the error of the running sums grows as the square of this */

NB_INLINE void nb_accumulate_row(const double *restrict row, int64_t width, double *restrict count,
                                 double *restrict positives, double *restrict others, double *restrict origin,
                                 double *restrict sum_hi, double *restrict sum_lo, double *restrict squares_hi,
                                 double *restrict squares_lo) {
    for (int64_t i = 0; i < width; i++) {
        /* Branch-free, so that it vectorises. A missing value is replaced by the origin, and so adds 0. */
        double cell = row[i];
        double first = origin[i];
        double present = cell == cell ? 1.0 : 0.0;
        double value = cell == cell ? cell : first;
        double from = count[i] == 0 ? value : first;
        origin[i] = from;
        count[i] += present;
        positives[i] += cell > 0 ? 1.0 : 0.0;
        others[i] += (cell != 0) & (cell != 1) ? present : 0.0;
        nb_wide delta = nb_exact_sum(value, -from);
        nb_wide square = nb_exact_product(delta.hi, delta.hi);
        nb_wide sum = nb_exact_sum(sum_hi[i], delta.hi);
        nb_wide squares = nb_exact_sum(squares_hi[i], square.hi);
        sum_hi[i] = sum.hi;
        sum_lo[i] += sum.lo + delta.lo;
        squares_hi[i] = squares.hi;
        squares_lo[i] += squares.lo + (square.lo + 2 * delta.hi * delta.lo);
    }
}

/* Moves the running sums of column i into to[i * step], and clears them. A `step` of 0 adds them all to one target. */
static void nb_flush_running(double *running, nb_moments *to, int64_t width, int64_t step) {
    for (int64_t i = 0; i < width; i++) {
        const double *at = running + i;
        double count = at[NB_COUNT * width];
        double positives = at[NB_POSITIVES * width];
        if (!count) continue;
        nb_wide deltas = nb_exact_sum(at[NB_SUM_HI * width], at[NB_SUM_LO * width]);
        nb_wide squares = nb_exact_sum(at[NB_SQUARES_HI * width], at[NB_SQUARES_LO * width]);
        nb_moments run = {
            .count = count,
            .positives = positives,
            .others = at[NB_OTHERS * width],
            .weight = nb_widen(count),
            .positive_weight = nb_widen(positives),
            .sum = nb_plus(deltas, nb_exact_product(at[NB_ORIGIN * width], count)),
            .m2 = nb_minus(squares, nb_times(deltas, nb_over(deltas, nb_widen(count)))),
            .slack = 0x1p-104 * (count * count + 64) * squares.hi,
        };
        nb_moments_add(to + i * step, &run);
    }
    memset(running, 0, NB_RUNNING_FIELDS * width * sizeof(double));
}

/* The second fast path: rows of integers below 512 are summed exactly in 32 bits, which hold the squares of
   NB_FLUSH_ROWS of them. */
enum { NB_SMALL_POSITIVES, NB_SMALL_OTHERS, NB_SMALL_SUM, NB_SMALL_SQUARES, NB_SMALL_FIELDS };
#define NB_SMALL_RETRY_ROWS 64 /* after a row that is not small, the next try comes this many rows later */

/* One thread's sums. */
typedef struct {
    double *running; /* (n_classes, NB_RUNNING_FIELDS, width) */
    int32_t *small; /* (n_classes, NB_SMALL_FIELDS, width) */
    int32_t *pending; /* (n_classes, 2): the rows in `running` and in `small` since their last flush */
    nb_moments *moments; /* (n_classes, width) */
    int64_t width;
} nb_sums;

/* Writes the row as integers, and returns whether they are all integers from 0 to 511. */
NB_INLINE int nb_as_small(const double *restrict row, int64_t width, int32_t *restrict integers) {
    uint64_t ored = 0;
    for (int64_t i = 0; i < width; i++) {
        /* Adding 2^52 leaves an integer in the low bits of the mantissa. */
        union {
            double value;
            uint64_t bits;
        } shifted = {row[i] + 0x1p52};
        ored |= (shifted.bits ^ 0x4330000000000000ULL) | (shifted.value - 0x1p52 != row[i] ? ~0ULL : 0);
        integers[i] = (int32_t)shifted.bits;
    }
    return ored < 512;
}

NB_INLINE void nb_accumulate_small_row(const int32_t *restrict row, int64_t width, int32_t *restrict positives,
                                       int32_t *restrict others, int32_t *restrict sum, int32_t *restrict squares) {
    for (int64_t i = 0; i < width; i++) {
        positives[i] += row[i] > 0;
        others[i] += row[i] > 1;
        sum[i] += row[i];
        squares[i] += row[i] * row[i];
    }
}

/* Adds the sums of some integers. count * squares must be below 2^53, so that it is exact. */
static void nb_moments_add_integers(nb_moments *to, double count, double positives, double others, double sum,
                                    double squares) {
    nb_wide m2 = nb_over(nb_widen(count * squares - sum * sum), nb_widen(count));
    nb_moments run = {
        .count = count,
        .positives = positives,
        .others = others,
        .weight = nb_widen(count),
        .positive_weight = nb_widen(positives),
        .sum = nb_widen(sum),
        .m2 = m2,
        .slack = 0x1p-100 * m2.hi,
    };
    nb_moments_add(to, &run);
}

static void nb_flush_small(int32_t *small, double count, nb_moments *to, int64_t width) {
    for (int64_t i = 0; i < width; i++)
        nb_moments_add_integers(to + i, count, small[NB_SMALL_POSITIVES * width + i],
                                small[NB_SMALL_OTHERS * width + i], small[NB_SMALL_SUM * width + i],
                                small[NB_SMALL_SQUARES * width + i]);
    memset(small, 0, NB_SMALL_FIELDS * width * sizeof(int32_t));
}

/* Moves the sums of one of a class's two fast paths into its moments. */
static void nb_flush_class(const nb_sums *sums, int64_t class_, int small) {
    int64_t width = sums->width;
    int32_t *pending = sums->pending + 2 * class_ + small;
    nb_moments *to = sums->moments + class_ * width;
    if (*pending && small)
        nb_flush_small(sums->small + class_ * NB_SMALL_FIELDS * width, *pending, to, width);
    else if (*pending)
        nb_flush_running(sums->running + class_ * NB_RUNNING_FIELDS * width, to, width, 1);
    *pending = 0;
}

/* Adds each row to its class, and skips a row whose class is below 0. `integers` is scratch for one row. */
NB_INLINE int nb_sum_rows_body(int avx2, const double *rows, int64_t count, const int32_t *classes, const nb_sums *sums,
                               int32_t *integers) {
    int64_t width = sums->width;
    int64_t next_try = 0;
    for (int64_t row = 0; row < count; row++) {
        int64_t class_ = classes[row];
        if (class_ < 0) continue;
        int small = row >= next_try && nb_as_small(rows + row * width, width, integers);
        if (small) {
            int32_t *at = sums->small + class_ * NB_SMALL_FIELDS * width;
            nb_accumulate_small_row(integers, width, at, at + width, at + 2 * width, at + 3 * width);
        } else {
            double *at = sums->running + class_ * NB_RUNNING_FIELDS * width;
            nb_accumulate_row(rows + row * width, width, at, at + width, at + 2 * width, at + 3 * width, at + 4 * width,
                              at + 5 * width, at + 6 * width, at + 7 * width);
            if (row >= next_try) next_try = row + NB_SMALL_RETRY_ROWS;
        }
        if (++sums->pending[2 * class_ + small] == NB_FLUSH_ROWS) nb_flush_class(sums, class_, small);
    }
    return 0;
}
NB_BOTH_PATHS(int, nb_sum_rows,
              (const double *rows, int64_t count, const int32_t *classes, const nb_sums *sums, int32_t *integers),
              (rows, count, classes, sums, integers))
#endif

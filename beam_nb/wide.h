/* Double-double arithmetic: a number is the unrounded sum hi + lo of two doubles, which gives about 106 bits.
   It needs -ffp-contract=off. */
#ifndef NB_WIDE_H
#define NB_WIDE_H
#include "beam_nb/cpu.h"

typedef struct {
    double hi, lo;
} nb_wide;

/* Knuth's TwoSum: hi is the rounded a + b, and lo is its rounding error. */
NB_INLINE nb_wide nb_exact_sum(double a, double b) {
    double sum = a + b;
    double b_part = sum - a;
    return (nb_wide){sum, (a - (sum - b_part)) + (b - b_part)};
}

/* hi is the rounded a * b, and lo is its rounding error. */
NB_INLINE nb_wide nb_exact_product(double a, double b) {
    double product = a * b;
    return (nb_wide){product, __builtin_fma(a, b, -product)};
}

NB_INLINE nb_wide nb_widen(double a) { return (nb_wide){a, 0}; }

NB_INLINE nb_wide nb_negated(nb_wide a) { return (nb_wide){-a.hi, -a.lo}; }

static inline nb_wide nb_plus(nb_wide a, nb_wide b) {
    nb_wide high = nb_exact_sum(a.hi, b.hi);
    nb_wide low = nb_exact_sum(a.lo, b.lo);
    high = nb_exact_sum(high.hi, high.lo + low.hi);
    return nb_exact_sum(high.hi, high.lo + low.lo);
}

static inline nb_wide nb_minus(nb_wide a, nb_wide b) { return nb_plus(a, nb_negated(b)); }

static inline nb_wide nb_times(nb_wide a, nb_wide b) {
    nb_wide product = nb_exact_product(a.hi, b.hi);
    return nb_exact_sum(product.hi, product.lo + (a.hi * b.lo + a.lo * b.hi));
}

/* a / b, by one step of long division after the first quotient. */
static inline nb_wide nb_over(nb_wide a, nb_wide b) {
    double first = a.hi / b.hi;
    nb_wide rest = nb_minus(a, nb_times(b, nb_widen(first)));
    return nb_exact_sum(first, rest.hi / b.hi);
}
#endif

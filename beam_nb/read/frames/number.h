/* Parses text into correctly rounded doubles. Eight bytes past the end of a cell must be readable.
   Part of the model format: changing how a cell is parsed would change the scores of stored models. */
#ifndef NB_NUMBER_H
#define NB_NUMBER_H
#include <math.h>
#include <stdio.h>
#include "beam_nb/wide.h"

static const double NB_POWERS[23] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                     1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

/* The NumberStyle of frame.py. A list of words is in lower case, with a NUL after each, and an empty word last. */
typedef struct {
    uint8_t point; /* the decimal mark */
    const char *missing, *units, *ones, *zeros; /* lists of words */
    int thousands; /* whether to accept 4,512, which is also a number under the other decimal mark */
    int limits; /* whether to accept censored values such as <35 */
} nb_style;

NB_INLINE int nb_is_digit(uint8_t byte) { return (uint8_t)(byte - '0') < 10; }

/* The value of eight digits, one in each byte with the first lowest. Neighbours are merged in twos, fours and
   eights. */
NB_INLINE uint64_t nb_eight_digits(uint64_t digits) {
    digits = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ffULL;
    digits = (digits * 100 + (digits >> 16)) & 0x0000ffff0000ffffULL;
    return (digits * 10000 + (digits >> 32)) & 0xffffffffULL;
}

/* Sets the high bit of each byte of `digits` (text xor '0') that is not a digit. Only the lowest such bit is
   reliable. */
NB_INLINE uint64_t nb_not_digits(uint64_t digits) { return ((digits + NB_ONES * 0x76) | digits) & NB_ONES * 0x80; }

/* The usual case, in one machine word: an optional minus, and then up to eight bytes of digits with at most one point.
   Returns 0 for anything else. */
NB_INLINE int nb_parse_short(const uint8_t *at, int64_t size, uint8_t point, double *out) {
    uint64_t negative = *at == '-';
    uint64_t bits;
    size -= negative;
    if ((uint64_t)(size - 1) >= 8) return 0;
    uint64_t digits = (nb_load8(at + negative) ^ NB_ONES * '0') << 8 * (8 - size);
    uint64_t non_digits = nb_not_digits(digits);
    int decimals = 0;
    if (non_digits) {
        int shift = __builtin_ctzll(non_digits) - 7;
        if (non_digits & (non_digits - 1) || (uint8_t)(digits >> shift) != (point ^ '0') || size == 1) return 0;
        /* Remove the point, by moving the digits before it up one byte. */
        uint64_t whole = (1ULL << shift) - 1;
        digits = (digits & ~(whole << 8 | 0xff)) | (digits & whole) << 8;
        decimals = 7 - shift / 8;
    }
    double value = (double)(int64_t)nb_eight_digits(digits) / NB_POWERS[decimals];
    memcpy(&bits, &value, 8);
    bits |= negative << 63;
    memcpy(out, &bits, 8);
    return 1;
}

/* The size of the blank that starts at `at`: a space, a tab, a line break or a no-break space. */
NB_INLINE int nb_blank_size(const uint8_t *at, const uint8_t *end) {
    if (at >= end) return 0;
    if (*at == ' ' || (*at >= '\t' && *at <= '\r')) return 1;
    if (end - at >= 2 && at[0] == 0xc2 && at[1] == 0xa0) return 2;
    return end - at >= 3 && at[0] == 0xe2 && at[1] == 0x80 && (at[2] == 0xaf || at[2] == 0x89) ? 3 : 0;
}

NB_INLINE const uint8_t *nb_skip_blanks(const uint8_t *at, const uint8_t *end) {
    for (int size; (size = nb_blank_size(at, end));) at += size;
    return at;
}

/* Skips the longest of `words` that starts at `at`, and the blanks after it. Returns `at` if none matches. */
static const uint8_t *nb_skip_word(const uint8_t *at, const uint8_t *end, const char *words) {
    int64_t longest = 0;
    for (int64_t size, i; (size = strlen(words)); words += size + 1) {
        for (i = 0; i < size && i < end - at; i++)
            if ((at[i] >= 'A' && at[i] <= 'Z' ? at[i] + 32 : at[i]) != (uint8_t)words[i]) break;
        if (i == size && size > longest) longest = size;
    }
    return longest ? nb_skip_blanks(at + longest, end) : at;
}

#define NB_CURRENCIES "$\0€\0£\0¥\0₹\0₩\0₽\0"
#define NB_MAX_FULL_WIDTH_BYTES 128 /* full-width characters are read only in cells up to this size */
#define NB_MAX_DIGITS 780 /* more than any double needs to round correctly */

/* Rounds mantissa * 10^exponent correctly. `digits` has the `count` digits of the mantissa as text, with room for an
   exponent; it is needed only when double and double-double arithmetic cannot decide the rounding. */
static double nb_decimal_to_double(char *digits, int count, uint64_t mantissa, int64_t exponent) {
    if (!count) return 0;
    if (count <= 19 && exponent >= -22 && exponent <= 22) {
        double power = NB_POWERS[llabs(exponent)];
        if (mantissa <= 1ULL << 53) return exponent < 0 ? (double)mantissa / power : (double)mantissa * power;
        nb_wide whole = nb_exact_sum((double)(mantissa & ~2047ULL), (double)(mantissa & 2047));
        nb_wide estimate = exponent < 0 ? nb_over(whole, nb_widen(power)) : nb_times(whole, nb_widen(power));
        if (estimate.hi + estimate.lo * (1 + 0x1p-20) == estimate.hi) return estimate.hi; /* safely away from a tie */
    }
    snprintf(digits + count, 24, "e%lld", (long long)exponent); /* no point, so the locale does not matter */
    return strtod(digits, NULL);
}

/* The size of the thousands separator at `at`, or 0 unless the right number of digits follows it. */
static inline int nb_thousands_size(const uint8_t *at, const uint8_t *end, uint8_t point) {
    int size = *at == (point == '.' ? ',' : '.') || *at == '\'' || (*at == ' ' && point == ',');
    if (*at > 0x7f) size = nb_blank_size(at, end);
    if (!size) return 0;
    const uint8_t *past = at + size;
    while (past < end && nb_is_digit(*past)) past++;
    int is_lakh = past - at - size == 2 && *at == ',' && past < end && *past == ','; /* 12,34,567 */
    return past - at - size == 3 || is_lakh ? size : 0;
}

static const uint8_t *nb_skip_unit(const uint8_t *at, const uint8_t *end, const nb_style *style) {
    const uint8_t *past = nb_skip_word(at, end, style->units);
    return past > at ? past : nb_skip_word(at, end, NB_CURRENCIES);
}

/* Parses a number as people write it, such as 1e-3, $1,200, (15.50) or 12%. Brackets mean a negative number. */
static int nb_parse_formatted(const uint8_t *at, const uint8_t *end, const nb_style *style, double *out) {
    char digits[NB_MAX_DIGITS + 32];
    int count = 0;
    int digits_seen = 0;
    int negative = 0;
    int bracket = *at == '(';
    int dropped_nonzero = 0;
    int in_fraction = 0;
    int has_thousands = 0;
    int is_ambiguous = 0;
    int64_t exponent = 0;
    uint64_t mantissa = 0;
    at += bracket;

    /* A sign and a unit, in either order. The second round is for a sign after the unit. */
    for (int has_sign = 0, round = 0; round < 2 && at < end && !nb_is_digit(*at); round++) {
        if (!has_sign && (*at == '-' || *at == '+')) {
            has_sign = 1;
            negative = *at++ == '-';
        } else if (!has_sign && end - at >= 3 && !memcmp(at, "−", 3)) {
            has_sign = negative = 1;
            at += 3;
        }
        if (!round && at < end && !nb_is_digit(*at)) at = nb_skip_unit(at, end, style);
    }

    /* The digits. `count` is how many are significant. */
    for (int mark_size; at < end; at++) {
        if (nb_is_digit(*at)) {
            digits_seen++;
            exponent -= in_fraction;
            if (count == NB_MAX_DIGITS) {
                exponent++;
                dropped_nonzero |= *at != '0';
            } else if (count || *at != '0') {
                digits[count++] = *at;
                mantissa = mantissa * 10 + (*at - '0');
            }
        } else if (*at == style->point && !in_fraction) {
            in_fraction = 1;
        } else if (!in_fraction && count && (has_thousands || digits_seen <= 3) &&
                   (mark_size = nb_thousands_size(at, end, style->point))) {
            is_ambiguous = !has_thousands && (*at == ',' || *at == '.');
            has_thousands = 1;
            at += mark_size - 1;
        } else {
            break;
        }
    }
    if (!digits_seen || (is_ambiguous && !in_fraction && !style->thousands)) return 0;
    if (dropped_nonzero) { /* a sticky digit, which breaks a tie upwards */
        digits[count++] = '1';
        exponent--;
    }

    /* An exponent. */
    if (at < end && (*at | 32) == 'e') {
        const uint8_t *next = at + 1 + (at + 1 < end && (at[1] == '-' || at[1] == '+'));
        int64_t power = 0;
        int64_t sign = next[-1] == '-' ? -1 : 1;
        for (; next < end && nb_is_digit(*next); at = ++next)
            power = power < 1000000000 ? power * 10 + *next - '0' : power;
        exponent += sign * power;
    }

    /* A percent sign or a unit, and the closing bracket. */
    at = nb_skip_blanks(at, end);
    if (at < end) {
        if (*at == '%') {
            exponent -= 2;
            at++;
        } else {
            at = nb_skip_unit(at, end, style);
        }
    }
    if (bracket && (negative || at >= end || *at++ != ')')) return 0;
    if (nb_skip_blanks(at, end) != end) return 0;
    double value = nb_decimal_to_double(digits, count, mantissa, exponent);
    *out = negative || bracket ? -value : value;
    return 1;
}

/* Parses a value past an instrument's range. <35 and >90 lie one percent beyond their limits, while <=35 is 35. */
static int nb_parse_censored(const uint8_t *at, const uint8_t *end, const nb_style *style, double *out) {
    const uint8_t *past = nb_skip_word(at, end, "<\0>\0<=\0>=\0≤\0≥\0≦\0≧\0");
    if (past == at || past == end || !nb_parse_formatted(past, end, style, out)) return 0;
    if (*at < 0x80 && at[1] != '=') *out += (*at == '<' ? -0.01 : 0.01) * (*out ? fabs(*out) : 1);
    return 1;
}

/* Copies the text with plain characters in place of full-width ones, and returns the size of the copy. */
static int64_t nb_fold_full_width(const uint8_t *at, const uint8_t *end, uint8_t *out) {
    int64_t size = 0;
    while (at < end) {
        int code = end - at >= 3 && *at >> 4 == 14 ? (*at & 15) << 12 | (at[1] & 63) << 6 | (at[2] & 63) : 0;
        if (code > 0xff00 && code < 0xff5f) {
            out[size++] = code - 0xfee0;
            at += 3;
        } else if (code == 0x3000) {
            out[size++] = ' ';
            at += 3;
        } else if (code == 0xffe5) { /* the yen sign */
            out[size++] = 0xc2;
            out[size++] = 0xa5;
            at += 3;
        } else {
            out[size++] = *at++;
        }
    }
    return size;
}

/* The slow path of nb_parse_number. */
static int nb_parse_general(const uint8_t *at, int64_t size, const nb_style *style, double *out) {
    const uint8_t *end = at + size;
    at = nb_skip_blanks(at, end);
    if (at < end && (nb_parse_short(at, end - at, style->point, out) || nb_parse_formatted(at, end, style, out)))
        return 1;
    *out = NAN;
    if (nb_skip_word(at, end, style->missing) == end) return 1;
    if (style->limits && nb_parse_censored(at, end, style, out)) return 1;
    if (nb_skip_word(at, end, style->ones) == end) {
        *out = 1;
        return 1;
    }
    if (nb_skip_word(at, end, style->zeros) == end) {
        *out = 0;
        return 1;
    }
    if (end - at > NB_MAX_FULL_WIDTH_BYTES) return 0;
    /* In UTF-8, a full-width form starts with 0xef, and the ideographic space with 0xe3. */
    if (!memchr(at, 0xef, end - at) && !memchr(at, 0xe3, end - at)) return 0;
    uint8_t plain[NB_MAX_FULL_WIDTH_BYTES + 16] = {0};
    size = nb_fold_full_width(at, end, plain);
    return size < end - at && nb_parse_general(plain, size, style, out);
}

/* Returns whether the cell is a number or a missing value. Any cell that is not a number gives NaN; 1e999 gives
   infinity. */
NB_INLINE int nb_parse_number(const uint8_t *at, int64_t size, const nb_style *style, double *out) {
    if (size == 1 && nb_is_digit(*at)) {
        *out = *at - '0';
        return 1;
    }
    return nb_parse_short(at, size, style->point, out) || nb_parse_general(at, size, style, out);
}

/* Parses one LIBSVM pair. Returns its end, or NULL unless it is id:value with an id below 2^31 and a finite value. */
NB_INLINE const uint8_t *nb_parse_pair(const uint8_t *at, const uint8_t *end, const nb_style *style, uint32_t *id,
                                       double *value) {
    uint64_t digits = nb_load8(at) ^ NB_ONES * '0';
    uint64_t non_digits = nb_not_digits(digits);
    uint64_t number;
    int size = non_digits ? __builtin_ctzll(non_digits) / 8 : 8;
    if (!size) return NULL;
    number = nb_eight_digits(digits << 8 * (8 - size));
    for (at += size; size == 8 && at < end && nb_is_digit(*at) && number < 1ULL << 31; at++)
        number = number * 10 + *at - '0';
    if (at >= end || *at++ != ':' || number >= 1ULL << 31) return NULL;
    const uint8_t *past = at;
    while (past < end && *past > ' ') past++;
    *id = (uint32_t)number;
    return past > at && nb_parse_number(at, past - at, style, value) && isfinite(*value) ? past : NULL;
}
#endif

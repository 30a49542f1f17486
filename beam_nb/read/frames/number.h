/* Text to correctly rounded doubles. Eight bytes past the end of a cell must be readable. */
#ifndef NB_NUMBER_H
#define NB_NUMBER_H
#include <math.h>
#include <stdio.h>
#include "beam_nb/wide.h"

static const double NB_POWERS[23] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                     1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

/* `missing`, `units`, `ones` and `zeros` are lists of lower-case words, each ended by a NUL, with an empty word last.
   Without `thousands`, a number that the other decimal mark would read too, such as 4,512, is refused. */
typedef struct { uint8_t point; const char *missing, *units, *ones, *zeros; int thousands, limits; } nb_style;

NB_INLINE int nb_is_digit(uint8_t byte) { return (uint8_t)(byte - '0') < 10; }

NB_INLINE uint64_t nb_eight_digits(uint64_t digits) {
    digits = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ffULL;
    digits = (digits * 100 + (digits >> 16)) & 0x0000ffff0000ffffULL;
    return (digits * 10000 + (digits >> 32)) & 0xffffffffULL;
}

/* The high bit of each byte of `digits` (text xor '0') that is no digit. The lowest one can be trusted. */
NB_INLINE uint64_t nb_not_digits(uint64_t digits) { return ((digits + NB_ONES * 0x76) | digits) & NB_ONES * 0x80; }

/* The usual case, in one machine word: a minus, then up to eight bytes of digits and one point. */
NB_INLINE int nb_short_number(const uint8_t *at, int64_t size, uint8_t point, double *out) {
    uint64_t negative = *at == '-', bits;
    size -= negative;
    if ((uint64_t)(size - 1) >= 8) return 0;
    uint64_t digits = (nb_load8(at + negative) ^ NB_ONES * '0') << 8 * (8 - size), odd = nb_not_digits(digits);
    int decimals = 0;
    if (odd) {
        int shift = __builtin_ctzll(odd) - 7;
        if (odd & (odd - 1) || (uint8_t)(digits >> shift) != (point ^ '0') || size == 1) return 0;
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
NB_INLINE int nb_blank(const uint8_t *at, const uint8_t *end) {
    if (at >= end) return 0;
    if (*at == ' ' || (*at >= '\t' && *at <= '\r')) return 1;
    if (end - at >= 2 && at[0] == 0xc2 && at[1] == 0xa0) return 2;
    return end - at >= 3 && at[0] == 0xe2 && at[1] == 0x80 && (at[2] == 0xaf || at[2] == 0x89) ? 3 : 0;
}

NB_INLINE const uint8_t *nb_past_blanks(const uint8_t *at, const uint8_t *end) {
    for (int size; (size = nb_blank(at, end));) at += size;
    return at;
}

/* Past the longest of `words` that starts at `at` and past the blanks after it; `at` itself if there is none. */
static const uint8_t *nb_past_word(const uint8_t *at, const uint8_t *end, const char *words) {
    int64_t longest = 0;
    for (int64_t size, i; (size = strlen(words)); words += size + 1) {
        for (i = 0; i < size && i < end - at; i++)
            if ((at[i] >= 'A' && at[i] <= 'Z' ? at[i] + 32 : at[i]) != (uint8_t)words[i]) break;
        if (i == size && size > longest) longest = size;
    }
    return longest ? nb_past_blanks(at + longest, end) : at;
}

#define NB_CURRENCIES "$\0€\0£\0¥\0₹\0₩\0₽\0"
#define NB_NARROWED 128 /* the most bytes in a cell whose full-width characters are read */
#define NB_DIGITS 780 /* more than any double needs to round correctly */

static double nb_scaled(char *digits, int count, uint64_t mantissa, int64_t exponent) {
    if (!count) return 0;
    if (count <= 19 && exponent >= -22 && exponent <= 22) {
        double power = NB_POWERS[llabs(exponent)];
        if (mantissa <= 1ULL << 53) return exponent < 0 ? (double)mantissa / power : (double)mantissa * power;
        nb_wide whole = nb_exact_sum((double)(mantissa & ~2047ULL), (double)(mantissa & 2047));
        nb_wide near = exponent < 0 ? nb_over(whole, nb_widen(power)) : nb_times(whole, nb_widen(power));
        if (near.hi + near.lo * (1 + 0x1p-20) == near.hi) return near.hi; /* clear of the halfway point */
    }
    snprintf(digits + count, 24, "e%lld", (long long)exponent); /* no point, so the locale does not matter */
    return strtod(digits, NULL);
}

/* The size of the thousands mark at `at`, if digits in the right number follow it. */
static inline int nb_group_mark(const uint8_t *at, const uint8_t *end, uint8_t point) {
    int size = *at == (point == '.' ? ',' : '.') || *at == '\'' || (*at == ' ' && point == ',');
    if (*at > 0x7f) size = nb_blank(at, end);
    if (!size) return 0;
    const uint8_t *past = at + size;
    while (past < end && nb_is_digit(*past)) past++;
    int pair = past - at - size == 2 && *at == ',' && past < end && *past == ','; /* 12,34,567 */
    return past - at - size == 3 || pair ? size : 0;
}

static const uint8_t *nb_past_unit(const uint8_t *at, const uint8_t *end, const nb_style *style) {
    const uint8_t *past = nb_past_word(at, end, style->units);
    return past > at ? past : nb_past_word(at, end, NB_CURRENCIES);
}

/* A number as people write it: 1e-3, $1,200, (15.50), 12%. */
static int nb_written_number(const uint8_t *at, const uint8_t *end, const nb_style *style, double *out) {
    char digits[NB_DIGITS + 32];
    int count = 0, seen = 0, negative = 0, bracket = *at == '(', dropped = 0, fraction = 0, grouped = 0, doubtful = 0;
    int64_t exponent = 0;
    uint64_t mantissa = 0;
    at += bracket;
    for (int signs = 0, round = 0; round < 2 && at < end && !nb_is_digit(*at); round++) {
        if (!signs && (*at == '-' || *at == '+')) signs = 1, negative = *at++ == '-';
        else if (!signs && end - at >= 3 && !memcmp(at, "−", 3)) signs = negative = 1, at += 3;
        if (!round && at < end && !nb_is_digit(*at)) at = nb_past_unit(at, end, style);
    }
    for (int mark; at < end; at++) {
        if (nb_is_digit(*at)) {
            seen++;
            exponent -= fraction;
            if (count == NB_DIGITS) exponent++, dropped |= *at != '0';
            else if (count || *at != '0') digits[count++] = *at, mantissa = mantissa * 10 + (*at - '0');
        } else if (*at == style->point && !fraction) {
            fraction = 1;
        } else if (!fraction && count && (grouped || seen <= 3) && (mark = nb_group_mark(at, end, style->point))) {
            doubtful = !grouped && (*at == ',' || *at == '.');
            grouped = 1;
            at += mark - 1;
        } else {
            break;
        }
    }
    if (!seen || (doubtful && !fraction && !style->thousands)) return 0;
    if (dropped) digits[count++] = '1', exponent--;
    if (at < end && (*at | 32) == 'e') {
        const uint8_t *next = at + 1 + (at + 1 < end && (at[1] == '-' || at[1] == '+'));
        int64_t power = 0, sign = next[-1] == '-' ? -1 : 1;
        for (; next < end && nb_is_digit(*next); at = ++next) power = power < 1000000000 ? power * 10 + *next - '0' : power;
        exponent += sign * power;
    }
    if ((at = nb_past_blanks(at, end)) < end) {
        if (*at == '%') exponent -= 2, at++;
        else at = nb_past_unit(at, end, style);
    }
    if (bracket && (negative || at >= end || *at++ != ')')) return 0;
    if (nb_past_blanks(at, end) != end) return 0;
    double value = nb_scaled(digits, count, mantissa, exponent);
    *out = negative || bracket ? -value : value;
    return 1;
}

/* A value past an instrument's range. <35 and >90 lie one percent beyond their limits; <=35 is 35. */
static int nb_limit(const uint8_t *at, const uint8_t *end, const nb_style *style, double *out) {
    const uint8_t *past = nb_past_word(at, end, "<\0>\0<=\0>=\0≤\0≥\0≦\0≧\0");
    if (past == at || past == end || !nb_written_number(past, end, style, out)) return 0;
    if (*at < 0x80 && at[1] != '=') *out += (*at == '<' ? -0.01 : 0.01) * (*out ? fabs(*out) : 1);
    return 1;
}

/* Copies the text with plain characters in place of full-width ones, and returns the size of the copy. */
static int64_t nb_narrowed(const uint8_t *at, const uint8_t *end, uint8_t *out) {
    int64_t size = 0;
    while (at < end) {
        int code = end - at >= 3 && *at >> 4 == 14 ? (*at & 15) << 12 | (at[1] & 63) << 6 | (at[2] & 63) : 0;
        if (code > 0xff00 && code < 0xff5f) out[size++] = code - 0xfee0, at += 3;
        else if (code == 0x3000) out[size++] = ' ', at += 3;
        else if (code == 0xffe5) out[size++] = 0xc2, out[size++] = 0xa5, at += 3; /* the yen sign */
        else out[size++] = *at++;
    }
    return size;
}

static int nb_long_number(const uint8_t *at, int64_t size, const nb_style *style, double *out) {
    const uint8_t *end = at + size;
    at = nb_past_blanks(at, end);
    if (at < end && (nb_short_number(at, end - at, style->point, out) || nb_written_number(at, end, style, out))) return 1;
    *out = NAN;
    if (nb_past_word(at, end, style->missing) == end) return 1;
    if (style->limits && nb_limit(at, end, style, out)) return 1;
    if (nb_past_word(at, end, style->ones) == end) return *out = 1, 1;
    if (nb_past_word(at, end, style->zeros) == end) return *out = 0, 1;
    if (end - at > NB_NARROWED || !memchr(at, 0xef, end - at)) return 0;
    uint8_t plain[NB_NARROWED + 16] = {0};
    size = nb_narrowed(at, end, plain);
    return size < end - at && nb_long_number(plain, size, style, out);
}

/* Whether the cell is a number or is missing, which gives NaN. Anything else gives NaN too. 1e999 gives infinity. */
NB_INLINE int nb_number(const uint8_t *at, int64_t size, const nb_style *style, double *out) {
    if (size == 1 && nb_is_digit(*at)) return *out = *at - '0', 1;
    return nb_short_number(at, size, style->point, out) || nb_long_number(at, size, style, out);
}

/* One LIBSVM pair at `at`. Returns its end, or NULL if it is not id:value with an id below 2^31. */
NB_INLINE const uint8_t *nb_pair(const uint8_t *at, const uint8_t *end, const nb_style *style, uint32_t *id, double *value) {
    uint64_t digits = nb_load8(at) ^ NB_ONES * '0', odd = nb_not_digits(digits), number;
    int size = odd ? __builtin_ctzll(odd) / 8 : 8;
    if (!size) return NULL;
    number = nb_eight_digits(digits << 8 * (8 - size));
    for (at += size; size == 8 && at < end && nb_is_digit(*at) && number < 1ULL << 31; at++) number = number * 10 + *at - '0';
    if (at >= end || *at++ != ':' || number >= 1ULL << 31) return NULL;
    const uint8_t *past = at;
    while (past < end && *past > ' ') past++;
    *id = (uint32_t)number;
    return past > at && nb_number(at, past - at, style, value) && isfinite(*value) ? past : NULL;
}
#endif

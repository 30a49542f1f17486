/* Parses the number cells of many rows. With AVX2, adjacent cells are parsed four at a time. */
#ifndef NB_NUMBERS_H
#define NB_NUMBERS_H
#include "beam_nb/read/frames/number.h"

#ifdef NB_X86
/* Loads eight bytes from each of four offsets. */
static inline NB_AVX2 __m256i nb_four_words(const uint8_t *data, const uint32_t *at) {
    return _mm256_set_epi64x(nb_load8(data + at[3]), nb_load8(data + at[2]), nb_load8(data + at[1]),
                             nb_load8(data + at[0]));
}

/* nb_eight_digits for each lane, as doubles. */
static inline NB_AVX2 __m256d nb_four_values(__m256i digits) {
    __m256i fours =
        _mm256_madd_epi16(_mm256_maddubs_epi16(digits, _mm256_set1_epi16(0x010a)), _mm256_set1_epi32(0x00010064));
    __m256i whole = _mm256_mul_epu32(fours, _mm256_set1_epi64x(10000)) + _mm256_srli_epi64(fours, 32);
    __m256d offset = _mm256_set1_pd(0x1p52); /* an integer fits into the low bits of its mantissa */
    return (__m256d)(whole | (__m256i)offset) - offset;
}

/* nb_parse_short for four cells, with NaN for an empty one. Returns a bit for each cell that needs the slow path.
   The eight bytes before the end of each cell must be readable. */
static inline NB_AVX2 int nb_parse_four(const uint8_t *data, const uint32_t *bounds, int gap, uint8_t point,
                                        double *out) {
    __m128i steps =
        _mm_sub_epi32(_mm_loadu_si128((const __m128i *)(bounds + 1)), _mm_loadu_si128((const __m128i *)bounds));
    if (gap == 1 && _mm_movemask_epi8(_mm_cmpeq_epi32(steps, _mm_set1_epi32(2))) == 0xffff) { /* single digits */
        uint64_t singles = (nb_load8(data + bounds[0]) ^ NB_ONES * '0') & 0x00ff00ff00ff00ffULL;
        _mm256_storeu_pd(out, _mm256_cvtepi32_pd(_mm_cvtepu16_epi32(_mm_cvtsi64_si128(singles))));
        return nb_not_digits(singles) ? 15 : 0;
    }
    __m256i zero = _mm256_setzero_si256();
    __m256i sizes = _mm256_cvtepu32_epi64(steps) - gap;
    __m256i empty = sizes <= 0;
    __m256i negative = (nb_four_words(data, bounds) & 0xff) == '-';
    /* Load each cell by its end, and keep its digits and point. A cell that is too long keeps nothing. */
    __m256i kept = _mm256_sllv_epi64(~zero, _mm256_slli_epi64(8 - sizes - negative, 3));
    __m256i digits = (nb_four_words(data - gap - 8, bounds + 1) ^ _mm256_set1_epi8('0')) & kept;
    __m256i points = _mm256_cmpeq_epi8(digits, _mm256_set1_epi8(point ^ '0'));
    /* Remove the first point, by moving the bytes up to it one place. */
    __m256i whole = _mm256_slli_epi64(points ^ (points - 1), 7) | 0xff;
    digits = _mm256_blendv_epi8(digits, _mm256_slli_epi64(digits, 8), whole & ~(points == 0));
    /* Read as digits, a 1 in the place of the point is the power of ten to divide by. */
    __m256d power = _mm256_max_pd(nb_four_values(points & _mm256_set1_epi8(1)), _mm256_set1_pd(1));
    __m256d values = (__m256d)((__m256i)(nb_four_values(digits) / power) | _mm256_slli_epi64(negative, 63));
    _mm256_storeu_pd(out, _mm256_blendv_pd(values, _mm256_set1_pd(NAN), (__m256d)empty));
    __m256i good = (_mm256_subs_epu8(digits, _mm256_set1_epi8(9)) == 0) & ~(kept == points);
    return 15 ^ _mm256_movemask_pd((__m256d)(good | empty));
}
#endif

/* Parses one cell, and returns whether that failed. The first failure of a row sets *fault to 1 + its index. */
NB_INLINE int nb_parse_cell(const uint8_t *data, const uint32_t *bounds, int32_t index, int gap, const nb_style *style,
                            double *out, int32_t *fault) {
    int64_t size = (int64_t)bounds[index + 1] - bounds[index] - gap;
    if (size <= 0) {
        *out = NAN;
        return 0;
    }
    if (nb_parse_number(data + bounds[index], size, style, out)) return 0;
    if (!*fault) *fault = index + 1;
    return 1;
}

enum { NB_FAILED = 1, NB_NEGATIVE = 2, NB_LARGE = 4 /* further than 1e18 from 0 */ };

/* Parses the cells `indexes` of each row into `slots` of that row of `out`. Returns the flags above for all the cells,
   since checking their range later would find them out of the cache. */
NB_INLINE int nb_parse_numbers_body(int avx2, const uint8_t *data, const uint32_t *bounds, int64_t stride, int gap,
                                    int64_t rows, const int32_t *indexes, const int32_t *slots, int64_t count,
                                    nb_style style, double *out, int64_t width, int32_t *faults) {
    int64_t failed = 0;
    int64_t negative = 0;
    int64_t large = 0;
    /* Take the columns in runs that are adjacent both in the row and in `out`. */
    for (int64_t first = 0, run; first < count; first += run) {
        int32_t index = indexes[first];
        int32_t slot = slots[first];
        run = 1;
        while (first + run < count && indexes[first + run] == index + run && slots[first + run] == slot + run) run++;
        for (int64_t row = 0; row < rows; row++) {
            const uint32_t *cells = bounds + row * stride;
            double *values = out + row * width + slot;
            int64_t i = 0;
#ifdef NB_X86
            for (int fours = avx2 && run >= 4 && cells[index] >= 16; fours && i < run; i += 4) {
                i = i + 4 > run ? run - 4 : i; /* the last four may overlap the previous four */
                for (int unparsed = nb_parse_four(data, cells + index + i, gap, style.point, values + i); unparsed;
                     unparsed &= unparsed - 1) {
                    int64_t at = i + __builtin_ctz(unparsed);
                    failed |= nb_parse_cell(data, cells, index + at, gap, &style, values + at, faults + row);
                }
            }
#endif
            for (; i < run; i++) failed |= nb_parse_cell(data, cells, index + i, gap, &style, values + i, faults + row);
            for (i = 0; i < run; i++) {
                negative |= values[i] < 0;
                large |= fabs(values[i]) > 1e18;
            }
        }
    }
    return failed * NB_FAILED | negative * NB_NEGATIVE | large * NB_LARGE;
}
NB_BOTH_PATHS(int, nb_parse_numbers,
              (const uint8_t *data, const uint32_t *bounds, int64_t stride, int gap, int64_t rows,
               const int32_t *indexes, const int32_t *slots, int64_t count, nb_style style, double *out,
               int64_t width, int32_t *faults),
              (data, bounds, stride, gap, rows, indexes, slots, count, style, out, width, faults))
#endif

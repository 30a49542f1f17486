/* Arrow's columns of numbers, laid out as rows of doubles. */
#ifndef NB_TYPED_H
#define NB_TYPED_H
#include <math.h>
#include "native/cpu.h"

enum { NB_INT8, NB_INT16, NB_INT32, NB_INT64, NB_UINT8, NB_UINT16, NB_UINT32, NB_UINT64, NB_FLOAT, NB_DOUBLE };

/* Row r is values[offset + r], and is missing if bit offset + r of `valid` is clear. `valid` may be NULL. */
typedef struct { const void *values; const uint8_t *valid; int64_t offset, type; } nb_column;

#define NB_TILE 64 /* rows, whose lines of `out` stay in the first cache while the columns take turns */
#define NB_AS_DOUBLES(type) for (int64_t i = 0; i < rows; i++) out[i] = (double)((const type *)column->values)[first + i]

/* AVX2 cannot convert 64-bit integers. Those below 2^52 are the low bits of a double from 2^52 up. */
NB_INLINE int nb_small_as_doubles(const uint64_t *restrict values, int64_t rows, double *restrict out) {
    uint64_t all = 0;
    for (int64_t i = 0; i < rows; i++) {
        union { uint64_t bits; double value; } shifted = {values[i] | 0x4330000000000000ULL};
        all |= values[i], out[i] = shifted.value - 0x1p52;
    }
    return !(all >> 52);
}

/* Returns whether any number is below 0, and twice whether any is further than 1e18 from it. */
NB_INLINE int nb_column_as_doubles(const nb_column *column, int64_t first, int64_t rows, double *restrict out) {
    int64_t negative = 0, large = 0, small = 0;
    first += column->offset;
    if (column->type == NB_INT64 || column->type == NB_UINT64)
        small = nb_small_as_doubles((const uint64_t *)column->values + first, rows, out);
    if (!small) switch (column->type) {
        case NB_INT8: NB_AS_DOUBLES(int8_t); break;
        case NB_INT16: NB_AS_DOUBLES(int16_t); break;
        case NB_INT32: NB_AS_DOUBLES(int32_t); break;
        case NB_INT64: NB_AS_DOUBLES(int64_t); break;
        case NB_UINT8: NB_AS_DOUBLES(uint8_t); break;
        case NB_UINT16: NB_AS_DOUBLES(uint16_t); break;
        case NB_UINT32: NB_AS_DOUBLES(uint32_t); break;
        case NB_UINT64: NB_AS_DOUBLES(uint64_t); break;
        case NB_FLOAT: NB_AS_DOUBLES(float); break;
        default: NB_AS_DOUBLES(double);
    }
    for (int64_t byte = first / 8; column->valid && 8 * byte < first + rows; byte++)
        for (unsigned gaps = (uint8_t)~column->valid[byte]; gaps; gaps &= gaps - 1) {
            int64_t row = 8 * byte + __builtin_ctz(gaps) - first;
            if (row >= 0 && row < rows) out[row] = NAN;
        }
    for (int64_t i = 0; i < (small ? 0 : rows); i++) negative |= out[i] < 0, large |= fabs(out[i]) > 1e18;
    return negative | large << 1;
}

#ifdef NB_X86
/* Writes four columns as rows, for as many rows as make whole fours, and returns how many. */
static inline NB_AVX2 int64_t nb_transpose_fours(double (*tile)[NB_TILE], int64_t rows, double *out, int64_t width) {
    for (int64_t row = 0; row + 4 <= rows; row += 4, out += 4 * width)
        for (int half = 0; half < 4; half += 2) {
            __m256d even = _mm256_loadu2_m128d(tile[2] + row + half, tile[0] + row + half);
            __m256d odd = _mm256_loadu2_m128d(tile[3] + row + half, tile[1] + row + half);
            _mm256_storeu_pd(out + half * width, _mm256_unpacklo_pd(even, odd));
            _mm256_storeu_pd(out + (half + 1) * width, _mm256_unpackhi_pd(even, odd));
        }
    return rows / 4 * 4;
}
#endif

/* Rows from `first` of the columns `indexes`, into `slots` of `out`. Returns what nb_column_as_doubles does. */
NB_INLINE int nb_as_rows_body(int avx2, const nb_column *columns, const int32_t *indexes, const int32_t *slots,
                              int64_t count, int64_t first, int64_t rows, double *out, int64_t width) {
    double tile[4][NB_TILE];
    int met = 0;
    for (int64_t done = 0; done < rows; done += NB_TILE) {
        int64_t some = rows - done < NB_TILE ? rows - done : NB_TILE;
        for (int64_t i = 0, together; i < count; i += together) {
            const int32_t *own = slots + i;
            together = i + 4 <= count && own[1] == own[0] + 1 && own[2] == own[0] + 2 && own[3] == own[0] + 3 ? 4 : 1;
            for (int n = 0; n < together; n++)
                met |= nb_column_as_doubles(columns + indexes[i + n], first + done, some, tile[n]);
            double *restrict cells = out + done * width + own[0];
            for (int64_t cell = 0; cell < NB_TILE * together; cell += 8) /* these columns' share of the next tile */
                __builtin_prefetch(out + (done + NB_TILE) * width + own[0] * NB_TILE + cell, 1);
            int64_t row = 0;
#ifdef NB_X86
            if (avx2 && together == 4) row = nb_transpose_fours(tile, some, cells, width);
#endif
            for (; row < some; row++)
                for (int n = 0; n < together; n++) cells[row * width + n] = tile[n][row];
        }
    }
    return met;
}
NB_BOTH_PATHS(int, nb_as_rows,
              (const nb_column *columns, const int32_t *indexes, const int32_t *slots, int64_t count, int64_t first,
               int64_t rows, double *out, int64_t width),
              (columns, indexes, slots, count, first, rows, out, width))
#endif

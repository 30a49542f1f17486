/* Columns of numbers, read where they lie: in Arrow's arrays of any type, or in rows of doubles. */
#ifndef NB_TYPED_H
#define NB_TYPED_H
#include <math.h>
#include "beam_nb/cpu.h"

enum { NB_INT8, NB_INT16, NB_INT32, NB_INT64, NB_UINT8, NB_UINT16, NB_UINT32, NB_UINT64, NB_FLOAT, NB_DOUBLE };

/* Row r is values[r * stride], and is missing if it is NaN or if bit first_bit + r of `valid` is clear. `valid` may
   be NULL. In a column of NB_UINT8, no value is above `highest`. */
typedef struct { const void *values; const uint8_t *valid; int64_t first_bit, stride, type, highest; } nb_column;

/* Some rows: those `listed`, or if that is NULL those from `first` on. */
typedef struct { int64_t first, count; const int32_t *listed; } nb_span;

#define NB_TILE 128 /* rows of one column that a kernel reads at a time */

NB_INLINE nb_span nb_run_from(int64_t first, int64_t end) {
    return (nb_span){first, end - first < NB_TILE ? end - first : NB_TILE, NULL};
}

/* The next tile of the `left` rows that are listed. */
NB_INLINE nb_span nb_tile_of(const int32_t *listed, int64_t left) {
    nb_span rows = nb_run_from(listed[0], listed[0] + left);
    int32_t jumps = 0;
    for (int32_t i = 0; i < rows.count; i++) jumps |= listed[i] - listed[0] - i;
    rows.listed = jumps ? listed : NULL;
    return rows;
}

/* Runs `action` with `gap` as each of the `count` rows from `first` whose bit is clear, counted from `first`. */
#define NB_FOR_GAPS(column, first, count, action)                                                             \
    for (int64_t bit_ = (column)->first_bit + (first), byte_ = bit_ / 8;                                      \
         (column)->valid && 8 * byte_ < bit_ + (count); byte_++)                                              \
        for (unsigned gaps_ = (uint8_t)~(column)->valid[byte_]; gaps_; gaps_ &= gaps_ - 1) {                  \
            int64_t gap = 8 * byte_ + __builtin_ctz(gaps_) - bit_;                                            \
            if (gap >= 0 && gap < (count)) action;                                                            \
        }

#define NB_BY_TYPE(column, WHOLE, REAL)                   \
    switch ((column)->type) {                             \
        case NB_INT8: WHOLE(int8_t); break;               \
        case NB_INT16: WHOLE(int16_t); break;             \
        case NB_INT32: WHOLE(int32_t); break;             \
        case NB_INT64: WHOLE(int64_t); break;             \
        case NB_UINT8: WHOLE(uint8_t); break;             \
        case NB_UINT16: WHOLE(uint16_t); break;           \
        case NB_UINT32: WHOLE(uint32_t); break;           \
        case NB_UINT64: WHOLE(uint64_t); break;           \
        case NB_FLOAT: REAL(float); break;                \
        default: REAL(double);                            \
    }

#define NB_READ(type) {                                                                                       \
        const type *restrict values = column->values;                                                         \
        if (rows.listed) for (int64_t i = 0; i < rows.count; i++) out[i] = values[rows.listed[i] * stride];   \
        else if (stride == 1) for (int64_t i = 0; i < rows.count; i++) out[i] = values[rows.first + i];       \
        else for (int64_t i = 0; i < rows.count; i++) { /* the columns after this one will be read next */    \
            out[i] = values[(rows.first + i) * stride];                                                       \
            __builtin_prefetch(values + (rows.first + i) * stride + 8);                                       \
        }                                                                                                     \
    }

/* Writes some rows of a column as doubles, with NaN for a gap. */
NB_INLINE void nb_read(const nb_column *column, nb_span rows, double *restrict out) {
    int64_t stride = column->stride;
    NB_BY_TYPE(column, NB_READ, NB_READ)
    if (!rows.listed) NB_FOR_GAPS(column, rows.first, rows.count, out[gap] = NAN)
    for (int64_t i = 0; rows.listed && column->valid && i < rows.count; i++) {
        int64_t bit = column->first_bit + rows.listed[i];
        if (!(column->valid[bit / 8] >> bit % 8 & 1)) out[i] = NAN;
    }
}

/* Writes the listed rows of `width` columns as rows of doubles, which start `pitch` apart. */
NB_INLINE int nb_lay_out_body(int avx2, const nb_column *columns, int64_t width, const int32_t *listed, int64_t count,
                              double *out, int64_t pitch) {
    double tile[NB_TILE];
    for (int64_t done = 0; done < count; done += NB_TILE) {
        nb_span rows = nb_tile_of(listed + done, count - done);
        for (int64_t slot = 0; slot < width; slot++) {
            nb_read(columns + slot, rows, tile);
            for (int64_t i = 0; i < rows.count; i++) out[(done + i) * pitch + slot] = tile[i];
        }
    }
    return 0;
}
NB_BOTH_PATHS(int, nb_lay_out,
              (const nb_column *columns, int64_t width, const int32_t *listed, int64_t count, double *out, int64_t pitch),
              (columns, width, listed, count, out, pitch))

enum { NB_HAS_NEGATIVES = 1, NB_HAS_HUGE = 2 /* further than 1e18 from 0 */, NB_IS_NARROW = 4 };

#define NB_SURVEY_WHOLE(type) {                                                                               \
        const type *restrict values = column->values;                                                         \
        type all = 0;                                                                                         \
        int64_t done = 0;                                                                                     \
        for (; done < count && (uint64_t)all < 256; done += 1024)                                             \
            for (int64_t i = done, end = done + 1024 < count ? done + 1024 : count; i < end; i++)             \
                all |= values[i], narrow[i] = (uint8_t)values[i];                                             \
        for (int64_t i = done; i < count; i++) all |= values[i];                                              \
        if (all < 0 || (uint64_t)all > 255) return all < 0 ? NB_HAS_NEGATIVES : 0;                            \
        *highest = all;                                                                                       \
        return NB_IS_NARROW;                                                                                  \
    }
#define NB_SURVEY_REAL(type) {                                                                                \
        const type *restrict values = column->values;                                                         \
        int64_t negative = 0, huge = 0;                                                                       \
        for (int64_t i = 0; i < count; i++) negative |= values[i] < 0, huge |= fabs(values[i]) > 1e18;        \
        return (negative ? NB_HAS_NEGATIVES : 0) | (huge ? NB_HAS_HUGE : 0);                                  \
    }

/* Says what a column of stride 1 may hold. If that is whole numbers from 0 to 255, it copies them to `narrow`. */
NB_INLINE int nb_survey_body(int avx2, const nb_column *column, int64_t count, uint8_t *restrict narrow, int64_t *highest) {
    NB_BY_TYPE(column, NB_SURVEY_WHOLE, NB_SURVEY_REAL)
}
NB_BOTH_PATHS(int, nb_survey, (const nb_column *column, int64_t count, uint8_t *narrow, int64_t *highest),
              (column, count, narrow, highest))

static inline void nb_mark_gaps(const nb_column *column, int64_t count, int32_t *places, int32_t mark) {
    NB_FOR_GAPS(column, 0, count, places[gap] = mark)
}
#endif

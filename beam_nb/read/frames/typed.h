/* Reads columns of numbers in place: from Arrow arrays of any numeric type, or from a row-major matrix of doubles. */
#ifndef NB_TYPED_H
#define NB_TYPED_H
#include <math.h>
#include "beam_nb/cpu.h"

enum { NB_INT8, NB_INT16, NB_INT32, NB_INT64, NB_UINT8, NB_UINT16, NB_UINT32, NB_UINT64, NB_FLOAT, NB_DOUBLE };

typedef struct {
    const void *values; /* row r is values[r * stride], and is missing if it is NaN */
    const uint8_t *valid; /* Arrow's validity bitmap, or NULL. Row r is also missing if bit first_bit + r is clear. */
    int64_t first_bit, stride, type;
    int64_t highest; /* for NB_UINT8: no value is above this */
} nb_column;

/* `count` rows: those at `positions`, or if that is NULL the consecutive ones from `first`. */
typedef struct {
    int64_t first, count;
    const int32_t *positions;
} nb_span;

#define NB_TILE 128 /* a tile is the rows of one column that a kernel reads at a time */

/* The next tile of the rows from `first` up to `end`. */
NB_INLINE nb_span nb_tile_from(int64_t first, int64_t end) {
    return (nb_span){first, end - first < NB_TILE ? end - first : NB_TILE, NULL};
}

/* The next tile of the `remaining` rows at `positions`. It drops the positions if they turn out to be consecutive. */
NB_INLINE nb_span nb_tile_at(const int32_t *positions, int64_t remaining) {
    nb_span rows = nb_tile_from(positions[0], positions[0] + remaining);
    int32_t jumps = 0;
    for (int32_t i = 0; i < rows.count; i++) jumps |= positions[i] - positions[0] - i;
    rows.positions = jumps ? positions : NULL;
    return rows;
}

/* Runs `action` for each null among the `count` rows from `first`, with `null_row` as its position counted from
   `first`. */
#define NB_FOR_NULLS(column, first, count, action)                                               \
    for (int64_t bit_ = (column)->first_bit + (first), byte_ = bit_ / 8;                         \
         (column)->valid && 8 * byte_ < bit_ + (count); byte_++)                                 \
        for (unsigned nulls_ = (uint8_t)~(column)->valid[byte_]; nulls_; nulls_ &= nulls_ - 1) { \
            int64_t null_row = 8 * byte_ + __builtin_ctz(nulls_) - bit_;                         \
            if (null_row >= 0 && null_row < (count)) action;                                     \
        }

/* Expands one of two macros with the column's C type. */
#define NB_BY_TYPE(column, FOR_INTEGERS, FOR_FLOATS)   \
    switch ((column)->type) {                          \
        case NB_INT8: FOR_INTEGERS(int8_t); break;     \
        case NB_INT16: FOR_INTEGERS(int16_t); break;   \
        case NB_INT32: FOR_INTEGERS(int32_t); break;   \
        case NB_INT64: FOR_INTEGERS(int64_t); break;   \
        case NB_UINT8: FOR_INTEGERS(uint8_t); break;   \
        case NB_UINT16: FOR_INTEGERS(uint16_t); break; \
        case NB_UINT32: FOR_INTEGERS(uint32_t); break; \
        case NB_UINT64: FOR_INTEGERS(uint64_t); break; \
        case NB_FLOAT: FOR_FLOATS(float); break;       \
        default: FOR_FLOATS(double);                   \
    }

#define NB_READ(type)                                                                                     \
    {                                                                                                     \
        const type *restrict values = column->values;                                                     \
        if (rows.positions)                                                                               \
            for (int64_t i = 0; i < rows.count; i++) out[i] = values[rows.positions[i] * stride];         \
        else if (stride == 1)                                                                             \
            for (int64_t i = 0; i < rows.count; i++) out[i] = values[rows.first + i];                     \
        else                                                                                              \
            for (int64_t i = 0; i < rows.count; i++) { /* the columns after this one will be read next */ \
                out[i] = values[(rows.first + i) * stride];                                               \
                __builtin_prefetch(values + (rows.first + i) * stride + 8);                               \
            }                                                                                             \
    }

/* Writes some rows of a column as doubles, with NaN for a missing value. */
NB_INLINE void nb_read(const nb_column *column, nb_span rows, double *restrict out) {
    int64_t stride = column->stride;
    NB_BY_TYPE(column, NB_READ, NB_READ);
    if (!rows.positions) NB_FOR_NULLS(column, rows.first, rows.count, out[null_row] = NAN);
    for (int64_t i = 0; rows.positions && column->valid && i < rows.count; i++) {
        int64_t bit = column->first_bit + rows.positions[i];
        if (!(column->valid[bit / 8] >> bit % 8 & 1)) out[i] = NAN;
    }
}

/* Writes a tile of `width` columns as rows of doubles. */
NB_INLINE void nb_lay_out(const nb_column *columns, int64_t width, nb_span rows, double *out) {
    double tile[NB_TILE];
    for (int64_t slot = 0; slot < width; slot++) {
        nb_read(columns + slot, rows, tile);
        for (int64_t i = 0; i < rows.count; i++) out[i * width + slot] = tile[i];
    }
}

/* Returns a tile of consecutive rows as rows of doubles: in place if the columns are a whole row-major matrix, and
   otherwise in `scratch`, which has room for them. */
NB_INLINE const double *nb_as_rows(const nb_column *columns, int64_t width, nb_span rows, double *scratch) {
    const double *matrix = width ? columns[0].values : scratch;
    int is_matrix = 1;
    for (int64_t slot = 0; slot < width; slot++) {
        nb_column column = columns[slot];
        is_matrix &= column.type == NB_DOUBLE && !column.valid;
        is_matrix &= column.stride == width && column.values == matrix + slot;
    }
    if (is_matrix) return matrix + rows.first * width;
    nb_lay_out(columns, width, rows, scratch);
    return scratch;
}

/* Writes the rows at `positions` of `width` columns as rows of doubles. */
NB_INLINE int nb_to_rows_body(int avx2, const nb_column *columns, int64_t width, const int32_t *positions,
                              int64_t count, double *out) {
    for (int64_t done = 0; done < count; done += NB_TILE)
        nb_lay_out(columns, width, nb_tile_at(positions + done, count - done), out + done * width);
    return 0;
}
NB_BOTH_PATHS(int, nb_to_rows,
              (const nb_column *columns, int64_t width, const int32_t *positions, int64_t count, double *out),
              (columns, width, positions, count, out))

enum {
    NB_HAS_NEGATIVES = 1,
    NB_HAS_HUGE = 2, /* a float further than 1e18 from 0 */
    NB_IS_NARROW = 4 /* all values are integers from 0 to 255 */
};

#define NB_SCAN_INTEGERS(type)                                                                                    \
    {                                                                                                             \
        const type *restrict values = column->values;                                                             \
        type ored = 0;                                                                                            \
        int64_t done = 0;                                                                                         \
        for (; done < count && (uint64_t)ored < 256; done += 1024) { /* stops copying once a value is too wide */ \
            int64_t end = done + 1024 < count ? done + 1024 : count;                                              \
            for (int64_t i = done; i < end; i++) {                                                                \
                ored |= values[i];                                                                                \
                narrow[i] = (uint8_t)values[i];                                                                   \
            }                                                                                                     \
        }                                                                                                         \
        for (int64_t i = done; i < count; i++) ored |= values[i];                                                 \
        if (ored < 0 || (uint64_t)ored > 255) return ored < 0 ? NB_HAS_NEGATIVES : 0;                             \
        *highest = ored;                                                                                          \
        return NB_IS_NARROW;                                                                                      \
    }
#define NB_SCAN_FLOATS(type)                                                 \
    {                                                                        \
        const type *restrict values = column->values;                        \
        int64_t negative = 0, huge = 0;                                      \
        for (int64_t i = 0; i < count; i++) {                                \
            negative |= values[i] < 0;                                       \
            huge |= fabs(values[i]) > 1e18;                                  \
        }                                                                    \
        return (negative ? NB_HAS_NEGATIVES : 0) | (huge ? NB_HAS_HUGE : 0); \
    }

/* Returns the flags above for a column of stride 1. With NB_IS_NARROW, it has also copied the values to `narrow`, and
   set *highest to a bound on them. */
NB_INLINE int nb_scan_column_body(int avx2, const nb_column *column, int64_t count, uint8_t *restrict narrow,
                                  int64_t *highest) {
    NB_BY_TYPE(column, NB_SCAN_INTEGERS, NB_SCAN_FLOATS);
}
NB_BOTH_PATHS(int, nb_scan_column, (const nb_column *column, int64_t count, uint8_t *narrow, int64_t *highest),
              (column, count, narrow, highest))

static inline void nb_mark_nulls(const nb_column *column, int64_t count, int32_t *codes, int32_t mark) {
    NB_FOR_NULLS(column, 0, count, codes[null_row] = mark);
}
#endif

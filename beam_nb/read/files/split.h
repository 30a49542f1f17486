/* The splitter's fast path, for plain rows: those that have no quote and exactly the expected number of cells. */
#ifndef NB_SPLIT_H
#define NB_SPLIT_H
#include "beam_nb/cpu.h"

/* The special bytes of a format. One that is not in use is set to '\n'. */
typedef struct { uint8_t separator, quote, other_quote, comment; } nb_marks;

/* Splits rows from *position for as long as they are plain, advances *position, and returns the number of rows.
   Each row writes width + 1 cell offsets to `bounds`. A row must start before `limit` and end before `size`.
   data[size] must be '\n', and `bounds` needs 80 spare entries, because a row's offsets are written before they are
   counted. */
NB_INLINE int64_t nb_plain_rows_body(int avx2, const uint8_t *data, int64_t *position, int64_t limit, int64_t size,
                                     nb_marks marks, int64_t width, uint32_t *bounds, int64_t max_rows) {
    int64_t rows = 0, start = *position;
    for (; rows < max_rows && start < limit; rows++, bounds += width + 1) {
        if (data[start] <= ' ' || data[start] == marks.separator || data[start] == marks.comment) break;
        int64_t n_cells = 1, at = start;
        uint64_t stops; /* a bit for each line break or quote in the current 64 bytes */
        bounds[0] = (uint32_t)start;
        for (;; at += 64) {
            stops = nb_matches(avx2, data + at, '\n') | nb_matches(avx2, data + at, '\r') |
                    nb_matches(avx2, data + at, marks.quote);
            if (marks.other_quote != '\n') stops |= nb_matches(avx2, data + at, marks.other_quote);
            /* Only the separators before the first stop belong to this row. */
            uint64_t separators = nb_matches(avx2, data + at, marks.separator) & (stops - 1) & ~stops;
            uint32_t *out = bounds + n_cells;
            n_cells += __builtin_popcountll(separators);
            /* Writing four offsets at a time saves branches. The top bit keeps ctz defined when none is left. */
            for (; separators; out += 4)
                for (int i = 0; i < 4; i++, separators &= separators - 1)
                    out[i] = (uint32_t)(at + 1 + __builtin_ctzll(separators | 1ULL << 63));
            if (stops || n_cells > width) break;
        }
        if (n_cells != width) break;
        at += __builtin_ctzll(stops);
        if (at + 1 >= size || (data[at] != '\n' && data[at] != '\r')) break;
        bounds[width] = (uint32_t)(at + 1);
        start = at + 1 + (data[at] == '\r' && data[at + 1] == '\n');
    }
    *position = start;
    return rows;
}
NB_BOTH_PATHS(int64_t, nb_plain_rows,
              (const uint8_t *data, int64_t *position, int64_t limit, int64_t size, nb_marks marks, int64_t width,
               uint32_t *bounds, int64_t max_rows),
              (data, position, limit, size, marks, width, bounds, max_rows))

/* Returns whether the bytes are valid UTF-8. Runs of 64 ASCII bytes are skipped at once. */
static int nb_is_utf8(const uint8_t *at, const uint8_t *end) {
    while (at < end) {
        uint64_t all_bits = 0;
        if (end - at >= 64) {
            for (int i = 0; i < 8; i++) all_bits |= nb_load8(at + 8 * i);
            if (!(all_bits & NB_ONES * 0x80)) {
                at += 64;
                continue;
            }
        }
        for (const uint8_t *stop = end - at > 64 ? at + 64 : end; at < stop;) {
            uint8_t lead = *at++;
            if (lead < 0x80) continue;
            int n_continuation = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
            if (lead < 0xc2 || lead > 0xf4 || end - at < n_continuation) return 0;
            /* The second byte rules out overlong forms, surrogates and code points above U+10FFFF. */
            if (*at < (lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80)) return 0;
            if (*at > (lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf)) return 0;
            for (; n_continuation; n_continuation--)
                if ((*at++ & 0xc0) != 0x80) return 0;
        }
    }
    return 1;
}
#endif

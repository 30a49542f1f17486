/* The splitter's fast lane: rows that have no quote and just the right number of cells. */
#ifndef NB_SPLIT_H
#define NB_SPLIT_H
#include "beam_nb/cpu.h"

typedef struct { uint8_t separator, quote, other_quote, comment; } nb_marks; /* '\n' for a mark that is not in use */

/* Splits rows from *position for as long as they are plain, and returns how many. A row must start before `limit`
   and end before `size`. data[size] is '\n', and `bounds` has 80 spare entries. */
NB_INLINE int64_t nb_plain_rows_body(int avx2, const uint8_t *data, int64_t *position, int64_t limit, int64_t size,
                                     nb_marks marks, int64_t width, uint32_t *bounds, int64_t most) {
    int64_t rows = 0, start = *position;
    for (; rows < most && start < limit; rows++, bounds += width + 1) {
        if (data[start] <= ' ' || data[start] == marks.separator || data[start] == marks.comment) break;
        int64_t cells = 1, at = start;
        uint64_t stops;
        bounds[0] = (uint32_t)start;
        for (;; at += 64) {
            stops = nb_matches(avx2, data + at, '\n') | nb_matches(avx2, data + at, '\r') |
                    nb_matches(avx2, data + at, marks.quote);
            if (marks.other_quote != '\n') stops |= nb_matches(avx2, data + at, marks.other_quote);
            uint64_t found = nb_matches(avx2, data + at, marks.separator) & (stops - 1) & ~stops;
            uint32_t *out = bounds + cells;
            cells += __builtin_popcountll(found);
            for (; found; out += 4)
                for (int i = 0; i < 4; i++, found &= found - 1)
                    out[i] = (uint32_t)(at + 1 + __builtin_ctzll(found | 1ULL << 63));
            if (stops || cells > width) break;
        }
        if (cells != width) break;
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
               uint32_t *bounds, int64_t most),
              (data, position, limit, size, marks, width, bounds, most))

/* Whether the bytes are UTF-8. */
static int nb_is_utf8(const uint8_t *at, const uint8_t *end) {
    while (at < end) {
        uint64_t high = 0;
        if (end - at >= 64) {
            for (int i = 0; i < 8; i++) high |= nb_load8(at + 8 * i);
            if (!(high & NB_ONES * 0x80)) {
                at += 64;
                continue;
            }
        }
        for (const uint8_t *stop = end - at > 64 ? at + 64 : end; at < stop;) {
            uint8_t lead = *at++;
            if (lead < 0x80) continue;
            int more = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
            if (lead < 0xc2 || lead > 0xf4 || end - at < more) return 0;
            if (*at < (lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80)) return 0;
            if (*at > (lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf)) return 0;
            for (; more; more--)
                if ((*at++ & 0xc0) != 0x80) return 0;
        }
    }
    return 1;
}
#endif

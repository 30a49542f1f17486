/* The tokenizer's fast lane, for text that is all ASCII. */
#ifndef NB_WORDS_H
#define NB_WORDS_H
#include "beam_nb/vocabulary.h"

/* Copies text in lower case, with 0 for each byte that is no part of a word. Returns whether it is all ASCII.
   Works in whole blocks of 32, so both buffers need that much to spare. */
NB_INLINE int nb_word_bytes_body(int avx2, const uint8_t *restrict text, int64_t size, uint8_t *restrict out, int by_spaces) {
    uint8_t seen = 0, spaces = by_spaces ? 0xff : 0;
    for (int64_t at = 0; at < size; at += 32) {
        uint8_t left = size - at > 32 ? 32 : size - at;
        for (uint8_t i = 0; i < 32; i++) {
            uint8_t byte = text[at + i] & -(i < left);
            uint8_t lower = byte | (-((uint8_t)(byte - 'A') < 26) & 32);
            uint8_t word = -((uint8_t)(lower - 'a') < 26) | -((uint8_t)(byte - '0') < 10) | -(byte == '_');
            uint8_t blank = -((uint8_t)(byte - 9) < 5) | -((uint8_t)(byte - 28) < 5);
            seen |= byte;
            out[at + i] = lower & ((spaces & ~blank) | (~spaces & word));
        }
    }
    memset(out + size, 0, 64);
    return seen < 0x80;
}
NB_BOTH_PATHS(int, nb_word_bytes, (const uint8_t *text, int64_t size, uint8_t *out, int by_spaces), (text, size, out, by_spaces))

/* The runs of bytes other than 0, of at least `least` bytes, from *position on. Stops early once it has `most`,
   after which `tokens` needs room for 40 more. */
NB_INLINE int64_t nb_runs_body(int avx2, const uint8_t *text, int64_t *position, int64_t size, uint32_t least,
                               uint32_t feature, nb_token *tokens, int64_t most) {
    int64_t count = 0, at = *position, start = -1;
    for (; at <= size && (count < most || start >= 0); at += 64) {
        uint64_t inside = ~nb_matches(avx2, text + at, 0), before = inside << 1 | (start >= 0);
        uint64_t starts = inside & ~before, ends = ~inside & before;
        if (start >= 0 && ends) {
            int64_t end = at + __builtin_ctzll(ends);
            tokens[count] = (nb_token){text + start, (uint32_t)(end - start), feature};
            count += end - start >= least, ends &= ends - 1, start = -1;
            if (count >= most) return *position = end, count;
        }
        for (; ends; starts &= starts - 1, ends &= ends - 1) {
            uint32_t first = __builtin_ctzll(starts), length = __builtin_ctzll(ends) - first;
            tokens[count] = (nb_token){text + at + first, length, feature};
            count += length >= least;
        }
        if (starts) start = at + __builtin_ctzll(starts);
    }
    return *position = at, count;
}
NB_BOTH_PATHS(int64_t, nb_runs,
              (const uint8_t *text, int64_t *position, int64_t size, uint32_t least, uint32_t feature, nb_token *tokens,
               int64_t most),
              (text, position, size, least, feature, tokens, most))
#endif

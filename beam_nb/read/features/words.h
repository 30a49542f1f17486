/* The tokenizer's fast path, for text that is all ASCII.
   Part of the model format: changing how it splits words would change the scores of stored models. */
#ifndef NB_WORDS_H
#define NB_WORDS_H
#include "beam_nb/vocabulary.h"

/* Copies text in lower case, with 0 for each byte that is not part of a word. Returns whether the text is all ASCII.
   A word is letters, digits and underscores, or with `by_spaces` anything but whitespace. Each condition is a mask of 0
   or 0xff, so that the loop vectorises. `text` needs 32 bytes of padding, and `out` needs 64. */
NB_INLINE int nb_mask_words_body(int avx2, const uint8_t *restrict text, int64_t size, uint8_t *restrict out,
                                 int by_spaces) {
    uint8_t ored = 0;
    uint8_t by_spaces_mask = by_spaces ? 0xff : 0;
    for (int64_t at = 0; at < size; at += 32) {
        uint8_t left = size - at > 32 ? 32 : size - at;
        for (uint8_t i = 0; i < 32; i++) {
            uint8_t byte = text[at + i] & -(i < left);
            uint8_t lower = byte | (-((uint8_t)(byte - 'A') < 26) & 32);
            uint8_t is_word = -((uint8_t)(lower - 'a') < 26) | -((uint8_t)(byte - '0') < 10) | -(byte == '_');
            uint8_t is_blank = -((uint8_t)(byte - 9) < 5) | -((uint8_t)(byte - 28) < 5);
            ored |= byte;
            out[at + i] = lower & ((by_spaces_mask & ~is_blank) | (~by_spaces_mask & is_word));
        }
    }
    memset(out + size, 0, 64);
    return ored < 0x80;
}
NB_BOTH_PATHS(int, nb_mask_words,
              (const uint8_t *text, int64_t size, uint8_t *out, int by_spaces),
              (text, size, out, by_spaces))

/* Finds the runs of nonzero bytes that have at least `min_size` bytes, from *position on, and returns how many there
   are. It stops soon after `max_tokens` and updates *position, so `tokens` needs room for 40 more than that. */
NB_INLINE int64_t nb_find_words_body(int avx2, const uint8_t *text, int64_t *position, int64_t size, uint32_t min_size,
                                     uint32_t feature, nb_token *tokens, int64_t max_tokens) {
    int64_t count = 0;
    int64_t at = *position;
    int64_t start = -1; /* of a word that began in an earlier block of 64 bytes, if there is one */
    for (; at <= size && (count < max_tokens || start >= 0); at += 64) {
        uint64_t inside = ~nb_matches(avx2, text + at, 0);
        uint64_t before = inside << 1 | (start >= 0);
        uint64_t starts = inside & ~before;
        uint64_t ends = ~inside & before;
        if (start >= 0 && ends) {
            int64_t end = at + __builtin_ctzll(ends);
            tokens[count] = (nb_token){text + start, (uint32_t)(end - start), feature};
            count += end - start >= min_size;
            ends &= ends - 1;
            start = -1;
            if (count >= max_tokens) {
                *position = end;
                return count;
            }
        }
        for (; ends; starts &= starts - 1, ends &= ends - 1) {
            uint32_t first = __builtin_ctzll(starts);
            uint32_t length = __builtin_ctzll(ends) - first;
            tokens[count] = (nb_token){text + at + first, length, feature};
            count += length >= min_size;
        }
        if (starts) start = at + __builtin_ctzll(starts);
    }
    *position = at;
    return count;
}
NB_BOTH_PATHS(int64_t, nb_find_words,
              (const uint8_t *text, int64_t *position, int64_t size, uint32_t min_size, uint32_t feature,
               nb_token *tokens, int64_t max_tokens),
              (text, position, size, min_size, feature, tokens, max_tokens))
#endif

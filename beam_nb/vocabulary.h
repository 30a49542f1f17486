/* A hash table that numbers terms in the order they come. A term is a feature's position and some bytes. */
#ifndef NB_VOCABULARY_H
#define NB_VOCABULARY_H
#include "beam_nb/memory.h"

typedef struct { const uint8_t *at; uint32_t size, feature; } nb_token; /* 16 bytes from `at` must be readable */

/* A term of up to 16 bytes is held whole in its slot, so that finding it touches one place in memory. */
typedef struct { uint64_t head, tail; uint32_t tag, id; } nb_slot; /* id counts from 1; 0 is a free slot */

typedef struct {
    nb_slot *slots;
    uint8_t *bytes;
    int64_t *offsets;
    uint32_t *features;
    int64_t count, hashed, room, byte_room;
    int bits;
} nb_vocabulary;

#define NB_AHEAD 128 /* slots fetched before the first is looked at */
#define NB_MIX 0x9e3779b97f4a7c15ULL

NB_INLINE uint64_t nb_fold(uint64_t a, uint64_t b) {
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

NB_INLINE uint64_t nb_first_bytes(const uint8_t *at, int64_t size) {
    static const uint8_t masks[16] = {255, 255, 255, 255, 255, 255, 255, 255};
    size = size < 0 ? 0 : size > 8 ? 8 : size;
    return nb_load8(at) & nb_load8(masks + 8 - size);
}

/* Models with hashed words depend on this function: it must never change. */
static inline uint64_t nb_hash_bytes(const uint8_t *at, int64_t size) {
    uint64_t hash = size;
    for (int64_t i = 0; i < size; i += 8) hash = nb_fold(hash ^ nb_first_bytes(at + i, size - i) ^ NB_MIX, 0xd6e8feb86659fd93ULL);
    return nb_fold(hash, NB_MIX);
}

NB_INLINE nb_slot nb_key(nb_token token) {
    int long_term = token.size > 16;
    uint64_t tail = long_term ? nb_hash_bytes(token.at, token.size) : nb_first_bytes(token.at + 8, (int64_t)token.size - 8);
    return (nb_slot){nb_first_bytes(token.at, token.size), tail, token.feature << 5 | (long_term ? 17 : token.size), 0};
}

NB_INLINE uint64_t nb_hash(nb_slot key) {
    return nb_fold(key.head ^ 0xd6e8feb86659fd93ULL, (key.tail + key.tag * NB_MIX) ^ 0xa0761d6478bd642fULL) * NB_MIX;
}

static void nb_vocabulary_free(nb_vocabulary *self) {
    nb_free(self->slots), nb_free(self->bytes), nb_free(self->offsets), nb_free(self->features);
}

/* Doubles the table, which stays at most five eighths full. Returns 0 if memory ran out. */
static int nb_vocabulary_grow(nb_vocabulary *self) {
    int bits = self->slots ? self->bits + 1 : 8;
    int64_t mask = (1LL << bits) - 1;
    nb_slot *slots = bits > 31 ? NULL : nb_zeros((mask + 1) * sizeof(nb_slot));
    if (!slots || (!self->offsets && !(self->offsets = nb_zeros(8)))) return nb_free(slots), 0;
    for (int64_t i = 0; self->slots && i < 1LL << self->bits; i++) {
        if (i && !(i & 0xfffff)) nb_discard(self->slots, i * sizeof(nb_slot)); /* both tables are gone through in order */
        if (!self->slots[i].id) continue;
        int64_t place = nb_hash(self->slots[i]) >> (64 - bits);
        while (slots[place].id) place = (place + 1) & mask;
        slots[place] = self->slots[i];
    }
    nb_free(self->slots);
    self->slots = slots, self->bits = bits;
    return 1;
}

/* Gives a token the next id, without entering it in the hash table. Returns 0 if memory ran out. */
static int nb_vocabulary_keep(nb_vocabulary *self, nb_token token) {
    int64_t used = self->offsets[self->count], needed = used + token.size + 16, room = 2 * self->count + 64;
    if (needed > self->byte_room) {
        if (!nb_resize(&self->bytes, 2 * needed)) return 0;
        self->byte_room = 2 * needed;
    }
    if (self->count == self->room) {
        if (!nb_resize(&self->offsets, (room + 1) * 8) || !nb_resize(&self->features, room * 4)) return 0;
        self->room = room;
    }
    memcpy(self->bytes + used, token.at, token.size);
    self->features[self->count++] = token.feature;
    self->offsets[self->count] = used + token.size;
    return 1;
}

/* The id of each token. A new one is added, or without `add` gets -1. Returns 0 if memory ran out. */
static int nb_vocabulary_ids(nb_vocabulary *self, const nb_token *tokens, int64_t count, int32_t *ids, int add) {
    for (; count > 0; count -= NB_AHEAD, tokens += NB_AHEAD, ids += NB_AHEAD) {
        if (add && 8 * (self->hashed + NB_AHEAD) > 5LL << self->bits && !nb_vocabulary_grow(self)) return 0;
        nb_slot keys[NB_AHEAD], *slots = self->slots;
        int64_t places[NB_AHEAD], mask = (1LL << self->bits) - 1, some = count < NB_AHEAD ? count : NB_AHEAD;
        for (int i = 0; i < some; i++) {
            keys[i] = nb_key(tokens[i]);
            places[i] = nb_hash(keys[i]) >> (64 - self->bits);
            __builtin_prefetch(slots + places[i]);
            __builtin_prefetch((char *)(slots + places[i]) + 47);
        }
        for (int i = 0; i < some; i++) {
            nb_slot *slot, key = keys[i];
            for (int64_t place = places[i]; (slot = slots + place)->id; place = (place + 1) & mask) {
                if ((slot->head ^ key.head) | (slot->tail ^ key.tail) | (slot->tag ^ key.tag)) continue;
                if (tokens[i].size <= 16) break;
                const int64_t *span = self->offsets + slot->id - 1;
                if (span[1] - span[0] == tokens[i].size && !memcmp(self->bytes + span[0], tokens[i].at, tokens[i].size)) break;
            }
            if (!slot->id && add) {
                if (!nb_vocabulary_keep(self, tokens[i])) return 0;
                *slot = key, self->hashed++;
                slot->id = (uint32_t)self->count;
            }
            ids[i] = (int32_t)slot->id - 1;
        }
    }
    return 1;
}
#endif

/* A hash table that numbers tokens in the order of their arrival. A token is a feature's position and some bytes. */
#ifndef NB_VOCABULARY_H
#define NB_VOCABULARY_H
#include "beam_nb/memory.h"

typedef struct {
    const uint8_t *at;
    uint32_t size, feature;
} nb_token; /* 16 bytes from `at` must be readable */

/* A slot of the table, which uses linear probing. A token of up to 16 bytes is held whole in its slot, so that a lookup
   touches one place in memory. */
typedef struct {
    uint64_t head; /* the first 8 bytes */
    uint64_t tail; /* the next 8 bytes, or the hash of a longer token */
    uint32_t tag; /* feature << 5 | size, with 17 for any size above 16 */
    uint32_t id; /* the id plus 1, so that 0 is a free slot */
} nb_slot;

typedef struct {
    nb_slot *slots; /* 2^bits of them */
    uint8_t *bytes; /* all tokens, end to end in the order of their ids */
    int64_t *offsets; /* CSR offsets into `bytes` */
    uint32_t *features; /* by id */
    int64_t count; /* of ids */
    int64_t hashed; /* of occupied slots; lower than `count` if some tokens were only appended */
    int64_t capacity, byte_capacity;
    int bits;
} nb_vocabulary;

#define NB_PREFETCH_BATCH 128 /* slots that are prefetched before the first of them is probed */

/* Part of the model format: changing these would change the scores of stored models.
   That covers NB_MIX, nb_fold and nb_hash_bytes, from which hashed words and the hashes of rows come. */
#define NB_MIX 0x9e3779b97f4a7c15ULL

/* Multiplies to 128 bits, and returns the xor of the two halves. */
NB_INLINE uint64_t nb_fold(uint64_t a, uint64_t b) {
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Loads the first `size` bytes, up to 8, and pads them with zeros. */
NB_INLINE uint64_t nb_first_bytes(const uint8_t *at, int64_t size) {
    static const uint8_t masks[16] = {255, 255, 255, 255, 255, 255, 255, 255};
    size = size < 0 ? 0 : size > 8 ? 8 : size;
    return nb_load8(at) & nb_load8(masks + 8 - size);
}

static inline uint64_t nb_hash_bytes(const uint8_t *at, int64_t size) {
    uint64_t hash = size;
    for (int64_t i = 0; i < size; i += 8)
        hash = nb_fold(hash ^ nb_first_bytes(at + i, size - i) ^ NB_MIX, 0xd6e8feb86659fd93ULL);
    return nb_fold(hash, NB_MIX);
}

NB_INLINE nb_slot nb_key(nb_token token) {
    int is_long = token.size > 16;
    uint64_t tail =
        is_long ? nb_hash_bytes(token.at, token.size) : nb_first_bytes(token.at + 8, (int64_t)token.size - 8);
    return (nb_slot){nb_first_bytes(token.at, token.size), tail, token.feature << 5 | (is_long ? 17 : token.size), 0};
}

NB_INLINE uint64_t nb_hash(nb_slot key) {
    return nb_fold(key.head ^ 0xd6e8feb86659fd93ULL, (key.tail + key.tag * NB_MIX) ^ 0xa0761d6478bd642fULL) * NB_MIX;
}

static void nb_vocabulary_free(nb_vocabulary *self) {
    nb_free(self->slots);
    nb_free(self->bytes);
    nb_free(self->offsets);
    nb_free(self->features);
}

/* Creates or doubles the table. Returns 0 if memory ran out. */
static int nb_vocabulary_grow(nb_vocabulary *self) {
    int bits = self->slots ? self->bits + 1 : 8;
    int64_t mask = (1LL << bits) - 1;
    nb_slot *slots = bits > 31 ? NULL : nb_zeros((mask + 1) * sizeof(nb_slot));
    if (!slots) return 0;
    if (!self->offsets) self->offsets = nb_zeros(8);
    if (!self->offsets) {
        nb_free(slots);
        return 0;
    }
    for (int64_t i = 0; self->slots && i < 1LL << self->bits; i++) {
        /* Positions are the top bits of the hash, so both tables are traversed in order. The old one can therefore be
           released as the new one fills. */
        if (i && !(i & 0xfffff)) nb_discard(self->slots, i * sizeof(nb_slot));
        if (!self->slots[i].id) continue;
        int64_t position = nb_hash(self->slots[i]) >> (64 - bits);
        while (slots[position].id) position = (position + 1) & mask;
        slots[position] = self->slots[i];
    }
    nb_free(self->slots);
    self->slots = slots;
    self->bits = bits;
    return 1;
}

/* Gives a token the next id, without entering it in the hash table. Returns 0 if memory ran out. */
static int nb_vocabulary_append(nb_vocabulary *self, nb_token token) {
    int64_t used = self->offsets[self->count];
    int64_t needed = used + token.size + 16;
    int64_t capacity = 2 * self->count + 64;
    if (needed > self->byte_capacity) {
        if (!nb_resize(&self->bytes, 2 * needed)) return 0;
        self->byte_capacity = 2 * needed;
    }
    if (self->count == self->capacity) {
        if (!nb_resize(&self->offsets, (capacity + 1) * 8) || !nb_resize(&self->features, capacity * 4)) return 0;
        self->capacity = capacity;
    }
    memcpy(self->bytes + used, token.at, token.size);
    self->features[self->count++] = token.feature;
    self->offsets[self->count] = used + token.size;
    return 1;
}

/* Writes the id of each token. A new token is added, or without `add` gets -1. Returns 0 if memory ran out. */
static int nb_vocabulary_ids(nb_vocabulary *self, const nb_token *tokens, int64_t count, int32_t *ids, int add) {
    for (; count > 0; count -= NB_PREFETCH_BATCH, tokens += NB_PREFETCH_BATCH, ids += NB_PREFETCH_BATCH) {
        /* Keep the table at most five eighths full. */
        if (add && 8 * (self->hashed + NB_PREFETCH_BATCH) > 5LL << self->bits && !nb_vocabulary_grow(self)) return 0;
        nb_slot *slots = self->slots;
        nb_slot keys[NB_PREFETCH_BATCH];
        int64_t mask = (1LL << self->bits) - 1;
        int64_t batch = count < NB_PREFETCH_BATCH ? count : NB_PREFETCH_BATCH;
        int64_t positions[NB_PREFETCH_BATCH];
        for (int i = 0; i < batch; i++) {
            keys[i] = nb_key(tokens[i]);
            positions[i] = nb_hash(keys[i]) >> (64 - self->bits);
            __builtin_prefetch(slots + positions[i]);
            __builtin_prefetch((char *)(slots + positions[i]) + 47);
        }
        for (int i = 0; i < batch; i++) {
            nb_slot key = keys[i];
            nb_slot *slot;
            for (int64_t position = positions[i]; (slot = slots + position)->id; position = (position + 1) & mask) {
                if ((slot->head ^ key.head) | (slot->tail ^ key.tail) | (slot->tag ^ key.tag)) continue;
                if (tokens[i].size <= 16) break;
                const int64_t *bounds = self->offsets + slot->id - 1;
                if (bounds[1] - bounds[0] == tokens[i].size &&
                    !memcmp(self->bytes + bounds[0], tokens[i].at, tokens[i].size))
                    break;
            }
            if (!slot->id && add) {
                if (!nb_vocabulary_append(self, tokens[i])) return 0;
                *slot = key;
                self->hashed++;
                slot->id = (uint32_t)self->count;
            }
            ids[i] = (int32_t)slot->id - 1;
        }
    }
    return 1;
}
#endif

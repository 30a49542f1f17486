/* Counts by id, in memory that follows the counts that are not zero. A function gives 0 if memory ran out. */
#ifndef NB_TALLY_H
#define NB_TALLY_H
#include "beam_nb/memory.h"

/* Ids waiting to be counted, with their values if those are to be summed. */
typedef struct { uint32_t *ids; double *values; int64_t size, room; } nb_log;

/* Counts, and sums if it is given values, in the order that their ids came. */
typedef struct { uint32_t *ids; int64_t *counts; double *sums; int64_t size, room; } nb_list;

/* By id, 1 + its place in a list. It is all zeros between uses, so one serves all the lists of a thread. */
typedef struct { uint32_t *places; int64_t room; } nb_scratch;

/* A count for each id below `span`. It is one byte, so that a large vocabulary still fits the cache. A byte that
   runs over goes back to 128 and carries the difference, so only those from 128 up can have a carry. */
typedef struct { uint8_t *bytes; int64_t *carries; int64_t span, carry_span, used; } nb_array;

typedef struct {
    nb_array array; /* how often each id was met, */
    nb_list rest;   /* or here, if it is past the array's span */
    nb_list valued; /* how often with a value other than 1, and the sum of those values */
    int64_t tokens;  /* every id is below this */
} nb_tally;

#define NB_DENSE 16 /* the array takes over once one id in this many has a count */

static void nb_log_free(nb_log *log) { nb_free(log->ids), nb_free(log->values), *log = (nb_log){0}; }

static void nb_list_free(nb_list *list) {
    nb_free(list->ids), nb_free(list->counts), nb_free(list->sums), *list = (nb_list){0};
}

static void nb_tally_free(nb_tally *tally) {
    nb_free(tally->array.bytes), nb_free(tally->array.carries), nb_list_free(&tally->rest), nb_list_free(&tally->valued);
}

static int nb_log_reserve(nb_log *log, int64_t more, int valued) {
    if (log->size + more <= log->room) return 1;
    log->room = log->size + more + log->size / 4;
    return nb_resize(&log->ids, 4 * log->room) && (!valued || nb_resize(&log->values, 8 * log->room));
}

/* Appends each id as `shared` renumbers it, but for those that it makes -1. The log has room for all. */
NB_INLINE void nb_log_ids(nb_log *log, const int32_t *restrict ids, int64_t count, const int32_t *restrict shared) {
    int32_t *restrict out = (int32_t *)log->ids + log->size, signs = 0;
    /* Were it to leave ids out here, each look-up would wait for the one before. */
    for (int64_t i = 0; i < count; i++) signs |= out[i] = shared ? shared[ids[i]] : ids[i];
    int64_t kept = signs < 0 ? 0 : count;
    for (int64_t i = kept; i < count; i++) {
        int32_t id = out[i];
        out[kept] = id, kept += id >= 0;
    }
    log->size += kept;
}

/* The same, for the ids whose value times the weight is not 1. Without `values`, each is 1. */
NB_INLINE void nb_log_values(nb_log *log, const int32_t *ids, const double *values, double weight, int64_t count,
                             const int32_t *shared) {
    for (int64_t first = 0; first < count; first += 64) {
        uint64_t wanted = 0;
        for (int64_t i = first; i < count && i < first + 64; i++)
            wanted |= (uint64_t)((values ? weight * values[i] : weight) != 1) << (i - first);
        for (; wanted; wanted &= wanted - 1) {
            int64_t i = first + __builtin_ctzll(wanted);
            int32_t id = shared ? shared[ids[i]] : ids[i];
            if (id >= 0) log->ids[log->size] = id, log->values[log->size++] = values ? weight * values[i] : weight;
        }
    }
}

/* Empties the log into the list. */
static int nb_list_add(nb_list *list, nb_log *log, nb_scratch *scratch, int64_t tokens) {
    int64_t first = list->size, size = first, most = first + log->size < tokens ? first + log->size : tokens;
    if (!log->size) return 1;
    if (tokens > scratch->room) {
        if (!nb_extend(&scratch->places, 4 * tokens)) return 0;
        scratch->room = tokens;
    }
    if (most > list->room) {
        if (!nb_resize(&list->ids, 4 * most) || !nb_resize(&list->counts, 8 * most)) return 0;
        if (log->values && !nb_resize(&list->sums, 8 * most)) return 0;
        list->room = most;
    }
    uint32_t *places = scratch->places, *ids = log->ids;
    for (int64_t i = 0; i < size; i++) places[list->ids[i]] = i + 1;
    for (int64_t i = 0; i < log->size; i++) { /* places first, in a loop that memory can run ahead of */
        if (!places[ids[i]]) list->ids[size++] = ids[i], places[ids[i]] = size;
        ids[i] = places[ids[i]] - 1;
    }
    memset(list->counts + first, 0, 8 * (size - first));
    for (int64_t i = 0; i < log->size; i++) list->counts[ids[i]]++;
    if (log->values) {
        memset(list->sums + first, 0, 8 * (size - first));
        for (int64_t i = 0; i < log->size; i++) list->sums[ids[i]] += log->values[i];
    }
    for (int64_t i = 0; i < size; i++) places[list->ids[i]] = 0;
    list->size = size, log->size = 0;
    return 1;
}

static int nb_carry(nb_array *array, uint32_t id, int64_t count) {
    if (id >= array->carry_span) {
        array->carry_span = id + id / 4 + 1;
        if (!nb_extend(&array->carries, 8 * array->carry_span)) return 0;
    }
    array->carries[id] += count;
    return 1;
}

NB_INLINE int64_t nb_array_count(const nb_array *array, uint32_t id) {
    return array->bytes[id] + (array->bytes[id] >= 128 && id < array->carry_span ? array->carries[id] : 0);
}

/* Takes from the log the ids that the array spans. */
static int nb_array_add(nb_array *array, nb_log *log) {
    uint8_t *restrict bytes = array->bytes;
    uint32_t *restrict ids = log->ids;
    int64_t kept = 0, fresh = 0, span = array->span, size = log->size;
    if (!span) return 1;
    for (int64_t i = 0; i < size; i++) {
        uint32_t id = ids[i];
        if (__builtin_expect(id >= span, 0)) {
            ids[kept++] = id;
            continue;
        }
        fresh += !bytes[id];
        if (__builtin_expect(!++bytes[id], 0)) {
            bytes[id] = 128;
            if (!nb_carry(array, id, 128)) return 0;
        }
    }
    array->used += fresh, log->size = kept;
    return 1;
}

NB_INLINE int64_t nb_tally_size(const nb_tally *tally) { return tally->array.used + tally->rest.size; }

/* If the counts are dense enough, or if it `must`, makes the array span every id. */
static int nb_tally_spread(nb_tally *tally, int must) {
    nb_array *array = &tally->array;
    if (array->span == tally->tokens || (!must && NB_DENSE * nb_tally_size(tally) < tally->tokens)) return 1;
    if (!nb_extend(&array->bytes, tally->tokens)) return 0;
    array->span = tally->tokens, array->used += tally->rest.size;
    for (int64_t i = 0; i < tally->rest.size; i++) {
        int64_t id = tally->rest.ids[i], count = tally->rest.counts[i];
        array->bytes[id] = count < 256 ? count : 128;
        if (count >= 256 && !nb_carry(array, id, count - 128)) return 0;
    }
    nb_list_free(&tally->rest);
    return 1;
}

/* Adds a count for each id below `span`, which is at most the tally's tokens, and sets those counts to 0. */
static int nb_tally_take(nb_tally *tally, uint32_t *counts, int64_t span) {
    nb_array *array = &tally->array;
    if (!nb_tally_spread(tally, 1)) return 0;
    for (int64_t id = 0; id < span; id++) {
        int64_t count = array->bytes[id] + (int64_t)counts[id];
        array->used += count && !array->bytes[id];
        array->bytes[id] = count < 256 ? count : 128, counts[id] = 0;
        if (count >= 256 && !nb_carry(array, id, count - 128)) return 0;
    }
    return 1;
}
#endif

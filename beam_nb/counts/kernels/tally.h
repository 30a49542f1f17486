/* The counts of one class by token id, in memory proportional to the number of nonzero counts. _tally.pyx says how the
   parts work together. A function that returns an int returns 0 if memory ran out. */
#ifndef NB_TALLY_H
#define NB_TALLY_H
#include "beam_nb/memory.h"

/* A buffer of ids that wait to be counted, with their values if those are to be summed. */
typedef struct {
    uint32_t *ids;
    double *values;
    int64_t size, capacity;
} nb_log;

/* Sparse counts, and sums if there are values, in the order in which the ids first came. */
typedef struct {
    uint32_t *ids;
    int64_t *counts;
    double *sums;
    int64_t size, capacity;
} nb_list;

/* By id: 1 + its position in a list. It is all zeros between uses, so one serves all the lists of a thread. */
typedef struct {
    uint32_t *positions;
    int64_t capacity;
} nb_scratch;

/* A count for each id below `span`, in one byte, so that a large vocabulary still fits the cache. A byte that overflows
   goes back to 128 and adds the difference to its carry, so only bytes from 128 up can have a carry. */
typedef struct {
    uint8_t *bytes;
    int64_t *carries;
    int64_t span, carry_span, nonzero;
} nb_dense;

typedef struct {
    nb_dense dense; /* how often each id below the span occurred */
    nb_list sparse; /* how often each of the other ids occurred */
    nb_list valued; /* how often an id occurred with a value other than 1, and the sum of those values */
    int64_t n_tokens; /* every id is below this */
} nb_tally;

#define NB_IDS_AHEAD 64 /* how far ahead in a log the counts are prefetched */
#define NB_DENSE_RATIO 16 /* the dense counts take over once one id in this many has a count */

static void nb_log_free(nb_log *log) {
    nb_free(log->ids);
    nb_free(log->values);
    *log = (nb_log){0};
}

static void nb_list_free(nb_list *list) {
    nb_free(list->ids);
    nb_free(list->counts);
    nb_free(list->sums);
    *list = (nb_list){0};
}

static void nb_tally_free(nb_tally *tally) {
    nb_free(tally->dense.bytes);
    nb_free(tally->dense.carries);
    nb_list_free(&tally->sparse);
    nb_list_free(&tally->valued);
}

static int nb_log_reserve(nb_log *log, int64_t extra, int valued) {
    if (log->size + extra <= log->capacity) return 1;
    log->capacity = log->size + extra + log->size / 4;
    return nb_resize(&log->ids, 4 * log->capacity) && (!valued || nb_resize(&log->values, 8 * log->capacity));
}

/* Appends shared_ids[id] for each id, except where that is -1. NULL keeps the ids. The log must have room for all. */
NB_INLINE void nb_log_ids(nb_log *log, const int32_t *restrict ids, int64_t count, const int32_t *restrict shared_ids) {
    int32_t *restrict out = (int32_t *)log->ids + log->size;
    int32_t any_negative = 0;
    /* The -1s are dropped in a second loop. Dropping them here would make each lookup wait for the one before. */
    for (int64_t i = 0; i < count; i++) {
        out[i] = shared_ids ? shared_ids[ids[i]] : ids[i];
        any_negative |= out[i];
    }
    int64_t kept = any_negative < 0 ? 0 : count;
    for (int64_t i = kept; i < count; i++) {
        int32_t id = out[i];
        out[kept] = id;
        kept += id >= 0;
    }
    log->size += kept;
}

/* Like nb_log_ids, but appends only the ids whose value * row weight is not 1, with that product. Without `values`,
   each value is 1. */
NB_INLINE void nb_log_values(nb_log *log, const int32_t *ids, const double *values, double weight, int64_t count,
                             const int32_t *shared_ids) {
    for (int64_t first = 0; first < count; first += 64) {
        uint64_t not_one = 0;
        for (int64_t i = first; i < count && i < first + 64; i++)
            not_one |= (uint64_t)((values ? weight * values[i] : weight) != 1) << (i - first);
        for (; not_one; not_one &= not_one - 1) {
            int64_t i = first + __builtin_ctzll(not_one);
            int32_t id = shared_ids ? shared_ids[ids[i]] : ids[i];
            if (id >= 0) {
                log->ids[log->size] = id;
                log->values[log->size++] = values ? weight * values[i] : weight;
            }
        }
    }
}

/* Moves the log's contents into the list. */
static int nb_list_add(nb_list *list, nb_log *log, nb_scratch *scratch, int64_t n_tokens) {
    int64_t first = list->size;
    int64_t size = first;
    int64_t max_size = first + log->size < n_tokens ? first + log->size : n_tokens;
    if (!log->size) return 1;
    if (n_tokens > scratch->capacity) {
        if (!nb_extend(&scratch->positions, 4 * n_tokens)) return 0;
        scratch->capacity = n_tokens;
    }
    if (max_size > list->capacity) {
        if (!nb_resize(&list->ids, 4 * max_size) || !nb_resize(&list->counts, 8 * max_size)) return 0;
        if (log->values && !nb_resize(&list->sums, 8 * max_size)) return 0;
        list->capacity = max_size;
    }
    uint32_t *positions = scratch->positions;
    uint32_t *ids = log->ids;
    for (int64_t i = 0; i < size; i++) positions[list->ids[i]] = i + 1;
    /* Replace the ids by their positions first, in a loop whose loads the processor can run ahead of. */
    for (int64_t i = 0; i < log->size; i++) {
        if (!positions[ids[i]]) {
            list->ids[size++] = ids[i];
            positions[ids[i]] = size;
        }
        ids[i] = positions[ids[i]] - 1;
    }
    memset(list->counts + first, 0, 8 * (size - first));
    for (int64_t i = 0; i < log->size; i++) list->counts[ids[i]]++;
    if (log->values) {
        memset(list->sums + first, 0, 8 * (size - first));
        for (int64_t i = 0; i < log->size; i++) list->sums[ids[i]] += log->values[i];
    }
    for (int64_t i = 0; i < size; i++) positions[list->ids[i]] = 0;
    list->size = size;
    log->size = 0;
    return 1;
}

static int nb_carry(nb_dense *dense, uint32_t id, int64_t count) {
    if (id >= dense->carry_span) {
        dense->carry_span = id + id / 4 + 1;
        if (!nb_extend(&dense->carries, 8 * dense->carry_span)) return 0;
    }
    dense->carries[id] += count;
    return 1;
}

NB_INLINE int64_t nb_dense_count(const nb_dense *dense, uint32_t id) {
    return dense->bytes[id] + (dense->bytes[id] >= 128 && id < dense->carry_span ? dense->carries[id] : 0);
}

/* Counts the log's ids that are below the span, and leaves the others in the log. */
static int nb_dense_add(nb_dense *dense, nb_log *log) {
    uint8_t *restrict bytes = dense->bytes;
    uint32_t *restrict ids = log->ids;
    int64_t kept = 0;
    int64_t n_new = 0;
    int64_t span = dense->span;
    int64_t size = log->size;
    if (!span) return 1;
    for (int64_t i = 0; i < size; i++) {
        uint32_t id = ids[i];
        if (i + NB_IDS_AHEAD < size) __builtin_prefetch(bytes + ids[i + NB_IDS_AHEAD], 1);
        if (__builtin_expect(id >= span, 0)) {
            ids[kept++] = id;
            continue;
        }
        n_new += !bytes[id];
        if (__builtin_expect(!++bytes[id], 0)) {
            bytes[id] = 128;
            if (!nb_carry(dense, id, 128)) return 0;
        }
    }
    dense->nonzero += n_new;
    log->size = kept;
    return 1;
}

/* The number of ids that have a count. */
NB_INLINE int64_t nb_tally_size(const nb_tally *tally) { return tally->dense.nonzero + tally->sparse.size; }

/* Extends the dense counts to every id, if enough ids have a count or with `force`. */
static int nb_tally_densify(nb_tally *tally, int force) {
    nb_dense *dense = &tally->dense;
    if (dense->span == tally->n_tokens || (!force && NB_DENSE_RATIO * nb_tally_size(tally) < tally->n_tokens)) return 1;
    if (!nb_extend(&dense->bytes, tally->n_tokens)) return 0;
    dense->span = tally->n_tokens;
    dense->nonzero += tally->sparse.size;
    for (int64_t i = 0; i < tally->sparse.size; i++) {
        int64_t id = tally->sparse.ids[i];
        int64_t count = tally->sparse.counts[i];
        dense->bytes[id] = count < 256 ? count : 128;
        if (count >= 256 && !nb_carry(dense, id, count - 128)) return 0;
    }
    nb_list_free(&tally->sparse);
    return 1;
}

/* Adds counts[id] for each id below `span`, which is at most the tally's n_tokens, and clears `counts`. */
static int nb_tally_drain(nb_tally *tally, uint32_t *counts, int64_t span) {
    nb_dense *dense = &tally->dense;
    if (!nb_tally_densify(tally, 1)) return 0;
    for (int64_t id = 0; id < span; id++) {
        int64_t count = dense->bytes[id] + (int64_t)counts[id];
        dense->nonzero += count && !dense->bytes[id];
        dense->bytes[id] = count < 256 ? count : 128;
        counts[id] = 0;
        if (count >= 256 && !nb_carry(dense, id, count - 128)) return 0;
    }
    return 1;
}
#endif

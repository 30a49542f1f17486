/* Growable arrays. On Linux a large one gets its own memory mapping, so it grows without a copy and goes back to the
   system when it is freed. In malloc's per-thread heaps it would do neither, which doubles the peak memory. */
#ifndef NB_MEMORY_H
#define NB_MEMORY_H
#include "beam_nb/cpu.h"

/* Each array is preceded by a header of this many bytes. Its first size_t is the size of the mapping, or 0 for an
   array from malloc, and its second is the size of the array. */
#define NB_HEADER 64

#ifdef __linux__
#include <sys/mman.h>
#endif
#ifdef __GLIBC__
#include <malloc.h>
#endif

/* Returns to the system the free memory in the heaps of finished threads, which later threads may never reuse. */
static inline void nb_trim(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static void nb_free(void *array) {
    size_t *block = array ? (size_t *)((char *)array - NB_HEADER) : NULL;
#ifdef __linux__
    if (block && block[0])
        munmap(block, block[0]);
    else
#endif
        free(block);
}

/* Returns to the system the pages of an array's first `size` bytes, which must never be read again. */
static void nb_discard(void *array, size_t size) {
#ifdef __linux__
    size_t step = 2 << 20; /* a multiple of every page size. The first step holds the header. */
    char *block = (char *)array - NB_HEADER;
    if (*(size_t *)block && size >= 2 * step) madvise(block + step, size / step * step - step, MADV_DONTNEED);
#endif
}

/* Resizes an array to `size` bytes. `pointer` is the address of the array's pointer, which may hold NULL. Returns 0 if
   memory ran out. */
static int nb_resize(void *pointer, size_t size) {
    char *array = *(char **)pointer;
    size_t *old = array ? (size_t *)(array - NB_HEADER) : NULL;
    size_t mapped = 0;
    size_t *block;
#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__)
    if (size >= 128 << 10 || (old && old[0])) {
        mapped = size + NB_HEADER;
        int was_mapped = old && old[0];
        block = was_mapped ? mremap(old, old[0], mapped, MREMAP_MAYMOVE)
                           : mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED) return 0;
        if (old && !was_mapped) {
            memcpy(block, old, NB_HEADER + old[1]);
            free(old);
        }
    } else
#endif
    {
        block = realloc(old, size + NB_HEADER);
        if (!block) return 0;
    }
    block[0] = mapped;
    block[1] = size;
    *(char **)pointer = (char *)block + NB_HEADER;
    return 1;
}

/* Like nb_resize, but fills the new part with zeros. The array must never have shrunk. The pages of a mapped array take
   memory only once they are written to. */
static int nb_extend(void *pointer, size_t size) {
    char **array = pointer;
    size_t old = *array ? ((size_t *)(*array - NB_HEADER))[1] : 0;
    if (!nb_resize(array, size)) return 0;
    if (!((size_t *)(*array - NB_HEADER))[0]) memset(*array + old, 0, size - old);
    return 1;
}

/* Allocates zeros for an array that is accessed at random, and so gains from huge pages. Returns NULL on failure. */
static void *nb_zeros(size_t size) {
    char *array = NULL;
    if (!nb_extend(&array, size)) return NULL;
#ifdef MADV_HUGEPAGE
    size_t *block = (size_t *)(array - NB_HEADER);
    if (block[0]) madvise(block, block[0], MADV_HUGEPAGE);
#endif
    return array;
}
#endif

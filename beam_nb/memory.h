/* Arrays that grow. On Linux large ones are mapped by themselves: they grow without a copy, and go back to the
   system when freed. In malloc's per-thread heaps they did neither, which doubled the peak memory. */
#ifndef NB_MEMORY_H
#define NB_MEMORY_H
#include "beam_nb/cpu.h"

#define NB_HEADER 64 /* before each array: the size of its mapping, or 0, and then its own size */

#ifdef __linux__
#include <sys/mman.h>
#endif
#ifdef __GLIBC__
#include <malloc.h>
#endif

/* Gives the system back what lies free in the heaps of threads that have ended, which no later thread may reuse. */
static inline void nb_trim(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static void nb_free(void *array) {
    size_t *block = array ? (size_t *)((char *)array - NB_HEADER) : NULL;
#ifdef __linux__
    if (block && block[0]) munmap(block, block[0]);
    else
#endif
        free(block);
}

/* Gives the system back the pages of an array's first `size` bytes, which will never be read again. */
static void nb_discard(void *array, size_t size) {
#ifdef __linux__
    size_t step = 2 << 20; /* a multiple of every page size. The first step holds the header. */
    char *block = (char *)array - NB_HEADER;
    if (*(size_t *)block && size >= 2 * step) madvise(block + step, size / step * step - step, MADV_DONTNEED);
#endif
}

/* Sets the array that `pointer` points to, which may be NULL, to `size` bytes. Returns 0 if memory ran out. */
static int nb_resize(void *pointer, size_t size) {
    char *array = *(char **)pointer;
    size_t *old = array ? (size_t *)(array - NB_HEADER) : NULL, *block, mapped = 0;
#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__)
    if (size >= 128 << 10 || (old && old[0])) {
        mapped = size + NB_HEADER;
        int grows = old && old[0];
        block = grows ? mremap(old, old[0], mapped, MREMAP_MAYMOVE)
                      : mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED) return 0;
        if (old && !grows) memcpy(block, old, NB_HEADER + old[1]), free(old);
    } else
#endif
        if (!(block = realloc(old, size + NB_HEADER))) return 0;
    block[0] = mapped, block[1] = size;
    *(char **)pointer = (char *)block + NB_HEADER;
    return 1;
}

/* Grows an array that has never shrunk, with zeros. Pages of a mapped one take memory only once written to. */
static int nb_extend(void *pointer, size_t size) {
    char **array = pointer;
    size_t old = *array ? ((size_t *)(*array - NB_HEADER))[1] : 0;
    if (!nb_resize(array, size)) return 0;
    if (!((size_t *)(*array - NB_HEADER))[0]) memset(*array + old, 0, size - old);
    return 1;
}

/* A new array of zeros that is read at random, and so gains from huge pages. */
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
